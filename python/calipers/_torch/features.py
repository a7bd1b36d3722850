"""The adapter's switches, and its counters."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

_ops = torch.ops.calipers


def _call(operator: Any, *arguments: object) -> Any:
    """Goes straight to the kernel, so that no mode or tracer records the call."""
    with torch._C.DisableTorchFunction():
        return operator.default.decompose(*arguments)


def switch(operators: dict[str, bool]) -> None:
    for name, on in operators.items():
        _call(_ops._switch, name, on)


def in_force() -> frozenset[str]:
    """What is switched on; or, in a recomputation, what was so in its forward pass."""
    return frozenset(_call(_ops._in_force))


def is_recomputing() -> bool:
    return bool(_call(_ops._is_recomputing))


def pin(names: Iterable[str] | None) -> list[str] | None:
    """Fixes this thread's operators for the running autograd node, and returns the earlier pin."""
    earlier: list[str] | None = _call(_ops._pin, None if names is None else list(names))
    return earlier


@contextmanager
def pinned(names: Iterable[str]) -> Iterator[None]:
    earlier = pin(names)
    try:
        yield
    finally:
        pin(earlier)


def counters() -> dict[str, tuple[int, int]]:
    return {name: (served, fell) for name, (served, fell) in _call(_ops._counters).items()}
