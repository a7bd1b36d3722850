"""The promises of the elementwise operators, on random dtypes, shapes, strides and values."""

import elementwise_reference as reference
import numpy as np
import pytest
import torch
from awkward_points import pick
from elementwise_reference import DTYPES, FLOATS, INTEGERS, assert_same, exact, scrambled, ulps

import calipers

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("instruction_set"),
]
REAL = ["bool", *INTEGERS[:5], *FLOATS]  # PyTorch promotes no wider unsigned integer.


def cases(seed, elements):
    """A generator and a shape for each of a seed's cases."""
    random = np.random.default_rng(seed)
    for _ in range(10):
        rank = random.integers(5)
        shares = random.dirichlet(np.ones(rank)) if rank else []
        yield random, tuple(int(elements ** (share * random.random() ** 0.3)) for share in shares)


def promoted(a, b):
    tensors = (
        torch.empty([1] * min(x.ndim, 1), dtype=getattr(torch, x.dtype.name)) for x in (a, b)
    )
    return str(torch.result_type(*tensors)).removeprefix("torch.")


def test_cast(seed):
    for random, shape in cases(seed, 50_000):
        source, target, saturate = pick(random, DTYPES), pick(random, DTYPES), random.random() < 0.5
        x, out = scrambled(random, shape, source, True), scrambled(random, shape, target, False)
        calipers.cast(x, target, saturate=saturate, out=out)
        assert_same(out.flatten(), reference.cast(x.flatten(), target, saturate))


def test_division(seed):
    for random, shape in cases(seed, 2000):
        shape = shape or (1,)
        a, b = (scrambled(random, shape, pick(random, REAL), True) for _ in "ab")
        dtype = promoted(a, b)
        mode = None if dtype == "bool" else pick(random, [None, "trunc", "floor"])
        got = calipers.div(a, b, rounding_mode=mode)
        if mode and dtype in INTEGERS:
            assert_same(got, reference.integer_quotients(a.astype(dtype), b.astype(dtype), mode))
            continue
        dtype = dtype if dtype in FLOATS else "float32"
        computed = "float64" if dtype == "float64" else "float32"
        a, b = (reference.cast(operand, computed) for operand in (a, b))
        if mode != "floor":
            assert_same(got, reference.cast(np.trunc(a / b) if mode else a / b, dtype))
            continue
        want = np.vectorize(reference.float_floor, [np.longdouble])(
            a.astype(float), b.astype(float)
        )
        rounded = reference.cast(want.astype(computed), dtype)
        large = np.isfinite(exact(rounded)) & (abs(want) >= 2 / np.finfo(computed).eps)
        assert_same(got[~large], rounded[~large])
        assert not large.any() or ulps(got[large], want[large]) <= 1


def test_acos_and_its_gradient(seed):
    for random, shape in cases(seed, 20_000):
        dtype = pick(random, FLOATS)
        x, grad = (scrambled(random, shape or (1,), dtype, False) for _ in "xg")
        gap = 2 ** random.uniform(-60, 0, x.shape)
        x[...] = np.where(random.random(x.shape) < 0.5, gap, 1 - gap) * pick(random, [1, -1])
        assert ulps(calipers.acos(x), np.arccos(exact(x))) <= 2
        want = -exact(grad) / np.sqrt((1 - exact(x)) * (1 + exact(x)))
        held = np.isfinite(exact(reference.cast(want * 1.1, dtype)))
        assert not held.any() or ulps(calipers.acos_backward(grad, x)[held], want[held]) <= 3
