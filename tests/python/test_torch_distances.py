"""Unchanged torch code under enable(), and the same functions by their own names."""

import math

import pytest
import torch
from distance_reference import (
    EVERY_KIND_OF_P,
    FLOATS,
    assert_exact,
    assert_gradient,
    exact_cdist,
    exact_pdist,
    gradients,
    points,
)
from support import served

import calipers

pytestmark = pytest.mark.usefixtures("plugin")
aten = torch.ops.aten


@pytest.fixture
def api(device):
    """Whose cdist and pdist reach our kernels. enable() leaves CUDA tensors to stock."""
    return torch if device == "cpu" else calipers


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", EVERY_KIND_OF_P)
def test_values(dtype, p, instruction_set, api):
    x, y = points(40, 19, dtype=dtype), points(33, 19, dtype=dtype)
    with served("cdist", "pdist"):
        assert_exact(api.cdist(x, y, p), exact_cdist(x, y, p), p)
        assert_exact(api.cdist(x, x, p), exact_cdist(x, x, p), p)
        assert_exact(api.pdist(x, p), exact_pdist(x, p), p)
        assert api.cdist(x, y, p).dtype == api.pdist(x, p).dtype == dtype


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", [1, 1.5, 1.7, 2, 2.5, 3, 4, 7.3])
def test_gradients(dtype, p, instruction_set, api):
    x, y = points(9, 19, dtype=dtype), points(11, 19, dtype=dtype)
    for ours, exact, inputs in (
        (api.cdist, exact_cdist, (x, y)),
        (lambda a, p: api.cdist(a, a, p), lambda a, p: exact_cdist(a, a, p), (x,)),
        (api.pdist, exact_pdist, (x,)),
    ):
        grad = points(*ours(*inputs, p).shape, dtype=dtype).sign()
        with served("pdist_backward" if ours is api.pdist else "cdist_backward"):
            got = gradients(lambda *a, f=ours: f(*a, p), inputs, grad)
        expected = gradients(lambda *a, f=exact: f(*a, p), [a.double() for a in inputs], grad)
        for gradient, wanted in zip(got, expected, strict=True):
            assert_gradient(gradient, wanted, feeding=8, p=p)


@pytest.mark.parametrize("dtype", FLOATS)
def test_chebyshev_gradient_goes_to_true_ties_only(dtype, api):
    # In 16 bits 256.125 and 256 are the same distance.
    x = torch.tensor([[256, 256, 1], [7, -7, 1]], dtype=dtype)
    y = torch.tensor([[-0.125, 0, 0], [0, 0, 0]], dtype=dtype)
    grad_x, _ = gradients(lambda a, b: api.cdist(a, b, math.inf), (x, y), torch.eye(2))
    assert grad_x.tolist() == [[1, 0, 0], [1, -1, 0]]


@pytest.mark.parametrize("scale", [2**-24, 15000])
def test_float16_gradient_survives_a_distance_out_of_range(scale, api):
    x = torch.tensor([[3, 4, 1]], dtype=torch.float16) * scale
    (grad,) = gradients(lambda a: api.cdist(a, torch.zeros_like(a)), (x,), torch.ones(1, 1))
    assert_gradient(grad, x.double() / x.double().norm(), feeding=0.25)


@pytest.mark.parametrize(
    "mode",
    [
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
    ],
)
def test_every_compute_mode_is_exact(mode):
    x = 30000 + torch.arange(40.0)[:, None]
    assert torch.cdist(x, x, compute_mode=mode)[0].tolist() == list(range(40))


@pytest.mark.parametrize(
    ("x_batch", "y_batch"),
    [
        ((3,), (3,)),
        ((), (2, 3)),
        ((2, 1), (1, 3)),
        ((4, 2, 1), (4, 1, 3)),
        ((40,), ()),
        ((0,), (1,)),
        ((2, 0), (2, 1)),
        ((0,), (0,)),
    ],
)
@pytest.mark.parametrize("rows", [(3, 2), (130, 5)])
def test_batches_broadcast(x_batch, y_batch, rows, api):
    x = points(*x_batch, rows[0], 5, dtype=torch.float64)
    y = points(*y_batch, rows[1], 5, dtype=torch.float64)
    with served("cdist", "cdist_backward"):
        dist = api.cdist(x, y)
        grad = points(*dist.shape)
        got = gradients(api.cdist, (x, y), grad)
    assert dist.is_contiguous()
    assert_exact(dist, exact_cdist(x, y))
    torch.testing.assert_close(got, gradients(exact_cdist, (x, y), grad), rtol=0, atol=1e-12)


def test_views_give_the_same_bits():
    x, y = points(2, 40, 24), points(2, 50, 24)
    memory = bytearray(x.nbytes + 1)
    unaligned = torch.frombuffer(memory, dtype=x.dtype, offset=1).view(x.shape).copy_(x)
    for view in (
        x.mT.contiguous().mT,
        x.repeat_interleave(2, -1)[..., ::2],
        (-x)._neg_view(),
        unaligned,
    ):
        assert torch.equal(torch.cdist(view, y), torch.cdist(x, y))
    expanded = x[:1, :1].expand(2, 40, 24)
    assert torch.equal(torch.cdist(expanded, y), torch.cdist(expanded.contiguous(), y))


def test_empty_sets_have_zero_gradients(api):
    x, none = points(5, 4), torch.zeros(0, 4)
    assert gradients(api.cdist, (x, none), torch.zeros(5, 0))[0].eq(0).all()
    for few in (none, x[:1]):
        assert gradients(api.pdist, (few,), torch.zeros(0))[0].tolist() == (0 * few).tolist()


def test_raw_operators_are_served():
    x, y = 3000 + points(1, 30, 4), 3000 + points(2, 31, 4)
    grad = points(2, 30, 31)
    expected = gradients(exact_cdist, (x.double(), y.double()), grad)
    for raw in (aten._euclidean_dist, lambda a, b: aten._cdist_forward(a, b, 2, None)):
        with served("cdist", "cdist_backward"):
            assert_exact(raw(x, y), exact_cdist(x, y))
            with torch.inference_mode():
                assert_exact(raw(x.clone(), y.clone()), exact_cdist(x, y))
            for got, wanted in zip(gradients(raw, (x, y), grad), expected, strict=True):
                assert_gradient(got, wanted, feeding=10)
    with served("pdist", "pdist_backward"):
        (got,) = gradients(aten._pdist_forward, (x[0],), torch.ones(435))
    assert_gradient(got, gradients(exact_pdist, (x[0].double(),), torch.ones(435))[0], feeding=29)
    with pytest.raises(RuntimeError, match="grad has shape"):
        aten._cdist_backward(grad[:, :5], x, y, 2, grad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: torch.cdist(x, x, -1), "p is -1"),
        (lambda x: torch.pdist(x, math.nan), "p is nan"),
        (lambda x: torch.cdist(x, x[:, :2]), "x has 3 columns, but y has 2"),
        (lambda x: torch.cdist(x[0], x), "at least 2 dimensions"),
        (lambda x: torch.cdist(x.expand(2, 4, 3), x.expand(3, 4, 3)), r"\(2, 4, 3\).*\(3, 4, 3\)"),
        (lambda x: torch.cdist(x, x.double()), "x is float32, but y is float64"),
        (lambda x: torch.cdist(x.long(), x.long()), "floating-point"),
        (lambda x: torch.pdist(x.long()), "floating-point"),
        (lambda x: torch.pdist(x[None]), "2D"),
        (lambda x: aten.cdist(x, x, 2, 3), "compute_mode is 3"),
        (lambda x: torch.vmap(torch.cdist)(x, x), "at least 2 dimensions"),
        (lambda x: calipers.cdist(x + 1j), "complex64"),
    ],
)
def test_bad_input_raises_runtime_error(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(points(4, 3))


def test_own_names_work_without_the_plugin(device):
    calipers.disable()
    x, y, grad = points(2, 5, 3), points(4, 3), points(2, 5, 4)
    with served("cdist", "pdist", "cdist_backward", "pdist_backward"):
        dist = calipers.cdist(x, y, 3)
        assert_exact(dist, exact_cdist(x, y, 3))
        assert_exact(calipers.pdist(x), exact_pdist(x))
        expected = gradients(lambda a, b: calipers.cdist(a, b, 3), (x, y), grad)
        torch.testing.assert_close(calipers.cdist_backward(grad, x, y, 3, dist), expected)
        ones = torch.ones(2, 10)
        got = calipers.pdist_backward(ones, x, 2, calipers.pdist(x))
        assert_gradient(got, gradients(exact_pdist, (x.double(),), ones)[0], feeding=4)
    assert calipers.pdist(torch.tensor([[2**40, 0], [2**40 + 3, 4]])).tolist() == [5]


def test_out(device):
    x = points(5, 3)
    for function, expected in (
        (calipers.cdist, exact_cdist(x, x)),
        (calipers.pdist, exact_pdist(x)),
    ):
        for out in (torch.empty(0), torch.empty(*expected.shape, 2)[..., 0]):
            version = out._version
            assert function(x, out=out) is out
            assert out._version > version
            assert_exact(out, expected)
        for wrong in (
            torch.ones(3, 3),
            torch.ones(expected.shape).double(),
            torch.ones(1).expand(expected.shape),
        ):
            with pytest.raises(RuntimeError, match="out"):
                function(x, out=wrong)
            assert wrong.eq(1).all()
        with pytest.raises(RuntimeError, match="requires grad"):
            function(x.clone().requires_grad_(), out=torch.empty(0))
