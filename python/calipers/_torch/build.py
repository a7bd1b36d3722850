"""Compiles the C++ adapter against the installed PyTorch, once for each version of either."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import torch

from .._installation import ADAPTER_SOURCES, HEADERS, LIBRARIES

OLDEST_TORCH = "2.11"

_WHAT_TO_INSTALL = (
    "Install a C++23 compiler (GCC 16) and Python's headers (on Debian or Ubuntu: "
    "apt install python3-dev), or name a compiler in CXX."
)


def adapter_library() -> Path:
    """The adapter's shared library, built now if the cache lacks it."""
    if torch.__version__ < OLDEST_TORCH:
        raise ImportError(f"calipers needs torch {OLDEST_TORCH} or later, not {torch.__version__}")
    library = _cache_folder() / f"adapter-torch{torch.__version__}-{_fingerprint()}.so"
    try:
        if not library.exists():
            _build_once(library)
    except OSError as error:
        raise ImportError(
            f"calipers could not keep its PyTorch adapter in {library.parent}: {error}. "
            "Name a writable folder in CALIPERS_CACHE_DIR."
        ) from error
    return library


def _build_once(library: Path) -> None:
    from filelock import FileLock

    library.parent.mkdir(parents=True, exist_ok=True)
    # A process that is killed loses the lock, but its compiler may live on and write. So each
    # attempt has a folder of its own, which the next one removes.
    with FileLock(library.with_suffix(".lock")):
        if library.exists():
            return
        prefix = f"{library.stem}.partial-"
        for abandoned in library.parent.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=library.parent) as folder:
            partial = Path(folder, library.name)
            _compile(partial)
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(library)


def _cache_folder() -> Path:
    if chosen := os.environ.get("CALIPERS_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "calipers"


def _fingerprint() -> str:
    digest = hashlib.sha256(
        f"{torch.version.git_version} {sysconfig.get_config_var('SOABI')}".encode()
    )
    for path in sorted(
        [*ADAPTER_SOURCES.iterdir(), *HEADERS.rglob("*.h*"), Path(__file__)],
        key=lambda path: path.name,
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compile(output: Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise ImportError(
            f"calipers compiles its PyTorch adapter on first use, but found no {compiler[0]!r}. "
            + _WHAT_TO_INSTALL
        )
    print(
        f"calipers: compiling the adapter for torch {torch.__version__} (once, about a minute)",
        file=sys.stderr,
    )
    # One translation unit, because parsing PyTorch's headers takes most of the time.
    unit = "".join(f"#include <{source.name}>\n" for source in sorted(ADAPTER_SOURCES.glob("*.cc")))
    command = [*compiler, *compile_flags(), "-x", "c++", "-", *_link_flags(), "-o", str(output)]
    result = subprocess.run(
        command, input=unit, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        raise ImportError(
            f"calipers could not compile its PyTorch adapter:\n{shlex.join(command)}\n"
            f"{result.stderr[:6000]}\n{_WHAT_TO_INSTALL}"
        )


def compile_flags() -> list[str]:
    return [
        *("-std=c++23", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"),
        *(f"-I{folder}" for folder in (ADAPTER_SOURCES, HEADERS)),
        f"-isystem{Path(torch.__file__).parent / 'include'}",
        f"-isystem{sysconfig.get_path('include')}",
    ]


def _link_flags() -> list[str]:
    # No run path: these libraries are loaded before the adapter, whichever environment it is in.
    return [
        *("-shared", f"-L{Path(torch.__file__).parent / 'lib'}"),
        *("-ltorch_python", "-ltorch_cpu", "-lc10"),
        *(f"-L{LIBRARIES}", "-l:libcalipers.so.0"),
    ]
