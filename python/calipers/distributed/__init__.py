"""Searches and sums over points that are sharded across the ranks of a process group."""

from ._search import knn
from ._sums import kernel_matmul, logsumexp

__all__ = ["kernel_matmul", "knn", "logsumexp"]
