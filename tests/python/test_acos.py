"""The arc cosine and its gradient on NumPy arrays, on each instruction set."""

import elementwise_reference as reference
import numpy as np
import pytest
from elementwise_reference import FLOATS, assert_same, exact, ulps

import calipers

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("instruction_set"),
    pytest.mark.parametrize("dtype", FLOATS),
]


def inside(dtype):
    """Values in (-1, 1): all of a 16-bit type's; else many, crowded where the formula changes."""
    if np.dtype(dtype).itemsize == 2:
        x = reference.every_value(dtype)
    else:
        random = np.random.default_rng(0)
        steps = np.arange(20_000) * np.finfo(dtype).epsneg
        small = 2.0 ** random.uniform(-60, 0, 20_000)
        x = np.concatenate(
            [random.random(200_000), 1 - steps, 0.5 + steps, 0.5 - steps, small, 1 - small]
        )
        x = np.concatenate([x, -x]).astype(dtype)
    return x[abs(exact(x)) < 1]


def test_acos(dtype):
    x = inside(dtype)
    assert ulps(calipers.acos(x), np.arccos(exact(x))) <= 2


def test_gradient(dtype):
    x = inside(dtype)
    grad = np.random.default_rng(1).normal(size=x.shape).astype(dtype)
    want = -exact(grad) / np.sqrt((1 - exact(x)) * (1 + exact(x)))
    assert ulps(calipers.acos_backward(grad, x), want) <= 3


def test_ends_of_the_domain(dtype):
    x = np.array([1, -1, 1.5, -1.5, np.inf, np.nan], dtype)
    assert_same(calipers.acos(x), np.array([0, np.pi, *[np.nan] * 4], dtype))
    want = np.array([-np.inf, -np.inf, *[np.nan] * 4], dtype)
    assert_same(calipers.acos_backward(np.ones_like(x), x), want)
