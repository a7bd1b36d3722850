"""The switches, the counters and the fall-back."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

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


@pytest.fixture
def elsewhere():
    """Runs a call on another thread, always the same one."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda call, *arguments: pool.submit(call, *arguments).result()
    calipers.disable()


@pytest.mark.parametrize("theirs", [None, ["div"], []])
@pytest.mark.parametrize("they_start", [False, True])
def test_blocks_that_overlap_on_two_threads(elsewhere, theirs, they_start):
    other = ExitStack()
    if they_start:
        elsewhere(other.enter_context, calipers.enabled(theirs))
    with calipers.enabled("cdist"):
        if not they_start:
            elsewhere(other.enter_context, calipers.enabled(theirs))
        assert is_rerouted() and elsewhere(is_rerouted)
        assert ("div" in calipers.enabled_operators()) == (theirs != [])
        if they_start:
            elsewhere(other.close)
        assert is_rerouted()
    assert is_rerouted() == (theirs is None and not they_start)
    elsewhere(other.close)
    assert not is_rerouted() and not calipers.enabled_operators()


def test_blocks_that_overlap_in_two_tasks():
    async def inside(name):
        with calipers.enabled(name):
            await asyncio.sleep(0)
            return calipers.enabled_operators()

    async def both():
        return await asyncio.gather(inside("cdist"), inside("div"))

    assert asyncio.run(both()) == [{"cdist", "div"}, {"div"}]
    assert not calipers.enabled_operators()


def test_another_threads_enable_and_disable_beside_a_block(elsewhere):
    with calipers.enabled("pdist"):
        elsewhere(calipers.enable, "cdist")
        assert calipers.enabled_operators() == {"cdist", "pdist"}
    assert is_rerouted()
    with calipers.enabled("div"):
        assert is_rerouted()
        elsewhere(calipers.disable)
        assert calipers.enabled_operators() == {"div"}
    assert not calipers.enabled_operators()


def test_a_block_hides_and_restores_its_own_threads_enable():
    calipers.enable("cdist")
    try:
        with calipers.enabled("div"):
            assert not is_rerouted()
            calipers.enable("acos")
            assert calipers.enabled_operators() == {"acos"}
            calipers.disable()
            assert not calipers.enabled_operators()
        assert is_rerouted()
    finally:
        calipers.disable()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_disable_what_a_thread_of_its_parent_enabled(elsewhere):
    other = ExitStack()
    elsewhere(other.enter_context, calipers.enabled("div"))
    if (child := os.fork()) == 0:
        inherited = calipers.enabled_operators()
        calipers.disable()
        os._exit(inherited != {"div"} or bool(calipers.enabled_operators()))
    elsewhere(other.close)
    assert os.waitpid(child, 0)[1] == 0


def test_asking_what_is_enabled_does_not_import_torch():
    run_python("""
        import sys, calipers
        with calipers.enabled([]):
            assert calipers.enabled_operators() == frozenset()
        assert "torch" not in sys.modules
    """)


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


def test_the_compile_cache_tells_on_from_off_on_every_thread(elsewhere):
    def tag():
        return torch.compiler.config.cache_key_tag

    off = tag()
    with calipers.enabled():
        on = tag()
        assert elsewhere(tag) == on != off
        with calipers.enabled("div"):
            assert tag() not in (on, off)
        with torch.compiler.config.patch(cache_key_tag="mine"):
            assert tag() == "mine" + on.removeprefix(off)
    assert elsewhere(tag) == tag() == off


def test_devices_are_named():
    with calipers.enabled("cdist", devices="cpu"):
        assert calipers.enabled_operators() == {"cdist"}
        assert calipers.enabled_operators("cuda") == set()
    with pytest.raises(ValueError, match=r"cannot enable \['gpu'\]; the devices are cpu, cuda"):
        calipers.enable(devices=["cpu", "gpu"])
    if "cuda" not in calipers.backends():
        with pytest.raises(RuntimeError, match="built without it"):
            calipers.enable(devices=("cpu", "cuda"))
    assert not calipers.enabled_operators()
