"""Farthest point sampling."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from . import _native, _tensors
from ._arrays import Array, are_tensors
from ._errors import REFUSALS, name_function
from ._metrics import metric_code
from ._points import float_arrays, index_array, integer
from ._types import AnyTensor, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor


@overload
def farthest_points(
    x: AnyTensor,
    k: int,
    p: float = ...,
    *,
    metric: Metric = ...,
    start: int = ...,
    lengths: ArrayLike | None = ...,
) -> Tensor: ...
@overload
def farthest_points(
    x: ArrayLike,
    k: int,
    p: float = ...,
    *,
    metric: Metric = ...,
    start: int = ...,
    lengths: ArrayLike | None = ...,
) -> Array: ...
def farthest_points(
    x: Any,
    k: int,
    p: float = 2.0,
    *,
    metric: Metric = "minkowski",
    start: int = 0,
    lengths: Any = None,
) -> Any:
    """The indices (..., k) of `k` rows of `x` (..., n, d) that lie well apart.

    The first is `start`, and each next one is the row whose nearest picked row is farthest. Ties go
    to the lower index, and no row is picked twice. `lengths` says how many leading rows of each
    batch are real; a batch with fewer than `k` ends with -1.
    """
    try:
        options = *metric_code(metric, p), integer("k", k), integer("start", start)
        if are_tensors(x):
            return _tensors.neighbours.farthest_points(x, lengths, *options)
        (x,) = float_arrays(x)
        return _native.farthest_points(x, index_array("lengths", lengths), *options)
    except REFUSALS as error:
        name_function("farthest_points", error)
        raise
