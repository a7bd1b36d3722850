"""Forward mode and second derivatives: at any offset and scale, beside padding, and in memory."""

import math
from functools import partial

import pytest
import torch
from derivative_reference import OPERATORS, hessian_products, pairs_of, precise_derivatives
from distance_reference import FLOATS, exact_cdist, exact_metric, points, tolerance
from support import served
from torch.func import grad, jacrev, jvp, vjp, vmap
from torch.testing import assert_close

import calipers

METRICS = {
    **{str(p): {"p": p} for p in (1, 1.5, 2, 7.3, math.inf)},
    **{name: {"metric": name} for name in ("sqeuclidean", "cosine", "inner_product", "canberra")},
}
every_metric = pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)


def assert_derivatives(operator, x, v, weight=1.0, **metric):
    """Each pair's tangent, and each row of the Hessian product, keep the tolerance."""
    function = partial(OPERATORS[operator], **metric)
    pairs = pairs_of(operator, x, **metric)
    weights = (weight * (2 + points(len(pairs), dtype=torch.float64).sin())).to(x.dtype)
    tangents, product = precise_derivatives(x, v, weights, pairs.tolist(), **metric)
    if metric.get("p") in (1, math.inf):
        product = torch.zeros_like(product)  # Finite differences leave noise in place of the zeros.

    def assert_within(got, exact, size):
        limits = torch.finfo(x.dtype)
        bound = tolerance(x.dtype) * size + limits.smallest_normal * limits.eps
        overflows = exact.to(x.dtype).isinf()
        assert torch.where(overflows, ~got.isfinite(), (got - exact).abs() <= bound).all()

    with served("cdist" if operator == "self" else operator):
        assert_within(jvp(function, (x,), (v,))[1], tangents, 4 * tangents.abs())
        for got in hessian_products(lambda a: (function(a) * weights).sum(), x, v):
            assert_within(got, product, product.abs().amax(-1, keepdim=True))


def awkward_motions(dtype):
    """Points, tangents and the size of the incoming gradients."""
    x, v = points(4, 3, dtype=torch.float64), points(4, 3, dtype=torch.float64, seed=1)
    offset, huge = 0.01 / torch.finfo(dtype).eps, torch.finfo(dtype).max ** 0.65
    column = torch.tensor([0.0, 1, 1])
    yield x, v, 1
    yield x * column + (1 - column.double()) * huge, v, 1
    yield x + offset * torch.tensor([[1.0], [1], [-1], [-1]]), v, 1
    yield x + offset, v + offset, 1
    yield x * huge, v, 1
    yield x / huge, v, 1
    yield x * huge, v * huge, 1 / huge
    yield x / huge, v / huge, huge


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", [name for name in METRICS if name not in ("cosine", "canberra")])
def test_any_offset_and_scale(name, dtype):
    for case, (x, v, weight) in enumerate(awkward_motions(dtype)):
        operator = list(OPERATORS)[(case + list(METRICS).index(name)) % len(OPERATORS)]
        assert_derivatives(operator, x.to(dtype), v.to(dtype), weight, **METRICS[name])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("operator", ["pdist", "knn"])
def test_cosine_at_any_scale_and_angle(operator, dtype):
    x, v = points(4, 3, dtype=dtype), points(4, 3, dtype=dtype, seed=1)
    huge = torch.finfo(dtype).max ** 0.65
    parallel = (points(1, 3, dtype=dtype) + 20 * torch.finfo(dtype).eps * x) * x[:, :1].abs()
    for rows in (x, parallel):
        for scale in (1, huge, 1 / huge):
            assert_derivatives(operator, rows * scale, v * scale, metric="cosine")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("operator", ["cdist", "knn"])
def test_canberra_at_any_offset_and_scale(operator, dtype):
    x, v = 2 + points(4, 3, dtype=dtype).sin(), points(4, 3, dtype=dtype, seed=1).sin()
    limits = torch.finfo(dtype)
    assert_derivatives(operator, x + 0.01 / limits.eps, v + 0.01 / limits.eps, metric="canberra")
    for scale in (1, -(limits.max**0.65), limits.max**-0.65, limits.max / 3.1):
        assert_derivatives(operator, x * scale, v * scale, abs(scale) / 4, metric="canberra")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("p", [2, 3, 50])
def test_distances_out_of_range(p, dtype):
    x, v = points(4, 30, dtype=dtype).sin(), points(4, 30, dtype=dtype, seed=1)
    expected = jvp(lambda a: exact_cdist(a[::2], a[1::2], p).flatten(), (x,), (v,))[1]
    largest = 2.0 ** (math.frexp(torch.finfo(dtype).max)[1] - 1)
    got = jvp(partial(OPERATORS["cdist"], p=p), (x * largest,), (v,))[1]
    assert_close(got.double(), expected, rtol=0, atol=tolerance(dtype) * p)


@pytest.mark.parametrize("metric", ["minkowski", "sqeuclidean", "cosine"])
@pytest.mark.parametrize("far_rows", [0, 3, 20])
def test_matrix_products_are_repaired_where_they_cancel(metric, far_rows):
    """No far rows need no repair, a few are repaired, and many make the whole call direct."""
    x, y = points(2, 1, 20, 5), points(3, 21, 5)
    x[..., :far_rows, 0] = y[..., :far_rows, 0] = 1e15
    tangents = x.sin(), y.sin()
    with served("cdist"):
        got = jvp(partial(calipers.cdist, metric=metric), (x, y), tangents)[1]
    expected = jvp(partial(exact_metric, metric=metric), (x, y), tangents)[1]
    assert_close(got, expected.float(), rtol=tolerance(torch.float32), atol=1e-37)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@every_metric
def test_sixteen_bits(metric, dtype):
    for operator in ("pdist", "knn"):
        x, v = 30 + points(4, 3, dtype=dtype), 30 + points(4, 3, dtype=dtype, seed=1)
        assert_derivatives(operator, x, v, **metric)


@pytest.mark.parametrize("dtype", FLOATS)
def test_tangents_tie_where_gradients_do(dtype):
    x, y = torch.tensor([[1.0, 1.0]], dtype=dtype), torch.tensor([[0, 1e-12]], dtype=dtype)
    function = partial(calipers.cdist, y=y, p=math.inf)
    assert torch.equal(torch.func.jacfwd(function)(x), jacrev(function)(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["1", "1.5", "2", "sqeuclidean", "cosine"])
def test_ignored_pairs_add_nothing(name, dtype):
    metric = METRICS[name]
    real, v = points(4, 3, dtype=dtype), points(6, 3, dtype=dtype, seed=1)
    fills = [math.nan, math.inf, 0 if name == "cosine" else torch.finfo(dtype).max]
    for case, operator in enumerate(OPERATORS):
        padding = torch.tensor([[1], [-1]], dtype=dtype).expand(2, 3) * fills[case % 3]
        padded = torch.cat([real, padding])
        v[-1] = math.nan if case % 2 else 1
        function = partial(OPERATORS[operator], **metric)
        kept = pairs_of(operator, padded, **metric).lt(4).all(1)

        def loss(a, function=function, kept=kept):
            return (function(a)[kept] if len(a) == 6 else function(a)).square().sum()

        expected = torch.cat([next(hessian_products(loss, real, v[:4])), torch.zeros(2, 3)])
        for got in hessian_products(loss, padded, v):
            assert_close(got, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("metric", ["inner_product", "canberra"])
def test_ignored_pairs_that_are_not_far_add_nothing(metric, operator, dtype):
    """Here a search may choose the padding, so the real pairs are listed."""
    x, v = points(6, 3, dtype=dtype), points(6, 3, dtype=dtype, seed=1)
    for fill in (math.nan, math.inf, torch.finfo(dtype).max):
        padded = torch.cat([x[:4], torch.tensor([[-fill], [fill]], dtype=dtype).expand(2, 3)])
        pairs = pairs_of(operator, padded, metric=metric)
        kept = pairs.lt(4).all(1)
        i, j = pairs[kept].T

        def exact(a, i=i, j=j):
            return exact_metric(a[i, None], a[j, None], metric).square().sum()

        def loss(a, kept=kept):
            return OPERATORS[operator](a, metric=metric)[kept].square().sum()

        for got in hessian_products(loss, padded, v):
            assert_close(got, next(hessian_products(exact, x, v)))


@pytest.mark.parametrize("name", ["1", "2", "7.3", "sqeuclidean"])
def test_padding_at_infinity_that_a_kernel_function_ignores(name):
    """Here the incoming gradient is 0 by its value, and its own derivatives are 0 x NaN."""
    x, y, v = points(3, 2), points(4, 2), points(3, 2, seed=1)

    def loss(a, b):
        return calipers.cdist(a, b, **METRICS[name]).neg().exp().sum()

    expected = jvp(grad(partial(loss, b=y)), (x,), (v,))[1]
    gradient = grad(partial(loss, b=torch.cat([y, torch.full((1, 2), math.inf)])))
    assert_close(jvp(gradient, (x,), (v,))[1], expected)
    assert_close(vjp(gradient, x)[1](v)[0], expected)


@every_metric
def test_an_incoming_gradient_of_zero_keeps_its_derivative(metric):
    x, v = points(4, 3), points(4, 3, seed=1)
    for operator in ("cdist", "pdist", "knn"):
        function = partial(OPERATORS[operator], **metric)
        distances, pull = vjp(function, x)
        zeros, change = torch.zeros_like(distances), distances.cos()
        assert_close(vjp(pull, zeros)[1]((v,))[0], jvp(function, (x,), (v,))[1])
        assert_close(jvp(pull, (zeros,), (change,))[1], pull(change))


@pytest.mark.parametrize("name", ["2", "7.3", "cosine"])
def test_a_nan_that_counts_shows_in_its_own_pairs_only(name):
    x, y = points(2, 3), points(2, 3, seed=1)
    y[1, 0] = math.nan
    function = partial(calipers.cdist, y=y, **METRICS[name])
    assert jvp(function, (x,), (x,))[1].isnan().tolist() == [[False, True]] * 2
    weighed = grad(lambda a: function(a).diagonal().sum())
    assert vjp(weighed, x)[1](x)[0].isnan().tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize("name", ["1", "2", "7.3", "cosine"])
@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (4, 0), (0, 4, 3)])
def test_nothing_to_measure(name, shape):
    x = torch.ones(shape)
    metric = METRICS[name]
    for function in (
        partial(calipers.cdist, **metric),
        partial(calipers.pdist, **metric),
        lambda a: calipers.knn(a, a, min(shape[-2], 1), **metric).distances,
    ):
        for got in hessian_products(lambda a, f=function: f(a).sum(), x, x):
            assert got.shape == shape and got.abs().le(1e-15).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["2", "7.3", "sqeuclidean", "cosine", "inner_product", "canberra"])
def test_third_derivatives_in_each_mode(name, dtype):
    x, v = points(4, 3, dtype=dtype), points(4, 3, dtype=dtype, seed=1)
    metric = METRICS[name]
    for operator in ("pdist", "knn"):
        i, j = pairs_of(operator, x, **metric).T

        def exact(a, i=i, j=j):
            if "p" in metric:
                return exact_cdist(a[i, None], a[j, None], **metric)
            return exact_metric(a[i, None], a[j, None], **metric)

        def forward(function):
            return lambda a: jvp(function, (a,), (v.to(a.dtype),))[1]

        def reverse(function):
            return lambda a: (grad(function)(a) * v).sum()

        expected = grad(reverse(reverse(lambda a: exact(a).sin().sum())))(x.double())
        for inner, outer in ((forward, forward), (reverse, reverse), (reverse, forward)):
            got = grad(outer(inner(lambda a, o=operator: OPERATORS[o](a, **metric).sin().sum())))(x)
            bound = 10 * tolerance(dtype) * expected.abs().max().item()
            assert_close(got.double(), expected, rtol=0, atol=bound)


def largest_allocation(function):
    """In bytes, beside the total that autograd saves."""
    saved = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    with torch.profiler.profile(profile_memory=True) as profile, hooks:
        function()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    return largest, sum(tensor.untyped_storage().nbytes() for tensor in saved)


@pytest.mark.parametrize("metric", ["minkowski", "sqeuclidean", "cosine"])
def test_recorded_hessian_products_hold_no_coordinates_of_pairs(metric):
    x, y = points(100, 1000).requires_grad_(), points(110, 1000)

    def product():
        loss = calipers.cdist(x, y, metric=metric).square().sum()
        (gradient,) = torch.autograd.grad(loss, x, create_graph=True)
        torch.autograd.grad(gradient, x, x.detach(), create_graph=True)

    assert max(largest_allocation(product)) < 100 * 110 * 1000 * 4


def test_the_gradient_of_a_search_is_the_kernel_even_if_it_is_recorded():
    x, y = points(300, 200).requires_grad_(), points(100, 200)

    def loss(a):
        return calipers.knn(a, y, 50).distances.sum()

    for function in (loss, partial(calipers.chamfer, y=y)):
        (expected,) = torch.autograd.grad(function(x), x)
        for transform in (grad, jacrev):
            with served("knn_backward"):
                assert torch.equal(transform(function)(x), expected)
    held = largest_allocation(lambda: torch.autograd.grad(loss(x), x, create_graph=True))
    assert max(held) < 300 * 50 * 200


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("index", [-2, 2])
def test_bad_indices_are_refused_under_every_transform(index):
    x, y = points(1, 3), points(2, 3)

    def gradient(a):
        return calipers.knn_backward(torch.ones(1, 1), a, y, 2, [[index]])[0].sum()

    for call in (grad(gradient), torch.func.jacfwd(gradient), lambda a: vmap(gradient)(a[None])):
        with pytest.raises(RuntimeError, match=f"indices holds {index}, but y has 2 points"):
            call(x)
