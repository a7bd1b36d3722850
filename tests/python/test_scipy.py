from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial import distance
from support import run_python

import calipers.scipy

RANDOM = np.random.default_rng(0)
X, Y, WEIGHTS = RANDOM.normal(size=(30, 9)), RANDOM.normal(size=(21, 9)), RANDOM.random(9)
WEIGHTS[3] = 0
CALLS = [
    *((name, {}) for name in calipers.scipy.ALIASES),
    *((name, {"w": WEIGHTS}) for name in calipers.scipy.ALIASES if name != "seuclidean"),
    *(("minkowski", {"p": p, **w}) for p in (0.5, 3, 5.5, np.inf) for w in ({}, {"w": WEIGHTS})),
    ("seuclidean", {"V": WEIGHTS + 1}),
]


@pytest.fixture
def without_scipy(monkeypatch):
    """Makes a call fail if it is handed on."""
    monkeypatch.setattr(calipers.scipy, "_scipy_cdist", None)
    monkeypatch.setattr(calipers.scipy, "_scipy_pdist", None)


@pytest.mark.parametrize(("metric", "options"), CALLS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_our_metrics_agree_with_scipy(metric, options, dtype, without_scipy):
    x, y = (a.round(0 if metric == "hamming" else 6).astype(np.float32) for a in (X, Y))
    for name, sets in (("cdist", (x, y)), ("pdist", (x,))):
        got = getattr(calipers.scipy, name)(*sets, metric, dtype=dtype, **options)
        expected = getattr(distance, name)(*(a.astype(float) for a in sets), metric, **options)
        assert got.dtype == dtype
        np.testing.assert_allclose(got, expected, rtol=1e-13 if dtype == np.float64 else 1e-5)


def test_aliases_are_scipys(without_scipy):
    for name, aliases in calipers.scipy.ALIASES.items():
        assert {name, *aliases} == set(distance._METRICS[name].aka)
        np.testing.assert_array_equal(
            calipers.scipy.pdist(X, (*aliases, name)[0].upper()), calipers.scipy.pdist(X, name)
        )


@pytest.mark.parametrize("weights", [None, [0, 2, 0.5]])
def test_canberra_of_zeros_and_values_that_are_not_finite(weights, without_scipy):
    x = np.array([[0, 0, 0], [0, -1, 2], [0, 1, 2], [np.nan, 1, 1], [1, 1, np.inf], [1, 1, np.inf]])
    got = calipers.scipy.pdist(x, "canberra", w=weights)
    np.testing.assert_allclose(got, distance.pdist(x, "canberra", w=weights), rtol=1e-13)


def test_weights_do_not_round_away_close_pairs(without_scipy):
    far = 1e9 + X
    expected = distance.pdist(far, w=WEIGHTS)
    np.testing.assert_allclose(calipers.scipy.pdist(far, w=WEIGHTS), expected, rtol=1e-13)


def exact_correlation(u, v, weights):
    """In rational arithmetic, up to one square root that does not cancel."""
    u, v, w = (np.array([Fraction(value) for value in row]) for row in (u, v, weights))
    u, v = (row - row.dot(w) / w.sum() for row in (u, v))
    square = (u * v).dot(w) ** 2 / (u * u).dot(w) / (v * v).dot(w)
    root = float(square) ** 0.5
    return float(1 - square) / (1 + root) if (u * v).dot(w) > 0 else 1 + root


@pytest.mark.parametrize("weights", [None, WEIGHTS, 1e308 * WEIGHTS, 1e-310 * WEIGHTS])
@pytest.mark.parametrize(
    ("offset", "scale"), [(1e15, 1), (-1e9, 1e-5), (1.5e308, 1e300), (0, 4e307), (0, 1e-320)]
)
def test_correlation_at_any_offset_and_scale(offset, scale, weights, without_scipy):
    x, y = offset + scale * X[:3], offset + scale * Y[:3]
    shares = np.ones(9) if weights is None else weights
    expected = [[exact_correlation(u, v, shares) for v in y] for u in x]
    got = calipers.scipy.cdist(x, y, "correlation", w=weights)
    np.testing.assert_allclose(got, expected, rtol=1e-13)


@pytest.mark.parametrize("weights", [None, WEIGHTS, WEIGHTS * (np.arange(9) > 0)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_correlation_of_a_constant_row_is_nan(weights, dtype, without_scipy):
    constant = np.outer([0.1, 1 / 3, -1e308, 5e-324, 0], np.ones(9))
    if weights is not None:
        constant[:, weights == 0] = 7
    options = {"metric": "correlation", "w": weights, "dtype": dtype}
    assert np.isnan(calipers.scipy.cdist(constant, Y, **options)).all()
    assert np.isnan(calipers.scipy.pdist(constant, **options)).all()


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_correlation_is_between_0_and_2(weights, without_scipy):
    got = calipers.scipy.pdist(np.concatenate([X, 3 * X + 1, 5 - X]), "correlation", w=weights)
    assert 0 <= got.min() < 1e-13 and 2 - 1e-13 < got.max() <= 2


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_weighted_cosine_at_extreme_scales(scale, without_scipy):
    got = calipers.scipy.pdist(scale * X, "cosine", w=scale * WEIGHTS)
    np.testing.assert_allclose(got, distance.pdist(X, "cosine", w=WEIGHTS), rtol=1e-13)


def test_the_result_is_float64_and_can_go_to_out(without_scipy):
    out = np.empty((30, 21))
    assert calipers.scipy.cdist(X.astype(np.float32), Y > 0, out=out) is out
    np.testing.assert_allclose(out, distance.cdist(X.astype(np.float32), Y > 0), rtol=1e-13)


@pytest.mark.parametrize("metric", ["braycurtis", "hamming", lambda u, v: u[0] + v[1]])
def test_anything_else_goes_to_scipy(metric):
    x = np.array([[np.nan, 1, np.inf], [2, 1, np.inf], [3, 4, 5]])
    np.testing.assert_array_equal(calipers.scipy.pdist(x, metric), distance.pdist(x, metric))
    assert calipers.scipy.pdist(x, metric, dtype=np.float32).dtype == np.float32


def test_scipys_own_tests_pass(tmp_path):
    result = run_python(
        "import sys, pytest, calipers.scipy\n"
        "from scipy.spatial import distance\n"
        "distance.cdist, distance.pdist = calipers.scipy.cdist, calipers.scipy.pdist\n"
        "solve, calls = calipers.scipy._solve, []\n"
        "calipers.scipy._solve = lambda *arguments: calls.append(1) or solve(*arguments)\n"
        "status = pytest.main(['-q', '--pyargs', 'scipy.spatial.tests.test_distance'])\n"
        "print(len(calls))\n"
        "sys.exit(status)",
        cwd=tmp_path,
    )
    assert int(result.stdout.split()[-1]) > 500
