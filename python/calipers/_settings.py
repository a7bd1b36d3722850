"""Process-wide settings. None of them changes what is promised of a result."""

from . import _native


def set_num_threads(n: int) -> None:
    """Set the threads of NumPy calls; tensors use PyTorch's threads.

    0, the default, means the cores that the calling thread may use, up to `OMP_NUM_THREADS`.
    """
    _native.set_num_threads(n)


def get_num_threads() -> int:
    """The number of threads that a large NumPy call uses."""
    return _native.num_threads()


def backends() -> list[str]:
    """The types of device that this build has kernels for."""
    return ["cpu", "cuda"] if _native.has_cuda() else ["cpu"]


def instruction_sets() -> list[str]:
    """The instruction sets that this machine can run, best first."""
    return _native.supported_instruction_sets()


def set_instruction_set(name: str) -> None:
    """Use another of `instruction_sets()`, to test it or to match another machine's bits."""
    _native.set_instruction_set(name)


def get_instruction_set() -> str:
    """The instruction set in use."""
    return _native.instruction_set()
