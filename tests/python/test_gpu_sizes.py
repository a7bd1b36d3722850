"""CUDA tensors at the sizes where planning takes the tensor cores, slabs and parts by itself."""

import pytest
import torch
from distance_reference import assert_exact, exact_cdist, exact_metric, gradients, points
from reduction_reference import kernel_pair, log_pair, with_gradients
from support import forced, took
from torch.testing import assert_close

import calipers

pytestmark = pytest.mark.gpu
CODED_METRICS = ["minkowski", "sqeuclidean", "cosine", "inner_product"]


def rows_of(kind, count, columns, seed):
    rows = points(count, columns, seed=seed).cuda()
    if kind == "sorted clusters":
        return points(40, columns).cuda()[torch.arange(count) * 40 // count] + 0.02 * rows
    return {
        "normal": rows,
        "offset": rows + 30000,
        "heavy tails": rows**3,
        "duplicates": rows[torch.arange(count) % 97],
        "bfloat16": rows.bfloat16(),
    }[kind]


KINDS = ["normal", "offset", "heavy tails", "sorted clusters", "duplicates", "bfloat16"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", CODED_METRICS[:3])
def test_a_large_matrix(kind, metric):
    x, y = rows_of(kind, 1500, 200, 0), rows_of(kind, 2100, 200, 1)
    with took("integer"):
        found, square = calipers.cdist(x, y, metric=metric), calipers.cdist(y, metric=metric)
    assert_exact(found[::7], exact_metric(x[::7], y, metric))
    assert_exact(square[::11], exact_metric(y[::11], y, metric))
    assert torch.equal(square, square.T)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_both_gradients_in_several_rounds(p):
    x, y, incoming = (points(*shape).cuda() for shape in ((4000, 40), (3500, 40), (4000, 3500)))
    with took("mirrored"):
        found = gradients(lambda x, y: calipers.cdist(x, y, p), (x, y), incoming)
    exact = gradients(lambda x, y: exact_cdist(x, y, p), (x.double(), y.double()), incoming)
    assert_close([part.double() for part in found], exact, rtol=0, atol=1e-3)


def test_roots_are_rounded_correctly():
    x, y = points(3000, 3).cuda(), points(3001, 3).cuda()
    for size in (1e-14, 1, 1e15):
        squares = calipers.cdist(size * x, size * y, metric="sqeuclidean")
        trusted = squares > 1e-29
        roots = calipers.cdist(size * x, size * y)
        assert torch.equal(roots[trusted], squares.double().sqrt().float()[trusted])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", CODED_METRICS)
@pytest.mark.parametrize(("m", "n", "d", "k"), [(5000, 3000, 50, 1), (300, 40000, 200, 300)])
def test_a_large_search_has_the_bits_of_the_direct_route(kind, metric, m, n, d, k):
    x, y = rows_of(kind, m, d, 0), rows_of(kind, n, d, 1)
    with forced("direct", "merged"):
        expected = calipers.knn(x, y, k, metric=metric)
        edge = float(expected.distances[:, -1].float().median())
        lists = calipers.radius(x, y, edge, metric=metric, max_neighbours=400)
    with took("integer"):
        assert_close(calipers.knn(x, y, k, metric=metric), expected, rtol=0, atol=0)
    with took("integer"):
        found = calipers.radius(x, y, edge, metric=metric, max_neighbours=400)
    assert_close(found, lists, rtol=0, atol=0)


def test_a_graph_in_several_slabs_and_its_gradient():
    x = points(60000, 3).cuda()
    with took("integer"):
        found = calipers.knn(x, x, 12, exclude_self=True)
    exact = exact_cdist(x[::599], x).topk(13, largest=False)
    assert_exact(found.distances[::599], exact.values[:, 1:])
    lists = calipers.radius(x, x, 0.1)
    counts = (calipers.cdist(x[::599], x) <= 0.1).sum(1)
    assert torch.equal(lists.offsets.diff()[::599], counts)

    incoming = points(60000, 12).cuda()
    (got,) = gradients(lambda x: calipers.knn(x, x, 12, exclude_self=True).distances, [x], incoming)
    (want,) = gradients(
        lambda x: (x[:, None] - x[found.indices]).norm(dim=-1), [x.double()], incoming
    )
    assert_close(got.double(), want, rtol=0, atol=1e-4)


def test_farthest_points_of_a_large_cloud():
    x = points(100000, 3).cuda()
    with took("merged"):
        picks = calipers.farthest_points(x, 60)
    gaps = calipers.cdist(x[picks], x).cummin(0).values
    assert torch.equal(picks[1:], gaps.argmax(1)[:-1])


@pytest.mark.parametrize(("d", "width"), [(3, 1), (12, 4), (8, 20), (40, 1)])
def test_large_reductions(d, width):
    x, y, v = points(3000, d).cuda() + 100, points(5000, d).cuda() + 100, points(5000, width).cuda()
    each = torch.linspace(1, 2, d, device="cuda") * d**0.5
    for (ours, dense), values, scale in (
        (kernel_pair("gaussian"), v, each),
        (kernel_pair("matern32"), v, each[0]),
        (log_pair(), v[:, 0], 1 / each[0]),
    ):
        found = with_gradients(ours, x, y, values, scale)
        exact = with_gradients(dense, *(part.double() for part in (x, y, values, scale)))
        for part, reference in zip(found[:4], exact, strict=False):
            assert (part - reference).abs().max() <= 1e-4 * reference.abs().max()
        # The scale's gradient is one sum over all pairs, of terms of either sign.
        assert (found[4] - exact[4]).abs().max() <= 1e-6 * exact[0].abs().sum()
