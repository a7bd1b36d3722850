"""Distance matrices and their gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from . import _native, _tensors
from ._arrays import Array, are_tensors, write_into
from ._errors import REFUSALS, name_function
from ._metrics import metric_code
from ._points import are_ready, float_arrays, remeasured, was_widened
from ._types import AnyTensor, Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor


@overload
def cdist(
    x: AnyTensor,
    y: AnyTensor | None = ...,
    p: float = ...,
    *,
    metric: Metric = ...,
    out: Tensor | None = ...,
) -> Tensor: ...
@overload
def cdist(
    x: ArrayLike,
    y: ArrayLike | None = ...,
    p: float = ...,
    *,
    metric: Metric = ...,
    out: Array | None = ...,
) -> Array: ...
def cdist(
    x: Any, y: Any = None, p: float = 2.0, *, metric: Metric = "minkowski", out: Any = None
) -> Any:
    """Distances between the rows of `x` (..., m, d) and `y` (..., n, d), as (..., m, n).

    Leading dimensions broadcast, and `y=None` means `x` against itself. `metric` is "minkowski",
    with `p` from 0 to infinity, "sqeuclidean", "cosine", "inner_product" or "canberra".
    "euclidean", "cityblock" or "manhattan", and "chebyshev" stand for p = 2, 1 and infinity.
    """
    try:
        code, p = metric_code(metric, p)
        if out is None and y is not x and are_ready(x, y):  # A tiny call would notice the rest.
            return _native.cdist(x, y, code, p, None)
        if are_tensors(x, y):
            return _tensors.distance.cdist(x, y, code, p, out)
        if y is None or y is x:
            (x,), y = float_arrays(x), None
        else:
            x, y = float_arrays(x, y)
        if out is None:
            return _native.cdist(x, y, code, p, None)
        return write_into(out, lambda plain: _native.cdist(x, y, code, p, plain))
    except REFUSALS as error:
        name_function("cdist", error)
        raise


@overload
def pdist(
    x: AnyTensor, p: float = ..., *, metric: Metric = ..., out: Tensor | None = ...
) -> Tensor: ...
@overload
def pdist(
    x: ArrayLike, p: float = ..., *, metric: Metric = ..., out: Array | None = ...
) -> Array: ...
def pdist(x: Any, p: float = 2.0, *, metric: Metric = "minkowski", out: Any = None) -> Any:
    """Distances of the rows i < j of `x` (..., n, d), row after row, as (..., n (n - 1) / 2)."""
    try:
        code, p = metric_code(metric, p)
        if are_tensors(x):
            return _tensors.distance.pdist(x, code, p, out)
        (x,) = float_arrays(x)
        if out is None:
            return _native.pdist(x, code, p, None)
        return write_into(out, lambda plain: _native.pdist(x, code, p, plain))
    except REFUSALS as error:
        name_function("pdist", error)
        raise


@overload
def cdist_backward(
    grad: AnyTensor, x: AnyTensor, y: None, p: float, dist: AnyTensor, *, metric: Metric = ...
) -> tuple[Tensor, None]: ...
@overload
def cdist_backward(
    grad: ArrayLike, x: ArrayLike, y: None, p: float, dist: ArrayLike, *, metric: Metric = ...
) -> tuple[Array, None]: ...
@overload
def cdist_backward(
    grad: AnyTensor, x: AnyTensor, y: AnyTensor, p: float, dist: AnyTensor, *, metric: Metric = ...
) -> tuple[Tensor, Tensor]: ...
@overload
def cdist_backward(
    grad: ArrayLike, x: ArrayLike, y: ArrayLike, p: float, dist: ArrayLike, *, metric: Metric = ...
) -> tuple[Array, Array]: ...
def cdist_backward(
    grad: Any, x: Any, y: Any, p: float, dist: Any, *, metric: Metric = "minkowski"
) -> tuple[Any, Any]:
    """The gradients of `x` and `y`, given `dist = cdist(x, y, p)` and its gradient `grad`.

    They have the shapes of `x` and `y`. With `y=None` the first is the whole gradient, and the
    second is None.
    """
    try:
        code, p = metric_code(metric, p)
        if are_tensors(grad, x, y, dist):
            return _tensors.distance.cdist_backward(grad, x, y, code, p, dist)
        given = dist
        if y is None:
            grad, x, dist = float_arrays(grad, x, dist)
        else:
            grad, x, y, dist = float_arrays(grad, x, y, dist)
        if dist is not given and was_widened(given, dist):
            dist = remeasured(dist, _native.cdist(x, y, code, p, None))
        grad_x = np.empty(x.shape, x.dtype)
        grad_y = None if y is None else np.empty(y.shape, y.dtype)
        _native.cdist_backward(grad, x, y, code, p, dist, grad_x, grad_y)
        return grad_x, grad_y
    except REFUSALS as error:
        name_function("cdist_backward", error)
        raise


@overload
def pdist_backward(
    grad: AnyTensor, x: AnyTensor, p: float, dist: AnyTensor, *, metric: Metric = ...
) -> Tensor: ...
@overload
def pdist_backward(
    grad: ArrayLike, x: ArrayLike, p: float, dist: ArrayLike, *, metric: Metric = ...
) -> Array: ...
def pdist_backward(grad: Any, x: Any, p: float, dist: Any, *, metric: Metric = "minkowski") -> Any:
    """The gradient of `x`, given `dist = pdist(x, p)` and its gradient `grad`."""
    try:
        code, p = metric_code(metric, p)
        if are_tensors(grad, x, dist):
            return _tensors.distance.pdist_backward(grad, x, code, p, dist)
        given = dist
        grad, x, dist = float_arrays(grad, x, dist)
        if dist is not given and was_widened(given, dist):
            dist = remeasured(dist, _native.pdist(x, code, p, None))
        grad_x = np.empty(x.shape, x.dtype)
        _native.pdist_backward(grad, x, code, p, dist, grad_x)
        return grad_x
    except REFUSALS as error:
        name_function("pdist_backward", error)
        raise
