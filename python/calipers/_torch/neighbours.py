"""The neighbour functions on tensors."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .operands import float_tensors, index_tensor, is_jit_tracing

_ops = torch.ops.calipers


def padded_sets(x: Tensor, y: Tensor, x_lengths: object, y_lengths: object) -> list[Any]:
    x, y = float_tensors(x, y)
    return [x, y, index_tensor("x_lengths", x_lengths, x), index_tensor("y_lengths", y_lengths, x)]


def _searching(public: Any, indexed: Any) -> Callable[..., Any]:
    """A search like those of the native module: its last argument is an index tensor or None."""

    def search(*arguments: object) -> Any:
        return public(*arguments[:-1]) if arguments[-1] is None else indexed(*arguments)

    return search


knn = _searching(_ops.knn.default, _ops._indexed_knn.default)
radius = _searching(_ops.radius.default, _ops._indexed_radius.default)
radius_offsets = _searching(_ops.radius_offsets.default, _ops._indexed_radius_offsets.default)
broadcast_shapes = torch.broadcast_shapes


def chamfer(
    x: Tensor, y: Tensor, x_lengths: Tensor | None, y_lengths: Tensor | None, metric: int, p: float
) -> tuple[Tensor, ...]:
    """The first four arguments come from `padded_sets`."""
    return tuple(_ops.chamfer.default(x, y, x_lengths, y_lengths, metric, p))


def result_dtype(points: Tensor) -> torch.dtype:
    """Under autocast, searches give at least float32."""
    device = points.device.type
    if points.dtype.itemsize == 2 and device != "meta" and torch.is_autocast_enabled(device):
        return torch.float32
    return points.dtype


def lacks_rows(points: Tensor) -> bool:
    if not torch.compiler.is_compiling():
        return points.shape[-2] == 0
    # A traced size may depend on data, and then cannot be branched on. The import is slow.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(points.shape[-2] == 0)


def is_visibly_not_finite(total: Tensor) -> bool:
    """False wherever a look at the values would break a trace, or wait for a GPU."""
    if torch.compiler.is_compiling() or is_jit_tracing():
        return False
    if type(total) is not Tensor or not total.is_cpu:
        return False
    try:
        return not math.isfinite((total.detach().sum() if total.ndim else total).item())
    except RuntimeError:  # vmap and make_fx show no values.
        return False


def knn_backward(
    grad: Tensor, x: Tensor, y: Tensor, metric: int, p: float, indices: object
) -> tuple[Tensor, Tensor]:
    grad, x, y = float_tensors(grad, x, y)
    chosen = index_tensor("indices", indices, x)
    grad_x, grad_y = _ops.knn_backward.default(grad, x, y, metric, p, chosen, [True, True])
    return grad_x, grad_y


def radius_backward(
    grad: Tensor, x: Tensor, y: Tensor, metric: int, p: float, offsets: object, indices: object
) -> tuple[Tensor, Tensor]:
    grad, x, y = float_tensors(grad, x, y)
    lists = index_tensor("offsets", offsets, x), index_tensor("indices", indices, x)
    grad_x, grad_y = _ops.radius_backward.default(grad, x, y, metric, p, *lists, [True, True])
    return grad_x, grad_y


def farthest_points(
    x: Tensor, lengths: object, metric: int, p: float, k: int, start: int
) -> Tensor:
    (x,) = float_tensors(x)
    indices: Tensor = _ops.farthest_points.default(
        x, index_tensor("lengths", lengths, x), metric, p, k, start
    )
    return indices
