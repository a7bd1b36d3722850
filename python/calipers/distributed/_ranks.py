"""Does a call's work on each rank, and checks that the ranks agree and that none failed."""

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .._arrays import are_tensors
from .._index import Index

_Local = TypeVar("_Local")


class Report(NamedTuple):
    """What a rank tells the others of its work."""

    failure: str | None = None
    size: int = 0
    call: tuple[Any, ...] = ()  # These must be the same on all ranks.
    query_digest: bytes = b""


def on_all_ranks(
    work: Callable[[], tuple[_Local, Report]],
    job: str,
    call: str,
    shard: Any,
    group: dist.ProcessGroup | None,
) -> tuple[_Local, list[Report]]:
    """This rank's result and all reports, if all ranks made the same call and none failed."""
    failure = None
    try:
        local, own = work()
    except Exception as error:  # The other ranks must not wait for this one.
        failure, own = error, Report(f"{type(error).__name__}: {error}")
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


def widened(points: Any) -> Any:
    """One machine ranks 16-bit points by their float32 distances too, before it rounds those."""
    if points.itemsize != 2:
        return points
    return points.float() if isinstance(points, Tensor) else points.astype("float32")


def digest(queries: Any) -> bytes:
    """Equal values give equal digests, whatever their strides and the bits of a zero or a NaN."""
    queries = queries.numpy(force=True) if are_tensors(queries) else queries
    canonical = np.where(np.isnan(queries), queries.dtype.type("nan"), queries + 0)
    return hashlib.sha256(np.ascontiguousarray(canonical).data).digest()
