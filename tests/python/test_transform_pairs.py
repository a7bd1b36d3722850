"""PyTorch's transforms, alone and in pairs, agree on our operators and on plain formulas."""

from contextlib import contextmanager, nullcontext
from functools import partial

import pytest
import torch
from distance_reference import exact_cdist, exact_metric, points
from support import served
from torch.autograd import functional, gradcheck, gradgradcheck, graph, set_detect_anomaly
from torch.func import functionalize, grad, jacfwd, jacrev, jvp, linearize, vmap
from torch.fx.experimental.proxy_tensor import make_fx

import calipers

X, Y = 0.5 + points(3, 2).sin() / 3, 2 + points(3, 2, seed=1).sin()


def plain_pdist(a, p=2):
    return torch.cat([exact_cdist(a[:1], a[1:], p)[0], exact_cdist(a[1:2], a[2:], p)[0]])


def plain_chamfer(a):
    squares = exact_metric(a, Y, "sqeuclidean")
    return squares.amin(0).mean() + squares.amin(1).mean()


def quotients(a):
    return a[0] / a + a.div(0.3, rounding_mode="floor")


# Each as (the counter that shows it ran, the function under enable(), a formula without us).
FUNCTIONS = {
    "torch.cdist": ("cdist", lambda a: torch.cdist(a, Y.to(a)), lambda a: exact_cdist(a, Y)),
    "torch.pdist": ("pdist", torch.pdist, plain_pdist),
    "torch.acos": ("acos", torch.acos, torch.acos),
    "torch.div": ("div", quotients, quotients),
    "Tensor.to": ("cast", lambda a: a.to(torch.cdouble).real.sin(), torch.sin),
    "cosine": (
        "cdist",
        lambda a: calipers.cdist(a, Y.to(a), metric="cosine"),
        lambda a: exact_metric(a, Y, "cosine"),
    ),
    "pdist": ("pdist", partial(calipers.pdist, p=3), partial(plain_pdist, p=3)),
    "knn": (
        "knn",
        lambda a: calipers.knn(a, Y.to(a), 2).distances,
        lambda a: exact_cdist(a, Y).sort().values[:, :2],
    ),
    "chamfer": ("chamfer", lambda a: calipers.chamfer(Y.to(a), a), plain_chamfer),
    "acos": ("acos", calipers.acos, torch.acos),
    "div": ("div", lambda a: calipers.div(a[0], a), lambda a: a[0] / a),
    "cast": ("cast", lambda a: calipers.cast(a, torch.cdouble).real.sin(), torch.sin),
}


def scalar(function):
    return lambda a: (function(a) + 0.5).sin().sum()


def within(context):
    def transform(function):
        def transformed(a):
            with context():
                return function(a)

        return transformed

    return transform


def vectorised_hessian(function, strategy="reverse-mode"):
    options = {"vectorize": True, "outer_jacobian_strategy": strategy}
    return partial(functional.hessian, scalar(function), **options)


def vectorised_jacobian(function, **options):
    return partial(functional.jacobian, function, vectorize=True, **options)


COMPOSABLE = [
    lambda f: grad(scalar(f)),
    lambda f: lambda a: jvp(f, (a,), (Y.to(a),))[1],
    lambda f: lambda a: vmap(f, 1)(torch.stack([a, a * 0.9], 1)),
    jacrev,
    jacfwd,
]
OUTERMOST = [
    vectorised_jacobian,
    vectorised_hessian,
    lambda f: lambda a: functional.hvp(scalar(f), a, Y.to(a))[1],
    within(partial(torch.autocast, "cpu")),
    within(torch.no_grad),
]


@contextmanager
def enabled_and_served(name):
    """Transforms copy tensors without changing their dtype, which counts as a cast falling back."""
    counter = FUNCTIONS[name][0]
    with calipers.enabled(), nullcontext() if counter == "cast" else served(counter):
        before = calipers.stats()[counter]["served"]
        yield
        assert calipers.stats()[counter]["served"] > before


def assert_agrees(name, transform, dtype=torch.float32):
    _, ours, plain = FUNCTIONS[name]
    expected = transform(plain)(X.double())
    with enabled_and_served(name):
        got = transform(ours)(X.to(dtype))
    bound = (1e-5 if dtype == torch.float32 else 1e-12) * (1 + expected.abs().max().item())
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=bound)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_transforms_in_pairs(name):
    for inner in (lambda f: f, *COMPOSABLE):
        for outer in (*COMPOSABLE, *OUTERMOST):
            assert_agrees(name, lambda f, inner=inner, outer=outer: outer(inner(f)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_vectorised_forward_mode(name):
    assert_agrees(name, partial(vectorised_jacobian, strategy="forward-mode"))
    assert_agrees(name, partial(vectorised_hessian, strategy="forward-mode"))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_hessians_under_hooks_and_anomaly_detection(name):
    def hessian(function):
        return partial(functional.hessian, scalar(function))

    for context in (graph.save_on_cpu, partial(set_detect_anomaly, True)):
        assert_agrees(name, lambda f, c=context: within(c)(hessian(f)), torch.float64)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_batched_checks_of_gradcheck(name):
    function, x = FUNCTIONS[name][1], X.double().requires_grad_()
    with enabled_and_served(name):
        options = {"check_batched_grad": True, "fast_mode": True}
        assert gradcheck(
            function, x, check_forward_ad=True, check_batched_forward_grad=True, **options
        )
        assert gradgradcheck(function, x, check_fwd_over_rev=True, **options)


@pytest.mark.parametrize("name", ["torch.pdist", "cosine", "knn"])
def test_traced_hessian_products(name):
    def product(function):
        return lambda a: jvp(grad(scalar(function)), (a,), (a.cos(),))[1]

    assert_agrees(name, lambda f: lambda a: make_fx(functionalize(product(f)))(a * 0.9)(a))
    assert_agrees(name, lambda f: lambda a: linearize(f, a)[1](a.cos()))


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorised_float16_under_bfloat16_autocast(strategy):
    x = X.flatten().half()
    with enabled_and_served("torch.acos"), torch.autocast("cpu"):
        got = vectorised_jacobian(torch.acos, strategy=strategy)(x)
    torch.testing.assert_close(got, -(1 - x.double() ** 2).rsqrt().diag().half())
