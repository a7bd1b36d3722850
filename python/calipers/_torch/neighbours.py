"""The neighbour functions on tensors."""

from typing import Any

import torch
from torch import Tensor

from .operands import float_tensors, index_tensor

_ops = torch.ops.calipers


def padded_sets(x: Tensor, y: Tensor, x_lengths: object, y_lengths: object) -> list[Any]:
    x, y = float_tensors(x, y)
    return [x, y, index_tensor("x_lengths", x_lengths, x), index_tensor("y_lengths", y_lengths, x)]


def knn(
    x: Tensor,
    y: Tensor,
    x_lengths: object,
    y_lengths: object,
    metric: int,
    p: float,
    k: int,
    exclude_self: bool,
) -> tuple[Tensor, ...]:
    sets = padded_sets(x, y, x_lengths, y_lengths)
    return tuple(_ops.knn.default(*sets, metric, p, k, exclude_self))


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


def knn_backward(
    grad: Tensor, x: Tensor, y: Tensor, metric: int, p: float, indices: object
) -> tuple[Tensor, Tensor]:
    grad, x, y = float_tensors(grad, x, y)
    chosen = index_tensor("indices", indices, x)
    grad_x, grad_y = _ops.knn_backward.default(grad, x, y, metric, p, chosen, [True, True])
    return grad_x, grad_y
