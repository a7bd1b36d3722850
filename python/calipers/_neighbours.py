"""Nearest neighbours, without a distance matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array, are_tensors
from ._errors import REFUSALS, name_function
from ._metrics import metric_code
from ._points import float_arrays, index_array, integer, optional_integer
from ._results import Neighbours
from ._types import AnyTensor, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor


class SearchOptions(TypedDict, total=False):
    metric: Metric
    exclude_self: bool
    self_offset: int | None
    x_lengths: ArrayLike | None
    y_lengths: ArrayLike | None


def padded_sets(x: Any, y: Any, x_lengths: Any, y_lengths: Any) -> tuple[Any, Any]:
    """The module that searches such sets, and these four arguments in the form that it takes."""
    if are_tensors(x, y):
        return _tensors.neighbours, _tensors.neighbours.padded_sets(x, y, x_lengths, y_lengths)
    x, y = float_arrays(x, y)
    return _native, (x, y, index_array("x_lengths", x_lengths), index_array("y_lengths", y_lengths))


def of_single_query(found: Any) -> Neighbours[Any]:
    return Neighbours(found[0][..., 0, :], found[1][..., 0, :])


@overload
def knn(
    x: AnyTensor, y: AnyTensor | None, k: int, p: float = ..., **options: Unpack[SearchOptions]
) -> Neighbours[Tensor]: ...
@overload
def knn(
    x: ArrayLike, y: ArrayLike | None, k: int, p: float = ..., **options: Unpack[SearchOptions]
) -> Neighbours[Array]: ...
@overload
def knn(
    x: AnyTensor, *, k: int, p: float = ..., **options: Unpack[SearchOptions]
) -> Neighbours[Tensor]: ...
@overload
def knn(
    x: ArrayLike, *, k: int, p: float = ..., **options: Unpack[SearchOptions]
) -> Neighbours[Array]: ...
def knn(
    x: Any,
    y: Any = None,
    k: int | None = None,
    p: float = 2.0,
    *,
    metric: Metric = "minkowski",
    exclude_self: bool = False,
    self_offset: int | None = None,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> Neighbours[Any]:
    """For each row of `x` (..., m, d), the `k` nearest rows of `y` (..., n, d), as (..., m, k).

    They are sorted by distance, equal ones by index, and NaN last. `y=None` searches `x` itself;
    with `exclude_self`, row i does not find row i, or row `self_offset` + i if `x` is a chunk of
    `y`. The lengths say how many leading rows of each batch are real. Padding, and neighbours that
    a short batch lacks, get infinity and index -1. Under "inner_product" the largest come first,
    and what is missing gets minus infinity. One query (d,) gives results of shape (..., k).
    """
    try:
        if k is None:
            raise TypeError(
                "k is None, but must be an integer; to search x itself, write knn(x, k=5)"
            )
        code, p = metric_code(metric, p)
        k = integer("k", k)
        offset = optional_integer("self_offset", self_offset)
        if y is None:
            y, y_lengths = x, x_lengths if y_lengths is None else y_lengths
        searches, (x, *rest) = padded_sets(x, y, x_lengths, y_lengths)
        single = x.ndim == 1
        options = code, p, k, bool(exclude_self), offset, None, None
        found = searches.knn(x[None] if single else x, *rest, *options)
        return of_single_query(found) if single else Neighbours(*found)
    except REFUSALS as error:
        name_function("knn", error)
        raise


@overload
def knn_backward(
    grad: AnyTensor,
    x: AnyTensor,
    y: AnyTensor,
    p: float,
    indices: ArrayLike,
    *,
    metric: Metric = ...,
) -> tuple[Tensor, Tensor]: ...
@overload
def knn_backward(
    grad: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    p: float,
    indices: ArrayLike,
    *,
    metric: Metric = ...,
) -> tuple[Array, Array]: ...
def knn_backward(
    grad: Any, x: Any, y: Any, p: float, indices: Any, *, metric: Metric = "minkowski"
) -> tuple[Any, Any]:
    """The gradients of `x` and `y`, given the `indices` from `knn` and `grad` of its distances."""
    try:
        code, p = metric_code(metric, p)
        if are_tensors(grad, x, y):
            return _tensors.neighbours.knn_backward(grad, x, y, code, p, indices)
        grad, x, y = float_arrays(grad, x, y)
        grad_x, grad_y = np.empty(x.shape, x.dtype), np.empty(y.shape, y.dtype)
        _native.knn_backward(grad, x, y, code, p, index_array("indices", indices), grad_x, grad_y)
        return grad_x, grad_y
    except REFUSALS as error:
        name_function("knn_backward", error)
        raise
