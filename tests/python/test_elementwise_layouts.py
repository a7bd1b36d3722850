"""A result depends on the values alone, and bad arguments are refused."""

import numpy as np
import pytest
from elementwise_reference import assert_same, scrambled

import calipers

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHAPES = [(), (1,), (0, 3), (67,), (700, 3), (3, 5000), (5, 70, 2, 2), (2, 130, 75), (300, 700)]
CALLS = {
    "float32": ("float32", "float32", calipers.div),
    "mixed": ("int16", "bfloat16", calipers.div),
    "half": ("float16", "float16", calipers.div),
    "complex": ("complex128", "float32", calipers.div),
    "floor": (
        "int8",
        "int64",
        lambda a, b, **out: calipers.div(a, b, rounding_mode="floor", **out),
    ),
    "acos": ("float64", "bool", lambda a, b, **out: calipers.acos(a, **out)),
    "cast": ("uint8", "bool", lambda a, b, **out: calipers.cast(a, "float16", **out)),
    "copy": ("int16", "bool", lambda a, b, **out: calipers.cast(a, "int16", **out)),
}


@pytest.mark.parametrize("name", CALLS)
def test_any_layout(instruction_set, name):
    first, second, call = CALLS[name]
    random = np.random.default_rng(0)
    for shape in SHAPES:
        for _ in range(2 if np.prod(shape) > 100_000 else 10):
            a, b = (scrambled(random, shape, dtype, True) for dtype in (first, second))
            want = call(a.flatten(), b.flatten()).reshape(shape)
            assert_same(call(a, b), want)
            out = scrambled(random, shape, want.dtype.name, False)
            assert call(a, b, out=out) is out
            assert_same(out, want)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_thread_count(threads):
    a, b = np.random.default_rng(0).random((2, 3, 701, 703), np.float32)
    calipers.set_num_threads(threads)
    try:
        assert_same(calipers.div(a[:, 1:], b[:, 1:, ::-1]), a[:, 1:] / b[:, 1:, ::-1])
    finally:
        calipers.set_num_threads(0)


def test_arrays_as_users_hold_them():
    x = np.linspace(-1, 1, 12).reshape(3, 4)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    for held in (np.asfortranarray(x), x.astype(">f8"), unaligned, x.tolist()):
        assert_same(calipers.div(held, 3), x / 3)
        assert_same(calipers.cast(held, np.float32), x.astype(np.float32))
        assert_same(calipers.acos(held), calipers.acos(x))
        assert_same(calipers.acos_backward(held, held), calipers.acos_backward(x, x))
    assert calipers.div(np.asfortranarray(x), 3).flags.f_contiguous
    assert calipers.cast(x, ">f4").tolist() == x.astype(np.float32).tolist()


def test_out_gets_the_result_in_its_own_dtype():
    a = np.array([1, 2], np.float16)
    assert_same(calipers.div(a, 3, out=np.empty(2)), (a / 3).astype(np.float64))
    lowest = np.array([-128], np.int8)
    assert calipers.div(lowest, -1, rounding_mode="trunc", out=np.empty(1, np.int32)) == -128


def test_out_may_be_an_input():
    a, b = np.arange(1.0, 5001), np.full(5000, 4.0)
    want = a / 4
    assert_same(calipers.div(a, b, out=b), want)
    assert_same(calipers.div(a, [[4.0]], out=a[None])[0], want)


X = np.ones(6, np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: calipers.div(X, 2, rounding_mode="up"), ValueError, "unknown rounding_mode 'up'"),
        (lambda: calipers.div(X, X[:4]), ValueError, "do not broadcast"),
        (lambda: calipers.div(X, 2, out=X.view(np.int32)), TypeError, "cannot be cast"),
        (lambda: calipers.div(X[1:], 2, out=X[:-1]), ValueError, "out overlaps a"),
        (lambda: calipers.div(X, X[:1], out=X), ValueError, "out overlaps b"),
        (lambda: calipers.div(X, 2, out=X[:3]), ValueError, "out has shape"),
        (lambda: calipers.div(X, 2j, rounding_mode="floor"), TypeError, "not complex64"),
        (lambda: calipers.div(X, "2"), TypeError, "does not support the dtype"),
        (lambda: calipers.cast(X, np.int8, out=X), TypeError, "but out is float32"),
        (lambda: calipers.acos(X + 0j), TypeError, "x is complex64"),
        (lambda: calipers.acos_backward(X[:1], X), ValueError, "grad has shape"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert (X == 1).all()
