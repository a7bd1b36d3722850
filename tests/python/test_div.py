"""Division of NumPy arrays, on each instruction set."""

import elementwise_reference as reference
import numpy as np
import pytest
from elementwise_reference import (
    COMPLEX,
    INTEGERS,
    assert_same,
    float_floor,
    integer_quotients,
    samples,
)

import calipers

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("instruction_set"),
]
MODES = ["trunc", "floor"]


def check_all_pairs(a, b, mode, want):
    """Each of `a` over each of `b`, with one divisor for a row and with one for each element."""
    assert_same(calipers.div(a, b[:, None], rounding_mode=mode), want)
    assert_same(calipers.div(a, b[:, None].repeat(len(a), 1), rounding_mode=mode), want)


@pytest.mark.parametrize("first", ["int8", "uint8"])
@pytest.mark.parametrize("second", ["int8", "uint8"])
def test_every_8_bit_pair(first, second):
    a, b = reference.every_value(first), reference.every_value(second)
    check_all_pairs(a, b, None, a.astype(np.float32) / b[:, None].astype(np.float32))
    for mode in MODES:
        check_all_pairs(a, b[1:], mode, integer_quotients(a, b[1:, None], mode))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("mode", MODES)
def test_integers_are_exact(dtype, mode):
    a, b = samples(dtype, 301), samples(dtype, 200, seed=1)
    b = b[b != 0]
    want = integer_quotients(a, b[:, None], mode)
    check_all_pairs(a, b, mode, want)
    for row in range(0, len(b), 7):
        assert_same(calipers.div(a, int(b[row]), rounding_mode=mode), want[row])
    for step in (-1, 0, 1):  # Around whole quotients, where an estimate would slip.
        near = want * b[:, None] + np.array(step).astype(dtype)
        got = calipers.div(near, b[:, None], rounding_mode=mode)
        assert_same(got, integer_quotients(near, b[:, None], mode))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats(dtype):
    a, b = samples(dtype, 171), samples(dtype, 130, seed=1)
    check_all_pairs(a, b, None, a / b[:, None])
    check_all_pairs(a, b, "trunc", np.trunc(a / b[:, None]))
    # Products round to just either side of a whole quotient.
    a = np.concatenate([np.tile(a, (len(b), 1)), b[:, None] * np.arange(1, 40, dtype=dtype)], 1)
    want = np.array(
        [[float_floor(float(x), float(y)) for x in row] for row, y in zip(a, b, strict=True)],
        np.longdouble,
    )
    got = calipers.div(a, b[:, None], rounding_mode="floor")
    assert_same(got, calipers.div(a, b[:, None].repeat(a.shape[1], 1), rounding_mode="floor"))
    large = np.isfinite(want.astype(dtype)) & (abs(want) >= 2 / np.finfo(dtype).eps)
    assert_same(got[~large], want[~large].astype(dtype))
    assert reference.ulps(got[large], want[large]) <= 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("mode", [None, *MODES])
def test_16_bit_floats_round_once(dtype, mode):
    a, b = samples(dtype, 301), samples(dtype, 200, seed=1)
    wide = a.astype(np.float32)
    want = calipers.div(wide, b[:, None].astype(np.float32), rounding_mode=mode)
    check_all_pairs(a, b, mode, reference.cast(want, dtype))
    for number in (0.1, 100001):
        want = calipers.div(wide, np.float32(number), rounding_mode=mode)
        assert_same(calipers.div(a, number, rounding_mode=mode), reference.cast(want, dtype))
        want = calipers.div(np.float32(number), wide, rounding_mode=mode)
        assert_same(calipers.div(number, a, rounding_mode=mode), reference.cast(want, dtype))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex(dtype):
    info = np.finfo(dtype)
    parts = np.random.default_rng(0).uniform(-1, 1, (2, 1001, 2))
    for scale in (1, float(info.max), float(info.tiny) * 1e4):
        a, b = (parts * scale).view(np.complex128)[..., 0].astype(dtype)
        for divisor in (b, b[:1]):
            want = a.astype(np.clongdouble) / divisor.astype(np.clongdouble)
            assert (abs(calipers.div(a, divisor) - want) <= 3 * info.eps * abs(want)).all()
    z = np.array([1 - 2j, 0, complex(np.inf, 1)], dtype)
    assert_same(calipers.div(z, 3).view(info.dtype), z.view(info.dtype) / 3)
    assert_same(calipers.div(z, 0).view(info.dtype), z.view(info.dtype) / 0)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", INTEGERS)
def test_zero_divisor_writes_nothing(dtype):
    a, b = np.full(300_001, 9, dtype), np.full(300_001, 2, dtype)
    b[-1] = 0
    for divisor in (b, b[::-1], b != 0, 0, b[-1]):
        with pytest.raises(ZeroDivisionError, match="div: integer division by zero"):
            calipers.div(
                a,
                divisor if np.ndim(divisor) == 0 else divisor.astype(dtype, copy=False),
                rounding_mode="floor",
                out=a,
            )
        assert (a == 9).all()


@pytest.mark.parametrize(
    ("dtype", "scalar"),
    [
        ("int8", 128),
        ("int8", -129),
        ("uint8", -1),
        ("int32", 2**32 + 2),
        ("int64", 2**63),
        pytest.param("int8", np.int64(200), marks=pytest.mark.cpu_kernels),
        ("int64", 2**64),
    ],
)
def test_scalar_out_of_range(dtype, scalar):
    x = np.ones(3, dtype)
    for operands in ((x, scalar), (scalar, x)):
        with pytest.raises(OverflowError, match="overflows"):
            calipers.div(*operands, rounding_mode="trunc")
