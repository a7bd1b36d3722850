"""Searches and sums over points that are sharded across the ranks of a process group."""

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from torch import Tensor

from . import _neighbours, _reductions
from ._arrays import Array, are_tensors
from ._errors import REFUSALS, name_function
from ._index import Index
from ._metrics import SIMILARITIES, metric_code, own_name
from ._points import float_arrays, integer, map_once
from ._results import Neighbours
from ._torch.index import as_arrays
from ._torch.operands import float_tensors
from ._types import AnyTensor, Kernel, Metric

__all__ = ["kernel_matmul", "knn", "logsumexp"]

_Local = TypeVar("_Local")


class _Report(NamedTuple):
    """What a rank tells the others of its work."""

    failure: str | None = None
    size: int = 0
    call: tuple[Any, ...] = ()  # These must be the same on all ranks.
    query_digest: bytes = b""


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


@overload
def kernel_matmul(
    x: AnyTensor,
    y: AnyTensor,
    v: AnyTensor,
    *,
    kernel: Kernel = ...,
    lengthscale: ArrayLike = ...,
    group: dist.ProcessGroup | None = ...,
) -> Tensor: ...
@overload
def kernel_matmul(
    x: ArrayLike,
    y: ArrayLike,
    v: ArrayLike,
    *,
    kernel: Kernel = ...,
    lengthscale: ArrayLike = ...,
    group: dist.ProcessGroup | None = ...,
) -> Array: ...
def kernel_matmul(
    x: Any,
    y: Any,
    v: Any,
    *,
    kernel: Kernel = "gaussian",
    lengthscale: Any = 1.0,
    group: dist.ProcessGroup | None = None,
) -> Any:
    """`calipers.kernel_matmul` of `x` over the shards `y` and `v` of all ranks.

    As for `knn`, every rank passes the same `x`, and gets the whole result without derivatives.
    """
    flat = False

    def operands() -> _reductions.Operands:
        nonlocal flat
        made, flat = _reductions.kernel_operands(x, y, v, kernel, lengthscale, None, None)
        return made

    try:
        out = _reduce_all(operands, y, torch.sum, group)
        return out[..., 0] if flat else out
    except REFUSALS as error:
        name_function("distributed.kernel_matmul", error)
        raise


@overload
def logsumexp(
    x: AnyTensor,
    y: AnyTensor,
    bias: AnyTensor | None = ...,
    *,
    scale: ArrayLike = ...,
    metric: Metric | None = ...,
    p: float = ...,
    group: dist.ProcessGroup | None = ...,
) -> Tensor: ...
@overload
def logsumexp(
    x: ArrayLike,
    y: ArrayLike,
    bias: ArrayLike | None = ...,
    *,
    scale: ArrayLike = ...,
    metric: Metric | None = ...,
    p: float = ...,
    group: dist.ProcessGroup | None = ...,
) -> Array: ...
def logsumexp(
    x: Any,
    y: Any,
    bias: Any = None,
    *,
    scale: Any = 1.0,
    metric: Metric | None = None,
    p: float = 2.0,
    group: dist.ProcessGroup | None = None,
) -> Any:
    """`calipers.logsumexp` of `x` over the shards `y` and `bias` of all ranks, as above."""

    def operands() -> _reductions.Operands:
        return _reductions.log_operands(x, y, bias, scale, metric, p, None, None)

    try:
        return _reduce_all(operands, y, torch.logsumexp, group)[..., 0]
    except REFUSALS as error:
        name_function("distributed.logsumexp", error)
        raise


def _reduce_all(
    make_operands: Callable[[], _reductions.Operands],
    y: Any,
    join: Callable[[Tensor, int], Tensor],
    group: dist.ProcessGroup | None,
) -> Any:
    def reduce_shard() -> tuple[tuple[Tensor, Any], _Report]:
        if y is None:
            raise TypeError("y is None, but must be this rank's shard")
        given = make_operands()
        # Each rank's sum is rounded only once, with all the others.
        x, shard, values = map(_widened, given[:3])
        with torch.no_grad():
            local = _reductions.reduce(given._replace(x=x, y=shard, values=values))
        call = tuple(local.shape), str(given.x.dtype), given.scale.tolist(), *given[-3:]
        return (torch.as_tensor(local), given.x.dtype), _Report(None, 0, call, _digest(x))

    (local, dtype), reports = _on_all_ranks(
        reduce_shard, "sum", "(shape, dtype, scale, kind, metric, p)", y, group
    )
    parts = [torch.empty_like(local) for _ in reports]
    dist.all_gather(parts, local, group)
    total = join(torch.stack(parts).double(), 0)
    return total.to(dtype) if isinstance(dtype, torch.dtype) else total.numpy().astype(dtype)


def _on_all_ranks(
    work: Callable[[], tuple[_Local, _Report]],
    job: str,
    call: str,
    shard: Any,
    group: dist.ProcessGroup | None,
) -> tuple[_Local, list[_Report]]:
    """This rank's result and all reports, if all ranks made the same call and none failed."""
    failure = None
    try:
        local, own = work()
    except Exception as error:  # The other ranks must not wait for this one.
        failure, own = error, _Report(f"{type(error).__name__}: {error}")
    reports: list[Any] = [None] * dist.get_world_size(group)
    # Under NCCL the reports travel through the current GPU, which must be this rank's own.
    points = shard._points if isinstance(shard, Index) else shard
    with torch.cuda.device_of(points) if isinstance(points, Tensor) else nullcontext():
        dist.all_gather_object(reports, own, group)
    if failure is not None:
        raise failure
    first = reports[0]
    for rank, report in enumerate(reports):
        if report.failure is not None:
            raise RuntimeError(f"the {job} failed on rank {rank}: {report.failure}")
        if report.call != first.call:
            raise RuntimeError(
                f"{call} is {first.call} on rank 0, but {report.call} on rank {rank}"
            )
        if report.query_digest != first.query_digest:
            raise RuntimeError(
                f"the queries on rank {rank} differ from those on rank 0; every rank must pass "
                "the same x"
            )
    return local, reports


def _search_all(
    x: Any, y: Any, k: int, p: float | None, metric: Metric | None, group: dist.ProcessGroup | None
) -> Neighbours[Any]:
    def search_shard() -> tuple[tuple[Neighbours[Any], Any], _Report]:
        nonlocal k, metric
        k = integer("k", k)
        power, metric = _metric_of(y, p, metric)
        local, dtype, report = _search_shard(x, y, k, power, metric)
        return (local, dtype), report

    (local, dtype), reports = _on_all_ranks(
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


def _widened(points: Any) -> Any:
    """One machine ranks 16-bit points by their float32 distances too, before it rounds those."""
    if points.itemsize != 2:
        return points
    return points.float() if isinstance(points, Tensor) else points.astype("float32")


def _search_index(x: Any, index: Index, k: int) -> tuple[Neighbours[Any], Any]:
    """The neighbours with distances of at least float32, and the queries in the index's dtype."""
    _, queries, points, _, _ = index._operands(x, None)
    local: Any = index.knn(queries, k)
    if points.itemsize == 2:
        chosen = _widened(points[local.indices])
        again = _neighbours.knn(
            _widened(queries)[..., None, :], chosen, k, index.p, metric=index.metric
        )
        local = local._replace(distances=again.distances[..., 0, :])
    return local, queries


def _search_shard(
    x: Any, y: Any, k: int, p: float, metric: Metric
) -> tuple[Neighbours[Any], Any, _Report]:
    """The local neighbours as tensors, the result's dtype, and this rank's report."""
    local: Any
    with torch.no_grad():
        if isinstance(y, Index):
            size = len(y)
            local, x = _search_index(x, y, min(k, size))
            dtype, x = x.dtype, _widened(x)
        else:
            x, y = float_tensors(x, y) if are_tensors(x, y) else float_arrays(x, y)
            dtype, size = x.dtype, y.shape[-2] if y.ndim >= 2 else 0
            if x.dtype == y.dtype:
                x, y = map_once(_widened, (x, y))
            local = _neighbours.knn(x, y, min(k, size), p, metric=metric)
    call = (tuple(local.indices.shape[:-1]), str(dtype), k, float(p), metric)
    report = _Report(None, size, call, _digest(x))
    return Neighbours(*map(torch.as_tensor, local)), dtype, report


def _digest(queries: Any) -> bytes:
    """Equal values give equal digests, whatever their strides and the bits of a zero or a NaN."""
    queries = queries.numpy(force=True) if are_tensors(queries) else queries
    canonical = np.where(np.isnan(queries), queries.dtype.type("nan"), queries + 0)
    return hashlib.sha256(np.ascontiguousarray(canonical).data).digest()


def _join(local: Tensor, counts: list[int], group: dist.ProcessGroup | None) -> Tensor:
    """All ranks' columns, side by side. Rank r has counts[r]."""
    padded = torch.nn.functional.pad(local, (0, max(counts) - local.shape[-1]))
    parts = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(parts, padded, group)
    return torch.cat([part[..., :count] for part, count in zip(parts, counts, strict=True)], -1)
