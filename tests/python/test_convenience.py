"""The short forms that a new user tries first, and saving results."""

import pickle

import numpy as np
import pytest
import torch
from scipy.spatial import distance
from scipy.special import logsumexp
from support import run_python

import calipers

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(20, 4)), RANDOM.normal(size=(30, 4))
POWERS = {"euclidean": 2, "cityblock": 1, "manhattan": 1, "chebyshev": np.inf}
each_kind = pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])


def assert_close(got, expected):
    np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-12, strict=True)


def assert_identical(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, tuple):
        for parts in zip(got, expected, strict=True):
            assert_identical(*parts)
    else:
        np.testing.assert_array_equal(np.asarray(got), np.asarray(expected), strict=True)


@each_kind
@pytest.mark.parametrize("metric", POWERS)
def test_scipys_names_of_metrics(metric, kind):
    name = metric.replace("manhattan", "cityblock")
    x, y, exact = kind(X), kind(Y), distance.cdist(X, Y, name)
    assert_close(calipers.cdist(x, y, metric=metric), exact)
    assert_close(calipers.pdist(x, metric=metric), distance.pdist(X, name))
    assert_close(calipers.knn(x, y, 3, metric=metric).distances, np.sort(exact)[:, :3])
    assert_close(calipers.Index(y, metric=metric).knn(x, 3).distances, np.sort(exact)[:, :3])
    assert_close(calipers.radius(x, y, 2, metric=metric, count_only=True), (exact <= 2).sum(1))
    assert_close(calipers.chamfer(x, y, metric=metric), exact.min(0).mean() + exact.min(1).mean())
    assert_close(calipers.logsumexp(x, y, metric=metric), logsumexp(-exact, 1))
    second = calipers.farthest_points(x, 2, metric=metric)[1]
    assert second == distance.cdist(X[:1], X, name).argmax()


@pytest.mark.parametrize(("metric", "p"), POWERS.items())
def test_such_a_name_is_its_p_in_gradients_and_indexes(metric, p):
    matrix, pairs = calipers.cdist(X, Y, p), calipers.pdist(X, p)
    found, lists = calipers.knn(X, Y, 2, p), calipers.radius(X, Y, 2, p)
    for gradient in (
        lambda p, **named: calipers.cdist_backward(matrix, X, Y, p, matrix, **named),
        lambda p, **named: calipers.pdist_backward(pairs, X, p, pairs, **named),
        lambda p, **named: calipers.knn_backward(found[0], X, Y, p, found[1], **named),
        lambda p, **named: calipers.radius_backward(lists[2], X, Y, p, *lists[:2], **named),
    ):
        for given in (2, p):
            assert_identical(gradient(given, metric=metric), gradient(p))
    index = pickle.loads(pickle.dumps(calipers.Index(Y, metric=metric)))
    assert (index.metric, index.p) == ("minkowski", p)
    with pytest.raises(ValueError, match=f"cdist: p is 3, but the metric '{metric}' takes none"):
        calipers.cdist(X, Y, 3, metric=metric)


@each_kind
def test_a_set_is_searched_itself_without_y(kind):
    x, exact = kind(X), distance.cdist(X, X)
    assert_close(calipers.knn(x, k=5).indices, exact.argsort()[:, :5])
    assert_close(calipers.knn(x, k=5, exclude_self=True).indices, exact.argsort()[:, 1:6])
    assert_close(calipers.radius(x, r=2, count_only=True), (exact <= 2).sum(1))
    with pytest.raises(TypeError, match=r"knn: k is None.* knn\(x, k=5\)"):
        calipers.knn(x, 5)
    with pytest.raises(TypeError, match="radius: r is None"):
        calipers.radius(x, 2)


@each_kind
def test_one_query_gives_results_without_a_dimension_for_queries(kind):
    x, y, exact = kind(X[0]), kind(Y), distance.cdist(X[:1], Y)[0]
    index, order, count = calipers.Index(y), exact.argsort(), (exact <= 2).sum()
    for found in (calipers.knn(x, y, 3), index.knn(x, 3), index.knn(X[0].tolist(), 3)):
        assert type(found) is calipers.Neighbours
        assert_close(found.indices, order[:3])
        assert_close(found.distances, exact[order[:3]])
    for lists in (calipers.radius(x, y, 2), index.radius(x, 2)):
        assert lists.offsets.tolist() == [0, count]
        assert_close(lists.indices, order[:count])
    assert_close(calipers.radius(x, y, 2, count_only=True), count)
    assert_close(index.radius(x, 2, count_only=True), count)

    halves = exact.reshape(2, 15)
    assert_close(calipers.knn(x, y.reshape(2, 15, 4), 3).indices, halves.argsort()[:, :3])
    assert_close(calipers.radius(x, y.reshape(2, 15, 4), 2, count_only=True), (halves <= 2).sum(1))
    assert_close(index.knn(x, 2, mask=exact > exact.min()).indices, order[1:3])
    with pytest.raises((ValueError, RuntimeError), match=r"knn: y .* at least 2 dimensions"):
        calipers.knn(x, k=1)


def test_one_query_is_differentiable():
    x = torch.tensor([3.0, 4.0], requires_grad=True)
    calipers.knn(x, torch.zeros(1, 2), 1).distances.sum().backward()
    assert x.grad.tolist() == pytest.approx([0.6, 0.8])


def test_results_survive_a_default_torch_load(tmp_path):
    x, y = torch.as_tensor(X), torch.as_tensor(Y)
    results = (
        calipers.knn(x, y, 2),
        calipers.radius(x, y, 2),
        calipers.chamfer(x, y, point_reduction=None),
        calipers.chamfer(x, y, point_reduction=None, one_way=True),
    )
    torch.save(results, tmp_path / "results.pt")
    assert_identical(torch.load(tmp_path / "results.pt"), results)
    for imports in ("torch, calipers", "calipers, torch"):
        program = f"import {imports}; print(torch.load('results.pt')[0].indices.tolist())"
        assert run_python(program, cwd=tmp_path).stdout.strip() == str(results[0].indices.tolist())
