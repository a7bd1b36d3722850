"""Every route of the CUDA kernels, on small arrays that tests/cuda/suites.sh sends there."""

import math

import numpy as np
import pytest
import torch
from awkward_points import awkward_points, pick
from distance_reference import assert_exact, assert_gradient, exact_cdist, exact_metric, gradients
from reduction_reference import KERNELS, kernel_pair, log_pair, with_gradients
from search_reference import (
    assert_lists,
    assert_same,
    greedy_picks,
    radius_lists,
    whole_points,
)
from support import forced, on_route
from torch.testing import assert_close

import calipers
import calipers.scipy

pytestmark = pytest.mark.cuda_kernels
CODED_METRICS = ["minkowski", "sqeuclidean", "cosine", "inner_product"]
WIDE = ["float32", "float64"]


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def assert_promised(found, x, y, metric):
    """Wherever the exact result is a normal number or 0."""
    x, y, found = (torch.from_numpy(np.array(part)) for part in (x, y, found))
    exact, limits = exact_metric(x, y, metric), torch.finfo(found.dtype)
    size = exact
    if metric == "inner_product":
        size = x.double().norm(dim=-1)[..., None] * y.double().norm(dim=-1)[..., None, :]
    least = 1e-20 if metric == "cosine" else limits.tiny  # The reference rounds its unit rows.
    promised = (size >= least) & (size <= limits.max / 2)
    assert ((found - exact).abs() <= 1e-5 * size)[promised].all()
    assert found[exact.isnan()].isnan().all()
    assert metric == "cosine" or (found[size == 0] == 0).all()


@pytest.mark.parametrize("metric", CODED_METRICS)
def test_slices_settle_ordinary_pairs_themselves(metric):
    x, y = normal(2, 1, 131, 70), normal(2, 67, 70)
    y[1, 5] = x[1, 0, 130] + 1e-4
    with on_route("integer"):
        sliced = calipers.cdist(x, y, metric=metric)
    with on_route("direct"):
        direct = calipers.cdist(x, y, metric=metric)
    assert_promised(sliced, x, y, metric)
    # A pair that was refused or repaired would have the bits of the direct form.
    assert (sliced != direct).mean(axis=(-1, -2)).min() > 0.2


@pytest.mark.parametrize("metric", CODED_METRICS)
def test_slices_keep_the_promise_on_awkward_points(metric, seed):
    random = np.random.default_rng([seed, len(metric)])
    m, n, d = (int(random.integers(1, most)) for most in (140, 70, pick(random, [9, 40, 200])))
    x, y = awkward_points(random, np.float32, (m, d), (n, d))
    with on_route("integer"):
        assert_promised(calipers.cdist(x, y, metric=metric), x, y, metric)


@pytest.mark.parametrize("metric", CODED_METRICS)
def test_slices_keep_the_promise_where_all_dropped_products_add_up(metric):
    """The lesser slices are at their largest, with one sign, and the gaps straddle the guard."""
    random = np.random.default_rng(0)
    leading = random.integers(-40, 41, (64, 64))
    near = leading + np.round(random.normal(size=(64, 64)) * np.geomspace(2, 60, 64)[:, None])
    x, y = ((rows.clip(-63, 63) * 65536 + 127 * 257).astype("f4") for rows in (leading, near))
    x[:, 0] = y[:, 0] = 2**22
    y = np.concatenate([y, np.zeros((128, 64), "f4")])  # These put the centre at the origin.
    with on_route("integer"):
        assert_promised(calipers.cdist(x, y, metric=metric), x, y, metric)


@pytest.mark.parametrize("ways", [("integer",), ("integer", "mirrored")])
def test_slices_of_a_set_against_itself(ways):
    x = normal(200, 33) + 1000
    x[150:] = x[150] + 1e-3 * normal(50, 33)  # The tiles among these are refused.
    with on_route(*ways):
        square = calipers.cdist(x)
        condensed = calipers.pdist(x)
    assert_promised(square, x, x, "minkowski")
    np.testing.assert_array_equal(square, square.T)
    np.testing.assert_array_equal(condensed, square[np.triu_indices(200, 1)])


def test_slices_keep_whole_numbers_whole():
    x, y = whole_points(70, 40, most=50), whole_points(30, 40, most=50)
    with on_route("integer"):
        found = calipers.cdist(x.astype("f4"), y.astype("f4"), metric="sqeuclidean")
    np.testing.assert_array_equal(found, ((x[:, None] - y) ** 2).sum(-1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("m", "n", "d"), [(33, 70, 9), (97, 200, 20), (160, 65, 131)])
@pytest.mark.parametrize("p", [1, 1.5, 2])
def test_both_gradients_from_one_pass(dtype, m, n, d, p):
    shapes = (2, m, d), (2, n, d), (2, m, n)
    x, y, incoming = (torch.from_numpy(normal(*shape)).to(dtype) for shape in shapes)
    x[0, 1], y[0, 2] = 0, torch.finfo(dtype).tiny / 8  # This pair is rescaled.
    incoming[1, -1] = incoming[1, :, 0] = 0
    exact = gradients(lambda x, y: exact_cdist(x, y, p), (x.double(), y.double()), incoming)
    x[1, -1], y[1, 0] = math.nan, math.inf  # The loss ignores these.
    with on_route("column lanes", "mirrored"):
        found = gradients(lambda x, y: calipers.cdist(x, y, p), (x, y), incoming)
    for part, reference, feeding in zip(found, exact, (n, m), strict=True):
        assert_gradient(part[1], reference[1], feeding, p)
        if dtype == torch.float32:  # In float64 the reference cannot hold the rescaled pair.
            assert_gradient(part[0], reference[0], feeding, p)


@pytest.mark.parametrize("way", ["direct", "single pairs"])
def test_columns_with_scales(way):
    x, y, variances = normal(70, 21, dtype="f8"), normal(9, 21, dtype="f8"), np.arange(1.0, 22)
    with on_route(way):
        found = calipers.scipy.cdist(x, y, "seuclidean", V=variances)
    assert_exact(found, torch.tensor(((x[:, None] - y) ** 2 / variances).sum(-1)).sqrt())


@pytest.mark.parametrize("metric", CODED_METRICS)
def test_the_screen_gives_the_bits_of_the_direct_route(metric, seed):
    random = np.random.default_rng([seed, len(metric), 1])
    dtype = pick(random, [np.float32, np.float32, np.float64, np.float16])
    m, n, d = (int(random.integers(1, most)) for most in (20, 700, pick(random, [6, 40, 170])))
    x, y = awkward_points(random, dtype, (m, d), (n, d))
    k = min(n, pick(random, [1, 3, 10]))
    mask = random.random(n) < pick(random, [0.7, 2])
    index, results = calipers.Index(y, metric=metric), []
    with on_route("direct"):
        edge = float(np.nan_to_num(index.knn(x[:1], k).distances[0, -1], nan=1))
    for way in ("direct", "integer"):
        with on_route(way):
            results.append([*index.knn(x, k, mask=mask), *index.radius(x, edge, mask=mask)])
    assert_same(*results)


@pytest.mark.parametrize("metric", CODED_METRICS)
def test_the_screen_holds_where_rounding_is_worst(metric):
    """Coding moves each of the nearest rows straight away from its query, by almost half a step."""
    signs = np.sign(normal(12, 48))
    x, y = (
        signs * 20.49,
        np.concatenate([signs * (20.51 + shift) for shift in (0, 0.9, 1.1, -1.03)]),
    )
    if metric == "inner_product":
        y = np.concatenate([signs * size for size in (20.49, 20.48, 20.51, 19.6)])
    x[:, 0] = y[:, 0] = 127
    x, y = x.astype("f4"), np.concatenate([y, np.zeros((300, 48))]).astype("f4")
    with on_route("direct"):
        expected = calipers.knn(x, y, 2, metric=metric)
    edge = float(expected.distances[0, 1])
    with on_route("direct"):
        lists = calipers.radius(x, y, edge, metric=metric)
    with on_route("integer"):
        assert_same(calipers.knn(x, y, 2, metric=metric), expected)
        assert_same(calipers.radius(x, y, edge, metric=metric), lists)


@pytest.mark.parametrize("dtype", WIDE)
def test_searches_in_batches_with_lengths(dtype):
    x, results = normal(2, 135, 5, dtype=dtype), []
    options = {"x_lengths": [135, 3], "y_lengths": [[135], [40]], "exclude_self": True}
    for ways in (["direct"], ["direct", "merged"], ["integer"]):
        with on_route(*ways):
            found = calipers.knn(x[None].repeat(2, 0), x, 2, **options)
            results.append([*found, *calipers.radius(x[None].repeat(2, 0), x, 1, **options)])
    for other in results[1:]:
        assert_same(other, results[0])


@pytest.mark.parametrize("way", ["direct", "integer"])
@pytest.mark.parametrize("most", [None, 5, 300])
def test_lists_too_long_for_the_chip(way, most):
    x, y = whole_points(3, 2, most=9), whole_points(1300, 2, most=9)
    expected = radius_lists(x, y, 11, most)
    assert np.diff(expected[0]).max() > 500 or most
    with on_route(way):
        assert_lists(
            calipers.radius(x.astype("f4"), y.astype("f4"), 11, max_neighbours=most), expected
        )
        if most:
            found = calipers.knn(x, y, most).indices
            np.testing.assert_array_equal(found.ravel(), radius_lists(x, y, math.inf, most)[1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_gradient_of_lists_in_broadcast_batches(dtype):
    x, y = (torch.from_numpy(normal(*shape)).to(dtype) for shape in ((3, 7, 2), (2, 1, 30, 2)))
    lists = calipers.radius(x, y, 1)
    queries = torch.arange(2 * 3 * 7).repeat_interleave(lists.offsets.diff())
    incoming = torch.arange(len(queries)).cos()

    def plain(x, y):
        return exact_metric(x, y, "minkowski").reshape(-1, 30)[queries, lists.indices]

    for ways in (["chosen pairs"], ["chosen pairs", "merged"]):
        with on_route(*ways):
            found = gradients(lambda x, y: calipers.radius(x, y, 1).distances, (x, y), incoming)
        assert_close(found, gradients(plain, (x, y), incoming))


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("ways", [("single pairs",), ("single pairs", "merged")])
def test_farthest_points(dtype, ways):
    x = whole_points(2, 600, 3, most=6)
    with on_route(*ways):
        found = calipers.farthest_points(x.astype(dtype), 6, start=2, lengths=[600, 4])
    assert found.tolist() == [greedy_picks(x[0], 6, 2), greedy_picks(x[1, :4], 6, 2)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("depth", "width"), [(3, 1), (7, 3)])
@pytest.mark.parametrize(
    "ways", [("shallow",), ("shallow", "merged"), ("direct",), ("direct", "merged")]
)
def test_reductions(dtype, depth, width, ways):
    shapes = (2, 1, 9, depth), (2, 70, depth), (70, width), (2, 2, 70), (depth,)
    x, y, v, bias, each = (torch.from_numpy(normal(*shape)).to(dtype) for shape in shapes)
    cases = [(kernel_pair(kernel), v, each.abs() + 0.5) for kernel in KERNELS[:2]]
    cases += [(kernel_pair(kernel), v, each[0].abs() + 0.5) for kernel in KERNELS]
    cases += [(log_pair(), bias, scale) for scale in (each[0], -each[0], 0 * each[0])]
    if "direct" in ways:
        cases += [(log_pair(metric=name), bias, each[0]) for name in CODED_METRICS]
    for (ours, dense), values, scale in cases:
        with on_route(*ways):
            found = with_gradients(ours, x, y, values, scale)
        exact = with_gradients(dense, *(part.double() for part in (x, y, values, scale)))
        for part, reference in zip(found, exact, strict=True):
            limit = 300 * torch.finfo(dtype).eps * max(reference.abs().max(), 1)
            assert (part - reference).abs().max() <= limit


def test_a_wrong_scale_gives_nan():
    x = normal(4, 2)
    for way in ("shallow", "direct"):
        with forced(way):
            assert np.isnan(calipers.kernel_matmul(x, x, x, lengthscale=-1)).all()
            assert np.isnan(calipers.logsumexp(x, x, scale=math.inf)).all()


@pytest.mark.parametrize("dtype", [*WIDE, "float16", "int8", "int16", "int32", "int64", "uint64"])
@pytest.mark.parametrize("count", [256, 259])
def test_elementwise_packs_and_single_elements(dtype, count):
    a, b = (np.arange(count) % 50 + 3).astype(dtype), (np.arange(count) % 7 + 1).astype(dtype)
    np.testing.assert_array_equal(calipers.div(a, b, rounding_mode="floor"), a // b)
    for target in ("float16", "float32", "float64", "int8", "int64"):
        np.testing.assert_array_equal(calipers.cast(a, target), a.astype(target))
    if a.dtype.kind == "f":
        np.testing.assert_array_equal(calipers.div(a, b), a / b)
        np.testing.assert_allclose(calipers.acos(b / 8), np.arccos(b / 8), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_quotients(dtype):
    a, b = np.array([3 + 1j, -2j], dtype), np.array([1 + 1j, 2], dtype)
    np.testing.assert_allclose(calipers.div(a, b), [2 - 1j, -1j], rtol=1e-6)
