"""The distance functions on tensors."""

import torch
from torch import Tensor

from .._points import remeasured, was_widened
from .operands import float_tensors, write_into

_ops = torch.ops.calipers


def cdist(x: Tensor, y: Tensor | None, metric: int, p: float, out: Tensor | None) -> Tensor:
    if y is None or y is x:
        (x,), y = float_tensors(x), None
    else:
        x, y = float_tensors(x, y)
    if out is None:
        result: Tensor = _ops.cdist.default(x, y, metric, p)
        return result
    return write_into(_ops.cdist_into, out, x, y, metric, p)


def pdist(x: Tensor, metric: int, p: float, out: Tensor | None) -> Tensor:
    (x,) = float_tensors(x)
    if out is None:
        result: Tensor = _ops.pdist.default(x, metric, p)
        return result
    return write_into(_ops.pdist_into, out, x, metric, p)


def cdist_backward(
    grad: Tensor, x: Tensor, y: Tensor | None, metric: int, p: float, dist: Tensor
) -> tuple[Tensor, Tensor | None]:
    given = dist
    if y is None:
        grad, x, dist = float_tensors(grad, x, dist)
    else:
        grad, x, y, dist = float_tensors(grad, x, y, dist)
    if was_widened(given, dist):
        dist = remeasured(dist, _ops.cdist.default(x, y, metric, p))
    grad_x, grad_y = _ops.cdist_backward.default(grad, x, y, metric, p, dist, [True, y is not None])
    return grad_x, grad_y


def pdist_backward(grad: Tensor, x: Tensor, metric: int, p: float, dist: Tensor) -> Tensor:
    given = dist
    grad, x, dist = float_tensors(grad, x, dist)
    if was_widened(given, dist):
        dist = remeasured(dist, _ops.pdist.default(x, metric, p))
    result: Tensor = _ops.pdist_backward.default(grad, x, metric, p, dist)
    return result
