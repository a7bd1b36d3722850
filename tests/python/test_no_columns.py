"""Points without columns are as far apart as points that are all zeros."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import took

import calipers

METRICS = {"minkowski": 0.0, "cosine": np.nan, "inner_product": 0.0, "canberra": 0.0}


@pytest.mark.parametrize("metric", METRICS)
def test_the_neighbours_are_the_first_rows_that_may_be_found(metric):
    mask = np.array([False, True, True, False, True, True, True])
    points = np.empty((7, 0), np.float32)
    index = calipers.Index(points, metric=metric)
    others = [[j for j in np.flatnonzero(mask) if j != i] for i in range(7)]
    with took("known"):
        found = index.knn(points, 5, mask=mask, exclude_self=True)
    assert_array_equal(found.indices, [[*rows, -1][:5] for rows in others])
    lacking = -np.inf if metric == "inner_product" else np.inf
    assert_array_equal(found.distances, np.where(found.indices < 0, lacking, METRICS[metric]))

    for most in (None, 2):
        lists = index.radius(points, 0, mask=mask, exclude_self=True, max_neighbours=most)
        within = [[] if metric == "cosine" else rows[:most] for rows in others]
        assert [list(rows) for rows in np.split(lists.indices, lists.offsets[1:-1])] == within
        assert not lists.distances.any()


def test_padding_finds_nothing_and_is_not_found():
    x, y = np.empty((2, 3, 0)), np.empty((2, 4, 0))
    lengths = {"x_lengths": [3, 1], "y_lengths": [1, 4]}
    found = calipers.knn(x, y, 2, **lengths)
    assert_array_equal(found.indices, [[[0, -1]] * 3, [[0, 1], [-1, -1], [-1, -1]]])
    assert_array_equal(calipers.radius(x, y, 1, **lengths).offsets, [0, 1, 2, 3, 7, 7, 7])
    assert calipers.radius(x, y, 1, metric="inner_product").offsets[-1] == 0


def test_a_million_points_are_not_paired():
    """Their pairs would take hours."""
    n = 10**6
    x = np.empty((n, 0), np.float32)
    assert_array_equal(
        calipers.knn(x, None, 2, exclude_self=True).indices[[0, -1]], [[1, 2], [0, 1]]
    )
    assert calipers.chamfer(x, x) == 0
    assert (calipers.radius(x, x, 1, count_only=True) == n).all()
    assert calipers.radius(x, x, 1, max_neighbours=2).offsets[-1] == 2 * n
