"""Casts of NumPy arrays, on each instruction set."""

import elementwise_reference as reference
import numpy as np
import pytest
from elementwise_reference import DTYPES, NARROW, assert_same

import calipers

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("instruction_set"),
]


@pytest.mark.parametrize("source", DTYPES)
def test_every_pair(source):
    small = np.dtype(source).itemsize <= 2
    x = reference.every_value(source) if small else reference.samples(source, 4001)
    for target in DTYPES:
        for saturate in (False, True):
            got = calipers.cast(x, target, saturate=saturate)
            assert_same(got, reference.cast(x, target, saturate))


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", NARROW)
def test_both_sides_of_every_midpoint(source, target):
    steps = reference.ladder(target)
    middle = ((steps[:-1] + steps[1:]) / 2).astype(source)
    x = np.concatenate([np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)])
    x = np.concatenate([x, -x])
    assert_same(calipers.cast(x, target), reference.cast(x, target))


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize(("target", "digits"), [("bfloat16", 8), ("float32", 24), ("float64", 53)])
def test_integers_round_once(source, target, digits):
    limits = np.iinfo(source)
    ties = [(2**digits + odd) << shift for odd in (1, 3) for shift in range(64)]
    near = [sign * tie + step for tie in ties for sign in (1, -1) for step in (-1, 0, 1)]
    x = np.array([value for value in near if limits.min <= value <= limits.max], source)
    assert_same(calipers.cast(x, target), reference.cast(x, target))


def test_documented_values():
    x = np.array([-1.0, 300.7, np.nan, np.inf])
    assert calipers.cast(x, np.uint8).tolist() == [255, 44, 0, 255]
    assert calipers.cast(x, np.uint8, saturate=True).tolist() == [0, 255, 0, 255]
    assert calipers.cast(x, np.int64).tolist() == [-1, 300, 0, 2**63 - 1]


def test_same_dtype_is_a_copy():
    x = np.arange(5.0)
    copy = calipers.cast(x, x.dtype)
    assert not np.shares_memory(copy, x)
    assert_same(copy, x)
