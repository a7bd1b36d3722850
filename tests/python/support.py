"""What the Python tests share."""

import subprocess
import sys
from contextlib import contextmanager

import calipers


@contextmanager
def served(*operators):
    """Asserts that our kernels ran for these operators, and that none of them fell back."""
    before = calipers.stats()
    yield
    after = calipers.stats()
    for name in operators:
        assert after[name]["served"] > before[name]["served"], f"{name} was not served"
        assert after[name]["fell_back"] == before[name]["fell_back"], f"{name} fell back"


def run_python(code, **options):
    """Runs code in a fresh interpreter, and returns the finished process."""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result
