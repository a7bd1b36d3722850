"""The reductions from their definitions: in long double with their bounds, and in torch."""

import math

import numpy as np
import torch

import calipers

KERNELS = ["gaussian", "laplace", "matern32", "matern52", "energy"]
TOLERANCES = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-13}


def kernel_of(kernel, r, exp):
    """The kernel, and the size of its exponent."""
    if kernel == "energy":
        return -r, 0 * r
    if kernel == "gaussian":
        return exp(-r * r / 2), r * r / 2
    squared_rate = {"laplace": 1, "matern32": 3, "matern52": 5}[kernel]
    t = r * (0 * r + squared_rate) ** 0.5
    return {1: 1, 3: 1 + t, 5: 1 + t + t * t / 3}[squared_rate] * exp(-t), t


def _gaps(x, y):
    return x.astype(np.longdouble)[..., :, None, :] - y.astype(np.longdouble)[..., None, :, :]


def exact_kernel_matmul(x, y, v, kernel, lengthscale):
    """The result, and what its error may be in units of the tolerance."""
    r = np.sqrt(np.square(_gaps(x, y) / lengthscale).sum(-1))
    k, t = kernel_of(kernel, r, np.exp)
    # An exponential under the least normal number counts as 0.
    lost = np.where(t > -np.log(np.finfo(x.dtype).tiny) - 1, k / TOLERANCES[x.dtype], 0)
    underflow = len(y) * np.finfo(x.dtype).smallest_subnormal / TOLERANCES[x.dtype]
    return k @ v, (np.abs(k) * (1 + t) + lost) @ np.abs(v) + underflow


def exact_logsumexp(x, y, bias, scale, p):
    """The same, for the p-norm, or for squared distances if p is None."""
    gaps = np.abs(_gaps(x, y))
    if p is None:
        distances = np.square(gaps).sum(-1)
    else:
        distances = gaps.max(-1) if p == math.inf else (gaps**p).sum(-1) ** (1 / np.longdouble(p))
    exponents = bias - scale * distances
    peak = exponents.max(-1, keepdims=True)
    terms = np.exp(exponents - peak)
    sizes = np.abs(np.where(np.isfinite(bias), bias, 0)) + np.abs(scale) * distances
    return peak[..., 0] + np.log(terms.sum(-1)), 1 + (terms * sizes).sum(-1) / terms.sum(-1)


def dense_kernel_matmul(x, y, v, kernel="gaussian", lengthscale=1.0):
    square = ((x[..., :, None, :] - y[..., None, :, :]) / lengthscale).square().sum(-1)
    return kernel_of(kernel, square.sqrt(), torch.exp)[0] @ v


def dense_logsumexp(x, y, bias, scale, metric="sqeuclidean", p=2):
    a, b = x[..., :, None, :], y[..., None, :, :]
    distances = {
        "sqeuclidean": lambda: (a - b).square().sum(-1),
        "minkowski": lambda: torch.linalg.vector_norm(a - b, p, dim=-1),
        "cosine": lambda: 1 - (a * b).sum(-1) / a.norm(dim=-1) / b.norm(dim=-1),
        "inner_product": lambda: (a * b).sum(-1),
        "canberra": lambda: ((a - b).abs() / (a.abs() + b.abs())).sum(-1),
    }[metric]()
    return (bias[..., None, :] - scale * distances).logsumexp(-1)


def with_gradients(function, *inputs):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    out = function(*inputs)
    weights = torch.arange(out.numel(), dtype=out.dtype, device=out.device).cos().reshape(out.shape)
    return [out.detach(), *torch.autograd.grad(out, inputs, weights)]


def kernel_pair(kernel):
    return (
        lambda x, y, v, s: calipers.kernel_matmul(x, y, v, kernel=kernel, lengthscale=s),
        lambda x, y, v, s: dense_kernel_matmul(x, y, v, kernel, s),
    )


def log_pair(**options):
    return (
        lambda x, y, bias, s: calipers.logsumexp(x, y, bias, scale=s, **options),
        lambda x, y, bias, s: dense_logsumexp(x, y, bias, s, **options),
    )
