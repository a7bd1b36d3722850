"""The reductions on tensors."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._points import exceeds_float32
from .operands import float_tensors, index_tensor, tensor_beside

reduce = torch.ops.calipers.reduce.default


def converted(
    x: Any, y: Any, values: Any, scale: Any, x_lengths: object, y_lengths: object, name: str
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """As `_reductions._converted`."""
    x, y = float_tensors(x, y)
    if values is None:
        values = y.new_zeros(y.shape[-2:-1])
    elif isinstance(values, Tensor) and not (values.is_floating_point() or values.is_complex()):
        values = values.to(y.dtype)
    x, y, values = float_tensors(x, y, values)
    dtype = torch.float64 if x.dtype == torch.float64 or _is_extreme(scale) else torch.float32
    if not x.is_cpu:
        _check_numbers(scale, name)
    if isinstance(scale, int | float | torch.SymFloat):
        scale = x.new_ones(1, dtype=dtype) * scale
    elif isinstance(scale, list | tuple):
        scale = torch.tensor(scale, dtype=dtype, device=x.device)
    elif not isinstance(scale, Tensor):
        scale = tensor_beside(scale, x)
    if scale.is_complex():
        raise TypeError(f"{name} is {scale.dtype}, but must be real")
    lengths = index_tensor("x_lengths", x_lengths, x), index_tensor("y_lengths", y_lengths, x)
    return x, y, values, torch.atleast_1d(scale.to(dtype)), *lengths


def _is_extreme(scale: Any) -> bool:
    """The values of a tensor are not looked at, nor numbers that a trace may keep symbolic."""
    if isinstance(scale, Tensor) or torch.compiler.is_compiling():
        return False
    numbers = scale.ravel().tolist() if isinstance(scale, np.ndarray | np.generic) else scale
    return any(map(exceeds_float32, numbers if isinstance(numbers, list | tuple) else (numbers,)))


def _check_numbers(scale: Any, name: str) -> None:
    """A GPU cannot report a wrong scale, so those that the host can see are checked here."""
    for number in scale if isinstance(scale, list | tuple) else (scale,):
        if not isinstance(number, int | float):
            continue
        if name == "lengthscale" and not number > 0:
            raise RuntimeError(f"lengthscale is {number:g}, but must be positive")
        if name == "scale" and not abs(number) < math.inf:
            raise RuntimeError(f"scale is {number:g}, but must be finite")


def in_batches(x: Tensor, *batches: torch.Size) -> Tensor:
    return x.expand(*torch.broadcast_shapes(x.shape[:-2], *batches), *x.shape[-2:])
