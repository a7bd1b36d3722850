"""Farthest points against the plain greedy loop."""

import math

import numpy as np
import pytest
import torch
from distance_reference import points
from search_reference import (
    DTYPES,
    EXACT_METRICS,
    KINDS,
    ROUNDED_METRICS,
    given_as,
    greedy_picks,
    plain,
    whole_points,
)
from support import served
from torch.func import grad, vmap

import calipers

CLOUDS = whole_points(3, 50, 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", EXACT_METRICS)
def test_ties_go_to_the_lower_index_and_no_row_comes_twice(name, kind):
    metric = EXACT_METRICS[name]
    expected = [greedy_picks(cloud, 50, 4, **metric) for cloud in CLOUDS]
    for dtype in DTYPES:
        x = given_as(kind, CLOUDS, dtype)
        picks = calipers.farthest_points(x, 50, start=4, **metric)
        assert type(picks) is type(x) and picks.tolist() == expected


@pytest.mark.parametrize("name", ROUNDED_METRICS)
def test_the_other_metrics(name):
    x, metric = plain(points(200, 5)), ROUNDED_METRICS[name]
    assert calipers.farthest_points(x, 30, **metric).tolist() == greedy_picks(x, 30, **metric)


@pytest.mark.parametrize("kind", KINDS)
def test_lengths_nan_and_empty_input(kind):
    clouds, lengths = CLOUDS.copy(), np.array([0, 6, 50])[::-1]
    clouds[:, 3, 1] = math.nan
    picks = calipers.farthest_points(given_as(kind, clouds), 8, lengths=lengths)
    assert picks.tolist() == [greedy_picks(c[:n], 8) for c, n in zip(clouds, lengths, strict=True)]
    for shape, k in (((0, 3), 0), ((4, 3), 0), ((0, 4, 3), 2), ((4, 0), 2)):
        assert calipers.farthest_points(given_as(kind, np.ones(shape)), k).shape == (*shape[:-2], k)


def test_integers_and_any_strides():
    cloud = CLOUDS[0, ::-1]
    for x in (cloud, np.asfortranarray(cloud), cloud.astype(int).tolist()):
        assert calipers.farthest_points(x, 9).tolist() == greedy_picks(cloud, 9)


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("kind", KINDS)
def test_bad_input(kind):
    for cause, fault in {
        "k is 51, but x has only 50 points": {"k": 51},
        "k is -1": {"k": -1},
        "start is 50": {"start": 50},
        "start is -1": {"start": -1},
        "start is 0.5, but must be an integer": {"start": 0.5},
        "start is 5, but a batch has only 2": {"start": 5, "lengths": [9, 2, 9]},
        ".*lengths holds 51": {"lengths": 51},
    }.items():
        with pytest.raises(
            (TypeError, ValueError, RuntimeError), match=f"^farthest_points: {cause}"
        ):
            calipers.farthest_points(given_as(kind, CLOUDS), **{"k": 2, **fault})


class Sample(torch.nn.Module):
    def forward(self, x):
        return x[calipers.farthest_points(x, x.shape[0] // 4, start=1)]


def test_transforms_and_tracing():
    x, lengths = given_as("tensors", CLOUDS), torch.tensor([50, 3, 20])

    def sample(cloud, length):
        return calipers.farthest_points(cloud, 5, lengths=length)

    with served("farthest_points"):
        assert vmap(sample, (1, 0))(x.transpose(0, 1), lengths).equal(sample(x, lengths))
    assert vmap(sample, (None, 0))(x[0], lengths).equal(sample(x[0].expand(3, -1, -1), lengths))
    assert grad(lambda a: Sample()(a).sum())(x[0]).sum() == 12 * 3
    sizes = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(Sample(), (x[0],), dynamic_shapes=sizes).module()
    compiled = torch.compile(Sample(), backend="aot_eager", fullgraph=True, dynamic=True)
    for traced in (exported, compiled):
        with served("farthest_points"):
            assert traced(x[1, :30]).equal(x[1, greedy_picks(CLOUDS[1, :30], 7, 1)])
