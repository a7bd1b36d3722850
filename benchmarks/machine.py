"""Compiles probes.cc, and measures the hardware's limits with it."""

import ctypes
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import torch

import calipers
from calipers import _native


@cache
def probes() -> ctypes.CDLL:
    installed = Path(_native.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/probes.so"
        # A run that is held to AVX2 is judged by the peak of AVX2.
        march = "x86-64-v3" if calipers.get_instruction_set() == "avx2" else "native"
        flags = ["-std=c++23", "-O2", f"-march={march}", "-ffp-contract=fast", "-shared", "-fPIC"]
        paths = [f"-I{installed}/include", f"-L{installed}/lib", "-l:libcalipers.so.0"]
        source = str(Path(__file__).with_name("probes.cc"))
        subprocess.run(["c++", *flags, source, *paths, "-o", library], check=True)
        loaded = ctypes.CDLL(library)
    loaded.multiply_adds.restype = ctypes.c_double
    return loaded


def best_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeats))


@cache
def multiply_adds_per_second(threads: int) -> float:
    """In float32."""

    def spin(rounds: int) -> float:
        sink = ctypes.pointer(ctypes.c_float())
        return float(probes().multiply_adds(ctypes.c_int64(rounds), ctypes.c_float(0.5), sink))

    rounds = [10**7] * threads
    with ThreadPoolExecutor(threads) as pool:
        return sum(map(spin, rounds)) / best_seconds(lambda: list(pool.map(spin, rounds)))


@cache
def copied_bytes_per_second(threads: int) -> float:
    """Read and written, out of cache. PyTorch must be set to that many threads."""
    source, target = torch.ones(2, 2**25)
    return 2 * int(source.nbytes) / best_seconds(partial(target.copy_, source))
