"""The search of point clouds in a tree, which must equal the scan bit for bit."""

import math

import numpy as np
import pytest
import torch
from awkward_points import awkward_points, differences, norms, pick
from distance_reference import tolerance
from elementwise_reference import FLOATS, assert_same
from support import forced, taken, way_counts

import calipers


@pytest.fixture(params=[("tree",), ("tree", "packets")], ids=["lone", "packets"])
def walk(request):
    return request.param


def by_scan(x, y, k, **options):
    with forced("direct"), taken("direct"):
        return calipers.knn(x, y, k, **options)


def assert_all_same(got, want):
    for one, other in zip(got, want, strict=True):
        assert_same(one, other)


def test_points_of_many_columns_are_scanned():
    """A tree would prune too little of them."""
    y = np.random.default_rng(0).standard_normal((200000, 12), np.float32)
    before = way_counts()["tree"]
    assert (calipers.knn(y[:5000], y, 8).indices[:, 0] == np.arange(5000)).all()
    assert way_counts()["tree"] == before


def test_large_clouds_take_the_tree():
    y = np.random.default_rng(0).random((40000, 3))
    with taken("tree"):
        calipers.knn(y[:3000], y, 8)
    with taken("tree"):
        calipers.chamfer(y[:30000], y)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_awkward_clouds(seed, instruction_set, walk):
    random = np.random.default_rng(seed)
    dtype, d = FLOATS[seed % len(FLOATS)], random.integers(1, 5)
    x, y = awkward_points(random, dtype, (1300, d), (2600, d))
    options = pick(random, [{"p": p} for p in (0.5, 1, 2, 2, 3, math.inf)] + [{}])
    options["metric"] = "minkowski" if options else "sqeuclidean"
    k = pick(random, [2, 5, 20])
    with forced(*walk), taken(*walk):
        found = calipers.knn(x[:600], y, k, **options)
        pairs = calipers.chamfer(x, y, point_reduction=None, **options)
    assert_all_same(found, by_scan(x[:600], y, k, **options))
    want = *by_scan(x, y, 1, **options), *by_scan(y, x, 1, **options)
    assert_all_same(pairs, [result[:, 0] for result in want])


@pytest.mark.parametrize("shift", [0, 0.5, 10])
def test_the_neighbours_are_the_true_ones(shift, walk):
    random = np.random.default_rng(0)
    x, y = random.random((600, 3), np.float32) + shift, random.random((2600, 3), np.float32)
    want = norms(differences(x, y), 2).astype(float)
    with forced(*walk), taken(*walk):
        distances, indices = calipers.knn(x, y, 8)
    for exact in np.sort(want)[:, :8], np.take_along_axis(want, indices, -1):
        np.testing.assert_allclose(distances, exact, rtol=tolerance(torch.float32))


def test_lengths_and_leaving_out_each_point_itself(walk):
    lengths = [2600, 1777, 3, 0]
    x = np.random.default_rng(0).integers(0, 12, (4, 2600, 3)).astype(np.float32)
    with forced(*walk), taken(*walk):
        distances, indices = calipers.knn(x, None, 4, exclude_self=True, x_lengths=lengths)
    for batch, length in enumerate(lengths):
        points = x[batch, :length].astype(np.int32)
        squares = np.square(points[:, None] - points).sum(-1).astype(np.float32)
        np.fill_diagonal(squares, np.inf)
        order = np.argsort(squares, kind="stable")[:, : max(min(4, length - 1), 0)]
        want = np.full((2600, 4), np.inf, np.float32), np.full((2600, 4), -1)
        want[0][:length, : order.shape[1]] = np.sqrt(np.take_along_axis(squares, order, -1))
        want[1][:length, : order.shape[1]] = order
        assert_all_same((distances[batch], indices[batch]), want)
