"""What tracing, vmap and autocast need to know of the distance operators."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.library import register_autocast, register_fake, register_vmap

from .batching import Dims, all_mapped_first, logical_rank, unpadded

_ops = torch.ops.calipers


def check_points(*ranks: int) -> None:
    """A mapped or traced dimension must not stand in for the rows."""
    if min(ranks) < 2:
        raise RuntimeError(f"points need at least 2 dimensions, but have {min(ranks)}")


def batch_shape(x: Tensor, y: Tensor) -> torch.Size:
    check_points(x.dim(), y.dim())
    torch._check(
        x.shape[-1] == y.shape[-1], lambda: f"x has {x.shape[-1]} columns, but y has {y.shape[-1]}"
    )
    shape: torch.Size = torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return shape


@register_fake("calipers::cdist")
def _cdist_fake(x: Tensor, y: Tensor | None, metric: int, p: float) -> Tensor:
    y = x if y is None else y
    return x.new_empty((*batch_shape(x, y), x.shape[-2], y.shape[-2]))


@register_fake("calipers::pdist")
def _pdist_fake(x: Tensor, metric: int, p: float) -> Tensor:
    return x.new_empty((*batch_shape(x, x), x.shape[-2] * (x.shape[-2] - 1) // 2))


def backward_fake(
    grad: Tensor,
    x: Tensor,
    y: Tensor | None,
    metric: int,
    p: float,
    saved: Tensor,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None]:
    return (
        x.new_empty(x.shape) if wanted[0] else None,
        y.new_empty(y.shape) if wanted[1] and y is not None else None,
    )


@register_fake("calipers::pdist_backward")
def _pdist_backward_fake(grad: Tensor, x: Tensor, metric: int, p: float, dist: Tensor) -> Tensor:
    return x.new_empty(x.shape)


@register_fake("calipers::_difference_products")
def _difference_products_fake(x: Tensor, y: Tensor, *_: object) -> Tensor:
    return x.new_empty((*batch_shape(x, y), x.shape[-2], y.shape[-2]))


@register_vmap("calipers::cdist")
def _cdist_vmap(
    info: Any, dims: Dims, x: Tensor, y: Tensor | None, metric: int, p: float
) -> tuple[Tensor, int]:
    check_points(logical_rank(x, dims[0]), 2 if y is None else logical_rank(y, dims[1]))
    return _ops.cdist(*all_mapped_first((x, y), dims[:2], info.batch_size), metric, p), 0


@register_vmap("calipers::pdist")
def _pdist_vmap(info: Any, dims: Dims, x: Tensor, metric: int, p: float) -> tuple[Tensor, int]:
    check_points(logical_rank(x, dims[0]))
    return _ops.pdist(*all_mapped_first((x,), dims[:1], info.batch_size), metric, p), 0


def backward_vmap(
    op: Any,
    info: Any,
    dims: Dims,
    grad: Tensor,
    x: Tensor,
    y: Tensor | None,
    metric: int,
    p: float,
    saved: Tensor,
    wanted: list[bool],
) -> tuple[tuple[Tensor | None, ...], tuple[int | None, ...]]:
    *mapped, saved = all_mapped_first((grad, x, y, saved), (*dims[:3], dims[5]), info.batch_size)
    grad_x, grad_y = op(*mapped, metric, p, saved, wanted)
    grads = unpadded(grad_x, x, dims[1]), unpadded(grad_y, y, dims[2])
    return grads, tuple(None if gradient is None else 0 for gradient in grads)


@register_vmap("calipers::pdist_backward")
def _pdist_backward_vmap(
    info: Any, dims: Dims, grad: Tensor, x: Tensor, metric: int, p: float, dist: Tensor
) -> tuple[Tensor, int]:
    grad, dist = all_mapped_first((grad, dist), (dims[0], dims[4]), info.batch_size)
    (x,) = all_mapped_first((x,), dims[1:2], info.batch_size)
    return _ops.pdist_backward(grad, x, metric, p, dist), 0


@register_vmap("calipers::_difference_products")
def _difference_products_vmap(
    info: Any, dims: Dims, x: Tensor, y: Tensor, dx: Tensor, dy: Tensor, tolerance: float
) -> tuple[Tensor, int]:
    mapped = all_mapped_first((x, y, dx, dy), dims[:4], info.batch_size)
    return _ops._difference_products(*mapped, tolerance), 0


register_fake("calipers::cdist_backward", backward_fake)
register_vmap("calipers::cdist_backward", partial(backward_vmap, _ops.cdist_backward))
# As for torch.cdist and torch.pdist.
for _name, _device in (("cdist", "cpu"), ("cdist", "cuda"), ("pdist", "cuda")):
    register_autocast(f"calipers::{_name}", _device, torch.float32)
