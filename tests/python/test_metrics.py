"""The metrics that have names of their own."""

from functools import partial

import pytest
import torch
from distance_reference import (
    FLOATS,
    assert_exact,
    assert_gradient,
    exact_metric,
    gradients,
    points,
)
from support import served

import calipers

METRICS = ["sqeuclidean", "cosine", "inner_product", "canberra"]


def forms(metric):
    """Each operator as a function of two sets, beside its reference."""
    exact = partial(exact_metric, metric=metric)
    yield partial(calipers.cdist, metric=metric), exact
    yield lambda x, y: calipers.cdist(x, metric=metric), lambda x, y: exact(x, x)
    yield (
        lambda x, y: calipers.pdist(x, metric=metric),
        lambda x, y: exact(x, x)[..., *torch.triu_indices(x.shape[-2], x.shape[-2], 1)],
    )
    yield (
        lambda x, y: calipers.knn(x, y, 2, metric=metric).distances,
        lambda x, y: exact(x, y).topk(2, largest=metric == "inner_product").values,
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_values_and_gradients(metric, dtype, instruction_set, device):
    x, y = points(2, 19, 21, dtype=dtype), points(23, 21, dtype=dtype)
    if metric == "inner_product":  # Its error is relative to |x| |y|, so the terms must not cancel.
        x, y = -x.abs(), y.abs()
    with served("cdist", "pdist", "knn", "cdist_backward", "pdist_backward", "knn_backward"):
        for ours, exact in forms(metric):
            assert_exact(ours(x, y), exact(x, y))
            grad = points(*exact(x, y).shape).sign()
            expected = gradients(exact, (x.double(), y.double()), grad)
            for got, wanted in zip(gradients(ours, (x, y), grad), expected, strict=True):
                assert_gradient(got, wanted, feeding=wanted.abs().max())


@pytest.mark.parametrize("metric", METRICS)
def test_higher_derivatives(metric, device):
    inputs = [points(*shape, dtype=torch.float64).requires_grad_() for shape in ((2, 3, 3), (4, 3))]
    for ours, _ in forms(metric):
        assert torch.autograd.gradcheck(
            ours, inputs, check_forward_ad=True, check_batched_grad=True
        )
        assert torch.autograd.gradgradcheck(ours, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("metric", METRICS)
def test_vmap(metric, device):
    x, y = points(3, 5, 4), points(6, 4)
    for ours, _ in forms(metric):
        for function in (ours, torch.func.grad(lambda a, b, f=ours: f(a, b).sum())):
            expected = torch.stack([function(rows, y) for rows in x])
            torch.testing.assert_close(torch.vmap(function, (0, None))(x, y), expected)


def test_an_inner_product_search_puts_the_largest_first(device):
    x, y = torch.tensor([[2.0]]), torch.tensor([[torch.nan], [-1], [3], [3], [9]])
    distances, indices = calipers.knn(x, y, 5, metric="inner_product", y_lengths=4)
    assert indices.tolist() == [[2, 3, 1, 0, -1]]
    expected = torch.tensor([[6, 6, -2, torch.nan, -torch.inf]])
    torch.testing.assert_close(distances, expected, equal_nan=True)
    assert calipers.chamfer(x, y[1:], metric="inner_product") == 18 + (-2 + 6 + 6 + 18) / 4
    pairs = calipers.chamfer(x, y[:0], metric="inner_product", point_reduction=None)
    assert pairs.x_distances.tolist() == [-torch.inf]
    with pytest.raises(ValueError, match="needs a distance, which 'inner_product' is not"):
        calipers.chamfer(x, y, metric="inner_product", point_reduction="max")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_squared_distance_has_its_hessian_at_zero(dtype, device):
    x = torch.ones(1, 2, dtype=dtype)
    for function in (
        partial(calipers.cdist, y=x, metric="sqeuclidean"),
        lambda a: calipers.chamfer(a, x) / 2,
    ):
        hessian = torch.func.hessian(lambda a, f=function: f(a).sum())(x)
        assert hessian.reshape(2, 2).tolist() == [[2, 0], [0, 2]]


def test_cosine_gradient_of_nearly_parallel_rows(instruction_set, device):
    x = points(1, 50) + 1e-6 * points(9, 50)
    y = 3 * points(1, 50) + 1e-6 * points(7, 50)
    for ours, exact in forms("cosine"):
        grad = torch.ones_like(exact(x, y))
        expected = gradients(exact, (x.double(), y.double()), grad)
        for got, wanted in zip(gradients(ours, (x, y), grad), expected, strict=True):
            assert_gradient(got, wanted, feeding=wanted.abs().max())


def test_a_zero_row_has_no_cosine(device):
    assert calipers.cdist(torch.zeros(1, 3), torch.ones(2, 3), metric="cosine").isnan().all()


def test_p_belongs_to_minkowski():
    with pytest.raises(ValueError, match="p is 1, but the metric 'cosine' takes none"):
        calipers.cdist([[1.0]], p=1, metric="cosine")
