"""The squared Euclidean and cosine metrics."""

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

METRICS = ["sqeuclidean", "cosine"]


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
        lambda x, y: exact(x, y).topk(2, largest=False).values,
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_values_and_gradients(metric, dtype, instruction_set, device):
    x, y = points(2, 19, 21, dtype=dtype), points(23, 21, dtype=dtype)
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
