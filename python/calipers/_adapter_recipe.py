"""How the PyTorch adapter is named and compiled.

This does not import torch, so that a wheel's build can follow it for releases that it only unpacks.
"""

import hashlib
import shlex
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ._installation import ADAPTER_SOURCES, HEADERS, LIBRARIES

# PyTorch's build writes its options into these. The other headers come from its commit.
_CONFIGURED_HEADERS = ("ATen/Config.h", "torch/headeronly/macros/cmake_macros.h")


def adapter_name(torch_folder: Path, torch_version: Mapping[str, Any]) -> str:
    """Builds of PyTorch share a name only if they give the adapter the same headers.

    `torch_version` holds the variables of the module `torch.version`.
    """
    release = torch_version["__version__"].partition("+")[0]
    digest = hashlib.sha256(f"{torch_version['git_version']} {torch_version['debug']}".encode())
    for path in (
        *(torch_folder / "include" / header for header in _CONFIGURED_HEADERS),
        *sorted(ADAPTER_SOURCES.rglob("*")),
        *sorted(HEADERS.rglob("*")),
        Path(__file__),
    ):
        if path.is_file():
            digest.update(path.read_bytes())
    return f"adapter-torch{release}-{digest.hexdigest()[:16]}"


def compile_flags(torch_headers: Iterable[str | Path]) -> list[str]:
    return [
        *("-std=c++23", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden"),
        *(f"-I{folder}" for folder in (ADAPTER_SOURCES, HEADERS)),
        *(f"-isystem{folder}" for folder in torch_headers),
    ]


def compile_adapter(
    compiler: Sequence[str],
    torch_headers: Iterable[str | Path],
    torch_libraries: Iterable[str | Path],
    output: Path,
    link_flags: Sequence[str] = (),
) -> None:
    # One translation unit, because parsing PyTorch's headers takes most of the time.
    unit = "".join(f"#include <{source.name}>\n" for source in sorted(ADAPTER_SOURCES.glob("*.cc")))
    command = [
        *(*compiler, *compile_flags(torch_headers), "-x", "c++", "-", "-shared", "-pthread"),
        *link_flags,
        # No run path: these libraries are loaded before the adapter, in whichever environment.
        *(f"-L{folder}" for folder in (LIBRARIES, *torch_libraries)),
        *("-ltorch_cpu", "-lc10", "-lcalipers", "-o", str(output)),
    ]
    result = subprocess.run(
        command, input=unit, capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        raise ImportError(
            f"calipers could not compile its PyTorch adapter:\n{shlex.join(command)}\n"
            f"{result.stderr[:6000]}"
        )
