"""Kernel sums and logsumexp over the shards of all ranks."""

from collections.abc import Callable
from typing import Any, overload

import torch
import torch.distributed as dist
from numpy.typing import ArrayLike
from torch import Tensor

from .. import _reductions
from .._arrays import Array
from .._errors import REFUSALS, name_function
from .._types import AnyTensor, Kernel, Metric
from ._ranks import Report, digest, on_all_ranks, widened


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

    Every rank passes the same `x`, and gets the whole result without derivatives.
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
    def reduce_shard() -> tuple[tuple[Tensor, Any], Report]:
        if y is None:
            raise TypeError("y is None, but must be this rank's shard")
        given = make_operands()
        # Each rank's sum is rounded only once, with all the others.
        x, shard, values = map(widened, given[:3])
        with torch.no_grad():
            local = _reductions.reduce(given._replace(x=x, y=shard, values=values))
        call = tuple(local.shape), str(given.x.dtype), given.scale.tolist(), *given[-3:]
        return (torch.as_tensor(local), given.x.dtype), Report(None, 0, call, digest(x))

    (local, dtype), reports = on_all_ranks(
        reduce_shard, "sum", "(shape, dtype, scale, kind, metric, p)", y, group
    )
    parts = [torch.empty_like(local) for _ in reports]
    dist.all_gather(parts, local, group)
    total = join(torch.stack(parts).double(), 0)
    return total.to(dtype) if isinstance(dtype, torch.dtype) else total.numpy().astype(dtype)
