"""What `out=` does on tensors for every function that has it."""

import pytest
import torch
from distance_reference import points
from torch.autograd import forward_ad

import calipers

pytestmark = pytest.mark.parametrize(
    "function",
    [
        calipers.cdist,
        calipers.pdist,
        calipers.acos,
        lambda x, **out: calipers.div(x, 3, **out),
        lambda x, **out: calipers.cast(x, torch.float32, **out),
        lambda x, **out: calipers.acos_backward(x, x, **out),
    ],
)
X = points(30, 2) / 9


def test_a_view_with_a_lazy_sign(function):
    want = function(X)
    out = torch.zeros(want.shape, dtype=torch.complex64).conj().imag
    assert function(X, out=out) is out
    assert torch.equal(out, want)


def test_an_empty_view_of_the_input_is_refused(function):
    x = X.clone()
    with pytest.raises(RuntimeError, match="out"):
        function(x, out=x[30:])
    assert torch.equal(x, X)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_tangent_is_not_dropped_in_silence(function):
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="not differentiable"):
        function(forward_ad.make_dual(X, X), out=torch.empty(0))


def test_under_compile(function):
    want = function(X)
    out = torch.empty_like(want)
    torch.compiler.reset()
    torch.compile(lambda x, to: function(x, out=to), backend="aot_eager", fullgraph=True)(X, out)
    assert torch.equal(out, want)
