"""References for the elementwise operators, in long double, which holds every dtype exactly."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
NARROW = ["float16", "bfloat16", *FLOAT8]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *FLOAT8, *COMPLEX]


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(2 if dtype == "bool" else 256**size, dtype=f"u{size}").view(dtype)


def exact(x):
    return (x.astype(np.float64) if x.dtype.name in NARROW else x).astype(np.longdouble)


def assert_same(got, want):
    """The same dtype, values and signs of zero. All NaNs are alike."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if got.dtype.kind == "c":
        assert_same(got.real, want.real)
        assert_same(got.imag, want.imag)
        return
    a, b = exact(got), exact(want)
    wrong = ~((a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b))
    assert not wrong.any(), f"{wrong.sum()} differ: {got[wrong][:4]} against {want[wrong][:4]}"


def ladder(dtype):
    """A narrow float's finite magnitudes in order, and then the step past the largest."""
    values = exact(every_value(dtype))
    steps = np.unique(np.abs(values[np.isfinite(values)]))
    return np.append(steps, 2 * steps[-1] - steps[-2])


def _nearest_even(values, dtype):
    steps = ladder(dtype)
    size = np.abs(values)
    upper = np.clip(np.searchsorted(steps, size), 1, len(steps) - 1)
    middle = (steps[upper - 1] + steps[upper]) / 2
    index = upper - ((size < middle) | (size == middle) & (upper % 2 == 1))
    steps[-1] = steps[-2] if dtype == "float8_e4m3fn" else np.nan if "uz" in dtype else np.inf
    rounded = np.where(np.isnan(values), np.nan, np.copysign(steps[index], values))
    return rounded.astype(np.float32).astype(dtype)


def cast(x, dtype, saturate=False):
    if dtype == "bool":
        return (exact(x.real) != 0) | (exact(x.imag) != 0) if x.dtype.kind == "c" else exact(x) != 0
    if dtype in COMPLEX:
        result = np.zeros(x.shape, dtype)
        result.real = cast(x, result.real.dtype.name, saturate)
        if x.dtype.kind == "c":
            result.imag = cast(x.imag, result.real.dtype.name, saturate)
        return result
    values = exact(x.real if x.dtype.kind == "c" else x)
    if dtype not in INTEGERS:
        if saturate:
            largest = float(ml_dtypes.finfo(dtype).max)
            values = np.clip(values, -largest, largest)
        return _nearest_even(values, dtype) if dtype in NARROW else values.astype(dtype)
    if x.dtype.kind in "biu" and not saturate:
        return x.astype(dtype)
    limits = np.iinfo(dtype if saturate or np.dtype(dtype).itemsize >= 4 else np.int32)
    whole = np.where(np.isnan(values), 0, np.trunc(values))
    whole = np.clip(whole, np.longdouble(limits.min), np.longdouble(limits.max))
    return whole.astype(limits.dtype).astype(dtype)


def samples(dtype, count, seed=0):
    """Values of every magnitude, with the ends of all ranges and their neighbours first."""
    random = np.random.default_rng(seed)
    if dtype == "bool":
        return random.integers(0, 2, count).astype(bool)
    if dtype in COMPLEX:
        result = np.empty(count, dtype)
        parts = samples(result.real.dtype.name, count, seed)
        result.real, result.imag = parts, random.permutation(parts)
        return result
    values = np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    edges = [
        s * 2**e + d
        for e in (0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64)
        for s in (1, -1)
        for d in (-1, 0, 1)
    ]
    if dtype in INTEGERS:
        values >>= random.integers(0, 8 * values.itemsize, count).astype(dtype)
        edges = [edge for edge in edges if np.iinfo(dtype).min <= edge <= np.iinfo(dtype).max]
    else:
        moderate = random.normal(size=count // 2) * 2.0 ** random.integers(-12, 24, count // 2)
        values[count - count // 2 :] = moderate.astype(dtype)
        info = ml_dtypes.finfo(dtype)
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.1, -0.5, *map(float, edges)]
        edges += map(float, (info.max, -info.max, info.smallest_subnormal))
    values[: len(edges)] = np.array(edges, dtype)[:count]
    return values


def ulps(got, want):
    """The largest error of `got` against long doubles, in units in its last place."""
    info = ml_dtypes.finfo(got.dtype)
    exponent = np.maximum(np.frexp(want)[1] - 1, info.minexp)
    return float((np.abs(exact(got) - want) / np.ldexp(1.0, exponent - info.nmant)).max())


def integer_quotients(a, b, mode):
    """By Python's integers, wrapped to the dtype."""
    x, y = a.astype(object), b.astype(object)
    q = x // y if mode == "floor" else abs(x) // abs(y) * np.where((x < 0) == (y < 0), 1, -1)
    return (q % 2**64).astype(np.uint64).astype(np.result_type(a, b))


def float_floor(a, b):
    if b == 0 or not (math.isfinite(a) and math.isfinite(b)) or a == 0:
        return np.floor_divide(a, b)
    return np.longdouble(max(min(Fraction(a) // Fraction(b), 2**1100), -(2**1100))) + 0.0


def scrambled(random, shape, dtype, broadcast):
    """An array with its dimensions in any order, each with any step or broadcast."""
    order = random.permutation(len(shape))
    steps = random.choice([1, 1, 1, 2, -1, 3, *[0, 0] * broadcast], len(shape))
    room = [max(abs(steps[d]) * shape[d], 1) for d in order]
    base = np.resize(samples(dtype, 1009, random.integers(99)), room)
    base[base == 0] = 1
    base = base.transpose(np.argsort(order))
    view = base[(*(slice(None, None, step or None) for step in steps), ...)]
    view = view[(*map(slice, shape), ...)]
    return np.broadcast_to(view, shape) if broadcast else view
