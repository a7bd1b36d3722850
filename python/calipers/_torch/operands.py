"""Checks and conversions of the tensors that users pass."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual


def float_tensors(*values: object) -> list[Any]:
    """The values, with None kept. As with NumPy, an integer tensor makes the call float64."""
    widen = False
    for value in values:
        if isinstance(value, Tensor):
            widen = widen or not (value.is_floating_point() or value.is_complex())
        elif value is not None:
            raise TypeError(f"cannot mix tensors and {type(value).__name__} in one call")
    if not widen:
        return list(values)
    return [v.double() if isinstance(v, Tensor) and not v.is_complex() else v for v in values]


def index_tensor(name: str, value: object, points: Tensor) -> Tensor | None:
    """Lengths or indices, as int64 beside the points."""
    if value is None:
        return None
    tensor = torch.as_tensor(value, device=points.device)
    if tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool:
        raise TypeError(f"{name} is {tensor.dtype}, but must hold integers")
    return tensor.long()


def write_into(name: str, op: Any, out: object, *arguments: object) -> Tensor:
    """Call the operator `op`, whose last argument is `out`."""
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out must be a tensor, not {type(out).__name__}")
    tensors = [value for value in (out, *arguments) if isinstance(value, Tensor)]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise RuntimeError(f"{name}: out= is not differentiable, but an argument requires grad")
    if any(unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError(f"{name}: out= is not differentiable, but an argument is dual")
    # PyTorch's own way with a lazy sign corrupts memory if an operator returns nothing.
    plain = out.resolve_conj().resolve_neg()
    op.default(*arguments, plain)
    return out if plain is out else out.resize_(plain.shape).copy_(plain)
