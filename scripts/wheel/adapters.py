"""Fills a folder with the adapters for some PyPI releases of torch, and with nothing else.

The calipers that this imports must be the wheel's own, as the names depend on its sources.
"""

import argparse
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from calipers._adapter_recipe import adapter_name, compile_adapter

NEEDED = ("torch/version.py", "torch/include/", "torch/lib/libtorch_cpu.so", "torch/lib/libc10.so")


def unpack_torch(release: str, folder: Path) -> Path:
    """Just what a compiler needs. An installation would take gigabytes of CUDA libraries."""
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
    subprocess.run([sys.executable, "-m", "pip", *download, f"torch=={release}"], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(NEEDED)])
    return folder / "torch"


def build(compiler: str, link_flags: list[str], destination: Path, release: str) -> Path:
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        torch = unpack_torch(release, Path(folder))
        name = adapter_name(torch, runpy.run_path(str(torch / "version.py")))
        adapter = destination / f"{name}.so"
        if not adapter.exists():
            print(f"Compiling the adapter for torch {release}", flush=True)
            output = Path(folder, adapter.name)
            compile_adapter([compiler], [torch / "include"], [torch / "lib"], output, link_flags)
            output.replace(adapter)
    return adapter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True)
    parser.add_argument("--link-flags", type=shlex.split, required=True)
    parser.add_argument("--destination", type=Path, required=True)
    parser.add_argument("releases", nargs="+")
    options = parser.parse_args()
    options.destination.mkdir(exist_ok=True)
    build_one = partial(build, options.compiler, options.link_flags, options.destination)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        built = set(pool.map(build_one, options.releases))
    for outdated in set(options.destination.iterdir()) - built:
        outdated.unlink()


if __name__ == "__main__":
    main()
