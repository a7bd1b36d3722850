"""The kinds of point cloud. Rows come in random order, and each kind takes 2 or more columns."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.float64]


def uniform(rng: Generator, rows: int, columns: int) -> Points:
    return rng.random((rows, columns))


def _directions(rng: Generator, rows: int, columns: int) -> Points:
    points = rng.standard_normal((rows, columns))
    lengths: Points = np.linalg.norm(points, axis=1, keepdims=True)
    return points / lengths


def surface(rng: Generator, rows: int, columns: int) -> Points:
    """A sphere with bumps."""
    directions = _directions(rng, rows, columns)
    radii: Points = 1 + 0.2 * np.sin(5 * directions).prod(1, keepdims=True)
    return directions * radii


def scan(rng: Generator, rows: int, columns: int) -> Points:
    """Rough ground from 1 to 100 away from a scanner, with as many points in each octave."""
    ground = _directions(rng, rows, columns - 1) * 100 ** rng.random((rows, 1))
    return np.hstack([ground, rng.exponential(0.1, (rows, 1))])


def plane_with_outliers(rng: Generator, rows: int, columns: int) -> Points:
    """One row in 100 lies far off, and stretches the bounding box."""
    points = uniform(rng, rows, columns)
    points[:, -1] = 0
    outliers = rng.random(rows) < 0.01
    points[outliers] = rng.uniform(-100, 100, (outliers.sum(), columns))
    return points


def lattice(rng: Generator, rows: int, columns: int) -> Points:
    """Distinct points of a grid, so that most neighbours tie."""
    side = int(np.ceil(rows ** (1 / columns)))
    cells = rng.choice(side**columns, rows, replace=False)
    return np.stack(np.unravel_index(cells, (side,) * columns), 1).astype(np.float64)


def duplicates(rng: Generator, rows: int, columns: int) -> Points:
    """Each point occurs about 20 times."""
    return rng.choice(uniform(rng, 1 + rows // 20, columns), rows)


def fifth_at_origin(rng: Generator, rows: int, columns: int) -> Points:
    """A depth camera reports the origin for a pixel that it could not measure."""
    points = uniform(rng, rows, columns)
    points[rng.random(rows) < 0.2] = 0
    return points


def fifth_missing(rng: Generator, rows: int, columns: int) -> Points:
    """Other cameras report NaN."""
    points = uniform(rng, rows, columns)
    points[rng.random(rows) < 0.2] = np.nan
    return points


KINDS: dict[str, Callable[[Generator, int, int], Points]] = {
    "uniform": uniform,
    "surface": surface,
    "scan": scan,
    "plane with outliers": plane_with_outliers,
    "lattice": lattice,
    "duplicates": duplicates,
    "20% at the origin": fifth_at_origin,
    "20% NaN": fifth_missing,
}
