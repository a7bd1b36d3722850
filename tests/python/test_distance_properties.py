"""The promises on distances, on random awkward input. `pytest --seeds 1000` searches longer."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
from awkward_points import (
    OTHER_PS,
    SHORT_PS,
    awkward_points,
    differences,
    held,
    norms,
    pick,
    sizes,
    slopes,
)
from distance_reference import tolerance
from elementwise_reference import FLOATS, assert_same, exact
from support import forced

import calipers

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", FLOATS),
]
BATCHES = [*[((), ())] * 4, ((2,), (2,)), ((3,), ()), ((), (2,)), ((2, 1), (1, 2))]
MANY_BATCHES = [((9,), (9,)), ((150,), (150,)), ((5, 7), (5, 7)), ((6, 1), (3,))]


@pytest.fixture
def random(seed, dtype):
    return np.random.default_rng([seed, FLOATS.index(dtype)])


def draw(random, dtype, admits=lambda p: True, finite=False):
    while not admits(p := pick(random, pick(random, [SHORT_PS, OTHER_PS]))):
        pass
    many = random.random() < 0.25
    x_batch, y_batch = pick(random, MANY_BATCHES if many else BATCHES)
    terms = (600_000 if p in SHORT_PS else 40_000) // math.prod(x_batch + y_batch)
    m, n, d = sizes(random, 300 if many else terms)
    return *awkward_points(random, dtype, (*x_batch, m, d), (*y_batch, n, d), finite), p


def everywhere(call):
    """The call's arrays on each instruction set, which are the same for any thread count."""
    try:
        for name in calipers.instruction_sets():
            calipers.set_instruction_set(name)
            calipers.set_num_threads(1)
            alone = call()
            calipers.set_num_threads(5)
            for one, many in zip(alone, call(), strict=True):
                assert_same(many, one)
            yield alone
    finally:
        calipers.set_instruction_set(calipers.instruction_sets()[0])
        calipers.set_num_threads(0)


def relative_error(got, p):
    return tolerance(getattr(torch, got.dtype.name), p)


def assert_distances(got, want, p, slack=0):
    """Within the bound if the exact result is normal; else zero, NaN or about as far out."""
    info, bound = ml_dtypes.finfo(got.dtype), relative_error(got, p)
    got, largest, tiny = exact(got), float(info.max), float(info.smallest_normal)
    right = np.abs(got - want) <= bound * want + slack
    right |= (want > 0) & (want < tiny) & (got >= 0) & (got < 2 * tiny)
    right |= (want * (1 + bound) > largest) & (got == np.inf)
    right = np.where(np.isfinite(want), right, (got == want) | np.isnan(got) & np.isnan(want))
    assert right.all(), f"p = {p}: {got[~right][:4]} against {want[~right][:4]}"


def test_cdist(random, dtype):
    x, y, p = draw(random, dtype)
    want = norms(differences(x, y), p)
    out = held(random, np.empty(want.shape, dtype))
    for (got,) in everywhere(lambda: [calipers.cdist(x, y, p, out=out).copy()]):
        assert_distances(got, want, p)


def test_a_set_against_itself(random, dtype):
    x, y, p = draw(random, dtype)
    x = x[..., : max(math.isqrt(x.shape[-2] * y.shape[-2]), 2), :]
    want = norms(differences(x, x), p)
    upper = (..., *np.triu_indices(x.shape[-2], 1))
    for square, twice, condensed in everywhere(
        lambda: (calipers.cdist(x, None, p), calipers.cdist(x, x, p), calipers.pdist(x, p))
    ):
        assert_distances(square, want, p)
        assert_distances(condensed, want[upper], p)
        assert_same(square, square.swapaxes(-1, -2))
        assert_same(twice, twice.swapaxes(-1, -2))


def test_other_metrics(random, dtype):
    x, y, _ = draw(random, dtype, lambda p: p == 2)
    squares = norms(differences(x, y), 2) ** 2
    cosine = norms(differences(*(exact(a) / norms(exact(a), 2)[..., None] for a in (x, y))), 2)
    sums = np.abs(exact(x))[..., :, None, :] + np.abs(exact(y))[..., None, :, :]
    canberra = (np.abs(differences(x, y)) / np.where(sums == 0, 1, sums)).sum(-1)
    for got in everywhere(
        lambda: [
            calipers.cdist(x, y, metric=name) for name in ("sqeuclidean", "cosine", "canberra")
        ]
    ):
        assert_distances(got[2], canberra, 2)
        assert_distances(got[0], squares, 2)
        # The reference's own unit rows are rounded.
        assert_distances(got[1], cosine**2 / 2, 2, slack=(cosine + 2.0**-58) * 2.0**-58)


def assert_inner_products(got, want, lengths):
    """Within the bound times |x| |y|, or infinite where that reaches past the largest number."""
    info = ml_dtypes.finfo(got.dtype)
    bound = relative_error(got, 2) * np.maximum(lengths, float(info.smallest_normal))
    got = exact(got)
    right = np.abs(got - want) <= bound
    right |= np.isinf(got) & (np.sign(got) * want + bound > float(info.max))
    right = np.where(np.isfinite(want), right, (got == want) | np.isnan(got) & np.isnan(want))
    assert right.all(), f"{got[~right][:4]} against {want[~right][:4]}"


def test_inner_products(random, dtype):
    x, y, _ = draw(random, dtype, lambda p: p == 2)
    want = (exact(x)[..., :, None, :] * exact(y)[..., None, :, :]).sum(-1)
    lengths = norms(exact(x), 2)[..., :, None] * norms(exact(y), 2)[..., None, :]
    k = min(pick(random, [1, 2, 8, 33]), y.shape[-2])

    def search(way):
        with forced(way):
            nearest = calipers.chamfer(x, y, metric="inner_product", point_reduction=None)
            return *calipers.knn(x, y, k, metric="inner_product"), *nearest

    for matrix, *found in everywhere(
        lambda: (calipers.cdist(x, y, metric="inner_product"), *search("single pairs"))
    ):
        assert_inner_products(matrix, want, lengths)
        assert_inner_products(
            found[0], *(np.take_along_axis(a, found[1], -1) for a in (want, lengths))
        )
        with forced("single pairs"):
            ranking = calipers.knn(x, y, y.shape[-2], metric="inner_product")
        assert not (exact(ranking[0][..., 1:]) > exact(ranking[0][..., :-1])).any()
        assert_same(found[1], ranking.indices[..., :k])
        for way in ("product", "integer"):
            for one, other in zip(search(way), found, strict=True):
                assert_same(one, other)


def test_short_manhattan_sums_run_left_to_right(random, dtype):
    m, n, d = *random.integers(1, 200, 2), random.integers(1, 5)
    x, y = awkward_points(random, dtype, (m, d), (n, d), finite=True)
    wide = np.float64 if dtype == "float64" else np.float32
    terms = np.abs(x.astype(wide)[:, None] - y.astype(wide))
    for (got,) in everywhere(lambda: [calipers.cdist(x, y, 1)]):
        assert_same(got, np.cumsum(terms, -1)[..., -1].astype(dtype))


def summed_to(values, shape):
    values = values.sum(tuple(range(values.ndim - len(shape))))
    return values.sum(tuple(i for i, size in enumerate(shape[:-1]) if size == 1), keepdims=True)


def assert_gradients(got, grad, slope, p):
    """`got` is of x and of y, `grad` of each pair, and `slope` by x's coordinates."""
    terms, sizes = exact(grad)[..., None] * slope, np.abs(exact(grad))[..., None]
    for own, axis, sign in zip(got, (-2, -3), (1, -1), strict=True):
        want, feeding = (summed_to(a.sum(axis), own.shape) for a in (sign * terms, sizes))
        bound = relative_error(own, 1) * (1 if p == math.inf else p) * feeding
        error = np.abs(exact(own) - want) - float(ml_dtypes.finfo(own.dtype).smallest_subnormal)
        assert (error <= bound).all(), f"p = {p}: {np.max(error / bound)} times the bound"


def incoming(random, shape, dtype):
    grad = random.normal(size=shape) * (random.random(shape) < pick(random, [1, 1, 0.05]))
    scale = 1 if dtype == "float16" else 10 ** pick(random, [0, random.uniform(-20, 20)])
    return held(random, (grad * scale).astype(dtype))


def test_gradients(random, dtype):
    x, y, p = draw(random, dtype, lambda p: 1 <= p <= 1e3, finite=True)
    slope = slopes(differences(x, y), p)
    grad = incoming(random, slope.shape[:-1], dtype)
    for got in everywhere(lambda: calipers.cdist_backward(grad, x, y, p, calipers.cdist(x, y, p))):
        assert_gradients(got, grad, slope, p)


def test_gradients_of_a_set_against_itself(random, dtype):
    x, y, p = draw(random, dtype, lambda p: 1 <= p <= 1e3, finite=True)
    x = x[..., : max(math.isqrt(x.shape[-2] * y.shape[-2]), 2), :]
    slope = slopes(differences(x, x), p)
    upper = (..., *np.triu_indices(x.shape[-2], 1))
    grad = np.triu(incoming(random, slope.shape[:-1], dtype), 1)
    for square, condensed in everywhere(
        lambda: (
            calipers.cdist_backward(grad, x, None, p, calipers.cdist(x, None, p))[0],
            calipers.pdist_backward(grad[upper], x, p, calipers.pdist(x, p)),
        )
    ):
        assert_gradients((square, condensed), grad + grad.swapaxes(-1, -2), slope, p)


def test_every_tied_coordinate_gets_the_chebyshev_gradient(random, dtype):
    m, n, d = sizes(random, 200_000)
    x, y = (held(random, random.integers(-3, 4, (rows, d)).astype(dtype)) for rows in (m, n))
    vectors = differences(x, y)
    slope = np.sign(vectors) * (np.abs(vectors) == norms(vectors, math.inf)[..., None])
    grad = incoming(random, (m, n), dtype)
    for got in everywhere(
        lambda: calipers.cdist_backward(grad, x, y, math.inf, calipers.cdist(x, y, math.inf))
    ):
        assert_gradients(got, grad, slope, math.inf)


def assert_nearest(distances, indices, want, p):
    assert_distances(distances, np.take_along_axis(want, indices, -1), p)
    assert_distances(distances, np.sort(want, -1)[..., : indices.shape[-1]], p)
    assert (np.diff(np.sort(indices, -1)) > 0).all()
    assert not (exact(distances[..., 1:]) < exact(distances[..., :-1])).any()


def test_neighbours(random, dtype):
    x, y, p = draw(random, dtype)
    want = norms(differences(x, y), p)
    k = min(pick(random, [1, 2, 8, 33, 1000]), y.shape[-2])
    for found in everywhere(
        lambda: (
            *calipers.knn(x, y, k, p),
            *calipers.chamfer(x, y, p, metric="minkowski", point_reduction=None),
        )
    ):
        assert_nearest(*found[:2], want, p)
        assert_nearest(*(a[..., None] for a in found[2:4]), want, p)
        assert_nearest(*(a[..., None] for a in found[4:]), want.swapaxes(-1, -2), p)


def test_equal_neighbours_go_to_the_lower_index(random, dtype):
    m, n, d = sizes(random, 300_000)
    x, y = awkward_points(random, dtype, (m, d), (n, d), finite=True)
    p, k = pick(random, SHORT_PS + OTHER_PS), min(pick(random, [1, 2, 8, 33]), n)
    for _, indices in everywhere(lambda: calipers.knn(x, np.concatenate([y, y]), k, p)):
        for row in indices.tolist():
            assert all(index - n in row[:place] for place, index in enumerate(row) if index >= n)


def test_gradients_through_neighbours(random, dtype):
    x, y, p = draw(random, dtype, lambda p: 1 <= p <= 1e3, finite=True)
    slope = slopes(differences(x, y), p)
    indices = calipers.knn(x, y, min(5, y.shape[-2]), p).indices
    grad, dense = incoming(random, indices.shape, dtype), np.zeros(slope.shape[:-1], dtype)
    np.put_along_axis(dense, indices, grad, -1)
    for got in everywhere(lambda: calipers.knn_backward(grad, x, y, p, indices)):
        assert_gradients(got, dense, slope, p)
