"""A self-search in chunks of queries."""

import numpy as np
import pytest
import torch
from search_reference import KINDS, assert_lists, given_as, radius_lists, ranked, whole_points
from support import served

import calipers

# Many of these points are equal, so dropping the first neighbour would not exclude self.
Y = whole_points(60, 2, most=2)
OTHERS = ~np.eye(60, dtype=bool)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [slice(0, 25), slice(25, 26), slice(26, 60), slice(60, 60)])
def test_a_chunk_finds_all_but_itself(rows, kind):
    y = given_as(kind, Y)
    x, index = y[rows], calipers.Index(y)
    options = {"exclude_self": True, "self_offset": np.int32(rows.start)}
    nearest = [[j for j, _ in row[:4]] for row in ranked(Y[rows], Y, OTHERS[rows])]
    for found in (calipers.knn(x, y, 4, **options), index.knn(x, 4, **options)):
        assert found.indices.tolist() == nearest
    for found in (calipers.radius(x, y, 1, **options), index.radius(x, 1, **options)):
        assert_lists(found, radius_lists(Y[rows], Y, 1, allowed=OTHERS[rows]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["knn", "radius"])
def test_a_chunk_must_lie_within_the_points(name, kind):
    y = given_as(kind, Y)
    for cause, (exclude_self, offset) in {
        "exclude_self needs sets of one size": (True, None),
        "self_offset is given, but exclude_self is not set": (False, 0),
        "exclude_self takes the 10 rows of x for those of y from 51 on": (True, 51),
        "exclude_self takes .* from -1 on": (True, -1),
        "self_offset is 0.5, but must be an integer": (True, 0.5),
    }.items():
        with pytest.raises((TypeError, ValueError, RuntimeError), match=f"^{name}: {cause}"):
            getattr(calipers, name)(y[:10], y, 1, exclude_self=exclude_self, self_offset=offset)


def test_one_graph_serves_every_offset():
    def search(x, y, offset):
        return calipers.knn(x, y, 4, exclude_self=True, self_offset=offset).indices

    y, graphs = given_as("tensors", Y), []
    compiled = torch.compile(
        search, backend=lambda g, _: graphs.append(g) or g, fullgraph=True, dynamic=True
    )
    for offset in (10, 20, 30):
        x = y[offset : offset + 10].clone()
        with served("knn"):
            assert compiled(x, y, offset).equal(search(y, y, None)[offset : offset + 10])
    assert len(graphs) == 1
