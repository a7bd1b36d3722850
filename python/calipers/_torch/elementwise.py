"""The elementwise functions on tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .operands import dense_tensor, promoted, write_into

_ops = torch.ops.calipers

_NUMBER_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.cdouble}


def _as_tensor(value: Any) -> Tensor:
    """A tensor as it is, and a number in a tensor of rank 0 that holds all of its digits."""
    if isinstance(value, Tensor):
        return dense_tensor(value)
    if isinstance(value, np.generic):
        value = value.item()
    for kind, dtype in _NUMBER_DTYPES.items():
        if isinstance(value, kind):
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                if not 0 <= value < 2**64:
                    raise OverflowError("a Python integer overflows 64 bits")
                dtype = torch.uint64
            return torch.scalar_tensor(value, dtype=dtype, device="cpu")  # type: ignore[arg-type]
    return dense_tensor(value)


def _call(pure: Any, into: Any, out: Tensor | None, *arguments: object) -> Tensor:
    if out is None:
        result: Tensor = pure.default(*arguments)
        return result
    return write_into(into, out, *arguments)


def div(a: object, b: object, rounding: int, out: Tensor | None) -> Tensor:
    numbers = [not isinstance(a, Tensor), not isinstance(b, Tensor)]
    return _call(_ops.div, _ops.div_into, out, _as_tensor(a), _as_tensor(b), rounding, numbers)


def cast(x: Tensor, dtype: object, saturate: bool, out: Tensor | None) -> Tensor:
    x = dense_tensor(x)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"a tensor needs a torch.dtype, not {dtype!r}")
    if out is None:
        result: Tensor = _ops.cast.default(x, dtype, saturate)
        return result
    if isinstance(out, Tensor) and out.dtype != dtype:
        raise RuntimeError(f"dtype is {dtype}, but out is {out.dtype}")
    return write_into(_ops.cast_into, out, x, saturate)


def acos(x: Tensor, out: Tensor | None) -> Tensor:
    return _call(_ops.acos, _ops.acos_into, out, dense_tensor(x))


def acos_backward(grad: object, x: object, out: Tensor | None) -> Tensor:
    grad, x = _as_tensor(grad), _as_tensor(x)
    if grad.dtype != x.dtype:
        grad, x = promoted((grad, x))
    return _call(_ops.acos_backward, _ops.acos_backward_into, out, grad, x)
