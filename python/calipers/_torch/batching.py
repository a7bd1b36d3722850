"""vmap rules for operators whose leading dimensions are batches."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

# For each argument, the dimension that is mapped.
Dims = Sequence[int | None]


def logical_rank(tensor: Tensor | None, dim: int | None) -> int:
    """The rank that the mapped function sees."""
    return 0 if tensor is None else tensor.dim() - (dim is not None)


def mapped_first(tensor: Tensor | None, dim: int | None, size: int, rank: int) -> Any:
    """A view with the mapped dimension first, and then `rank` dimensions, padded in front."""
    if tensor is None:
        return None
    tensor = tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
    return tensor.reshape(size, *[1] * (rank + 1 - tensor.dim()), *tensor.shape[1:])


def all_mapped_first(tensors: Sequence[Tensor | None], dims: Dims, size: int) -> list[Any]:
    """`mapped_first` for tensors that broadcast with each other."""
    rank = max(map(logical_rank, tensors, dims))
    return [mapped_first(t, dim, size, rank) for t, dim in zip(tensors, dims, strict=True)]


def unpadded(result: Tensor | None, like: Tensor | None, dim: int | None) -> Tensor | None:
    """Undoes the padding that `mapped_first` gave `like`, on a result of its shape."""
    if result is None:
        return None
    return result.reshape(result.shape[0], *result.shape[-logical_rank(like, dim) :])
