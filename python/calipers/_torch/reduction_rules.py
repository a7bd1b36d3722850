"""What tracing, vmap and autocast need to know of the reduction operators."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.library import register_autocast, register_fake, register_vmap

from .batching import Dims, logical_rank, mapped_first
from .distance_rules import batch_shape, check_points

_ops = torch.ops.calipers


@register_fake("calipers::reduce")
def _reduce_fake(x: Tensor, y: Tensor, values: Tensor, *_: object) -> Tensor:
    rows = values.shape[-2]
    torch._check(
        rows == y.shape[-2], lambda: f"{rows} values are given for {y.shape[-2]} rows of y"
    )
    return x.new_empty((*batch_shape(x, y), x.shape[-2], values.shape[-1]))


@register_fake("calipers::reduce_backward")
def _reduce_backward_fake(
    grad: Tensor, out: Tensor, x: Tensor, y: Tensor, values: Tensor, scale: Tensor, *options: Any
) -> tuple[Tensor | None, ...]:
    batch = batch_shape(x, y)
    gradients = [like.new_empty((*batch, *like.shape[-2:])) for like in (x, y, values)]
    gradients.append(scale.new_empty((*batch, *(scale.shape[-1:] or (1,)))))
    return tuple(g if wanted else None for g, wanted in zip(gradients, options[-1], strict=True))


@register_fake("calipers::_reduce_loss_gradient")
def _loss_gradient_fake(
    of_x: Tensor, of_y: Tensor, scales: Tensor, *_: object
) -> tuple[Tensor, ...]:
    return tuple(part.new_empty(part.shape) for part in (of_x, of_y, scales))


def _vmap(op: Any, own_ranks: Sequence[int], info: Any, dims: Dims, *arguments: Any) -> Any:
    """The first arguments are tensors, with so many dimensions after their batches."""
    tensors = list(zip(arguments, dims, own_ranks, strict=False))
    ranks = [logical_rank(tensor, dim) for tensor, dim, own_rank in tensors if own_rank == 2]
    check_points(*ranks)
    mapped = [
        mapped_first(tensor, dim, info.batch_size, max(ranks) - 2 + own_rank)
        for tensor, dim, own_rank in tensors
    ]
    result = op(*mapped, *arguments[len(tensors) :])
    if isinstance(result, Tensor):
        return result, 0
    return result, tuple(None if part is None else 0 for part in result)


_OWN_RANKS = {
    "reduce": (2, 2, 2, 1, 0, 0),
    "reduce_backward": (2, 2, 2, 2, 2, 1, 0, 0),
    "_reduce_loss_gradient": (2, 2, 2, 0, 0),
}
for _name, _ranks in _OWN_RANKS.items():
    register_vmap(f"calipers::{_name}", partial(_vmap, getattr(_ops, _name), _ranks))
for _device in ("cpu", "cuda"):
    register_autocast("calipers::reduce", _device, torch.float32)
