"""Gaussian-process regression by conjugate gradients, in NumPy and without the kernel matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

import calipers

Array = NDArray[Any]


def predict(
    x: Array,
    targets: Array,
    new: Array,
    lengthscale: float,
    noise: float,
    tolerance: float = 1e-3,
    kernel_matmul: Callable[..., Array] = calipers.kernel_matmul,
) -> Array:
    """The posterior mean at the points `new`. `noise` is the variance of the targets' errors."""

    def covariance_times(v: Array) -> Array:
        return kernel_matmul(x, x, v, lengthscale=lengthscale) + noise * v

    covariance = LinearOperator((len(x), len(x)), covariance_times, dtype=x.dtype)
    weights, _ = cg(covariance, targets, rtol=tolerance)
    return kernel_matmul(new, x, weights, lengthscale=lengthscale)


def main() -> None:
    rng = np.random.default_rng(0)
    x, new = rng.random((2, 10000, 2), np.float32)

    def terrain(points: Array) -> Array:
        heights: Array = np.sin(20 * points[:, 0]) * np.cos(15 * points[:, 1])
        return heights

    measured = terrain(x) + 0.2 * rng.standard_normal(len(x), np.float32)
    errors = predict(x, measured, new, lengthscale=0.07, noise=0.04) - terrain(new)
    print(f"from measurements that are off by 0.2, predictions have the error {errors.std():.3f}")


if __name__ == "__main__":
    main()
