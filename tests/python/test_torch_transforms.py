"""Distances under PyTorch's transforms."""

import math
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from distance_reference import assert_exact, exact_cdist, exact_pdist, gradients, points
from support import served
from torch._dynamo import compiled_autograd
from torch.func import grad, hessian, jacfwd, jacrev, vmap

import calipers

pytestmark = pytest.mark.usefixtures("plugin")

# Each form as (ours, the reference, the shapes of its inputs).
FORMS = {
    "cdist": (torch.cdist, exact_cdist, [(2, 1, 3, 3), (2, 2, 3)]),
    "self": (lambda x, p: torch.cdist(x, x, p).triu(1), None, [(4, 3)]),
    "pdist": (torch.pdist, exact_pdist, [(4, 3)]),
}


def inputs_of(form, dtype=torch.float64):
    return tuple(points(*shape, dtype=dtype).requires_grad_() for shape in FORMS[form][2])


def far_points(*shape):
    """Stock PyTorch gets these wrong from 26 rows on."""
    return 30000 + points(*shape)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("p", [0, 0.5, 1, 1.7, 2, 3, math.inf])
def test_derivatives_match_finite_differences(form, p):
    function = partial(FORMS[form][0], p=p)
    with served("pdist" if form == "pdist" else "cdist"):
        assert torch.autograd.gradcheck(
            function, inputs_of(form), check_forward_ad=True, check_batched_grad=True
        )
        assert torch.autograd.gradgradcheck(
            function, inputs_of(form), check_fwd_over_rev=True, fast_mode=True
        )


def test_third_derivatives():
    def slope(x, y):
        return torch.autograd.grad(torch.cdist(x, y).square().sum(), (x, y), create_graph=True)

    assert torch.autograd.gradgradcheck(slope, inputs_of("cdist"), fast_mode=True)


@pytest.mark.parametrize("form", ["cdist", "pdist"])
@pytest.mark.parametrize(
    "transform", [jacrev, jacfwd, hessian, lambda f: jacrev(jacrev(f)), lambda f: jacfwd(jacfwd(f))]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("p", [2, 3])
def test_jacobians(form, transform, dtype, p):
    ours, exact, _ = FORMS[form]
    inputs = [100 + x.detach() for x in inputs_of(form, dtype)]
    got = transform(partial(ours, p=p))(*inputs)
    expected = transform(partial(exact, p=p))(*(x.double() for x in inputs))
    torch.testing.assert_close(got, expected.to(dtype))


def test_tangents_of_sets_larger_than_a_slab():
    x, y = points(300, 40, dtype=torch.float64), points(200, 40, dtype=torch.float64)
    for derive in (lambda f: f, lambda f: grad(lambda a, b: f(a, b).sum(), (0, 1))):
        got, expected = (
            torch.func.jvp(derive(f), (x, y), (x.cos(), y.sin()))
            for f in (torch.cdist, exact_cdist)
        )
        torch.testing.assert_close(got, expected)


def test_second_derivatives_at_coincident_points_are_finite():
    for p in (0.5, 1.5, 2, 3):
        assert hessian(lambda x, p=p: torch.cdist(x, x, p).sum())(torch.ones(2, 3)).eq(0).all()


def test_vmap():
    x, y = far_points(30, 3, 4), far_points(2, 31, 4)
    with served("cdist", "pdist", "cdist_backward"):
        assert_exact(vmap(torch.cdist, (1, None))(x, y), exact_cdist(x.transpose(0, 1)[:, None], y))
        assert_exact(vmap(torch.cdist, (None, 0))(x[:, 0], y), exact_cdist(x[:, 0], y))
        assert_exact(vmap(vmap(lambda a: torch.cdist(a, a)))(y[None]), exact_cdist(y, y)[None])
        assert_exact(vmap(torch.pdist)(y), exact_pdist(y))
        got, expected = (
            vmap(grad(lambda a, b, f=f: f(a, b).sum(), (0, 1)), (1, None))(x, y)
            for f in (torch.cdist, exact_cdist)
        )
    torch.testing.assert_close(got, expected)


def test_autocast_and_inference_mode():
    x = points(30, 4).bfloat16()
    with served("cdist"), torch.autocast("cpu"):
        for function in (torch.cdist, calipers.cdist):
            assert function(x, x).dtype == torch.float32
            assert_exact(function(x, x), exact_cdist(x, x))
    with served("cdist", "pdist"), torch.inference_mode():
        x = far_points(30, 4)
        assert_exact(torch.cdist(x, x), exact_cdist(x, x))
        assert_exact(torch.pdist(x), exact_pdist(x))


def test_checkpointing_and_a_changed_input():
    x, y = (a.requires_grad_() for a in (far_points(30, 4), far_points(31, 4)))
    checkpointed = partial(torch.utils.checkpoint.checkpoint, torch.cdist, use_reentrant=False)
    ones = torch.ones(30, 31)
    torch.testing.assert_close(
        gradients(checkpointed, (x, y), ones), gradients(exact_cdist, (x, y), ones)
    )
    changed = x.clone()
    dist = torch.cdist(changed, y)
    changed.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        dist.sum().backward()


@pytest.mark.parametrize(
    ("backend", "module"), [("inductor", torch), ("aot_eager", torch), ("aot_eager", calipers)]
)
def test_compile(backend, module):
    def loss(cdist, pdist, x, y):
        return cdist(x, y).sum(1) + cdist(x, x).sum(1) + pdist(x).sum()

    torch.compiler.reset()
    compiled = torch.compile(
        partial(loss, module.cdist, module.pdist), backend=backend, dynamic=True, fullgraph=True
    )
    exact = partial(loss, exact_cdist, exact_pdist)
    for rows in (7, 40):
        inputs, ones = (far_points(rows, 3), far_points(30, 3)), torch.ones(rows)
        with served("cdist", "pdist", "cdist_backward", "pdist_backward"):
            got = gradients(compiled, inputs, ones)
        torch.testing.assert_close(got, gradients(exact, inputs, ones), rtol=1e-4, atol=1e-3)


def test_compiled_autograd_tells_apart_rules_that_differ_only_in_p():
    def gradient(cdist, p, compiler=nullcontext):
        x = (points(6, 3) / 9).requires_grad_()
        loss = cdist(x, points(5, 3), p).sum() + x.acos().sum()
        with compiler():
            loss.backward()
        return x.grad

    torch.compiler.reset()
    compiler = partial(
        compiled_autograd._enable, torch.compile(backend="aot_eager", fullgraph=True)
    )
    for p in (2, 3, 2):
        with served("cdist_backward", "acos_backward"):
            got = gradient(torch.cdist, p, compiler)
        torch.testing.assert_close(got, gradient(exact_cdist, p))


def test_export_keeps_the_aten_operator_and_dynamic_rows():
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return torch.cdist(x, y)

    x, y = far_points(40, 3), far_points(5, 3)
    rows = {0: torch.export.Dim("rows", max=100)}
    program = torch.export.export(Model(), (x[:6], y), dynamic_shapes=(rows, None))
    assert "aten.cdist" in str(program.graph)
    for variant in (program, program.run_decompositions()):
        with served("cdist"):
            assert_exact(variant.module()(x, y), exact_cdist(x, y))
