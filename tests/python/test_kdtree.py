"""KDTree and cKDTree, against SciPy's."""

import pickle

import numpy as np
import pytest
from scipy import spatial
from support import computed_by_us, run_python

import calipers.scipy

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.random((500, 3)), RANDOM.random((4, 6, 3))
SHAPES = pytest.mark.parametrize("x", [QUERIES, QUERIES[0], QUERIES[0, 0]], ids=np.ndim)


@pytest.fixture(params=["KDTree", "cKDTree"])
def classes(request):
    return [getattr(module, request.param) for module in (calipers.scipy, spatial)]


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, tuple):
        for parts in zip(got, expected, strict=True):
            assert_same(*parts)
    elif np.asarray(got).dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=1e-13, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def assert_agree(classes, call, by_us=True, points=X, **options):
    tree, original = (make(points, **options) for make in classes)
    with computed_by_us(by_us):
        got = call(tree)
    assert_same(got, call(original))
    assert ("_scipy_tree" in vars(tree)) != by_us


@SHAPES
@pytest.mark.parametrize("k", [1, 5, np.int32(2), [1], [4, 2], range(1, 4), 503, [2, 600]], ids=str)
def test_query(classes, x, k):
    for p in (1, 2, 3.5, np.inf):
        assert_agree(classes, lambda tree, p=p: tree.query(x, k, p=p, workers=-1))
    bounded = np.max(k) < 500
    assert_agree(classes, lambda tree: tree.query(x, k, distance_upper_bound=0.1), bounded)


def test_the_bound_of_a_query_is_open_and_a_ball_is_closed(classes):
    line = np.arange(6)[:, None]
    assert_agree(classes, lambda tree: tree.query([0], 4, distance_upper_bound=2), points=line)
    assert_agree(classes, lambda tree: tree.query_ball_point([[0], [3]], 2), points=line)
    assert_agree(classes, lambda tree: tree.query_pairs(0), points=line // 3)


@SHAPES
@pytest.mark.parametrize("p", [1, 2, 3.5, np.inf])
@pytest.mark.parametrize("r", [0, 0.2, np.inf])
def test_query_ball_point(classes, x, r, p):
    assert_agree(classes, lambda tree: tree.query_ball_point(x, r, p, return_sorted=True))
    assert_agree(classes, lambda tree: tree.query_ball_point(x, r, p, return_length=True))
    assert_agree(classes, lambda tree: sorted(tree.query_ball_point(QUERIES[0, 0], r, p)))
    assert_agree(classes, lambda tree: tree.query_ball_point(QUERIES, r, p))


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("r", [0, 0.1])
def test_query_pairs(classes, r, p):
    assert_agree(classes, lambda tree: tree.query_pairs(r, p))
    assert_agree(classes, lambda tree: np.unique(tree.query_pairs(r, p, 0, "ndarray"), axis=0))


def test_no_queries(classes):
    tree, original = (make(X) for make in classes)
    assert_same(tree.query(X[:0], 2), original.query(X[:0], 2))
    assert_same(tree.query_ball_point(X[:0], 1), original.query_ball_point(X[:0], 1))


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        np.int32,
        np.float32,
        lambda a: np.broadcast_to(a, a.shape),
    ],
)
def test_arrays_as_users_hold_them(classes, form):
    points, queries = form(np.round(X * 1e5)), form(np.round(QUERIES[:, ::2] * 1e5))
    assert_agree(classes, lambda tree: tree.query(queries, 3), points=points)


@pytest.mark.parametrize(
    "call",
    [
        lambda tree: tree.query(QUERIES, 3, eps=2),
        lambda tree: tree.query_ball_point(QUERIES, QUERIES[..., 0] / 3),
        lambda tree: tree.query_ball_point(QUERIES, -1),
        lambda tree: tree.query_pairs(0.1, eps=1),
        lambda tree: tree.query_ball_tree(type(tree)(X[:9]), 0.2)[0],
        lambda tree: tree.count_neighbors(other=tree, r=[0.1, 0.2]),
        lambda tree: tree.sparse_distance_matrix(spatial.KDTree(X[:9]), 0.2).toarray(),
        lambda tree: (tree.indices, tree.size, tree.leafsize, tree.tree.split, tree.maxes, tree.n),
    ],
)
def test_the_rest_goes_to_scipy(classes, call):
    assert_agree(classes, call, by_us=False, leafsize=7, balanced_tree=False)


def test_a_periodic_box_goes_to_scipy(classes):
    assert_agree(classes, lambda tree: tree.query(QUERIES, 3), by_us=False, boxsize=1)


def test_scipys_trees_take_ours(classes):
    tree, original = (make(X) for make in classes)
    assert isinstance(tree, type(original))
    other = spatial.KDTree(QUERIES[0])
    assert other.query_ball_tree(tree, 0.2) == other.query_ball_tree(original, 0.2)


@pytest.mark.parametrize(
    "call",
    [
        lambda make: make(X[0]),
        lambda make: make(X + np.nan),
        lambda make: make(X, leafsize=0),
        lambda make: make(X, boxsize=0.5),
        lambda make: make(X).query(X[:, :2]),
        lambda make: make(X).query(X + np.inf),
        lambda make: make(X).query(X, p=0.5),
        lambda make: make(X).query(X, workers=0),
        lambda make: make(X).query_ball_point(X[:, :2], 1),
        lambda make: make(X).query_pairs(0.1, output_type="list"),
    ],
)
def test_errors_are_scipys(classes, call):
    messages = []
    for make in classes:
        with pytest.raises(ValueError) as raised:
            call(make)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_a_pickle_holds_only_the_points_and_arguments(classes):
    tree = classes[0](X, leafsize=3)
    expected = tree.query(QUERIES), tree.size
    tree.label = "mine"
    saved = pickle.dumps(tree)
    assert len(saved) < X.nbytes + 500
    loaded = pickle.loads(saved)
    assert (type(loaded), loaded.label) == (type(tree), "mine")
    assert_same((loaded.query(QUERIES), loaded.size), expected)


def test_squareform_is_exported():
    from calipers.scipy import cdist, pdist, squareform

    assert_same(squareform(pdist(X)), cdist(X, X))


def test_scipys_own_tests_pass(tmp_path):
    # The slow ones that are left out test only methods that we hand on.
    result = run_python(
        """
        import sys, pytest, calipers.scipy
        from scipy import spatial
        spatial.KDTree, spatial.cKDTree = calipers.scipy.KDTree, calipers.scipy.cKDTree
        index, calls = spatial.cKDTree._index, []
        spatial.cKDTree._index = lambda *arguments: calls.append(1) or index(*arguments)
        chosen = "not (count_neighbo or test_kdtree_box)"
        status = pytest.main(["-q", "-k", chosen, "--pyargs", "scipy.spatial.tests.test_kdtree"])
        print(len(calls))
        sys.exit(status)
        """,
        cwd=tmp_path,
    )
    assert int(result.stdout.split()[-1]) > 1000
