"""Turns the rerouting of unchanged torch code on and off, for all threads."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# What enable() can reroute. Each name includes the operator's gradient.
OPERATORS = ("cdist", "pdist", "div", "cast", "acos")
_COUNTED = (
    *OPERATORS,
    "cdist_backward",
    "pdist_backward",
    "knn",
    "chamfer",
    "knn_backward",
    "acos_backward",
)

_lock = threading.Lock()
_active: frozenset[str] = frozenset()
# A child must not inherit a switch that is half done, nor the lock of a thread that it lacks.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def enable(operators: str | Iterable[str] | None = None) -> None:
    """Reroute the named operators, or all of them, and leave the others to PyTorch.

    The first call with a given PyTorch compiles a small adapter, which is then cached.
    """
    _activate(_selection(operators))


def disable() -> None:
    """Give every operator back to PyTorch."""
    _activate(frozenset())


@contextmanager
def enabled(operators: str | Iterable[str] | None = None) -> Iterator[None]:
    """`enable()` within a `with` block, and the earlier state after it."""
    before = _activate(_selection(operators))
    try:
        yield
    finally:
        _activate(before)


def stats() -> dict[str, dict[str, int]]:
    """For each operator, the calls on tensors that our kernels served or that went to PyTorch."""
    counts = dict.fromkeys(_COUNTED, (0, 0))
    if "calipers._torch" in sys.modules:
        from . import _torch

        counts.update(_torch.counters())
    return {name: {"served": served, "fell_back": fell} for name, (served, fell) in counts.items()}


def _selection(operators: str | Iterable[str] | None) -> frozenset[str]:
    if operators is None:
        return frozenset(OPERATORS)
    names = frozenset([operators] if isinstance(operators, str) else operators)
    if unknown := sorted(names.difference(OPERATORS)):
        raise ValueError(f"cannot enable {unknown}; the operators are {', '.join(OPERATORS)}")
    return names


def _activate(names: frozenset[str]) -> frozenset[str]:
    """Returns the names that were active."""
    global _active
    with _lock:
        before = _active
        if names != before:
            from . import _torch

            _torch.switch({name: name in names for name in OPERATORS})
            _active = names
        return before
