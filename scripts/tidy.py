"""Runs clang-tidy once on each unit of C and C++ sources whose path has all of the given words.

`make lint` builds first, which this needs.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch.utils.cpp_extension import include_paths

from calipers._adapter_recipe import compile_flags

ROOT = Path(__file__).resolve().parents[1]
Sources = dict[Path, list[str]]


def joined(name: str, parts: Iterable[Path]) -> Path:
    """One translation unit of many files, whose headers are then read only once."""
    unit = ROOT / "build/tidy" / f"{name}.cc"
    unit.parent.mkdir(exist_ok=True)
    unit.write_text("".join(f'#include "{part}"  // NOLINT\n' for part in sorted(parts)))
    return unit


def adapter_source() -> Sources:
    unit = joined("adapter", (ROOT / "bindings/torch").glob("*.cc"))
    return {unit: compile_flags(include_paths())}


def compiled_sources() -> Sources:
    """The build's sources and their flags. A kernel is checked for its newest instruction set."""
    sources = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        path = Path(entry["file"])
        ours = any(path.is_relative_to(ROOT / folder) for folder in ("src", "bindings", "tests"))
        # The CUDA kernels have a unit for each shim, and one is enough.
        is_unit = path.parent.name == "Unity" and "sanitized" not in str(path)
        if (ours and path.suffix == ".cc") or is_unit:
            # Clang cannot read GCC's precompiled header.
            words = shlex.split(re.sub(r"-Winvalid-pch|-include \S+", "", entry["command"]))
            sources[path] = words[1 : words.index("-o")]
    kernels = [path for path in sources if path.parent.parent.is_relative_to(ROOT / "src/cpu")]
    flags = [sources.pop(path) for path in kernels][-1]
    flags = [flag.replace("x86-64-v3", "x86-64-v4") for flag in flags]  # The build may lack it.
    return {joined("kernels", kernels): flags} | sources


def standalone_sources() -> Sources:
    """Those that other builds compile. They need only the public headers."""
    standards = {"examples/c/*.c": "c99", "examples/cpp/*.cc": "c++17", "tests/fuzz/*.cc": "c++23"}
    # clang-tidy's wheel lacks the headers of the sanitizers and the fuzzer.
    others = subprocess.check_output(["clang-22", "-print-file-name=include"], text=True).strip()
    return {
        path: [f"-std={standard}", f"-I{ROOT / 'include'}", f"-idirafter{others}"]
        for pattern, standard in standards.items()
        for path in ROOT.glob(pattern)
    }


def tidy(source: Path, flags: list[str]) -> bool:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(source), "--"]
    result = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    sources = adapter_source() | compiled_sources() | standalone_sources()
    chosen = [path for path in sources if all(word in str(path) for word in sys.argv[1:])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda path: tidy(path, sources[path]), chosen))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
