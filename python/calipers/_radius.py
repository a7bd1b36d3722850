"""All neighbours within a radius, as flat lists."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native, _tensors
from ._arrays import are_tensors
from ._errors import REFUSALS, name_function
from ._neighbours import padded_sets
from ._points import float_arrays, index_array, metric_code, optional_integer, require_constant


class NeighbourLists(NamedTuple):
    """Query q, counted through the batches, has the entries `offsets[q] : offsets[q + 1]`."""

    offsets: Any
    indices: Any
    distances: Any


def radius(
    x: Any,
    y: Any,
    r: float,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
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
        code = metric_code(metric, p)
        offset = optional_integer("self_offset", self_offset)
        if y is None:
            y, y_lengths = x, x_lengths if y_lengths is None else y_lengths
        searches, sets = padded_sets(x, y, x_lengths, y_lengths)
        options = code, p, *ball(r, max_neighbours), bool(exclude_self), offset, None, None
        return lists_or_counts(searches, (*sets, *options), count_only)
    except REFUSALS as error:
        name_function("radius", error)
        raise


def radius_backward(
    grad: Any, x: Any, y: Any, p: float, offsets: Any, indices: Any, *, metric: str = "minkowski"
) -> tuple[Any, Any]:
    """The gradients of `x` and `y`, given the lists from `radius` and `grad` of its distances."""
    try:
        code = metric_code(metric, p)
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
    if not count_only:
        distances, indices, offsets = searches.radius(*arguments)
        return NeighbourLists(offsets, indices, distances)
    offsets = searches.radius_offsets(*arguments)
    x, y = arguments[:2]
    broadcast = np.broadcast_shapes if searches is _native else searches.broadcast_shapes
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    return (offsets[1:] - offsets[:-1]).reshape(*batch, x.shape[-2])
