"""Many threads, fork, DataLoader workers, and memory that runs out."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from distance_reference import assert_exact, exact_cdist, points
from support import run_python, served

import calipers

# Whole numbers, on which stock is exact too. Large enough for several threads.
X = points(400, 24).mul(4).round()


def on_arrays():
    x = X.numpy()
    dist = calipers.cdist(x)
    return dist, calipers.knn(x, x, 3).indices, calipers.cdist_backward(dist, x, x, 2, dist)[0]


def on_tensors():
    x = X.clone().requires_grad_()
    dist = torch.cdist(x, X, 1)
    (grad,) = torch.autograd.grad(dist.sum(), x)
    dist = dist.detach()
    return dist, grad, dist / 7, dist.long() // 7, torch.pdist(X, torch.inf).half()


def assert_equal(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("compute", [on_arrays, on_tensors])
def test_many_threads_compute_at_once(compute, plugin):
    want = compute()
    with ThreadPoolExecutor(8) as pool:
        for got in pool.map(lambda _: compute(), range(24)):
            assert_equal(got, want)


def test_switching_while_others_compute():
    want, done = on_tensors(), threading.Event()

    def switch():
        while not done.wait(0.0005):
            with calipers.enabled():
                done.wait(0.0005)

    with served("cdist", "pdist", "div", "cast"), ThreadPoolExecutor(5) as pool:
        switcher = pool.submit(switch)
        try:
            for got in pool.map(lambda _: on_tensors(), range(40)):
                assert_equal(got, want)
        finally:
            done.set()
        switcher.result()


def test_the_first_enable_while_others_compute():
    """It is the one that changes PyTorch's dispatch tables."""
    run_python("""
        import threading, torch, calipers
        from concurrent.futures import ThreadPoolExecutor
        x, started = torch.eye(3), threading.Barrier(4)
        def compute():
            started.wait()
            while calipers.stats()["div"]["served"] < 200:
                assert (torch.cdist(x, x, 1) / 2).acos().double().count_nonzero() == 3
        with ThreadPoolExecutor(3) as pool:
            others = [pool.submit(compute) for _ in range(3)]
            started.wait()
            calipers.enable()
            for other in others:
                other.result()
    """)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_computes_after_fork():
    want = on_arrays()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for pending in [pool.apply_async(on_arrays) for _ in range(4)]:
            assert_equal(pending.get(timeout=300), want)


def test_a_child_switches_though_a_thread_of_its_parent_was_switching():
    run_python("""
        import os, signal, threading, torch, calipers
        from calipers import _torch
        inside, forked, switch = threading.Event(), threading.Event(), _torch.switch
        _torch.switch = lambda names: (inside.set(), forked.wait(0.5), switch(names))
        threading.Thread(target=calipers.enable).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(200)
            forked.set()
            calipers.enable("div")
            torch.ones(1) / 2
            os._exit(calipers.stats()["div"]["served"] != 1)
        forked.set()
        assert os.waitpid(child, 0)[1] == 0
    """)


class Distances(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        far = X + 10_000 * index
        with served("cdist"):
            return torch.cdist(far, far), torch.from_numpy(calipers.cdist(far.numpy()))


def enable_in_worker(_):
    calipers.enable()


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize(("start", "setup"), [("fork", None), ("spawn", enable_in_worker)])
def test_data_loader_workers(start, setup, plugin):
    want = exact_cdist(X, X)
    assert_exact(Distances()[1][0], want)  # Both thread pools now exist.
    loader = torch.utils.data.DataLoader(
        Distances(),
        batch_size=None,
        num_workers=2,
        multiprocessing_context=start,
        worker_init_fn=setup,
        timeout=300,
    )
    results = [result for pair in loader for result in pair]
    assert len(results) == 8
    for result in results:
        assert_exact(result, want)


def test_flushing_subnormals_gives_the_same_bits_on_every_thread(plugin):
    tiny = torch.full((2_000_000,), 2.0**-126)
    assert (tiny / 2).all()  # PyTorch's threads now exist, and do not flush.
    torch.set_flush_denormal(True)
    try:
        with served("div"):
            flushed = tiny / 2
    finally:
        torch.set_flush_denormal(False)
    assert not flushed.any()
    assert (tiny * 0.5).all()


def test_running_out_of_memory_is_an_error_that_passes():
    run_python("""
        import re, resource, numpy, pytest, torch, calipers
        calipers.enable()
        tall = torch.ones(1, 64).expand(2**21, 64)
        calipers.set_num_threads(64)
        size = int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_AS, (size + (200 << 20), resource.RLIM_INFINITY))
        for x, error in ((tall.numpy(), MemoryError), (tall, RuntimeError)):
            column = x[:, :1]
            for call in (
                lambda: calipers.cdist(x),  # The result is too large.
                lambda: calipers.div(x, 2),
                lambda: calipers.knn(column[:64], column, 2**21),
            ):
                with pytest.raises(error, match="alloc"):
                    call()
        # There is no room for the stacks of 64 threads, so fewer do the work.
        rows = numpy.arange(2000, dtype="float32")[:, None].repeat(64, 1)
        assert (calipers.cdist(rows, p=1) == 64 * abs(rows[:, :1] - rows[:, 0])).all()
    """)
