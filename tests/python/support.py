"""What the Python tests share."""

import ctypes
import itertools
import os
import re
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import calipers

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@contextmanager
def served(*operators):
    """Asserts that our kernels ran for these operators, and that none of them fell back."""
    before = calipers.stats()
    yield
    after = calipers.stats()
    for name in operators:
        assert after[name]["served"] > before[name]["served"], f"{name} was not served"
        assert after[name]["fell_back"] == before[name]["fell_back"], f"{name} fell back"


# Through the module, this finds the very library that the package has loaded.
LIBRARY = ctypes.CDLL(calipers._native.__file__)
LIBRARY.calipers_way_name.restype = ctypes.c_char_p
LIBRARY.calipers_way_count.restype = ctypes.c_int64


def way_counts():
    """How many pairs have gone each way."""
    names = itertools.takewhile(bool, map(LIBRARY.calipers_way_name, itertools.count()))
    return {name.decode(): LIBRARY.calipers_way_count(index) for index, name in enumerate(names)}


@contextmanager
def took(*ways):
    """Asserts that pairs went each of these ways."""
    before = way_counts()
    yield
    after = way_counts()
    assert [way for way in ways if after[way] == before[way]] == []


@contextmanager
def computed_by_us(expected=True):
    """Asserts that pairs went some way, or that none did."""
    before = way_counts()
    yield
    assert (way_counts() != before) == expected


def taken(*ways):
    """As `took`, for ways that only the CPU's kernels have to take."""
    return took(*(() if calipers.get_instruction_set() == "cuda" else ways))


@contextmanager
def forced(*ways):
    """Makes calls take these ways wherever they can, and no others that they can avoid."""
    assert LIBRARY.calipers_force_route(", ".join(ways).encode()) == 0
    try:
        yield
    finally:
        LIBRARY.calipers_force_route(None)


@contextmanager
def on_route(*ways):
    with forced(*ways), took(*ways):
        yield


def outcome(call, *arguments, **options):
    """The result, or the type of the error."""
    try:
        return call(*arguments, **options)
    except (RuntimeError, TypeError) as error:
        return type(error)


def environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def run(*command, cwd=None, **variables):
    """Runs a command that must succeed, with more environment variables."""
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=600, cwd=cwd, env=environment(**variables)
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def run_python(code, **options):
    """Runs code in a fresh interpreter, and returns the finished process."""
    return run(sys.executable, "-c", textwrap.dedent(code), **options)
