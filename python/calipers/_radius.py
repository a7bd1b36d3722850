"""All neighbours within a radius, as flat lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array, are_tensors
from ._errors import REFUSALS, name_function
from ._metrics import metric_code
from ._neighbours import SearchOptions, padded_sets
from ._points import float_arrays, index_array, optional_integer, require_constant
from ._results import NeighbourLists
from ._types import AnyTensor, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor


class _Options(SearchOptions, total=False):
    max_neighbours: int | None


@overload
def radius(
    x: AnyTensor,
    y: AnyTensor | None,
    r: float,
    p: float = ...,
    *,
    count_only: Literal[False] = ...,
    **options: Unpack[_Options],
) -> NeighbourLists[Tensor]: ...
@overload
def radius(
    x: ArrayLike,
    y: ArrayLike | None,
    r: float,
    p: float = ...,
    *,
    count_only: Literal[False] = ...,
    **options: Unpack[_Options],
) -> NeighbourLists[Array]: ...
@overload
def radius(
    x: AnyTensor,
    y: AnyTensor | None,
    r: float,
    p: float = ...,
    *,
    count_only: Literal[True],
    **options: Unpack[_Options],
) -> Tensor: ...
@overload
def radius(
    x: ArrayLike,
    y: ArrayLike | None,
    r: float,
    p: float = ...,
    *,
    count_only: Literal[True],
    **options: Unpack[_Options],
) -> Array: ...
@overload
def radius(
    x: AnyTensor,
    *,
    r: float,
    p: float = ...,
    count_only: Literal[False] = ...,
    **options: Unpack[_Options],
) -> NeighbourLists[Tensor]: ...
@overload
def radius(
    x: ArrayLike,
    *,
    r: float,
    p: float = ...,
    count_only: Literal[False] = ...,
    **options: Unpack[_Options],
) -> NeighbourLists[Array]: ...
@overload
def radius(
    x: AnyTensor,
    *,
    r: float,
    p: float = ...,
    count_only: Literal[True],
    **options: Unpack[_Options],
) -> Tensor: ...
@overload
def radius(
    x: ArrayLike,
    *,
    r: float,
    p: float = ...,
    count_only: Literal[True],
    **options: Unpack[_Options],
) -> Array: ...
@overload
def radius(
    x: ArrayLike,
    y: ArrayLike | None = ...,
    r: float = ...,
    p: float = ...,
    *,
    count_only: bool,
    **options: Unpack[_Options],
) -> Any: ...
def radius(
    x: Any,
    y: Any = None,
    r: float | None = None,
    p: float = 2.0,
    *,
    metric: Metric = "minkowski",
    max_neighbours: int | None = None,
    count_only: bool = False,
    exclude_self: bool = False,
    self_offset: int | None = None,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> Any:
    """For each row of `x` (..., m, d), the rows of `y` (..., n, d) at a distance of at most `r`.

    The result is `NeighbourLists`, each sorted by distance and equal ones by index.
    `max_neighbours` keeps the nearest. With `count_only` the result is just the lists' lengths, as
    (..., m). Under "inner_product" the lists hold the products of at least `r`, largest first.
    The other arguments are as in `knn`; a padding row has an empty list.
    """
    try:
        if r is None:
            raise TypeError(
                "r is None, but must be one number; to search x itself, write radius(x, r=1)"
            )
        code, p = metric_code(metric, p)
        offset = optional_integer("self_offset", self_offset)
        if y is None:
            y, y_lengths = x, x_lengths if y_lengths is None else y_lengths
        searches, sets = padded_sets(x, y, x_lengths, y_lengths)
        options = code, p, *ball(r, max_neighbours), bool(exclude_self), offset, None, None
        return lists_or_counts(searches, (*sets, *options), count_only)
    except REFUSALS as error:
        name_function("radius", error)
        raise


@overload
def radius_backward(
    grad: AnyTensor,
    x: AnyTensor,
    y: AnyTensor,
    p: float,
    offsets: ArrayLike,
    indices: ArrayLike,
    *,
    metric: Metric = ...,
) -> tuple[Tensor, Tensor]: ...
@overload
def radius_backward(
    grad: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    p: float,
    offsets: ArrayLike,
    indices: ArrayLike,
    *,
    metric: Metric = ...,
) -> tuple[Array, Array]: ...
def radius_backward(
    grad: Any, x: Any, y: Any, p: float, offsets: Any, indices: Any, *, metric: Metric = "minkowski"
) -> tuple[Any, Any]:
    """The gradients of `x` and `y`, given the lists from `radius` and `grad` of its distances."""
    try:
        code, p = metric_code(metric, p)
        if offsets is None or indices is None:
            raise TypeError("an operand is None, but must be an array")
        if are_tensors(grad, x, y):
            return _tensors.neighbours.radius_backward(grad, x, y, code, p, offsets, indices)
        grad, x, y = float_arrays(grad, x, y)
        offsets = np.asarray(index_array("offsets", offsets), order="C")
        indices = np.asarray(index_array("indices", indices), order="C")
        grad_x, grad_y = np.empty(x.shape, x.dtype), np.empty(y.shape, y.dtype)
        _native.radius_backward(grad, x, y, code, p, offsets, indices, grad_x, grad_y)
        return grad_x, grad_y
    except REFUSALS as error:
        name_function("radius_backward", error)
        raise


def ball(r: Any, max_neighbours: Any) -> tuple[float, Any]:
    """The two arguments that bound a list, checked."""
    if type(r) is not float and type(r) is not int:
        require_constant("r", r)
        if isinstance(r, str) or not hasattr(r, "__float__") or getattr(r, "ndim", 0) > 0:
            raise TypeError(f"r is {r!r}, but must be one number")
        r = float(r)
    most = optional_integer("max_neighbours", max_neighbours)
    if most is not None and most < 0:
        raise ValueError(f"max_neighbours is {most}, but must be non-negative or None")
    return r, most


def lists_or_counts(searches: Any, arguments: Sequence[Any], count_only: bool) -> Any:
    """`searches` is the module that `padded_sets` gives, and the arguments start with x and y."""
    x, y = arguments[:2]
    if x.ndim == 1:
        found = lists_or_counts(searches, (x[None], *arguments[1:]), count_only)
        return found[..., 0] if count_only else found
    if not count_only:
        distances, indices, offsets = searches.radius(*arguments)
        return NeighbourLists(offsets, indices, distances)
    offsets = searches.radius_offsets(*arguments)
    broadcast = np.broadcast_shapes if searches is _native else searches.broadcast_shapes
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    return (offsets[1:] - offsets[:-1]).reshape(*batch, x.shape[-2])
