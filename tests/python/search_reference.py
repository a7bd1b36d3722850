"""Searches by brute force, on points of whole numbers, whose distances tie and are exact."""

import math

import ml_dtypes
import numpy as np
import torch

# For each of these, distances between small whole numbers are ranked without rounding.
EXACT_METRICS = {
    "euclidean": {},
    "manhattan": {"p": 1},
    "chebyshev": {"p": math.inf},
    "count": {"p": 0},
    "sqeuclidean": {"metric": "sqeuclidean"},
    "inner_product": {"metric": "inner_product"},
}
ROUNDED_METRICS = {
    "cosine": {"metric": "cosine"},
    "canberra": {"metric": "canberra"},
    "p=1.7": {"p": 1.7},
    "p=0.5": {"p": 0.5},
}
DTYPES = ["float32", "float64", "float16", "bfloat16"]
KINDS = ["arrays", "tensors"]


def whole_points(*shape, most=3, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-most, most + 1, shape).astype(float)


def given_as(kind, values, dtype="float32"):
    if kind == "tensors":
        return torch.tensor(values).to(getattr(torch, dtype))
    return values.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def plain(values):
    """An array or a tensor of any dtype, in float64."""
    if isinstance(values, torch.Tensor):
        return values.detach().double().numpy()
    return values.astype(float)


def matrix(x, y, p=2, metric="minkowski"):
    x, y = x[..., :, None, :], y[..., None, :, :]
    if metric == "inner_product":
        return (x * y).sum(-1)
    if metric == "cosine":
        return 1 - (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))
    if metric == "sqeuclidean":
        return ((x - y) ** 2).sum(-1)
    if metric == "canberra":
        return (abs(x - y) / (abs(x) + abs(y))).sum(-1)
    if p == 0:
        return np.abs(np.sign(x - y)).sum(-1)
    return np.linalg.norm(x - y, p, axis=-1)


def ranked(x, y, allowed=True, **metric):
    """For each query of all batches, its allowed (index, distance) pairs, the nearest first."""
    distances, allowed = np.broadcast_arrays(matrix(x, y, **metric), allowed)
    sign = -1 if metric.get("metric") == "inner_product" else 1
    for query in np.ndindex(distances.shape[:-1]):
        row = distances[query]
        yield [(j, row[j]) for j in np.argsort(sign * row, kind="stable") if allowed[query][j]]


def radius_lists(x, y, r, max_neighbours=None, allowed=True, **metric):
    sign = -1 if metric.get("metric") == "inner_product" else 1
    lists = [
        [pair for pair in row if sign * pair[1] <= sign * r][:max_neighbours]
        for row in ranked(x, y, allowed, **metric)
    ]
    indices, distances = np.reshape([pair for row in lists for pair in row], (-1, 2)).T
    return np.cumsum([0, *map(len, lists)]), indices, distances


def assert_lists(found, expected, rtol=1e-5):
    np.testing.assert_array_equal(found.offsets, expected[0])
    np.testing.assert_array_equal(found.indices, expected[1])
    np.testing.assert_allclose(plain(found.distances), expected[2], rtol=rtol)


def assert_same(found, expected):
    for got, wanted in zip(found, expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(plain(got), plain(wanted), strict=True)


def greedy_picks(x, k, start=0, **metric):
    distances = matrix(x, x, **metric) * (-1 if metric.get("metric") == "inner_product" else 1)
    picks = [start][: len(x)]
    while len(picks) < min(k, len(x)):
        gaps = np.fmin.reduce(distances[picks], axis=0)
        order = np.argsort(-gaps, kind="stable")
        picks.append(next(row for row in order if row not in picks))
    return (picks + [-1] * k)[:k]
