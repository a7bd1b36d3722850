"""Checks and conversions of the tensors that users pass."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._dense import require_dense, require_dense_tensor
from .._frames import unframed
from .._points import map_once

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# PyTorch is removing TorchScript.
is_jit_tracing = getattr(torch.jit, "is_tracing", lambda: False)


def dense_tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        require_dense(value)
        raise TypeError(f"cannot mix tensors and {type(value).__name__} in one call")
    require_dense_tensor(value)
    return value


def float_tensors(*values: Any) -> Sequence[Any]:
    """As `float_arrays`: one float dtype, which an integer tensor makes float64."""
    mixed = False
    for value in values:
        dtype = dense_tensor(value).dtype
        mixed = mixed or dtype not in _FLOATS or dtype != values[0].dtype
    if not mixed:
        return values
    if all(value.is_floating_point() or value.is_complex() for value in values):
        return promoted(values)
    return map_once(lambda value: value if value.is_complex() else value.double(), values)


def promoted(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Floats in the narrowest dtype that holds them all, and others as they are."""
    if not all(tensor.dtype in _FLOATS for tensor in tensors):
        return tensors
    common = reduce(torch.promote_types, [tensor.dtype for tensor in tensors])
    return map_once(lambda tensor: tensor.to(common), tensors)


def wants_derivative(tensor: Tensor) -> bool:
    in_reverse = tensor.requires_grad and torch.is_grad_enabled()
    return in_reverse or unpack_dual(tensor).tangent is not None


def tensor_beside(value: object, points: Tensor) -> Tensor:
    """A tensor, array, series or list, as a tensor on the device of the points."""
    require_dense(value)
    value = unframed(value)
    if isinstance(value, np.ndarray):
        # PyTorch refuses negative strides, and warns of memory that is read-only.
        value = value.copy()
    return torch.as_tensor(value, device=points.device)


def index_tensor(name: str, value: object, points: Tensor) -> Tensor | None:
    """Lengths or indices, as int64 beside the points."""
    if value is None:
        return None
    tensor = tensor_beside(value, points)
    if tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool:
        raise TypeError(f"{name} is {tensor.dtype}, but must hold integers")
    return tensor.long()


def write_into(op: Any, out: object, *arguments: object) -> Tensor:
    """Call the operator `op`, whose last argument is `out`."""
    require_dense(out)
    if not isinstance(out, Tensor):
        raise TypeError(f"out must be a tensor, not {type(out).__name__}")
    tensors = [value for value in (out, *arguments) if isinstance(value, Tensor)]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise RuntimeError("out= is not differentiable, but an argument requires grad")
    if any(unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError("out= is not differentiable, but an argument is dual")
    # PyTorch's own way with a lazy sign corrupts memory if an operator returns nothing.
    plain = out.resolve_conj().resolve_neg()
    op.default(*arguments, plain)
    return out if plain is out else out.resize_(plain.shape).copy_(plain)
