"""Division, casts and the arc cosine. Promotion and broadcasting are PyTorch's, on arrays too."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array, are_tensors, as_input, write_into
from ._errors import REFUSALS, name_function
from ._points import promoted
from ._types import AnyTensor

if TYPE_CHECKING:
    import torch
    from numpy.typing import ArrayLike, DTypeLike
    from torch import Tensor

Rounding = Literal["trunc", "floor"] | None

# In the order of calipers_rounding.
ROUNDING_MODES = (None, "trunc", "floor")

# These exact types promote by their kind alone. NumPy's scalars count as arrays of rank 0.
_NUMBERS = (bool, int, float, complex)


@overload
def div(
    a: AnyTensor, b: AnyTensor | complex, *, rounding_mode: Rounding = ..., out: Tensor | None = ...
) -> Tensor: ...
@overload
def div(
    a: complex, b: AnyTensor, *, rounding_mode: Rounding = ..., out: Tensor | None = ...
) -> Tensor: ...
@overload
def div(
    a: ArrayLike, b: ArrayLike, *, rounding_mode: Rounding = ..., out: Array | None = ...
) -> Array: ...
def div(a: Any, b: Any, *, rounding_mode: Rounding = None, out: Any = None) -> Any:
    """`a / b`, or that rounded towards zero ("trunc") or down ("floor"). `out` may be an input."""
    try:
        if rounding_mode not in ROUNDING_MODES:
            raise ValueError(
                f"unknown rounding_mode {rounding_mode!r}; expected None, 'trunc' or 'floor'"
            )
        rounding = ROUNDING_MODES.index(rounding_mode)
        if are_tensors(a, b):
            return _tensors.elementwise.div(a, b, rounding, out)
        a = a if type(a) in _NUMBERS else as_input(a)
        b = b if type(b) in _NUMBERS else as_input(b)
        if out is None:
            return _native.div(a, b, rounding, None)
        return write_into(out, lambda plain: _native.div(a, b, rounding, plain))
    except REFUSALS as error:
        name_function("div", error)
        raise


@overload
def cast(
    x: AnyTensor, dtype: torch.dtype, *, saturate: bool = ..., out: Tensor | None = ...
) -> Tensor: ...
@overload
def cast(
    x: ArrayLike, dtype: DTypeLike, *, saturate: bool = ..., out: Array | None = ...
) -> Array: ...
def cast(x: Any, dtype: Any, *, saturate: bool = False, out: Any = None) -> Any:
    """A copy of `x` as `dtype`, rounded once. `saturate` clamps to that dtype's finite range."""
    try:
        if are_tensors(x):
            return _tensors.elementwise.cast(x, dtype, bool(saturate), out)
        x = as_input(x)
        target = np.dtype(dtype)
        if out is None:
            out = np.empty_like(x, target)
        elif isinstance(out, np.ndarray) and out.dtype.newbyteorder("=") != target.newbyteorder(
            "="
        ):
            raise TypeError(f"dtype is {target}, but out is {out.dtype}")
        return write_into(out, lambda plain: _native.cast(x, bool(saturate), plain))
    except REFUSALS as error:
        name_function("cast", error)
        raise


@overload
def acos(x: AnyTensor, *, out: Tensor | None = ...) -> Tensor: ...
@overload
def acos(x: ArrayLike, *, out: Array | None = ...) -> Array: ...
def acos(x: Any, *, out: Any = None) -> Any:
    """The arc cosine, within 2 units in the last place."""
    try:
        if are_tensors(x):
            return _tensors.elementwise.acos(x, out)
        x = as_input(x)
        if out is None:
            return _native.acos(x, None)
        return write_into(out, lambda plain: _native.acos(x, plain))
    except REFUSALS as error:
        name_function("acos", error)
        raise


@overload
def acos_backward(grad: AnyTensor, x: AnyTensor, *, out: Tensor | None = ...) -> Tensor: ...
@overload
def acos_backward(grad: ArrayLike, x: ArrayLike, *, out: Array | None = ...) -> Array: ...
def acos_backward(grad: Any, x: Any, *, out: Any = None) -> Any:
    """`-grad / sqrt((1 - x)(1 + x))`. All have one shape; two float dtypes are promoted."""
    try:
        if are_tensors(grad, x):
            return _tensors.elementwise.acos_backward(grad, x, out)
        grad, x = as_input(grad), as_input(x)
        if grad.dtype is not x.dtype:
            grad, x = promoted((grad, x))
        if out is None:
            return _native.acos_backward(grad, x, None)
        return write_into(out, lambda plain: _native.acos_backward(grad, x, plain))
    except REFUSALS as error:
        name_function("acos_backward", error)
        raise
