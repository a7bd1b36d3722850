"""Runs clang-tidy once on each C++ source. `make lint` builds first, which this needs."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from calipers._torch import build

ROOT = Path(__file__).resolve().parents[1]


def compiled_sources() -> dict[str, list[str]]:
    """Our sources and their flags. A kernel is checked for its newest instruction set."""
    sources = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        path = Path(entry["file"])
        if path.is_relative_to(ROOT) and path.relative_to(ROOT).parts[0] not in (".venv", "build"):
            words = shlex.split(entry["command"])
            sources[str(path)] = words[1 : words.index("-o")]
    return sources


def tidy(source: str, flags: list[str]) -> bool:
    command = [
        "clang-tidy",
        "--quiet",
        f"--config-file={ROOT / '.clang-tidy'}",
        source,
        "--",
        *flags,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as adapter:
        # The adapter is one translation unit, here as when users compile it.
        for source in sorted((ROOT / "bindings/torch").glob("*.cc")):
            print(f'#include "{source}"  // NOLINT', file=adapter, flush=True)
        sources = {adapter.name: build.compile_flags(), **compiled_sources()}
        chosen = [name for name in sources if all(word in name for word in sys.argv[1:])]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = list(pool.map(lambda name: tidy(name, sources[name]), chosen))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
