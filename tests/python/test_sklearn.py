"""The neighbour estimators, against scikit-learn's and against SciPy's distances."""

import copy
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import cdist, cityblock
from sklearn import cluster, manifold, neighbors
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import computed_by_us, run_python

import calipers.sklearn as ours

RANDOM = np.random.default_rng(0)
X, QUERIES = RANDOM.normal(size=(300, 5)), RANDOM.normal(size=(40, 5))
CLASSES, TARGETS = RANDOM.integers(4, size=300), RANDOM.normal(size=(300, 2))
METRICS = [
    *({"metric": name} for name in ("euclidean", "l2", "manhattan", "cityblock", "l1")),
    *({"metric": name} for name in ("chebyshev", "sqeuclidean", "cosine", "canberra")),
    *({"p": p} for p in (1, 2, 3.5, np.inf)),
    {"algorithm": "kd_tree"},
    {"algorithm": "ball_tree", "metric": "canberra"},
]
SEARCHERS = [name for name in ours.__all__ if name != "KernelDensity"]


def both(name, *data, **parameters):
    return [getattr(module, name)(**parameters).fit(*data) for module in (ours, neighbors)]


def assert_same(got, expected):
    assert type(got) is type(expected)
    if sparse.issparse(got):
        assert got.shape == expected.shape
        assert_same(*((graph.indptr, graph.indices, graph.data) for graph in (got, expected)))
    elif isinstance(got, tuple | list) or isinstance(got.flat[0] if got.size else 0, np.ndarray):
        for part, expected_part in zip(got, expected, strict=True):
            assert_same(part, expected_part)
    elif got.dtype.kind == "f":
        np.testing.assert_allclose(got, expected, rtol=1e-11, atol=1e-14, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def assert_agree(models, method, *arguments, by_us=True, **options):
    with computed_by_us(by_us):
        got = getattr(models[0], method)(*arguments, **options)
    assert_same(got, getattr(models[1], method)(*arguments, **options))


@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator_passes_wherever_it_does_for_the_original(name):
    def failures(module):
        results = check_estimator(getattr(module, name)(), on_fail=None, on_skip=None)
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    # The checks know no method of NearestNeighbors but fit.
    with warnings.catch_warnings(action="ignore"), computed_by_us(name != "NearestNeighbors"):
        if failed := failures(ours):
            assert failed.keys() <= failures(neighbors).keys(), failed
    assert getattr(ours, name)().get_params() == getattr(neighbors, name)().get_params()


@pytest.mark.parametrize("parameters", METRICS, ids=str)
@pytest.mark.parametrize("queries", [QUERIES, None], ids=["queries", "itself"])
def test_searches(parameters, queries):
    models = both("NearestNeighbors", X, **parameters)
    assert models[0].get_params() == models[1].get_params()
    assert models[0].effective_metric_ == models[1].effective_metric_
    assert_agree(models, "kneighbors", queries)
    assert_agree(models, "kneighbors", queries, 1, False)
    r = models[1].kneighbors(QUERIES)[0].mean()
    assert_agree(models, "radius_neighbors", queries, r, sort_results=True)
    for mode in ("distance", "connectivity"):
        assert_agree(models, "kneighbors_graph", queries, 7, mode)
    assert_agree(models, "radius_neighbors_graph", queries, r, "distance", sort_results=True)


def test_unsorted_radius_lists_are_in_the_order_of_the_points():
    model, distances = ours.NearestNeighbors(radius=1.2).fit(X), cdist(QUERIES, X)
    expected = sparse.csr_matrix(distances * (distances <= 1.2))
    expected.indptr, expected.indices = np.int64(expected.indptr), np.int64(expected.indices)
    assert_same(model.radius_neighbors_graph(QUERIES, mode="distance"), expected)
    expected.data[:] = 1
    assert_same(model.radius_neighbors_graph(QUERIES), expected)
    lists = [row.nonzero()[0] for row in distances <= 1.2]
    assert_same(list(model.radius_neighbors(QUERIES, return_distance=False)), lists)
    assert_same(list(model.radius_neighbors(QUERIES)[0]), list(map(np.take, distances, lists)))
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(model.radius_neighbors_graph(QUERIES)) is sparse.csr_array


LABELS = {
    "numbers": CLASSES,
    "a list of words": np.array(["d", "b", "a", "cc"])[CLASSES].tolist(),
    "a series of words": pd.Series(np.array(["d", "b", "a", "cc"])[CLASSES]),
    "categories": pd.Series(CLASSES * 7, dtype="category"),
    "nullable": pd.Series(CLASSES, dtype="Int64"),
    "many classes": RANDOM.integers(70, size=300),
    "two outputs": np.column_stack([CLASSES, TARGETS[:, 0] > 0]),
}


@pytest.mark.parametrize("weights", ["uniform", None, "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_the_classifier(y, weights):
    models = both("KNeighborsClassifier", X, y, n_neighbors=6, weights=weights)
    for queries in (np.vstack([QUERIES, X[:5]]), None):
        assert_agree(models, "predict", queries)
        assert_agree(models, "predict_proba", queries)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("y", [TARGETS, TARGETS[:, 0], CLASSES])
def test_the_regressor(y, weights):
    models = both("KNeighborsRegressor", X, y, weights=weights)
    assert_agree(models, "predict", np.vstack([QUERIES, X[:5]]))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_transformers(mode):
    cases = [("KNeighborsTransformer", {"n_neighbors": k}) for k in (1, 4, 299)]
    if mode == "distance":  # The order of other lists is that of scikit-learn's tree.
        cases.append(("RadiusNeighborsTransformer", {"radius": 1.3}))
    for name, parameters in cases:
        models = both(name, X, mode=mode, algorithm="kd_tree", **parameters)
        assert_agree(models, "transform", QUERIES)
        # A point's one nearest is itself, which takes no search.
        searches = mode == "distance" or parameters["n_neighbors"] > 1
        assert_agree(models, "fit_transform", X, by_us=searches)
        assert_agree(models, "get_feature_names_out", by_us=False)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_each_row_of_a_graph_starts_with_its_own_point_among_many_duplicates(mode):
    points = RANDOM.permutation(np.repeat(X[:30], np.arange(30) % 9 + 1, axis=0))
    graph = ours.KNeighborsTransformer(n_neighbors=4, mode=mode).fit_transform(points)
    indices = graph.indices.reshape(len(points), 5 if mode == "distance" else 4)
    assert indices[:, 0].tolist() == list(range(len(points)))
    assert all(len(set(row)) == len(row) for row in indices)
    distances = cdist(points, points)
    nearest = np.sort(distances)[:, : indices.shape[1]]
    assert_same(np.take_along_axis(distances, indices, 1), nearest)
    assert_same(graph.data, nearest.ravel() if mode == "distance" else np.ones(indices.size))


def blobs_with_duplicates():
    points = X[:120] + 2.5 * np.eye(5)[CLASSES[:120]]
    return np.vstack([points, points[:15], points[:5]])


def test_a_radius_graph_feeds_dbscan():
    points = blobs_with_duplicates()
    expected = cluster.DBSCAN(1.3, min_samples=3).fit_predict(points)
    graph = ours.RadiusNeighborsTransformer(radius=1.3)
    chain = make_pipeline(graph, cluster.DBSCAN(1.3, min_samples=3, metric="precomputed"))
    with computed_by_us(), warnings.catch_warnings(action="error"):
        assert_same(chain.fit_predict(points), expected)
    assert len(set(expected)) > 3


def test_a_graph_of_neighbours_feeds_isomap_tsne_and_spectral_clustering():
    def results(module, points):
        def after_graph(k, estimator):
            graph = module.KNeighborsTransformer(n_neighbors=k, algorithm="kd_tree")
            return make_pipeline(graph, estimator)

        isomap = manifold.Isomap(n_neighbors=10, metric="precomputed", eigen_solver="dense")
        tsne = manifold.TSNE(
            perplexity=4, metric="precomputed", init="random", random_state=0, max_iter=500
        )
        spectral = cluster.SpectralClustering(
            4, n_neighbors=10, affinity="precomputed_nearest_neighbors", random_state=0
        )
        return (
            after_graph(10, isomap).fit(points)[-1].dist_matrix_,
            after_graph(14, tsne).fit_transform(points),
            after_graph(10, spectral).fit_predict(points),
        )

    points = blobs_with_duplicates()
    with computed_by_us(), warnings.catch_warnings():
        warnings.simplefilter("error", sklearn.exceptions.EfficiencyWarning)
        assert_same(results(ours, points[:120]), results(neighbors, points[:120]))
        # Among duplicates, which of two is the last neighbour is anyone's choice.
        geodesics, embedding, labels = results(ours, points)
    assert not geodesics[range(15), range(120, 135)].any()
    assert np.all(geodesics >= cdist(points, points) * (1 - 1e-13))
    assert manifold.trustworthiness(points, embedding) > 0.8
    assert_same(labels[120:135], labels[:15])


FORMS = {
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "Fortran": np.asfortranarray,
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "integers": lambda a: a.astype(np.int32),
    "float16": lambda a: a.astype(np.float16),
    "byte-swapped": lambda a: a.astype(">f8"),
    "lists": np.ndarray.tolist,
    "frame": lambda a: pd.DataFrame(a, columns=list("abcde")),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_arrays_as_users_hold_them(form):
    points, queries = np.round(X * 300), np.round(QUERIES * 300)
    expected = neighbors.NearestNeighbors().fit(points).kneighbors(queries)
    with computed_by_us(), warnings.catch_warnings(action="error"):
        model = ours.NearestNeighbors().fit(form(points))
        assert_same(model.kneighbors(form(queries)), expected)


def test_the_names_of_columns_are_checked():
    frame = FORMS["frame"](X)
    model = ours.KNeighborsClassifier().fit(frame, CLASSES)
    assert model.feature_names_in_.tolist() == list("abcde")
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("edcba")])
    assert not hasattr(model.fit(X, CLASSES), "feature_names_in_")


def test_float32_points_do_not_round_float64_queries():
    points, queries = (1000 + X).astype(np.float32), 1000 + QUERIES
    models = both("NearestNeighbors", points)
    assert_agree(models, "kneighbors", queries)
    assert_agree(models, "radius_neighbors", queries, sort_results=True)
    got, expected = (model.kneighbors(queries.astype(np.float32))[0] for model in models)
    np.testing.assert_allclose(got, expected, rtol=1e-5, strict=True)


WITH_ZEROS = np.vstack([X[1:], np.zeros(5)])


@pytest.mark.parametrize(
    ("points", "queries", "parameters"),
    [
        (sparse.csr_array(X), QUERIES, {}),
        (X, sparse.csr_array(QUERIES), {"algorithm": "brute"}),
        (X[:30], QUERIES, {"metric": cityblock}),
        (X, QUERIES, {"metric": "braycurtis"}),
        (X, QUERIES, {"metric_params": {"w": np.arange(5.0)}}),
        (cdist(X, X), cdist(QUERIES, X), {"metric": "precomputed"}),
        (WITH_ZEROS, QUERIES, {"metric": "cosine"}),
        (X, WITH_ZEROS, {"metric": "cosine"}),
    ],
)
def test_what_we_lack_goes_to_scikit_learn(points, queries, parameters):
    models = both("NearestNeighbors", points, **parameters)
    models[0] = pickle.loads(pickle.dumps(models[0]))
    for method in ("kneighbors", "radius_neighbors", "radius_neighbors_graph"):
        assert_agree(models, method, queries, by_us=False)
    models = both("KNeighborsClassifier", points, CLASSES[: points.shape[0]], **parameters)
    assert_agree(models, "predict", queries, by_us=False)


def test_a_radius_for_each_query_goes_to_a_tree():
    models = both("NearestNeighbors", X)
    assert_agree(models, "radius_neighbors", QUERIES, np.linspace(0.5, 2, 40), by_us=False)


def test_a_new_fit_forgets_the_index():
    models = [model.fit(sparse.csr_array(-X)) for model in both("NearestNeighbors", X)]
    assert_agree(models, "kneighbors", QUERIES, by_us=False)


@pytest.mark.parametrize(
    "call",
    [
        lambda make: make().kneighbors(QUERIES),
        lambda make: make().radius_neighbors_graph(QUERIES),
        lambda make: make(n_neighbors=0).fit(X),
        lambda make: make(algorithm="fast").fit(X),
        lambda make: make(algorithm="kd_tree", metric="cosine").fit(X),
        lambda make: make(algorithm="kd_tree", p=0.5).fit(X),
        lambda make: make(p=-1).fit(X),
        lambda make: make().fit(X[0]),
        lambda make: make().fit(X + np.nan),
        lambda make: make().fit(X).kneighbors(QUERIES + np.inf),
        lambda make: make().fit(X).kneighbors(QUERIES[:, :4]),
        lambda make: make().fit(X).kneighbors(None, 300),
        lambda make: make().fit(X).kneighbors(QUERIES, 2.5),
        lambda make: make().fit(X).radius_neighbors(QUERIES, 1, False, True),
        lambda make: make().fit(X).radius_neighbors_graph(QUERIES, mode="both"),
    ],
)
def test_errors_are_scikit_learns(call):
    with pytest.raises((ValueError, TypeError, NotFittedError)) as expected:
        call(neighbors.NearestNeighbors)
    with pytest.raises(expected.type) as got:
        call(ours.NearestNeighbors)
    # Some messages list a set.
    assert sorted(str(got.value)) == sorted(str(expected.value))


@pytest.mark.parametrize("name", SEARCHERS)
def test_a_pickle_holds_the_points_once_and_no_index(name):
    points = RANDOM.normal(size=(300, 100))
    model = getattr(ours, name)().fit(pd.DataFrame(points), CLASSES)
    saved = pickle.dumps(model)
    assert len(saved) < 1.05 * points.nbytes
    assert b"Index" not in saved
    method = "radius_neighbors" if name.startswith("Radius") else "kneighbors"
    for twin in (pickle.loads(saved), copy.deepcopy(model), clone(model).fit(points, CLASSES)):
        assert type(twin) is type(model)
        assert_agree([twin, model], method, points[:9])


def test_a_grid_search_in_two_processes():
    grid = {"n_neighbors": [1, 7], "weights": ["uniform", "distance"], "p": [1, 2]}
    y = X[:, 0] > X[:, 1]
    got = GridSearchCV(ours.KNeighborsClassifier(), grid, cv=2, n_jobs=2).fit(X, y)
    expected = GridSearchCV(neighbors.KNeighborsClassifier(), grid, cv=2).fit(X, y)
    assert_same(*(search.cv_results_["mean_test_score"] for search in (got, expected)))
    assert_agree([got, expected], "predict", QUERIES)


def test_scikit_learn_is_optional():
    result = run_python("""
        import sys, calipers
        assert not {"sklearn", "scipy", "tqdm"} & set(sys.modules)
        sys.modules["sklearn"] = sys.modules["scipy"] = None
        try:
            calipers.sklearn
        except ModuleNotFoundError as error:
            print(error.__notes__)
        from calipers.scipy import *
        assert pdist([[0], [3]]) == 3
        try:
            from calipers.scipy import KDTree
        except ModuleNotFoundError as error:
            print(error)
    """)
    assert "calipers[sklearn]" in result.stdout
    assert "KDTree needs SciPy" in result.stdout
