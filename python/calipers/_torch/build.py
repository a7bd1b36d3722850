"""Compiles the C++ adapter against the installed PyTorch, once for each version of either."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import torch

from .. import _native

OLDEST_TORCH = "2.11"

# Not this file's folder, which an editable install leaves in the checkout.
_INSTALLED = Path(_native.__file__).parent
_SOURCES = _INSTALLED / "adapter"
_HEADERS = _INSTALLED / "include"


def adapter_library() -> Path:
    """The adapter's shared library, built now if the cache lacks it."""
    if torch.__version__ < OLDEST_TORCH:
        raise ImportError(f"calipers needs torch {OLDEST_TORCH} or later, not {torch.__version__}")
    library = _cache_folder() / f"adapter-torch{torch.__version__}-{_fingerprint()}.so"
    if not library.exists():
        from filelock import FileLock

        library.parent.mkdir(parents=True, exist_ok=True)
        # A process that dies loses its lock, and a half-written file has another name.
        with FileLock(library.with_suffix(".lock")):
            if not library.exists():
                partial = library.with_suffix(".partial")
                _compile(partial)
                partial.replace(library)
    return library


def _cache_folder() -> Path:
    if chosen := os.environ.get("CALIPERS_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "calipers"


def _fingerprint() -> str:
    digest = hashlib.sha256(
        f"{torch.version.git_version} {sysconfig.get_config_var('SOABI')}".encode()
    )
    for path in sorted(
        [*_SOURCES.iterdir(), *_HEADERS.rglob("*.h"), Path(__file__)], key=lambda path: path.name
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compile(output: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise ImportError(
            f"calipers compiles its PyTorch adapter on first use, but found no {compiler[0]!r}. "
            "Install a C++20 compiler and Python's headers (on Debian or Ubuntu: "
            "apt install g++ python3-dev), or name a compiler in CXX."
        )
    print(
        f"calipers: compiling the adapter for torch {torch.__version__} (once, about a minute)",
        file=sys.stderr,
    )
    # One translation unit, because parsing PyTorch's headers takes most of the time.
    unit = "".join(f"#include <{source.name}>\n" for source in sorted(_SOURCES.glob("*.cc")))
    command = [*compiler, *compile_flags(), "-x", "c++", "-", *_link_flags(), "-o", str(output)]
    result = subprocess.run(command, input=unit, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise ImportError(
            f"calipers could not compile its PyTorch adapter:\n{shlex.join(command)}\n"
            f"{result.stderr[:6000]}"
        )


def compile_flags() -> list[str]:
    return [
        *("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"),
        *(f"-I{folder}" for folder in (_SOURCES, _HEADERS)),
        f"-isystem{Path(torch.__file__).parent / 'include'}",
        f"-isystem{sysconfig.get_path('include')}",
    ]


def _link_flags() -> list[str]:
    # No run path: these libraries are loaded before the adapter, whichever environment it is in.
    return [
        *("-shared", f"-L{Path(torch.__file__).parent / 'lib'}", "-ltorch_cpu", "-lc10"),
        *(f"-L{_INSTALLED / 'lib'}", "-l:libcalipers.so.0"),
    ]
