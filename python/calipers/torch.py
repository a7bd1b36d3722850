"""Importing this module registers the `calipers::` operators with PyTorch, and reroutes nothing.

A saved program that holds them needs it before `torch.export.load`.
"""

from . import _torch  # noqa: F401
