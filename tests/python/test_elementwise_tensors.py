"""The elementwise functions on tensors: derivatives, transforms and out=."""

from functools import partial

import pytest
import torch
from support import served
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import calipers


def leaf(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    drawn = torch.rand(shape, dtype=dtype, generator=generator, device="cpu")
    return (drawn * 0.7 + 0.2).requires_grad_()


FUNCTIONS = {
    "div": ("div", calipers.div, [leaf(2, 3), leaf(3)]),
    "complex": ("div", calipers.div, [leaf(3), leaf(2, 1, dtype=torch.complex128)]),
    "number": ("div", partial(calipers.div, 2.5), [leaf(2, 3)]),
    "floor": ("div", partial(calipers.div, rounding_mode="floor"), [leaf(2, 3), leaf(3)]),
    "cast": ("cast", lambda x: calipers.cast(x, torch.complex128) ** 2, [leaf(2, 3)]),
    "acos": ("acos_backward", calipers.acos, [leaf(2, 3)]),
    "acos_backward": ("acos_backward", calipers.acos_backward, [leaf(2, 3), leaf(3, 2).T]),
}


def moved(leaves, device):
    return [x.detach().to(device).requires_grad_() for x in leaves]


def check_derivatives(function, inputs):
    assert gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives(name, device):
    counter, function, inputs = FUNCTIONS[name]
    with served(counter):
        check_derivatives(function, moved(inputs, device))


def test_rerouted_acos_has_all_derivatives(plugin):
    x = leaf(4)
    with served("acos", "acos_backward"):
        check_derivatives(torch.acos, [x])
        hessian = torch.func.hessian(lambda v: v.acos().sum())(x)
    assert_close(hessian, torch.diag(-x / (1 - x * x) ** 1.5))


def test_rerouted_acos_gradient_does_not_cancel(plugin):
    x = (1 - 2.0**-24 * torch.arange(1, 5000)).requires_grad_()
    want = -(1 - x.detach().double() ** 2).rsqrt()
    for function in (torch.acos, torch.compile(torch.acos, backend="aot_eager", fullgraph=True)):
        with served("acos_backward"):
            (got,) = torch.autograd.grad(function(x).sum(), x)
        assert_close(got.double(), want, rtol=3 * 2.0**-23, atol=0)


def test_cast_gradient_is_cast_back(device):
    x = leaf(5).to(device)
    grad = torch.rand(5).bfloat16()
    (got,) = torch.autograd.grad(calipers.cast(x, torch.bfloat16), x, grad)
    assert torch.equal(got, grad.double())
    assert not calipers.cast(x, torch.int32).requires_grad
    assert calipers.cast(x, x.dtype).data_ptr() != x.data_ptr()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_vmap_and_compile(name, device):
    _, function, inputs = FUNCTIONS[name]
    inputs = moved(inputs, device)
    want = function(*inputs)
    stacked = torch.stack([inputs[0]] * 4, -1)
    got = torch.vmap(lambda first: function(first, *inputs[1:]), -1)(stacked)
    assert_close(got, torch.stack([want] * 4))
    assert_close(torch.compile(function, backend="aot_eager", fullgraph=True)(*inputs), want)


def test_a_mapped_scalar_promotes_as_a_scalar(device):
    got = torch.vmap(partial(calipers.div, torch.ones(3)))(torch.tensor([2.0, 4.0]).double())
    assert_close(got, torch.tensor([[0.5] * 3, [0.25] * 3]))
    floor = partial(calipers.div, torch.tensor([100], dtype=torch.int8), rounding_mode="floor")
    got = torch.vmap(floor)(torch.tensor([7, 200]))
    assert_close(got, torch.tensor([[14], [0]], dtype=torch.int8))


def test_numbers_keep_their_digits(device):
    assert calipers.div(torch.tensor([1.0], dtype=torch.float64), 0.1).item() == 1 / 0.1
    big = torch.tensor([2**64 - 1], dtype=torch.uint64)
    assert calipers.div(big, 2**63 + 1, rounding_mode="floor").item() == 1
    assert calipers.div(2**62 + 1, torch.tensor([1]), rounding_mode="trunc").item() == 2**62 + 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, **out: calipers.div(x, 3, **out),
        lambda x, **out: calipers.cast(x.double(), torch.float32, saturate=True, **out),
        calipers.acos,
        lambda x, **out: calipers.acos_backward(x, x, **out),
    ],
)
def test_out(function, device):
    x = torch.rand(3, 4)
    want = function(x)
    for out in (torch.empty(0), torch.empty(4, 6)[:, ::2].T, x):
        version = out._version
        assert function(x, out=out) is out
        assert torch.equal(out, want)
        assert out._version > version
    with pytest.raises(RuntimeError, match="not differentiable"):
        function(x.requires_grad_(), out=torch.empty(0))
