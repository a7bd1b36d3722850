"""Neighbour search over points that are sharded across the ranks of a `torch.distributed` group."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _neighbours
from ._neighbours import Neighbours
from ._points import float_arrays
from ._torch.operands import float_tensors

__all__ = ["knn"]


@torch.no_grad()
def knn(
    x: Any,
    y: Any,
    k: int,
    p: float = 2.0,
    *,
    metric: str = "minkowski",
    group: dist.ProcessGroup | None = None,
) -> Neighbours:
    """`calipers.knn` of `x` among the shards `y` of all ranks, joined in the order of their ranks.

    Every rank passes the same queries `x` and its own shard, which may be empty, and gets the whole
    result with global indices. If one rank fails, all raise. The result is not differentiable.
    """
    failure = None
    report: tuple[Any, ...]
    try:
        local, dtype, size = _search_shard(x, y, k, p, metric)
        report = (None, size, (tuple(local.indices.shape[:-1]), str(dtype), k, float(p), metric))
    except Exception as error:  # The other ranks must not wait for this one.
        failure, report = error, (f"{type(error).__name__}: {error}", 0, None)
    reports: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(reports, report, group)
    if failure is not None:
        raise failure
    sizes = _check_reports(reports, k)

    offset = sum(sizes[: dist.get_rank(group)])
    counts = [min(k, size) for size in sizes]
    # A stable sort of the shards' lists, in rank order, sends ties to the lower index and NaN last.
    distances, order = _join(local.distances, counts, group).sort(dim=-1, stable=True)
    indices = _join(local.indices + offset, counts, group).gather(-1, order[..., :k])
    distances = distances[..., :k].contiguous()
    if isinstance(x, Tensor):
        return Neighbours(distances.to(dtype), indices)
    return Neighbours(distances.numpy().astype(dtype), indices.numpy())


def _search_shard(x: Any, y: Any, k: int, p: float, metric: str) -> tuple[Neighbours, Any, int]:
    """The local neighbours as tensors, the result's dtype, and the shard's size."""
    tensors = isinstance(x, Tensor)
    x, y = float_tensors(x, y) if tensors else float_arrays(x, y)
    dtype, size = x.dtype, y.shape[-2] if y.ndim >= 2 else 0
    if x.dtype == y.dtype and x.itemsize == 2:
        # One machine ranks by the float32 distance too, before it rounds.
        x, y = (points.float() if tensors else points.astype("float32") for points in (x, y))
    local = _neighbours.knn(x, y, min(k, size), p, metric=metric)
    return Neighbours(*map(torch.as_tensor, local)), dtype, size


def _check_reports(reports: list[Any], k: int) -> list[int]:
    failures, sizes, calls = zip(*reports, strict=True)
    for rank, (failure, call) in enumerate(zip(failures, calls, strict=True)):
        if failure is not None:
            raise RuntimeError(f"knn failed on rank {rank}: {failure}")
        if call != calls[0]:
            raise RuntimeError(
                f"knn: (query shape, dtype, k, p, metric) is {calls[0]} on rank 0, "
                f"but {call} on rank {rank}"
            )
    if k > sum(sizes):
        raise RuntimeError(f"knn: k is {k}, but the shards have only {sum(sizes)} points")
    return list(sizes)


def _join(local: Tensor, counts: list[int], group: dist.ProcessGroup | None) -> Tensor:
    """All ranks' columns, side by side. Rank r has counts[r]."""
    padded = torch.nn.functional.pad(local, (0, max(counts) - local.shape[-1]))
    parts = [torch.empty_like(padded) for _ in counts]
    dist.all_gather(parts, padded, group)
    return torch.cat([part[..., :count] for part, count in zip(parts, counts, strict=True)], -1)
