"""The bounds of the reductions, on seeded awkward data and on every route."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from reduction_reference import KERNELS, TOLERANCES, exact_kernel_matmul, exact_logsumexp
from support import forced, taken

import calipers

ROUTES = [(), ("single pairs",), ("direct", "merged"), ("product",), ("tree",)]


def draw_points(rng, dtype):
    """Two sets with an offset, far clusters or duplicates, and the size of their spread."""
    m, n = rng.integers(1, 260), rng.integers(1, 700)
    depth = rng.choice([1, 2, 3, 3, 5, 8, 17, 70])
    size = 10.0 ** rng.choice([0, 0, 0, 3, -3, 17, -22])
    points = rng.standard_normal((m + n, depth))
    match rng.integers(4):
        case 1:
            points += 30000
        case 2:
            points += 1000 * rng.standard_normal((5, depth))[rng.integers(5, size=m + n)]
        case 3:
            points = points[rng.integers(9, size=m + n) % (m + n)]
    points = (points * size).astype(dtype)
    return points[:m], points[m:], size * math.sqrt(depth)


def assert_within(call, exact, bound):
    for ways in ROUTES:
        with forced(*ways) if ways else nullcontext():
            got = call()
        excess = np.abs(got - exact) - TOLERANCES[got.dtype] * bound
        assert excess.max() <= 0, (ways, got.flat[excess.argmax()], exact.flat[excess.argmax()])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernel_sums_keep_their_bound(seed, dtype, instruction_set):
    rng = np.random.default_rng(seed)
    for kernel in KERNELS:
        x, y, size = draw_points(rng, dtype)
        v = rng.standard_normal((len(y), rng.choice([1, 1, 2, 7]))).astype(dtype)
        if rng.integers(2):
            v *= (10.0 ** rng.uniform(-6, 6, v.shape)).astype(dtype)
        each_column = rng.uniform(0.3, 3, x.shape[1]) if rng.integers(2) else 1
        lengthscale = np.asarray(size * 10 ** rng.uniform(-2.5, 2) * each_column, dtype)
        options = {"kernel": kernel, "lengthscale": lengthscale}
        assert_within(
            lambda: calipers.kernel_matmul(x, y, v, **options),  # noqa: B023
            *exact_kernel_matmul(x, y, v, **options),
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logsumexp_keeps_its_bound(seed, dtype, instruction_set):
    rng = np.random.default_rng(seed)
    for p in (None, None, 1, 2, 3, math.inf):
        x, y, size = draw_points(rng, dtype)
        bias = (rng.standard_normal(len(y)) * 10 ** rng.uniform(-1, 3)).astype(dtype)
        bias[1:][rng.random(len(y) - 1) < 0.2] = -math.inf
        scale = 10 ** rng.uniform(-2, 3) / size ** (2 if p is None else 1)
        scale = dtype(min(scale, 1e38) * rng.choice([1, 1, 1, -1]))
        options = {"scale": scale} | ({} if p is None else {"metric": "minkowski", "p": p})
        assert_within(
            lambda: calipers.logsumexp(x, y, bias, **options),  # noqa: B023
            *exact_logsumexp(x, y, bias, scale, p),
        )


def test_a_narrow_kernel_skips_and_keeps_its_bound():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 6000, 3), np.float32)
    x[0] += 0.1  # Its whole sum is tiny, and must still be right.
    v, bias = rng.standard_normal((2, 6000), np.float32)
    v[:3] = 1e12
    scale = np.float32(3000)
    for kernel in KERNELS[:4]:
        with taken("tree", "skipped"):
            got = calipers.kernel_matmul(x, y, v, kernel=kernel, lengthscale=2**-7)
        exact, bound = exact_kernel_matmul(x[:100], y, v, kernel, 2**-7)
        assert (np.abs(got[:100] - exact) <= 1e-5 * bound).all()
    with taken("tree", "skipped"):
        got = calipers.logsumexp(x, y, 30 * bias, scale=scale)
    exact, bound = exact_logsumexp(x[:100], y, 30 * bias, scale, None)
    assert (np.abs(got[:100] - exact) <= 1e-5 * bound).all()


def test_a_long_sum_does_not_drift():
    x, y = np.zeros((1, 1), np.float32), np.zeros((3_000_000, 1), np.float32)
    v = np.full(len(y), 0.1, np.float32)
    assert calipers.kernel_matmul(x, y, v) == pytest.approx(float(v[0]) * len(y), 1e-6)
    rising = np.linspace(0, 1, len(y), dtype=np.float32)
    exact = np.log(np.exp(rising.astype(float)).sum())
    assert calipers.logsumexp(x, y, rising) == pytest.approx(exact, abs=2e-6)
