"""Turns the rerouting of unchanged torch code on and off, for all threads.

Each open `enabled()` block is a request, and so is the last `enable()` outside one. A block hides
the request that its own thread or task had made. What the others ask for stays rerouted.
"""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, get_args

from ._settings import backends

# What enable() can reroute. Each name includes the operator's gradient.
Operator = Literal["cdist", "pdist", "div", "cast", "acos"]
Device = Literal["cpu", "cuda"]
Operators = Operator | Iterable[Operator] | None
Devices = Device | Iterable[Device] | None

OPERATORS: tuple[str, ...] = get_args(Operator)
DEVICES: tuple[str, ...] = get_args(Device)
_COUNTED = (
    *OPERATORS,
    "cdist_backward",
    "pdist_backward",
    "cdist_tangent",
    "knn",
    "chamfer",
    "knn_backward",
    "radius",
    "radius_backward",
    "farthest_points",
    "index",
    "reduce",
    "reduce_backward",
    "acos_backward",
)


@dataclass(eq=False)
class _Request:
    features: frozenset[str]  # Each is an operator on a device, such as "cdist:cpu".
    hides: "_Request | None" = None


_lock = threading.Lock()
_standing = _Request(frozenset())
_blocks: list[_Request] = []
_own_request: ContextVar[_Request | None] = ContextVar("calipers_request", default=None)
_switched_on: frozenset[str] = frozenset()


def enable(operators: Operators = None, *, devices: Devices = None) -> None:
    """Reroute the named operators, or all of them, and leave the others to PyTorch.

    That holds on the named `devices`, "cpu" and "cuda". By default it holds on the CPU alone.

    If the package has no adapter for this PyTorch, the first call compiles one, which is cached.
    """
    global _standing
    names = _selection(operators, devices)
    with _lock:
        _prepare_for(names)
        request = _own_request.get()
        if request in _blocks:
            request.features = names
        else:
            _standing = _Request(names)
            _own_request.set(_standing)
        _switch()
        if _is_recomputing() and _in_force() != _switched_on:
            from . import _torch

            _torch.pin(_switched_on)


def disable() -> None:
    """Give every operator back to PyTorch, except those that another thread's block asks for."""
    enable(())


@contextmanager
def enabled(operators: Operators = None, *, devices: Devices = None) -> Iterator[None]:
    """`enable()` within a `with` block. Blocks may nest, and overlap on several threads."""
    block = _Request(_selection(operators, devices), hides=_own_request.get())
    with ExitStack() as leaving:
        with _lock:
            _prepare_for(block.features)
            _blocks.append(block)
            leaving.callback(_close, block)
            _own_request.set(block)
            _switch()
            if _is_recomputing():
                from . import _torch

                leaving.enter_context(_torch.pinned(_switched_on))
        yield


def enabled_operators(device: Device = "cpu") -> frozenset[str]:
    """The operators that are rerouted on a device now. Asking does not import torch."""
    _known(device, DEVICES, "devices")
    return frozenset(name for name in OPERATORS if f"{name}:{device}" in _in_force())


def _in_force() -> frozenset[str]:
    if not _is_loaded():
        return frozenset()
    from . import _torch

    return _torch.in_force()


def stats() -> dict[str, dict[str, int]]:
    """For each operator, the calls on tensors that our kernels served or that went to PyTorch."""
    counts = dict.fromkeys(_COUNTED, (0, 0))
    if _is_loaded():
        from . import _torch

        counts.update(_torch.counters())
    return {name: {"served": served, "fell_back": fell} for name, (served, fell) in counts.items()}


def _selection(operators: Operators, devices: Devices) -> frozenset[str]:
    names = _known(OPERATORS if operators is None else operators, OPERATORS, "operators")
    chosen = _known("cpu" if devices is None else devices, DEVICES, "devices")
    if names and "cuda" in chosen and not _has_cuda():
        raise RuntimeError(
            "cannot enable 'cuda': calipers or PyTorch was built without it. "
            "If it was calipers, `python -m calipers` says why."
        )
    return frozenset(f"{name}:{device}" for device in chosen for name in names)


def _known(given: str | Iterable[str], known: tuple[str, ...], kind: str) -> frozenset[str]:
    names = frozenset([given] if isinstance(given, str) else given)
    if unknown := sorted(names.difference(known)):
        raise ValueError(f"cannot enable {unknown}; the {kind} are {', '.join(known)}")
    return names


def _has_cuda() -> bool:
    if "cuda" not in backends():
        return False
    import torch

    return bool(torch.backends.cuda.is_built())


def _is_loaded() -> bool:
    return "calipers._torch" in sys.modules


def _is_recomputing() -> bool:
    """A recomputation ignores the switch, but must follow the calls that it repeats itself."""
    if not _is_loaded():
        return False
    from . import _torch

    return _torch.is_recomputing()


def _prepare_for(names: frozenset[str]) -> None:
    """This may compile the adapter and fail, so it comes before any change of state."""
    if names:
        from ._torch import checkpoints, compile_cache, retracing  # noqa: F401


def _close(block: _Request) -> None:
    with _lock:
        if block not in _blocks:  # It was another thread's when this process was forked.
            return
        _blocks.remove(block)
        for other in _blocks:
            if other.hides is block:
                other.hides = block.hides
        if _own_request.get() is block:
            _own_request.set(block.hides)
        _switch()


def _switch() -> None:
    global _switched_on
    shown = {_standing, *_blocks}.difference(block.hides for block in _blocks)
    names = frozenset(name for request in shown for name in request.features)
    if names != _switched_on:
        from . import _torch

        _torch.switch({name: name in names for name in names ^ _switched_on})
        _switched_on = names


def _after_fork_in_child() -> None:
    """The blocks of other threads would never end here, so they become a standing request."""
    own = []
    request = _own_request.get()
    while request in _blocks:
        own.append(request)
        request = request.hides
    if len(own) < len(_blocks):
        if not own:
            _standing.features = _switched_on
            _own_request.set(_standing)
        _blocks[:] = own
    _lock.release()


# A child must not inherit a switch that is half done, nor the lock of a thread that it lacks.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork_in_child
)
