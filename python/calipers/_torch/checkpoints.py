"""Importing this makes a non-reentrant checkpoint recompute with the operators that it began with.

The adapter finds those of a reentrant checkpoint from its autograd node. This kind has no node of
its own, and any node within it may ask for the recomputation, so its frame has to remember them.
"""

from collections.abc import Callable

from torch.utils.checkpoint import _CheckpointFrame

from . import features


def _remember(frame: _CheckpointFrame, recompute: Callable[..., None]) -> None:
    vars(frame).update(recompute_fn=recompute, calipers_operators=features.in_force())


def _pinned_recomputation(frame: _CheckpointFrame) -> Callable[..., None]:
    state = vars(frame)
    # A frame that is older than the first enable() has remembered nothing, and ran on stock.
    pinned = features.pinned(state.get("calipers_operators", ()))
    recompute: Callable[..., None] = state["recompute_fn"]
    return pinned(recompute)


_CheckpointFrame.recompute_fn = property(_pinned_recomputation, _remember)
