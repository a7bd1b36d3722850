"""Loads the C++ adapter for the installed PyTorch: the wheel's, a cached one, or else a new one."""

import os
import platform
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import torch

from .._adapter_recipe import adapter_name, compile_adapter
from .._installation import PREBUILT_ADAPTERS

OLDEST_TORCH = "2.11"

_WHAT_TO_INSTALL = "Install a C++23 compiler (GCC 16), or name one in CXX."


def load_adapter() -> None:
    if torch.__version__ < OLDEST_TORCH:
        raise ImportError(f"calipers needs torch {OLDEST_TORCH} or later, not {torch.__version__}")
    name = adapter_name(Path(torch.__file__).parent, vars(torch.version))
    if _try_loading(PREBUILT_ADAPTERS / f"{name}.so"):
        return
    cached = _cached_path(name)
    if _try_loading(cached):
        return
    try:
        _build_once_and_load(cached)
    except OSError as error:
        raise ImportError(
            f"calipers could not keep its PyTorch adapter in {cached.parent}: {error}. "
            "Name a writable folder in CALIPERS_CACHE_DIR."
        ) from error


def _load(library: Path) -> None:
    try:
        torch.ops.load_library(library)
    except OSError as error:
        raise ImportError(
            f"calipers could not load its PyTorch adapter: {error.__cause__ or error}. "
            "Name a compiler in CXX whose C++ library this Python can load."
        ) from error


def _try_loading(library: Path) -> bool:
    try:
        _load(library)
    except ImportError:
        return False
    return True


def _cached_path(name: str) -> Path:
    """Systems that share a home keep an adapter each, rather than replace each other's."""
    system = "-".join((sys.platform, platform.machine(), "".join(platform.libc_ver())))
    variant = torch.__version__.partition("+")[2]
    return _cache_folder() / f"{name}+{variant}-{system}.so"


def _cache_folder() -> Path:
    if chosen := os.environ.get("CALIPERS_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "calipers"


def _build_once_and_load(library: Path) -> None:
    from filelock import FileLock

    compiler = _compiler()
    library.parent.mkdir(parents=True, exist_ok=True)
    # A process that is killed loses the lock, but its compiler may live on and write. So each
    # attempt has a folder of its own, which the next one removes.
    with FileLock(library.with_suffix(".lock")):
        if _try_loading(library):
            return
        prefix = f"{library.stem}.partial-"
        for abandoned in library.parent.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=library.parent) as folder:
            partial = Path(folder, library.name)
            _compile(compiler, partial)
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(library)
        _load(library)


def _compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise ImportError(
            f"calipers has no adapter that loads with this build of torch {torch.__version__}, "
            f"and found no {compiler[0]!r} to compile one. {_WHAT_TO_INSTALL}"
        )
    return compiler


def _compile(compiler: list[str], output: Path) -> None:
    # This imports setuptools, which a start without compiling is spared.
    from torch.utils.cpp_extension import include_paths, library_paths

    print(
        f"calipers: compiling the adapter for torch {torch.__version__} (once, about a minute)",
        file=sys.stderr,
    )
    try:
        compile_adapter(compiler, include_paths(), library_paths(), output)
    except ImportError as error:
        error.add_note(_WHAT_TO_INSTALL)
        raise
