"""Ctrl-C stops a long call. Left alone, each of these would run for many minutes."""

import signal

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import calipers


def endless(kind, *shape):
    """Takes no memory, whatever its size."""
    if kind == "numpy":
        return np.broadcast_to(np.float32(1), shape)
    return torch.ones(1).expand(shape)


CALLS = {
    "cdist": lambda make: calipers.cdist(make(300, 10**8), make(301, 10**8), 1.7),
    "one query": lambda make: calipers.knn(make(1, 1000), make(10**9, 1000), 1, 1.7),
    "knn": lambda make: calipers.knn(make(10**5, 3), make(10**9, 3), 1),
    "chamfer": lambda make: calipers.chamfer(make(10**5, 10**4), make(10**5, 10**4)),
    "backward": lambda make: calipers.cdist_backward(
        make(10**6, 10**6), make(10**6, 3), None, 1.7, make(10**6, 10**6)
    ),
}


def assert_stops(call, kind):
    assert calipers.pdist(endless(kind, 2, 1)) == 0  # Loads what the call needs.
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            call(lambda *shape: endless(kind, *shape))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert calipers.pdist(endless(kind, 2, 1)) == 0


@pytest.mark.parametrize("kind", ["numpy", "torch"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_signal_stops_the_call(call, kind):
    assert_stops(call, kind)


def test_a_signal_stops_a_call_beneath_a_dispatch_mode():
    with FlopCounterMode(display=False):
        assert_stops(CALLS["cdist"], "torch")
