"""A checkpoint recomputes with the kernels that its forward used, whatever the switch says then."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from support import run_python, served
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import calipers

# Stock gets these distances wrong.
FAR = 30000 + torch.arange(30.0)[:, None]
# Each row is beyond as many of FAR + 0.5 as its index, and short of the others.
SLOPES = pytest.approx([2 * row - 30 for row in range(30)], abs=1e-4)


class Recomputed(torch.autograd.Function):
    """A checkpoint as other libraries write it."""

    @staticmethod
    def forward(ctx, function, x):
        ctx.function = function
        ctx.save_for_backward(x)
        return function(x)

    @staticmethod
    def backward(ctx, grad):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with torch.enable_grad():
            ctx.function(x).backward(grad)
        return None, x.grad


def nested(outer, inner):
    return lambda function, x: outer(partial(inner, function), x)


reentrant = partial(checkpoint, use_reentrant=True)
hooked = partial(checkpoint, use_reentrant=False)
CHECKPOINTS = {
    "reentrant": reentrant,
    "hooked": hooked,
    "selective": partial(hooked, context_fn=partial(create_selective_checkpoint_contexts, [])),
    "function": Recomputed.apply,
    "reentrant in reentrant": nested(reentrant, reentrant),
    "reentrant in hooked": nested(hooked, reentrant),
    "hooked in reentrant": nested(reentrant, hooked),
    "hooked in hooked": nested(hooked, hooked),
}

pytestmark = pytest.mark.filterwarnings("ignore:None of the inputs")


@pytest.fixture(params=CHECKPOINTS.values(), ids=CHECKPOINTS)
def checkpointed(request):
    return request.param


def total(x):
    with torch.no_grad():
        one = torch.cdist(x, FAR)[0, 1]
    return (torch.cdist(x, FAR + 0.5) * one).sum()


def leaf():
    return FAR.clone().requires_grad_()


def gradient(function):
    x = leaf()
    function(x).backward()
    return x.grad.flatten().tolist()


def test_forwards_with_and_without_the_plugin_share_a_backward(checkpointed):
    stock = gradient(total)
    for during_backward in ((), "cdist"):
        points, loss = [leaf() for _ in range(4)], 0
        for x, operators in zip(points, ["cdist", (), None, "div"], strict=True):
            with calipers.enabled(operators):
                loss = loss + checkpointed(total, x)
        with calipers.enabled(during_backward), served("cdist", "cdist_backward"):
            loss.backward()
        assert [x.grad.flatten().tolist() for x in points] == [SLOPES, stock] * 2
    assert not calipers.enabled_operators()


def test_the_forward_ran_on_a_thread_that_did_not_switch(checkpointed):
    exact, stock = leaf(), leaf()
    with ThreadPoolExecutor(1) as pool:
        loss = pool.submit(checkpointed, total, stock).result()
        with calipers.enabled():
            loss = loss + pool.submit(checkpointed, total, exact).result()
    with served("cdist"):
        loss.backward()
    assert exact.grad.flatten().tolist() == SLOPES
    assert stock.grad.flatten().tolist() == gradient(total)


@pytest.mark.parametrize(("outside", "inside"), [((), "cdist"), ("cdist", ())])
def test_a_block_within_the_checkpoint(checkpointed, outside, inside):
    def mixed(x):
        before = total(x)
        with calipers.enabled(inside):
            return before + 4 * total(x)

    def forward(function, x):
        with calipers.enabled(outside):
            return function(x)

    with served("cdist"):
        got = gradient(partial(forward, partial(checkpointed, mixed)))
    assert got == gradient(partial(forward, mixed))


def test_enable_within_the_checkpoint(checkpointed):
    def switching(x):
        calipers.enable("cdist")
        try:
            return total(x)
        finally:
            calipers.disable()

    with served("cdist"):
        assert gradient(partial(checkpointed, switching)) == SLOPES


def test_a_hook_follows_the_switch():
    seen, doubled = [], leaf() * 2
    doubled.register_hook(lambda _: seen.extend(torch.cdist(FAR, FAR)[0].tolist()))
    with calipers.enabled(), served("cdist"):
        doubled.sum().backward()
    assert seen == list(range(30))


def test_checkpoints_older_than_the_first_enable():
    run_python("""
        import torch, calipers
        from torch.utils.checkpoint import checkpoint
        x = torch.rand(30, 2, requires_grad=True)
        loss = sum(checkpoint(torch.cdist, x, x + 1, use_reentrant=r).sum() for r in (True, False))
        calipers.enable()
        loss.backward()
        assert calipers.stats()["cdist"]["served"] == 0
    """)
