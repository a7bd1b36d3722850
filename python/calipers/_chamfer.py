"""The Chamfer and Hausdorff distances. `xp` is numpy or torch, whichever the clouds belong to."""

from __future__ import annotations

import math
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array
from ._errors import REFUSALS, name_function
from ._metrics import METRICS, SIMILARITIES, metric_code
from ._neighbours import padded_sets
from ._points import in_dtype, map_once
from ._results import ChamferPairs
from ._types import AnyTensor, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

_PointReduction = Literal["mean", "sum", "max"]

# A distance, or a sum of them, may overflow where their mean would not. The loss is then computed
# again on clouds that are smaller by this factor, which is exact.
_SHRINKAGE = 2.0**-32


class _Options(TypedDict, total=False):
    metric: Metric | None
    one_way: bool
    x_lengths: ArrayLike | None
    y_lengths: ArrayLike | None
    batch_reduction: Literal["mean", "sum"] | None


class _Search(NamedTuple):
    xp: Any
    lengths: list[Any]
    code: int
    p: float
    one_way: bool


@overload
def chamfer(
    x: AnyTensor,
    y: AnyTensor,
    p: float = ...,
    *,
    point_reduction: _PointReduction = ...,
    **options: Unpack[_Options],
) -> Tensor: ...
@overload
def chamfer(
    x: ArrayLike,
    y: ArrayLike,
    p: float = ...,
    *,
    point_reduction: _PointReduction = ...,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def chamfer(
    x: AnyTensor,
    y: AnyTensor,
    p: float = ...,
    *,
    point_reduction: None,
    **options: Unpack[_Options],
) -> ChamferPairs[Tensor]: ...
@overload
def chamfer(
    x: ArrayLike,
    y: ArrayLike,
    p: float = ...,
    *,
    point_reduction: None,
    **options: Unpack[_Options],
) -> ChamferPairs[Array]: ...
def chamfer(
    x: Any,
    y: Any,
    p: float = 2.0,
    *,
    metric: Metric | None = None,
    one_way: bool = False,
    x_lengths: Any = None,
    y_lengths: Any = None,
    point_reduction: _PointReduction | None = "mean",
    batch_reduction: Literal["mean", "sum"] | None = "mean",
) -> Any:
    """The Chamfer distance between the point clouds `x` (..., m, d) and `y` (..., n, d).

    By default it is the mean squared distance from each point to the other cloud, added over both
    directions and averaged over the batches. `point_reduction="max"` gives the Hausdorff distance,
    and None gives `ChamferPairs`. With "max" or another `p`, the default metric is "minkowski",
    which is not squared. `one_way` measures only from `x` to `y`. Lengths are as in `knn`; a batch
    with an empty cloud counts 0.
    """
    try:
        code, p = metric_code("minkowski" if metric is None else metric, p)
        if metric is None and p == 2 and point_reduction != "max":
            code, p = metric_code("sqeuclidean", p)
        _check_reductions(point_reduction, batch_reduction)
        if point_reduction == "max" and metric in SIMILARITIES:
            raise ValueError(f"point_reduction='max' needs a distance, which {metric!r} is not")
        searches, (x, y, *lengths) = padded_sets(x, y, x_lengths, y_lengths)
        xp = np if searches is _native else sys.modules["torch"]
        search = _Search(xp, lengths, code, p, one_way)
        if point_reduction is None:
            return _pairs(search, x, y)
        return _loss(search, x, y, point_reduction, batch_reduction)
    except REFUSALS as error:
        name_function("chamfer", error)
        raise


def _check_reductions(of_points: str | None, of_batches: str | None) -> None:
    if of_points not in ("mean", "sum", "max", None):
        raise ValueError(f"point_reduction is {of_points!r}, not 'mean', 'sum', 'max' or None")
    if of_batches not in ("mean", "sum", None):
        raise ValueError(f"batch_reduction is {of_batches!r}, not 'mean', 'sum' or None")


def _pairs(search: _Search, x: Any, y: Any) -> ChamferPairs[Any]:
    found, padded = _nearest(search, x, y)
    if padded:
        rows = x.shape[-2], x.shape[-2], y.shape[-2], y.shape[-2]
        found = [result[..., :count] for result, count in zip(found, rows, strict=False)]
    return ChamferPairs(*found)


def _loss(
    search: _Search, x: Any, y: Any, point_reduction: str, batch_reduction: str | None
) -> Any:
    xp = search.xp
    dtype = x.dtype if xp is np else _tensors.neighbours.result_dtype(x)
    if x.dtype == y.dtype and x.dtype.itemsize == 2:
        # A distance overflows 16 bits, and its share of the gradient underflows, long before the
        # mean and its gradient do.
        x, y = map_once(lambda cloud: in_dtype(cloud, xp.float32), (x, y))
    reductions = point_reduction, batch_reduction
    with np.errstate(over="ignore", invalid="ignore") if xp is np else nullcontext():
        total = _total(search, x, y, *reductions)
        if _seems_to_overflow(xp, total) and (degree := _degree(search)):
            again = _total(search, x * _SHRINKAGE, y * _SHRINKAGE, *reductions)
            total = xp.where(xp.isfinite(total), total, again / _SHRINKAGE**degree)[()]
    return in_dtype(total, dtype)


def _total(
    search: _Search, x: Any, y: Any, point_reduction: str, batch_reduction: str | None
) -> Any:
    xp = search.xp
    found, padded = _nearest(search, x, y)
    total = _reduce_points(xp, found[0], found[1], point_reduction, padded)
    if not search.one_way:
        back = _reduce_points(xp, found[2], found[3], point_reduction, padded)
        total = xp.maximum(total, back) if point_reduction == "max" else total + back
    if batch_reduction is None:
        return total
    return total.mean() if batch_reduction == "mean" else total.sum()


def _seems_to_overflow(xp: Any, total: Any) -> bool:
    if xp is np:
        return not math.isfinite(total.sum() if total.ndim else total)
    return _tensors.neighbours.is_visibly_not_finite(total)


def _degree(search: _Search) -> int:
    """Multiplying both clouds by a factor multiplies their distances by this power of it."""
    if search.code in (METRICS["sqeuclidean"], METRICS["inner_product"]):
        return 2
    return int(search.code == METRICS["minkowski"] and search.p > 0)


def _nearest(search: _Search, x: Any, y: Any) -> tuple[list[Any], bool]:
    """The distances and indices of each way, and whether any of them may be padding."""
    x, x_lengths = _with_a_row(search.xp, x, search.lengths[0])
    y, y_lengths = _with_a_row(search.xp, y, search.lengths[1])
    searches: Any = _native if search.xp is np else _tensors.neighbours
    arguments = x, y, x_lengths, y_lengths, search.code, search.p
    if search.one_way:
        found = searches.knn(*arguments, 1, False, None, None, None)
    else:
        found = searches.chamfer(*arguments)
    padded = x_lengths is not None or y_lengths is not None
    return [result.squeeze(-1) for result in found], padded


def _with_a_row(xp: Any, cloud: Any, lengths: Any) -> tuple[Any, Any]:
    """A cloud without rows gets one of padding, so that every derivative has a row to gather."""
    if cloud.ndim < 2 or not (
        cloud.shape[-2] == 0 if xp is np else _tensors.neighbours.lacks_rows(cloud)
    ):
        return cloud, lengths
    # The sum of no rows is a row of zeros that stays in the graph.
    row = cloud.sum(-2, keepdims=True)
    if lengths is None:
        lengths = np.zeros((), np.int64) if xp is np else row.new_zeros((), dtype=xp.int64)
    return row, xp.zeros_like(lengths)


def _reduce_points(xp: Any, distances: Any, indices: Any, reduction: str, padded: bool) -> Any:
    if padded:
        distances = xp.where(indices >= 0, distances, xp.zeros_like(distances))
    if reduction == "max":
        return xp.amax(distances, -1)
    if reduction == "sum":
        return distances.sum(-1)
    # Under vmap, PyTorch cannot divide by a size that is symbolic.
    return distances.sum(-1) / (indices >= 0).sum(-1).clip(1) if padded else distances.mean(-1)
