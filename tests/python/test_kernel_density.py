"""KernelDensity, against sums over SciPy's distances."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, special
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from support import computed_by_us

from calipers.sklearn import KernelDensity, _density

RANDOM = np.random.default_rng(0)
X, QUERIES, WEIGHTS = (
    RANDOM.normal(size=(400, 16)),
    RANDOM.normal(size=(50, 16)),
    RANDOM.random(400),
)
WEIGHTS[::7] = 0
KERNELS = {
    "gaussian": lambda r: np.exp(-r * r / 2),
    "exponential": lambda r: np.exp(-r),
    "tophat": lambda r: 1.0 * (r < 1),
    "epanechnikov": lambda r: (1 - r * r) * (r < 1),
    "linear": lambda r: (1 - r) * (r < 1),
    "cosine": lambda r: np.cos(np.pi / 2 * r) * (r < 1),
}


def exact_density(points, queries, kernel, h, weights=None, metric="euclidean"):
    d, shape = points.shape[1], KERNELS[kernel]
    end = 1 if shape(1.5) == 0 else 150
    radial, _ = integrate.quad(lambda r: shape(r) * r ** (d - 1), 0, end, epsabs=0, epsrel=1e-13)
    mass = radial * 2 * math.pi ** (d / 2) / math.gamma(d / 2) * h**d
    return np.average(shape(cdist(queries, points, metric) / h), 1, weights) / mass


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize("columns", [1, 2, 4, 16])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_is_exact(kernel, columns, weights, monkeypatch):
    monkeypatch.setattr(_density, "_PAIRS_AT_ONCE", 100)
    points, queries, h = X[:, :columns], QUERIES[:, :columns].copy(), columns**0.8 / 3
    queries[[0, 20, -1]] += 4  # These are beyond the reach of a compact kernel.
    model = KernelDensity(kernel=kernel, bandwidth=h, rtol=0.1).fit(points, sample_weight=weights)
    with computed_by_us():
        got = np.exp(model.score_samples(queries))
    np.testing.assert_allclose(got, exact_density(points, queries, kernel, h, weights), rtol=1e-11)
    assert got.any()


def test_a_narrow_kernel_in_many_columns_is_exact():
    with computed_by_us():
        got = KernelDensity(bandwidth=0.2).fit(X).score_samples(QUERIES)
    sums = special.logsumexp(-cdist(QUERIES, X, "sqeuclidean") / 0.08, axis=1)
    np.testing.assert_allclose(got, sums - np.log(400 * (0.08 * np.pi) ** 8), rtol=1e-13)


def test_a_point_at_the_bandwidth_counts_for_nothing():
    model = KernelDensity(kernel="tophat").fit([[0], [1]])
    assert np.exp(model.score_samples([[0], [0.5], [2]])).tolist() == pytest.approx([0.25, 0.5, 0])


@pytest.mark.parametrize(
    ("parameters", "by_us"),
    [
        *(({"kernel": kernel}, True) for kernel in KERNELS),
        ({"bandwidth": "scott"}, True),
        ({"bandwidth": "silverman", "algorithm": "ball_tree"}, True),
        ({"kernel": "exponential", "metric": "manhattan"}, True),
        ({"kernel": "linear", "metric": "chebyshev"}, True),
        ({"metric": "manhattan"}, False),
        ({"metric": "canberra"}, False),
        ({"metric": "minkowski", "metric_params": {"p": 3}}, False),
    ],
    ids=str,
)
def test_in_few_columns_scikit_learn_agrees(parameters, by_us):
    points, queries = X[:, :3], QUERIES[:, :3] / 2
    model = pickle.loads(pickle.dumps(KernelDensity(**parameters).fit(points)))
    original = neighbors.KernelDensity(**parameters).fit(points)
    with computed_by_us(by_us):
        got = model.score(queries)
    assert got == pytest.approx(original.score(queries), rel=1e-10)
    assert model.bandwidth_ == original.bandwidth_
    assert model.get_params() == original.get_params()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
def test_samples_and_the_tree_are_scikit_learns(kernel, weights):
    model = KernelDensity(kernel=kernel)
    with pytest.raises(NotFittedError):
        model.sample()
    assert not hasattr(model, "tree_")
    model.fit(QUERIES).sample()
    model.fit(X, sample_weight=weights)
    original = neighbors.KernelDensity(kernel=kernel).fit(X, sample_weight=weights)
    np.testing.assert_array_equal(model.sample(9, 1), original.sample(9, 1))
    np.testing.assert_array_equal(model.tree_.get_arrays()[1], original.tree_.get_arrays()[1])
    model.score(QUERIES)
    assert len(pickle.dumps(model)) < X.nbytes + WEIGHTS.nbytes + 1000


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.ndarray.tolist, np.int16, np.float32, lambda a: a[::-1][::-1]]
)
def test_arrays_as_users_hold_them(form):
    points, queries = np.round(X * 3), np.round(QUERIES * 3)
    got = KernelDensity(bandwidth=4).fit(form(points)).score_samples(form(queries))
    expected = np.log(exact_density(points, queries, "gaussian", 4))
    np.testing.assert_allclose(got, expected, rtol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"bandwidth": 0}, None, "'bandwidth' parameter"),
        ({"leaf_size": 0}, None, "'leaf_size' parameter"),
        ({"kernel": "box"}, None, "'kernel' parameter"),
        ({}, -WEIGHTS, "Negative values"),
    ],
)
def test_bad_arguments(parameters, weights, message):
    model = KernelDensity(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, sample_weight=weights)
    assert model.get_params() == KernelDensity(**parameters).get_params()


def test_a_grid_search_in_two_processes_finds_the_best_bandwidth():
    grid, halves = [0.1, 0.9, 5], (X[:200], X[200:])
    search = GridSearchCV(KernelDensity(), {"bandwidth": grid}, cv=2, n_jobs=2).fit(X)
    expected = np.log(exact_density(*halves, "gaussian", 0.9)).sum()
    assert search.best_params_ == {"bandwidth": 0.9}
    assert search.cv_results_["split1_test_score"][1] == pytest.approx(expected, rel=1e-12)


def test_a_bandwidth_whose_inverse_square_overflows():
    log_density = KernelDensity(bandwidth=1e-160).fit([[0.0]]).score([[0.0]])
    assert log_density == pytest.approx(160 * np.log(10) - np.log(2 * np.pi) / 2, rel=1e-13)
