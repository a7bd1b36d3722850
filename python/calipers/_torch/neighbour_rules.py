"""What tracing, vmap and autocast need to know of the neighbour operators."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.library import register_autocast, register_fake, register_vmap

from .batching import Dims, logical_rank, mapped_first
from .distance_rules import backward_fake, backward_vmap, batch_shape, check_points

_ops = torch.ops.calipers


def _empty_neighbours(x: Tensor, y: Tensor, k: int) -> tuple[Tensor, Tensor]:
    shape = (*batch_shape(x, y), x.shape[-2], k)
    torch._check(k <= y.shape[-2], lambda: f"k is {k}, but y has only {y.shape[-2]} points")
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


def _knn_fake(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor | None,
    y_lengths: Tensor | None,
    metric: int,
    p: float,
    k: int,
    *_: object,
) -> tuple[Tensor, Tensor]:
    return _empty_neighbours(x, y, k)


@register_fake("calipers::chamfer")
def _chamfer_fake(x: Tensor, y: Tensor, *_: object) -> tuple[Tensor, ...]:
    return *_empty_neighbours(x, y, 1), *_empty_neighbours(y, x, 1)


def _radius_offsets_fake(x: Tensor, y: Tensor, *_: object) -> Tensor:
    return x.new_empty(math.prod(batch_shape(x, y)) * x.shape[-2] + 1, dtype=torch.int64)


def _radius_fake(x: Tensor, y: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    entries = torch.library.get_ctx().new_dynamic_size()
    return x.new_empty(entries), x.new_empty(entries, dtype=torch.int64), _radius_offsets_fake(x, y)


@register_fake("calipers::radius_backward")
def _radius_backward_fake(
    grad: Tensor,
    x: Tensor,
    y: Tensor,
    metric: int,
    p: float,
    offsets: Tensor,
    indices: Tensor,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None]:
    return backward_fake(grad, x, y, metric, p, indices, wanted)


@register_fake("calipers::farthest_points")
def _farthest_points_fake(
    x: Tensor, lengths: Tensor | None, metric: int, p: float, k: int, start: int
) -> Tensor:
    batch = batch_shape(x, x)
    torch._check(k <= x.shape[-2], lambda: f"k is {k}, but x has only {x.shape[-2]} points")
    return x.new_empty((*batch, k), dtype=torch.int64)


def _search_vmap(op: Any, info: Any, dims: Dims, *arguments: Any) -> tuple[Any, int]:
    # The dispatcher leaves out the last arguments if they have their default values.
    names = [argument.name for argument in op.default._schema.arguments]
    given, dim_of = dict(zip(names, arguments, strict=False)), dict(zip(names, dims, strict=False))
    ranks = [logical_rank(given[name], dim_of[name]) for name in ("x", "y")]
    check_points(*ranks)
    for name, own_rank in {"x": 2, "y": 2, "x_lengths": 0, "y_lengths": 0, "mask": 1}.items():
        # An index goes only with points that have no batches.
        if name in given and not (name == "y" and "index" in given):
            rank = max(ranks) - 2 + own_rank
            given[name] = mapped_first(given[name], dim_of[name], info.batch_size, rank)
    return op(*given.values()), 0


def _radius_offsets_vmap(op: Any, info: Any, dims: Dims, *arguments: Any) -> tuple[Tensor, int]:
    offsets, _ = _search_vmap(op, info, dims, *arguments)
    counts = offsets.diff().unflatten(0, (info.batch_size, -1))
    return torch.nn.functional.pad(counts.cumsum(1), (1, 0)), 0


def _radius_vmap(op: Any, *_: object) -> None:
    raise RuntimeError(
        "vmap cannot stack lists of different lengths; pass the batch to one call, or count only"
    )


@register_vmap("calipers::radius_backward")
def _radius_backward_vmap(
    info: Any, dims: Dims, *arguments: Any
) -> tuple[tuple[Tensor | None, ...], tuple[int | None, ...]]:
    """Flat lists have no batch dimension to extend, so each sample gets a call."""

    def sample(number: int) -> list[Any]:
        return [
            value.select(dim, number) if isinstance(dim, int) else value
            for value, dim in zip(arguments, dims, strict=True)
        ]

    results = [_ops.radius_backward(*sample(number)) for number in range(info.batch_size)]
    grads = tuple(
        torch.stack([result[side] for result in results]) if wanted else None
        for side, wanted in enumerate(arguments[-1])
    )
    return grads, tuple(None if gradient is None else 0 for gradient in grads)


@register_vmap("calipers::farthest_points")
def _farthest_points_vmap(
    info: Any, dims: Dims, x: Tensor, lengths: Tensor | None, *options: object
) -> tuple[Tensor, int]:
    rank = logical_rank(x, dims[0])
    check_points(rank)
    x = mapped_first(x, dims[0], info.batch_size, rank)
    lengths = mapped_first(lengths, dims[1], info.batch_size, rank - 2)
    return _ops.farthest_points(x, lengths, *options), 0


@register_vmap("calipers::_index")
def _index_vmap(*_: object) -> None:
    raise RuntimeError("an index takes no batches, so its points cannot be mapped")


register_fake("calipers::knn_backward", backward_fake)
register_vmap("calipers::knn_backward", partial(backward_vmap, _ops.knn_backward))
register_vmap("calipers::chamfer", partial(_search_vmap, _ops.chamfer))
_SEARCH_RULES: dict[str, tuple[Any, Any]] = {
    "knn": (_knn_fake, _search_vmap),
    "radius": (_radius_fake, _radius_vmap),
    "radius_offsets": (_radius_offsets_fake, _radius_offsets_vmap),
}
for _search, (_fake, _vmap) in _SEARCH_RULES.items():
    for _name in (_search, f"_indexed_{_search}"):
        register_fake(f"calipers::{_name}", _fake)
        register_vmap(f"calipers::{_name}", partial(_vmap, getattr(_ops, _name)))
for _name in ("chamfer", *_SEARCH_RULES):
    for _device in ("cpu", "cuda"):
        register_autocast(f"calipers::{_name}", _device, torch.float32)
