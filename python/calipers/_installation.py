"""Where the wheel keeps what is not Python."""

from pathlib import Path

from . import _native

# Not this file's folder, which an editable install leaves in the checkout.
_ROOT = Path(_native.__file__).parent

ADAPTER_SOURCES = _ROOT / "adapter"
HEADERS = _ROOT / "include"
LIBRARIES = _ROOT / "lib"
