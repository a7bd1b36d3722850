from contextlib import nullcontext

import pytest
import torch

import calipers


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=12, help="how many seeds each property test gets")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU and a build with CUDA")
    config.addinivalue_line("markers", "cuda_kernels: needs arrays to go to the CUDA kernels")
    config.addinivalue_line("markers", "cpu_kernels: checks what the CUDA kernels do not promise")


def pytest_collection_modifyitems(config, items):
    available = {
        "gpu": "cuda" in calipers.backends() and torch.cuda.is_available(),
        "cuda_kernels": calipers.instruction_sets() == ["cuda"],
    }

    def can_run(item):
        return all(available.get(marker.name, True) for marker in item.iter_markers())

    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))


@pytest.fixture(params=calipers.instruction_sets())
def instruction_set(request):
    """Repeats a test for each instruction set of this machine."""
    calipers.set_instruction_set(request.param)
    yield request.param
    calipers.set_instruction_set(calipers.instruction_sets()[0])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Repeats a test with each device as PyTorch's default."""
    with nullcontext() if request.param == "cpu" else torch.device(request.param):
        yield request.param


@pytest.fixture
def plugin():
    with calipers.enabled():
        yield
