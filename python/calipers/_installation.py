"""Where the wheel keeps what is not Python."""

from pathlib import Path

from . import _native

# Not this file's folder, which an editable install leaves in the checkout.
_ROOT = Path(_native.__file__).parent

ADAPTER_SOURCES = _ROOT / "adapter"
PREBUILT_ADAPTERS = _ROOT / "prebuilt"
CUDA_OBSTACLE = _ROOT / "cuda-obstacle.txt"  # Why the build has no GPU kernels.
HEADERS = _ROOT / "include"
LIBRARIES = _ROOT / "lib"
