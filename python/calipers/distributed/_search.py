"""The nearest neighbours among the shards of all ranks."""

from typing import Any, overload

import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from torch import Tensor

from .. import _neighbours
from .._arrays import Array, are_tensors
from .._errors import REFUSALS, name_function
from .._index import Index
from .._metrics import SIMILARITIES, metric_code, own_name
from .._points import float_arrays, integer, map_once
from .._results import Neighbours
from .._torch.index import as_arrays
from .._torch.operands import float_tensors
from .._types import AnyTensor, Metric
from ._ranks import Report, digest, on_all_ranks, widened


@overload
def knn(
    x: AnyTensor,
    y: AnyTensor | Index,
    k: int,
    p: float | None = ...,
    *,
    metric: Metric | None = ...,
    group: dist.ProcessGroup | None = ...,
) -> Neighbours[Tensor]: ...
@overload
def knn(
    x: ArrayLike,
    y: ArrayLike | Index,
    k: int,
    p: float | None = ...,
    *,
    metric: Metric | None = ...,
    group: dist.ProcessGroup | None = ...,
) -> Neighbours[Array]: ...
def knn(
    x: Any,
    y: Any,
    k: int,
    p: float | None = None,
    *,
    metric: Metric | None = None,
    group: dist.ProcessGroup | None = None,
) -> Neighbours[Any]:
    """`calipers.knn` of `x` among the shards `y` of all ranks, joined in the order of their ranks.

    Every rank passes the same queries `x` and its own shard, which may be empty, and gets the whole
    result with global indices. If one rank fails, or the queries differ, all raise. The result is
    not differentiable. A shard may be an `Index`, whose `p` and `metric` are then the defaults;
    else those are 2 and "minkowski".
    """
    try:
        return _search_all(x, y, k, p, metric, group)
    except REFUSALS as error:
        name_function("distributed.knn", error)
        raise


def _search_all(
    x: Any, y: Any, k: int, p: float | None, metric: Metric | None, group: dist.ProcessGroup | None
) -> Neighbours[Any]:
    def search_shard() -> tuple[tuple[Neighbours[Any], Any], Report]:
        nonlocal k, metric
        k = integer("k", k)
        power, metric = _metric_of(y, p, metric)
        local, dtype, report = _search_shard(x, y, k, power, metric)
        return (local, dtype), report

    (local, dtype), reports = on_all_ranks(
        search_shard, "search", "(query shape, dtype, k, p, metric)", y, group
    )
    sizes = [report.size for report in reports]
    if k > sum(sizes):
        raise RuntimeError(f"k is {k}, but the shards have only {sum(sizes)} points")

    offset = sum(sizes[: dist.get_rank(group)])
    counts = [min(k, size) for size in sizes]
    # A stable sort of the shards' lists, in rank order, sends ties to the lower index and NaN last.
    distances = _join(local.distances, counts, group)
    order = (-distances if metric in SIMILARITIES else distances).argsort(stable=True)[..., :k]
    indices = _join(local.indices + offset, counts, group).gather(-1, order)
    distances = distances.gather(-1, order)
    if isinstance(dtype, torch.dtype):
        found = distances.to(dtype), indices
        # Array queries go to an index on a GPU as tensors.
        return Neighbours(*(found if isinstance(x, Tensor) else as_arrays(*found)))
    return Neighbours(distances.numpy().astype(dtype), indices.numpy())


def _metric_of(y: Any, p: float | None, metric: Metric | None) -> tuple[float, Metric]:
    usual: tuple[float, Metric] = (y.p, y.metric) if isinstance(y, Index) else (2.0, "minkowski")
    metric = usual[1] if metric is None else metric
    # Later, under no_grad, a p that wants a gradient would pass.
    _, p = metric_code(metric, usual[0] if p is None else p)
    chosen = p, own_name(metric)
    if isinstance(y, Index) and chosen != usual:
        raise ValueError(f"(p, metric) is {chosen}, but the index was built for {usual}")
    return chosen


def _search_index(x: Any, index: Index, k: int) -> tuple[Neighbours[Any], Any]:
    """The neighbours with distances of at least float32, and the queries in the index's dtype."""
    _, queries, points, _, _ = index._operands(x, None)
    local: Any = index.knn(queries, k)
    if points.itemsize == 2:
        chosen = widened(points[local.indices])
        again = _neighbours.knn(
            widened(queries)[..., None, :], chosen, k, index.p, metric=index.metric
        )
        local = local._replace(distances=again.distances[..., 0, :])
    return local, queries


def _search_shard(
    x: Any, y: Any, k: int, p: float, metric: Metric
) -> tuple[Neighbours[Any], Any, Report]:
    """The local neighbours as tensors, the result's dtype, and this rank's report."""
    local: Any
    with torch.no_grad():
        if isinstance(y, Index):
            size = len(y)
            local, x = _search_index(x, y, min(k, size))
            dtype, x = x.dtype, widened(x)
        else:
            x, y = float_tensors(x, y) if are_tensors(x, y) else float_arrays(x, y)
            dtype, size = x.dtype, y.shape[-2] if y.ndim >= 2 else 0
            if x.dtype == y.dtype:
                x, y = map_once(widened, (x, y))
            local = _neighbours.knn(x, y, min(k, size), p, metric=metric)
    call = (tuple(local.indices.shape[:-1]), str(dtype), k, float(p), metric)
    report = Report(None, size, call, digest(x))
    return Neighbours(*map(torch.as_tensor, local)), dtype, report


def _join(local: Tensor, counts: list[int], group: dist.ProcessGroup | None) -> Tensor:
    """All ranks' columns, side by side. Rank r has counts[r]."""
    padded = torch.nn.functional.pad(local, (0, max(counts) - local.shape[-1]))
    parts = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(parts, padded, group)
    return torch.cat([part[..., :count] for part, count in zip(parts, counts, strict=True)], -1)
