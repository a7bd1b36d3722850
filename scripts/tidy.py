"""Runs clang-tidy once on each C and C++ source whose path has all of the given words.

`make lint` builds first, which this needs.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from calipers._torch import build

ROOT = Path(__file__).resolve().parents[1]
Sources = dict[Path, list[str]]


def adapter_source() -> Sources:
    """One translation unit, here as when users compile it."""
    unit = ROOT / "build/adapter.cc"
    parts = sorted((ROOT / "bindings/torch").glob("*.cc"))
    unit.write_text("".join(f'#include "{part}"  // NOLINT\n' for part in parts))
    return {unit: build.compile_flags()}


def compiled_sources() -> Sources:
    """The build's sources and their flags. A kernel is checked for its newest instruction set."""
    sources = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        path = Path(entry["file"])
        ours = any(path.is_relative_to(ROOT / folder) for folder in ("src", "bindings", "tests"))
        if ours and path.suffix == ".cc":
            words = shlex.split(entry["command"])
            sources[path] = words[1 : words.index("-o")]
    return sources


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
