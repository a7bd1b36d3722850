"""Random point sets that are hard on a distance kernel, and their distances in long double."""

import math

import ml_dtypes
import numpy as np
from elementwise_reference import exact, scrambled

SHORT_PS = [0, 1, 2, 2, 2, math.inf]  # Their reference needs no power, so their sets can be larger.
OTHER_PS = [0.05, 0.3, 0.5, 1.001, 1.5, 1.7, 2.5, 3, 4, 7.3, 40, 1e3, 1e6, 1e12, 1e300]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def sizes(random, terms):
    """Rows of x, rows of y and columns, whose product is at most `terms`."""
    while True:
        m, n = (int(2 ** random.uniform(0, 9.5)) for _ in "mn")
        d = int(2 ** random.uniform(0, pick(random, [3, 8, 8, 14])))
        if m * n * d <= terms:
            return m, n, d


def _cloud(random, count, d):
    noise = random.normal(size=(count, d))
    tight = 10 ** random.uniform(-9, -1)
    match random.integers(8):
        case 0:
            return random.random((count, d))
        case 1:  # Many exact ties.
            return random.integers(0, 4, (count, d)).astype(float)
        case 2:  # Clusters.
            return random.normal(size=(5, d))[random.integers(5, size=count)] + tight * noise
        case 3:  # Columns in different units.
            return noise * 10 ** random.uniform(-6, 6, d)
        case 4:  # Outliers.
            return noise * 10 ** random.uniform(-6, 6, (count, 1))
        case 5:
            return noise * (random.random((count, d)) < 0.1)
        case 6:  # On a line, so that all rounding errors have one sign.
            return np.repeat(noise[:, :1], d, 1)
    return noise


def awkward_points(random, dtype, x_shape, y_shape, finite=False):
    """Two sets from one cloud, in any layout, at any offset and scale that the dtype can hold."""
    split, d = math.prod(x_shape[:-1]), x_shape[-1]
    count = split + math.prod(y_shape[:-1])
    rows = _cloud(random, count, d).astype(np.longdouble)
    if random.random() < 0.4:
        rows += np.round(10 ** random.uniform(0, 8) * random.normal(size=pick(random, [1, d])))
    info = ml_dtypes.finfo(dtype)
    largest = np.frexp(np.abs(rows).max())[1]
    low, high = info.minexp - 4, info.maxexp - 1
    squares_end = pick(random, [low, high]) // 2 + random.integers(-6, 7)
    exponent = pick(random, [largest, largest, random.integers(low, high), squares_end, high])
    rows = np.ldexp(rows, min(exponent, high) - largest).astype(np.float64).astype(dtype)
    if random.random() < 0.4:
        rows[random.integers(count, size=count // 3)] = rows[
            random.integers(count, size=count // 3)
        ]
    for _ in range(0 if finite else pick(random, [0, 0, 0, 1, 5])):
        rows[random.integers(count), random.integers(d)] = pick(random, [np.nan, np.inf, -np.inf])
    return held(random, rows[:split].reshape(x_shape)), held(random, rows[split:].reshape(y_shape))


def held(random, values):
    """The values, half of the time in another layout."""
    if random.random() < 0.5:
        return values
    view = scrambled(random, values.shape, values.dtype.name, False)
    view[...] = values
    return view


def differences(x, y):
    return exact(x)[..., :, None, :] - exact(y)[..., None, :, :]


def norms(vectors, p):
    size = np.abs(vectors)
    if p == 0:
        return np.sign(size).sum(-1)
    if p in (1, 2):  # Long double has the range for squares.
        return size.sum(-1) if p == 1 else np.sqrt((size * size).sum(-1))
    largest = size.max(-1)
    if p == math.inf:
        return largest
    scaled = largest * ((size / largest[..., None]) ** p).sum(-1) ** (1 / np.longdouble(p))
    return np.where((largest == 0) | np.isinf(largest), largest, scaled)


def slopes(vectors, p):
    """The derivative of each norm by each coordinate, for a finite p >= 1."""
    norm = norms(vectors, p)[..., None]
    ratio = np.abs(vectors) / np.where(norm == 0, 1, norm)
    return np.sign(vectors) * (1 if p == 1 else ratio if p == 2 else ratio ** (p - 1))
