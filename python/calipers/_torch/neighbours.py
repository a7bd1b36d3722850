"""The neighbour functions on tensors."""

import torch
from torch import Tensor

from .operands import float_tensors, index_tensor

_ops = torch.ops.calipers


def _sets(x: Tensor, y: Tensor, x_lengths: object, y_lengths: object) -> list[Tensor | None]:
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
    return tuple(_ops.knn.default(*_sets(x, y, x_lengths, y_lengths), metric, p, k, exclude_self))


def chamfer(
    x: Tensor, y: Tensor, x_lengths: object, y_lengths: object, metric: int, p: float
) -> tuple[Tensor, ...]:
    return tuple(_ops.chamfer.default(*_sets(x, y, x_lengths, y_lengths), metric, p))


def knn_backward(
    grad: Tensor, x: Tensor, y: Tensor, metric: int, p: float, indices: object
) -> tuple[Tensor, Tensor]:
    grad, x, y = float_tensors(grad, x, y)
    chosen = index_tensor("indices", indices, x)
    grad_x, grad_y = _ops.knn_backward.default(grad, x, y, metric, p, chosen, [True, True])
    return grad_x, grad_y
