import pytest

import calipers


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
