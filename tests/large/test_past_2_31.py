"""Inputs and outputs of more than 2^31 elements. They need about 5 GB of memory."""

import numpy as np
import pytest
import torch
from support import served

import calipers

LIMIT = 2**31


def line(count):
    """Points on a line, whose distances float16 holds exactly."""
    return (np.arange(count) % 1021).astype(np.float16)[:, None]


def some_rows(count):
    return [*range(0, count, 997), count - 2, count - 1]


@pytest.mark.parametrize("against_itself", [False, True])
def test_a_cdist_output_and_its_gradient(against_itself):
    x = line(46_400)
    y = None if against_itself else x.copy()
    dist = calipers.cdist(x, y)
    assert dist.size > LIMIT
    for row in some_rows(len(x)):
        np.testing.assert_array_equal(dist[row], abs(x[:, 0] - x[row]))
    grad = np.zeros(dist.shape, dist.dtype)  # Its untouched pages take no memory.
    grad[-1, -2] = 3
    grad_x, _ = calipers.cdist_backward(grad, x, y, 2, dist)
    assert grad_x[-2:, 0].tolist() == [-3 * against_itself, 3]
    assert not grad_x[:-2].any()


def test_a_pdist_output_and_its_gradient_under_the_plugin():
    points = line(65_600)
    x, n = torch.from_numpy(points).requires_grad_(), len(points)
    with calipers.enabled(), served("pdist", "pdist_backward"):
        dist = torch.pdist(x)
        grad = np.zeros(dist.shape, np.float16)
        grad[-1] = 3
        dist.backward(torch.from_numpy(grad))
    assert dist.numel() > LIMIT
    for row in some_rows(n):
        start = row * (2 * n - row - 1) // 2
        got = dist.detach().numpy()[start : start + n - row - 1]
        np.testing.assert_array_equal(got, abs(points[row + 1 :, 0] - points[row]))
    assert x.grad[-2:, 0].tolist() == [-3, 3]
    assert not x.grad[:-2].any()


@pytest.mark.parametrize("p", [1, 2])
def test_an_input_of_many_rows(p):
    y = np.zeros((LIMIT // 256 + 9, 256), np.float16)
    y[-1, -1] = 7
    x = np.repeat(y[-1:], 24, 0)
    dist = calipers.cdist(x, y, p)
    assert (dist[:, :-1] == 7).all()
    assert not dist[:, -1].any()
    assert calipers.knn(x, y, 2, p).indices.tolist() == [[len(y) - 1, 0]] * 24


def test_an_index_past_the_limit():
    y = np.zeros((LIMIT + 9, 1), np.float16)
    y[-2] = 7
    distances, indices = calipers.knn(np.float16([[6]]), y, 2)
    assert (distances.tolist(), indices.tolist()) == ([[1, 6]], [[LIMIT + 7, 0]])


def test_one_long_row():
    x = np.zeros((2, LIMIT + 9), np.float32)
    x[0, 0], x[1, -1] = 3, 4
    assert calipers.pdist(x).tolist() == [5]


def test_elementwise_operators():
    x = np.zeros(LIMIT + 9, np.int8)
    x[-3:] = 100, -100, 7
    quotients = calipers.div(x, 3, rounding_mode="floor")
    assert (np.count_nonzero(quotients), quotients[-3:].tolist()) == (3, [33, -34, 2])
    backwards = calipers.cast(x[::-1], np.uint8, saturate=True, out=quotients.view(np.uint8))
    assert (np.count_nonzero(backwards), backwards[:3].tolist()) == (2, [7, 0, 100])
