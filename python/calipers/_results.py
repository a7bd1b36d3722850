"""The named tuples that searches return. Each holds arrays or tensors."""

import sys
from typing import Generic, NamedTuple

from ._types import Kind


class Neighbours(NamedTuple, Generic[Kind]):
    """For each query, its nearest points in order."""

    distances: Kind
    indices: Kind


class NeighbourLists(NamedTuple, Generic[Kind]):
    """Query q, counted through the batches, has the entries `offsets[q] : offsets[q + 1]`."""

    offsets: Kind
    indices: Kind
    distances: Kind


class ChamferPairs(NamedTuple, Generic[Kind]):
    """For each point, the distance to the nearest point of the other set, and that one's index.

    Those of `y` are None if the search went one way.
    """

    x_distances: Kind
    x_indices: Kind
    y_distances: Kind | None = None
    y_indices: Kind | None = None


def allow_in_torch_load() -> None:
    """By default `torch.load` makes only listed classes. These are safe, as they run no code."""
    if (serialization := sys.modules.get("torch.serialization")) is not None:
        serialization.add_safe_globals([Neighbours, NeighbourLists, ChamferPairs])


# Saved results name their class by its module, and must outlast any move of this file.
Neighbours.__module__ = NeighbourLists.__module__ = ChamferPairs.__module__ = "calipers"
allow_in_torch_load()
