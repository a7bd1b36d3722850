"""What tracing, vmap and autocast need to know of the neighbour operators."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.library import register_autocast, register_fake, register_vmap

from .batching import all_mapped_first, logical_rank, mapped_first
from .distance_rules import Dims, backward_fake, backward_vmap, batch_shape, check_points

_ops = torch.ops.calipers


def _empty_neighbours(x: Tensor, y: Tensor, k: int) -> tuple[Tensor, Tensor]:
    shape = (*batch_shape(x, y), x.shape[-2], k)
    torch._check(k <= y.shape[-2], lambda: f"k is {k}, but y has only {y.shape[-2]} points")
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


@register_fake("calipers::knn")
def _knn_fake(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    metric: int,
    p: float,
    k: int,
    exclude_self: bool,
) -> tuple[Tensor, Tensor]:
    return _empty_neighbours(x, y, k)


@register_fake("calipers::chamfer")
def _chamfer_fake(x: Tensor, y: Tensor, *_: object) -> tuple[Tensor, ...]:
    return *_empty_neighbours(x, y, 1), *_empty_neighbours(y, x, 1)


def _search_vmap(
    op: Any,
    info: Any,
    dims: Dims,
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    *options: object,
) -> tuple[tuple[Tensor, ...], int]:
    check_points(logical_rank(x, dims[0]), logical_rank(y, dims[1]))
    x, y = all_mapped_first((x, y), dims[:2], info.batch_size)
    x_lengths = mapped_first(x_lengths, dims[2], info.batch_size, x.dim() - 3)
    y_lengths = mapped_first(y_lengths, dims[3], info.batch_size, x.dim() - 3)
    return op(x, y, x_lengths, y_lengths, *options), 0


register_fake("calipers::knn_backward", backward_fake)
register_vmap("calipers::knn_backward", partial(backward_vmap, _ops.knn_backward))
for _name in ("knn", "chamfer"):
    register_vmap(f"calipers::{_name}", partial(_search_vmap, getattr(_ops, _name)))
    for _device in ("cpu", "cuda"):
        register_autocast(f"calipers::{_name}", _device, torch.float32)
