"""Sums of a function of the distances, without a distance matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array, are_tensors, as_input
from ._errors import REFUSALS, name_function
from ._metrics import metric_code
from ._points import exceeds_float32, float_arrays, in_dtype, index_array, map_once
from ._types import AnyTensor, Kernel, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor

# In the order of calipers_reduction_kind.
KERNELS = {"gaussian": 0, "laplace": 1, "matern32": 2, "matern52": 3, "energy": 4}
_LOGSUMEXP = 5


class Operands(NamedTuple):
    """Those of the operator. `values` has columns, and `scale` ends in one entry or d."""

    x: Any
    y: Any
    values: Any
    scale: Any
    x_lengths: Any
    y_lengths: Any
    kind: int
    metric: int
    p: float


class _Lengths(TypedDict, total=False):
    x_lengths: ArrayLike | None
    y_lengths: ArrayLike | None


class _KernelOptions(_Lengths, total=False):
    kernel: Kernel
    lengthscale: ArrayLike


class _LogOptions(_Lengths, total=False):
    scale: ArrayLike
    metric: Metric | None
    p: float


@overload
def kernel_matmul(
    x: AnyTensor, y: AnyTensor | None, v: AnyTensor, **options: Unpack[_KernelOptions]
) -> Tensor: ...
@overload
def kernel_matmul(
    x: ArrayLike, y: ArrayLike | None, v: ArrayLike, **options: Unpack[_KernelOptions]
) -> Array: ...
def kernel_matmul(
    x: Any,
    y: Any,
    v: Any,
    *,
    kernel: Kernel = "gaussian",
    lengthscale: Any = 1.0,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> Any:
    """K @ v, where K_ij is a kernel of the distance from `x` (..., m, d) to `y` (..., n, d).

    `v` is (..., n, c) or (..., n), and the result (..., m, c) or (..., m). `y=None` means `x`. The
    kernels are "gaussian", "laplace", "matern32", "matern52" and "energy". `lengthscale` is one
    number, or one for each column. The lengths say how many leading rows of each batch are real.
    """
    try:
        operands, flat = kernel_operands(x, y, v, kernel, lengthscale, x_lengths, y_lengths)
        out = reduce(operands)
        return out[..., 0] if flat else out
    except REFUSALS as error:
        name_function("kernel_matmul", error)
        raise


@overload
def logsumexp(
    x: AnyTensor, y: AnyTensor | None, bias: AnyTensor | None = ..., **options: Unpack[_LogOptions]
) -> Tensor: ...
@overload
def logsumexp(
    x: ArrayLike, y: ArrayLike | None, bias: ArrayLike | None = ..., **options: Unpack[_LogOptions]
) -> Array: ...
def logsumexp(
    x: Any,
    y: Any,
    bias: Any = None,
    *,
    scale: Any = 1.0,
    metric: Metric | None = None,
    p: float = 2.0,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> Any:
    """log sum_j exp(bias_j - scale D_ij) as (..., m), for `x` (..., m, d) and `y` (..., n, d).

    `metric` is "sqeuclidean" by default, and "minkowski" with another `p`. A `bias` (..., n) of
    minus infinity leaves its point out, and an empty sum is minus infinity. `y=None` and the
    lengths are as in `kernel_matmul`.
    """
    try:
        return reduce(log_operands(x, y, bias, scale, metric, p, x_lengths, y_lengths))[..., 0]
    except REFUSALS as error:
        name_function("logsumexp", error)
        raise


def kernel_matmul_backward(
    grad: Any,
    x: Any,
    y: Any,
    v: Any,
    *,
    kernel: Kernel = "gaussian",
    lengthscale: Any = 1.0,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> tuple[Array, ...]:
    """For arrays, the gradients of `x`, `y`, `v` and `lengthscale`, given that of the result."""
    try:
        _require_arrays(grad, x, y, v, lengthscale)
        operands, flat = kernel_operands(x, y, v, kernel, lengthscale, x_lengths, y_lengths)
        grad = as_input(grad)[..., None] if flat else grad
        return _gradients(operands, grad, flat, x, lengthscale)
    except REFUSALS as error:
        name_function("kernel_matmul_backward", error)
        raise


def logsumexp_backward(
    grad: Any,
    x: Any,
    y: Any,
    bias: Any = None,
    *,
    scale: Any = 1.0,
    metric: Metric | None = None,
    p: float = 2.0,
    x_lengths: Any = None,
    y_lengths: Any = None,
) -> tuple[Array, ...]:
    """For arrays, the gradients of `x`, `y`, `bias` and `scale`, given that of the result."""
    try:
        _require_arrays(grad, x, y, bias, scale)
        operands = log_operands(x, y, bias, scale, metric, p, x_lengths, y_lengths)
        return _gradients(operands, as_input(grad)[..., None], True, x, scale)
    except REFUSALS as error:
        name_function("logsumexp_backward", error)
        raise


def reduce(operands: Operands) -> Any:
    if _needs_float64(operands):
        return in_dtype(reduce(_in_float64(operands)), operands.x.dtype)
    if are_tensors(operands.x):
        return _tensors.reductions.reduce(*operands)
    return _native.reduce(operands)


def kernel_operands(
    x: Any, y: Any, v: Any, kernel: str, lengthscale: Any, x_lengths: Any, y_lengths: Any
) -> tuple[Operands, bool]:
    """Also whether `v` has no dimension for columns."""
    if kernel not in KERNELS:
        raise ValueError(f"unknown kernel {kernel!r}; expected one of {', '.join(KERNELS)}")
    if v is None:
        raise TypeError("v is None, but must have a value for each row of y")
    x, y, v, scale, *lengths = _converted(x, y, v, lengthscale, x_lengths, y_lengths, "lengthscale")
    # As for a linear solver, a batch of vectors has the shape of y without its columns.
    flat = v.ndim == 1 or (v.ndim == y.ndim - 1 and v.shape == y.shape[:-1])
    v = v[..., None] if flat else v
    return Operands(
        _in_all_batches(x, v, scale), y, v, scale, lengths[0], lengths[1], KERNELS[kernel], 0, 2.0
    ), flat


def log_operands(
    x: Any,
    y: Any,
    bias: Any,
    scale: Any,
    metric: str | None,
    p: float,
    x_lengths: Any,
    y_lengths: Any,
) -> Operands:
    code, p = metric_code(metric or ("sqeuclidean" if p == 2 else "minkowski"), p)
    x, y, bias, scale, *lengths = _converted(x, y, bias, scale, x_lengths, y_lengths, "scale")
    if bias.ndim == 0:
        raise ValueError("bias is one number, but must have an entry for each row of y")
    bias = bias[..., None]
    return Operands(
        _in_all_batches(x, bias, scale),
        y,
        bias,
        scale,
        lengths[0],
        lengths[1],
        _LOGSUMEXP,
        code,
        float(p),
    )


def _converted(
    x: Any, y: Any, values: Any, scale: Any, x_lengths: Any, y_lengths: Any, name: str
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """These six as the operator takes them, with zeros for absent values."""
    if y is None:
        y, y_lengths = x, x_lengths if y_lengths is None else y_lengths
    if scale is None or isinstance(scale, str):
        raise TypeError(f"{name} is {scale!r}, but must hold numbers")
    if are_tensors(x, y, values, scale):
        return _tensors.reductions.converted(x, y, values, scale, x_lengths, y_lengths, name)
    x, y = float_arrays(x, y)
    values = np.zeros(y.shape[-2:-1], y.dtype) if values is None else as_input(values)
    # Weights are often integers or booleans, which should not widen the points.
    x, y, values = float_arrays(
        x, y, values.astype(y.dtype) if values.dtype.kind in "biu" else values
    )
    scale = as_input(scale)
    if not np.can_cast(scale.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name} is {scale.dtype}, but must be real")
    wide = x.dtype == np.float64 or any(map(exceeds_float32, scale.ravel().tolist()))
    scale = np.atleast_1d(scale.astype(np.float64 if wide else np.float32))
    return (
        x,
        y,
        values,
        scale,
        index_array("x_lengths", x_lengths),
        index_array("y_lengths", y_lengths),
    )


def _in_all_batches(x: Any, values: Any, scale: Any) -> Any:
    """The operator takes its batches from the points alone."""
    if x.ndim < 2 or (values.ndim <= 2 and scale.ndim <= 1):
        return x
    if are_tensors(x):
        return _tensors.reductions.in_batches(x, values.shape[:-2], scale.shape[:-1])
    batch = np.broadcast_shapes(x.shape[:-2], values.shape[:-2], scale.shape[:-1])
    return np.broadcast_to(x, (*batch, *x.shape[-2:]))


def _needs_float64(operands: Operands) -> bool:
    """The library rounds the scale of narrower points to float32, which cannot hold this one."""
    return bool(operands.x.dtype.itemsize < operands.scale.dtype.itemsize == 8)


def _in_float64(operands: Operands) -> Operands:
    x, y, values = map_once(lambda part: in_dtype(part, operands.scale.dtype), operands[:3])
    return operands._replace(x=x, y=y, values=values)


def _require_arrays(*values: Any) -> None:
    if are_tensors(*values):
        raise TypeError("this takes arrays; tensors get their gradients from autograd")


def _gradients(
    operands: Operands, grad: Any, flat: bool, given_x: Any, given_scale: Any
) -> tuple[Array, ...]:
    if _needs_float64(operands):
        *wide, of_scale = _gradients(_in_float64(operands), grad, flat, given_x, given_scale)
        return *(gradient.astype(operands.x.dtype) for gradient in wide), of_scale
    out = reduce(operands) if operands.kind == _LOGSUMEXP else None
    x, y, values, scale = operands[:4]
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    gradients = (
        *(np.empty((*batch, *like.shape[-2:]), like.dtype) for like in (x, y, values)),
        np.empty((*batch, scale.shape[-1]), scale.dtype),
    )
    grad = as_input(grad).astype(x.dtype, casting="same_kind", copy=False)
    _native.reduce_backward(operands, grad, out, gradients)
    shapes = np.shape(given_x), y.shape, values.shape, np.shape(given_scale)
    of_x, of_y, of_values, of_scale = map(_summed_to, gradients, shapes)
    return of_x, of_y, of_values[..., 0] if flat else of_values, of_scale


def _summed_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Sums over the batches that a tensor of that shape was broadcast to."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    total = gradient.sum(axes, np.float64).astype(gradient.dtype) if axes else gradient
    return np.reshape(total, shape)
