"""Importing this keeps torch.compile's disk cache from mixing graphs traced with and without us.

PyTorch holds an assigned `cache_key_tag` for each thread, while our switch holds for all. So our
part of the tag is not assigned, but added whenever the tag is read.
"""

import re
from typing import Any

import torch.compiler.config

from .. import _native
from . import features


def _tag(config: Any) -> str:
    # A tag that was read and assigned back has our part in it already.
    tag = re.sub(r"<calipers.*?>", "", config.__getattr__("cache_key_tag"))
    if names := sorted(features.in_force()):
        tag += f"<calipers {_native.version()} {' '.join(names)}>"
    return tag


# Each of PyTorch's config modules has a class of its own.
type(torch.compiler.config).cache_key_tag = property(_tag)  # type: ignore[attr-defined]
