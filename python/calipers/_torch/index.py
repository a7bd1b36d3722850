"""An Index that is built from a tensor, or searched with one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arrays import as_input
from . import neighbours
from .operands import dense_tensor, float_tensors, is_jit_tracing, tensor_beside, wants_derivative

_ops = torch.ops.calipers


def build(y: Any, metric: int, p: float) -> tuple[Any, Any]:
    """A copy of the points, and their structure. Points that only stand in for data have none."""
    (y,) = float_tensors(y)
    if wants_derivative(y):
        raise TypeError(
            "y requires a gradient, but an index is differentiable only in its queries; "
            "pass y.detach(), or search without an index"
        )
    if y.dim() != 2:
        raise RuntimeError(f"y has shape {tuple(y.shape)}, but must have 2 dimensions")
    if torch.compiler.is_compiling() or is_jit_tracing():
        return y.detach().clone(), None
    # A tensor made in inference mode could not be saved for a later backward pass.
    with torch.inference_mode(False):
        points = y.detach().clone(memory_format=torch.contiguous_format)
        if type(points) is not Tensor or points.is_meta:
            return points, None
        return points, _ops._index.default(points, metric, p)


def operands(x: Tensor, points: Any, mask: Any, structure: Any) -> tuple[Any, Any, Any, Any, Any]:
    """As `Index._operands`, for tensor queries."""
    points = points if isinstance(points, Tensor) else as_tensor(points)
    if not dense_tensor(x).is_complex() and x.dtype != points.dtype:
        x = x.to(points.dtype)
    # The structure is good for this release only, so a program that may be saved goes without.
    if _may_be_saved():
        structure = None
    elif structure is not None and not isinstance(structure, Tensor):
        structure = torch.from_numpy(structure)
    # Autocast widens 16-bit points for the search, and the structure would not be theirs.
    if neighbours.result_dtype(points) != points.dtype:
        structure = None
    return neighbours, x, points, None if mask is None else tensor_beside(mask, points), structure


def _may_be_saved() -> bool:
    # In PyTorch 2.11, Dynamo takes is_exporting() for true under torch.compile too.
    exporting = torch.compiler.is_exporting() and getattr(
        torch.compiler, "_is_exporting_flag", True
    )
    return bool(exporting or is_jit_tracing())


def can_share(points: Tensor) -> bool:
    return points.is_cpu and type(points) is Tensor


def shared_arrays(points: Tensor, structure: Tensor | None) -> list[Any]:
    """Views of an index's own tensors, which a running `torch.func` transform must not wrap."""
    with torch._C._DisableFuncTorch():
        return as_arrays(points, structure)


def as_arrays(*tensors: Tensor | None) -> list[Any]:
    """Views of the tensors, or copies of those on other devices."""
    return [None if tensor is None else _as_array(tensor) for tensor in tensors]


def queries_beside(x: Any, points: Tensor) -> Tensor:
    """Array queries as a tensor on the device of the points."""
    return as_tensor(as_input(x).copy()).to(points.device)


def as_tensor(array: Any) -> Tensor:
    # Dynamo cannot read the dtype of an array, and takes none of bfloat16.
    if not torch.compiler.is_dynamo_compiling() and array.dtype.type.__name__ == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _as_array(tensor: Tensor) -> Any:
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy(force=True)
    try:
        from ml_dtypes import bfloat16
    except ModuleNotFoundError:
        raise TypeError("array queries need ml_dtypes, as the points are bfloat16") from None
    return tensor.view(torch.int16).numpy(force=True).view(bfloat16)
