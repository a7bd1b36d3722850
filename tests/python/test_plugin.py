"""The switches, the counters and the fall-back."""

import pytest
import torch
from distance_reference import assert_exact, exact_cdist, points
from support import run_python, served
from torch.testing._internal.two_tensor import TwoTensor

import calipers

FAR = 30000 + torch.arange(26.0)[:, None]


def is_rerouted():
    before = calipers.stats()["cdist"]["served"]
    torch.cdist(FAR, FAR)
    return calipers.stats()["cdist"]["served"] > before


def test_enabled_restores_the_earlier_state():
    assert not is_rerouted()
    with calipers.enabled():
        with pytest.raises(KeyError), calipers.enabled("pdist"):
            assert not is_rerouted()
            raise KeyError
        assert is_rerouted()
    assert not is_rerouted()


def test_unknown_operators_are_refused():
    with pytest.raises(ValueError, match="matmul"):
        calipers.enable(["cdist", "matmul"])
    assert not is_rerouted()


def test_enabling_is_silent_and_disabling_gives_stock_back():
    result = run_python(
        "import torch, calipers\n"
        "x = (30000 + torch.arange(26.0)[:, None]).requires_grad_()\n"
        "def both():\n"
        "    dist = torch.cdist(x, x)\n"
        "    return torch.cat([dist, *torch.autograd.grad(dist[0].sum(), x)], 1)\n"
        "stock = both()\n"
        "calipers.enable()\n"
        "assert both()[0, :26].tolist() == list(range(26))\n"
        "calipers.disable()\n"
        "assert torch.equal(both(), stock)"
    )
    assert result.stderr == ""


def test_a_graph_built_while_enabled_runs_backward_after_disabling():
    x = FAR.clone().requires_grad_()
    with calipers.enabled():
        dist = torch.cdist(x, FAR[:1])
    with served("cdist_backward"):
        dist.sum().backward()
    assert x.grad.flatten().tolist() == [0] + [1] * 25


def test_what_we_do_not_serve_goes_to_stock_and_is_counted(plugin):
    before = calipers.stats()["cdist"]["fell_back"]
    meta = torch.empty(3, 2, device="meta")
    assert torch.cdist(meta, meta).shape == (3, 3)
    deep = points(*[1] * 15, 3, 2)
    assert_exact(torch.cdist(deep, deep), exact_cdist(deep, deep))
    assert calipers.stats()["cdist"]["fell_back"] >= before + 2


def test_subclasses_see_stock_operators_and_still_get_exact_values(plugin):
    dist = torch.cdist(TwoTensor(FAR, FAR), TwoTensor(FAR, FAR))
    assert dist.a[0].tolist() == list(range(26))


def test_the_compile_cache_tells_on_from_off():
    off = torch.compiler.config.cache_key_tag
    with calipers.enabled():
        assert torch.compiler.config.cache_key_tag != off
    assert torch.compiler.config.cache_key_tag == off
