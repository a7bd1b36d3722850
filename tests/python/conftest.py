import pytest

import calipers


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=12, help="how many seeds each property test gets")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("seeds")))


@pytest.fixture(params=calipers.instruction_sets())
def instruction_set(request):
    """Repeats a test for each instruction set of this machine."""
    calipers.set_instruction_set(request.param)
    yield request.param
    calipers.set_instruction_set(calipers.instruction_sets()[0])


@pytest.fixture
def plugin():
    with calipers.enabled():
        yield
