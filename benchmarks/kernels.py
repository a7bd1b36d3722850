"""Gives each library its best kernels, or holds all to AVX2, and says which ones run."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import scipy.linalg.blas
import torch
from threadpoolctl import threadpool_info

import calipers

from . import search_libraries  # noqa: F401  Threads can be limited only in loaded libraries.

# Left to itself, an OpenBLAS that is older than the CPU falls back to SSE.
OPENBLAS_CORES = {"avx512": "SkylakeX", "avx2": "Haswell"}


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--instruction-set",
        choices=calipers.instruction_sets(),
        default=calipers.get_instruction_set(),
        help="of Calipers (default: the best); avx2 holds the peers to it too",
    )


def _numpy_features() -> dict[str, list[str]]:
    """Those of the baseline, those found in the CPU, and those not found."""
    config: Any = np.show_config(mode="dicts")
    return dict(config["SIMD Extensions"])


def _variables(instruction_set: str) -> dict[str, str | None]:
    """The environment that the peers need. None stands for a variable that must not be set."""
    features = sorted(name for names in _numpy_features().values() for name in names)
    avx2_limits = {
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "FAISS_SIMD_LEVEL": "AVX2",
        "FAISS_OPT_LEVEL": "AVX2",  # Older releases read this one.
        "NPY_DISABLE_CPU_FEATURES": " ".join(filter(re.compile("AVX512|X86_V4").match, features)),
    }
    held = instruction_set == "avx2"
    allowed = ["avx2"] if held else calipers.instruction_sets()
    return {
        **(avx2_limits if held else dict.fromkeys(avx2_limits)),
        "OPENBLAS_CORETYPE": next((c for s, c in OPENBLAS_CORES.items() if s in allowed), None),
        # Its threads spin for 2^24 cycles, which spans the gap between two calls and little more.
        "OPENBLAS_THREAD_TIMEOUT": "24",
        # Passive threads would have to be woken for each parallel loop.
        "OMP_WAIT_POLICY": None,
    }


def _check_products() -> None:
    """A kernel that was forced on a library may not have been tested on this CPU."""
    x, y = np.random.default_rng(0).standard_normal((2, 301, 203), np.float32)
    exact = np.einsum("ik,jk->ij", x, y, dtype=np.float64)  # It does not call BLAS.
    products = {
        "NumPy": x @ y.T,
        "SciPy": scipy.linalg.blas.sgemm(1, x, y.T),
        "Faiss": faiss.pairwise_distances(x, y, faiss.METRIC_INNER_PRODUCT),
        "PyTorch": (torch.from_numpy(x) @ torch.from_numpy(y).T).numpy(),
    }
    for library, product in products.items():
        if not np.allclose(product, exact, atol=1e-3):
            sys.exit(f"The matrix product of {library} is wrong with the kernel that it was given.")


def select(instruction_set: str) -> None:
    """Libraries choose their kernels as they load, so this may start the program again."""
    variables = _variables(instruction_set)
    if any(os.environ.get(name) != value for name, value in variables.items()):
        merged = {**os.environ, **variables}
        environment = {name: value for name, value in merged.items() if value is not None}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
    calipers.set_instruction_set(instruction_set)
    _check_products()


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else 'Unnamed CPU'}, {calipers.get_instruction_set()}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )


def describe_peers() -> str:
    numpy = _numpy_features()
    blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    torch_blas = blas[1].upper() if blas else "unknown"
    if limit := os.environ.get("MKL_ENABLE_INSTRUCTIONS"):
        torch_blas += f" up to {limit}"
    kernels = [
        f"ATen: {torch.backends.cpu.get_cpu_capability()}",
        f"PyTorch's BLAS: {torch_blas}",
        f"NumPy {np.__version__}: {(numpy['baseline'] + numpy.get('found', []))[-1]}",
        f"Faiss {faiss.__version__}: {faiss.get_compile_options().split()[-1]}",
    ]
    kernels += sorted(
        f"{pool['internal_api']} {pool['version']} in {Path(pool['filepath']).parent.name}: "
        f"{pool.get('architecture', 'its own choice')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    return "\n".join(f"- {kernel}" for kernel in kernels)
