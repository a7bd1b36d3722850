"""What a type checker needs to tell arrays from tensors, and a name from its misspelling."""

from typing import Any, Literal, Protocol, TypeVar

Metric = Literal[
    "minkowski",
    "sqeuclidean",
    "cosine",
    "inner_product",
    "canberra",
    "euclidean",
    "cityblock",
    "manhattan",
    "chebyshev",
]
Kernel = Literal["gaussian", "laplace", "matern32", "matern52", "energy"]

# The kind of a result's parts: arrays or tensors.
Kind = TypeVar("Kind", covariant=True)


class AnyTensor(Protocol):
    """A tensor argument. Where PyTorch is not installed, `Tensor` itself would match arrays too."""

    @property
    def __torch_function__(self) -> Any: ...
