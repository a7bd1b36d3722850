"""`calipers.sklearn` and `calipers.scipy.KDTree` beside their originals, building included."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import spatial
from scipy.special import logsumexp
from sklearn import neighbors

import calipers.scipy
import calipers.sklearn

from .harness import Case, Contender

Array = NDArray[Any]

FLOOR = 1
CLASSES = 10
NEIGHBOURS_IN_RADIUS = 20
CHECKED_QUERIES = 50
# Columns, points and queries. The originals take a few tenths of a second on each.
SIZES = [
    (2, 100000, 20000),
    (3, 100000, 20000),
    (8, 20000, 2000),
    (15, 10000, 1000),
    (32, 20000, 3000),
    (128, 20000, 1500),
    (1000, 5000, 1000),
]
SMALL = (4, 150, 50)


@dataclass
class Data:
    """Points in overlapping normal clusters, one for each class."""

    points: Array
    classes: Array
    queries: Array

    @staticmethod
    def of(columns: int, points: int, queries: int, dtype: type = np.float64) -> "Data":
        random = np.random.default_rng(columns)
        classes = random.integers(CLASSES, size=points + queries)
        rows = random.normal(size=(CLASSES, columns))[classes]
        rows = (rows + random.normal(size=rows.shape)).astype(dtype)
        return Data(rows[:points], classes[:points], rows[points:])

    @property
    def name(self) -> str:
        (points, columns), dtype = self.points.shape, self.points.dtype
        return f"{len(self.queries)} among {points} x {columns} {dtype}"

    @property
    def jobs(self) -> int:
        """scikit-learn's trees get our threads, unless starting them would take longer."""
        return calipers.get_num_threads() if len(self.points) > SMALL[1] else 1

    def distances(self, rows: Array) -> Any:
        """From the first of the rows to all points, by SciPy."""
        return spatial.distance.cdist(rows[:CHECKED_QUERIES], self.points)

    def radius(self) -> float:
        return float(np.median(np.sort(self.distances(self.queries))[:, NEIGHBOURS_IN_RADIUS]))


def _case(
    name: str,
    job: Callable[[ModuleType], object],
    error: Callable[[Any], float],
    libraries: tuple[ModuleType, ModuleType, str] = (calipers.sklearn, neighbors, "scikit-learn"),
) -> Case:
    ours, original, peer = libraries
    rival = Contender(peer, partial(job, original), own_threads=True)
    return Case(name, Contender("Calipers", partial(job, ours)), [rival], FLOOR, error)


def _error_from(expected: Array, part: Callable[[Any], Any] = np.asarray) -> Callable[[Any], float]:
    """The largest error among the checked queries, over the largest value or 1."""
    size = max(np.abs(expected).max(), 1)
    return lambda result: float(np.abs(part(result)[:CHECKED_QUERIES] - expected).max() / size)


def classifier(data: Data, weights: str = "uniform") -> Case:
    def job(library: ModuleType) -> object:
        model = library.KNeighborsClassifier(weights=weights, n_jobs=data.jobs)
        return model.fit(data.points, data.classes).predict(data.queries)

    distances = data.distances(data.queries)
    nearest = distances.argsort()[:, :5]
    votes = np.take_along_axis(distances, nearest, 1) ** (0 if weights == "uniform" else -1)
    totals = (np.eye(CLASSES)[data.classes[nearest]] * votes[..., None]).sum(1)
    return _case(f"Classifier, {weights}: {data.name}", job, _error_from(totals.argmax(1)))


def regressor(data: Data) -> Case:
    targets = data.points[:, 0].copy()

    def job(library: ModuleType) -> object:
        model = library.KNeighborsRegressor(10, n_jobs=data.jobs)
        return model.fit(data.points, targets).predict(data.queries)

    expected = targets[data.distances(data.queries).argsort()[:, :10]].mean(1)
    return _case(f"Regressor: {data.name}", job, _error_from(expected))


def neighbour_graph(data: Data) -> Case:
    def job(library: ModuleType) -> object:
        model = library.KNeighborsTransformer(n_neighbors=15, n_jobs=data.jobs)
        return model.fit_transform(data.points)

    expected = np.sort(data.distances(data.points))[:, :16]
    error = _error_from(expected, lambda graph: graph.data.reshape(-1, 16))
    return _case("Graph of 15 neighbours: {} x {}".format(*data.points.shape), job, error)


def radius_graph(data: Data) -> Case:
    r = data.radius()

    def job(library: ModuleType) -> object:
        model = library.RadiusNeighborsTransformer(radius=r, n_jobs=data.jobs)
        return model.fit(data.points).transform(data.queries)

    error = _error_from((data.distances(data.queries) <= r).sum(1), lambda g: np.diff(g.indptr))
    return _case(f"Radius graph: {data.name}", job, error)


def density(data: Data, bandwidth: float) -> Case:
    def job(library: ModuleType) -> object:
        model = library.KernelDensity(bandwidth=bandwidth)
        return model.fit(data.points).score_samples(data.queries)

    points, columns = data.points.shape
    sums = logsumexp(-0.5 * (data.distances(data.queries) / bandwidth) ** 2, axis=1)
    expected = sums - np.log(points) - columns * np.log(np.sqrt(2 * np.pi) * bandwidth)
    return _case(f"Density, bandwidth {bandwidth}: {data.name}", job, _error_from(expected))


def cases() -> Iterator[Case]:
    for size in (SMALL, *SIZES):
        data = Data.of(*size)
        yield from (classifier(data), regressor(data))
    yield classifier(Data.of(*SIZES[1]), "distance")
    yield from (classifier(Data.of(*size, np.float32)) for size in (SIZES[1], *SIZES[-2:]))
    yield from (neighbour_graph(Data.of(*size, 1)) for size in ((3, 40000), (50, 8000)))
    yield from (radius_graph(Data.of(*size)) for size in (SIZES[1], SIZES[4]))
    for size, bandwidth in (((2, 10000, 500), 0.2), ((16, 5000, 500), 0.2), ((128, 2000, 500), 1)):
        yield density(Data.of(*size), bandwidth)


def tree_searches(data: Data) -> Iterator[Case]:
    r, distances = data.radius(), data.distances(data.queries)

    def case(name: str, search: Callable[[Any], object], error: Callable[[Any], float]) -> Case:
        def job(library: ModuleType) -> object:
            return search(library.KDTree(data.points))

        return _case(f"{name}: {data.name}", job, error, (calipers.scipy, spatial, "SciPy"))

    yield case(
        "query, k=5",
        lambda tree: tree.query(data.queries, 5, workers=calipers.get_num_threads())[0],
        _error_from(np.sort(distances)[:, :5]),
    )
    yield case(
        "query_ball_point",
        lambda tree: tree.query_ball_point(data.queries, r, workers=calipers.get_num_threads()),
        _error_from((distances <= r).sum(1), np.vectorize(len)),
    )
    yield case(
        "query_pairs",
        lambda tree: tree.query_pairs(r, output_type="ndarray"),
        _error_from(
            (data.distances(data.points) <= r).sum(1) - 1,
            lambda pairs: np.bincount(pairs.ravel(), minlength=CHECKED_QUERIES),
        ),
    )


def tree_cases() -> Iterator[Case]:
    for size in (SIZES[0], SIZES[1], (8, 10000, 2000), (32, 3000, 1000)):
        yield from tree_searches(Data.of(*size))
