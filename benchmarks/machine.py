"""The hardware's limits, measured now, and the C API as a C program would call it."""

import ctypes
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

import calipers
from calipers import _native

_DTYPES = {torch.float16: 9, torch.bfloat16: 10, torch.float32: 11, torch.float64: 12}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("dtype", "device_type", "device_index", "rank")),
        *((name, ctypes.c_int64 * 16) for name in ("shape", "strides")),
    )


@cache
def _probes() -> ctypes.CDLL:
    installed = Path(_native.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/probes.so"
        # A run that is held to AVX2 is judged by the peak of AVX2.
        march = "x86-64-v3" if calipers.get_instruction_set() == "avx2" else "native"
        flags = ["-std=c++23", "-O2", f"-march={march}", "-ffp-contract=fast", "-shared", "-fPIC"]
        paths = [f"-I{installed}/include", f"-L{installed}/lib", "-l:libcalipers.so.0"]
        source = str(Path(__file__).with_name("probes.cc"))
        subprocess.run(["c++", *flags, source, *paths, "-o", library], check=True)
        probes = ctypes.CDLL(library)
    probes.multiply_adds.restype = ctypes.c_double
    return probes


def best_seconds(call: Callable[[], object], repeats: int = 5) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeats))


@cache
def multiply_adds_per_second(threads: int) -> float:
    """In float32."""

    def spin(rounds: int) -> float:
        sink = ctypes.pointer(ctypes.c_float())
        return float(_probes().multiply_adds(ctypes.c_int64(rounds), ctypes.c_float(0.5), sink))

    rounds = [10**7] * threads
    with ThreadPoolExecutor(threads) as pool:
        return sum(map(spin, rounds)) / best_seconds(lambda: list(pool.map(spin, rounds)))


@cache
def copied_bytes_per_second(threads: int) -> float:
    """Read and written, out of cache. PyTorch must be set to that many threads."""
    source, target = torch.ones(2, 2**25)
    return 2 * int(source.nbytes) / best_seconds(partial(target.copy_, source))


def c_call(x: Tensor, y: Tensor | None, p: float, *results: Tensor | None) -> Callable[[], object]:
    """cdist into `results[0]`; with a gradient and two more results, its backward too."""

    def describe(tensor: Tensor | None) -> object:
        if tensor is None:
            return None
        fields = (tensor.data_ptr(), _DTYPES[tensor.dtype], 0, 0, tensor.dim())
        return ctypes.pointer(_Tensor(*fields, tuple(tensor.shape), tensor.stride()))

    others = map(describe, (*results, None, None, None)[:4])
    return partial(_probes().distances, describe(x), describe(y), ctypes.c_double(p), *others)
