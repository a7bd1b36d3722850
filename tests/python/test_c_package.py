"""The C library that the wheel carries, as a C or C++ project finds it."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from support import ROOT, run

import calipers

STRICT = "-Wall -Wextra -Wpedantic -Werror"


def folder(option):
    return Path(run(sys.executable, "-m", "calipers", option).stdout.strip())


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_an_example_builds_with_cmake_and_checks_its_results(language, tmp_path):
    package = f"-Dcalipers_DIR={folder('--cmake-dir')}"
    source = ROOT / "examples" / language
    run("cmake", "-S", source, "-B", tmp_path, package, CFLAGS=STRICT, CXXFLAGS=STRICT)
    run("cmake", "--build", tmp_path)
    run("ctest", "--test-dir", tmp_path, "--no-tests=error", "--output-on-failure")


def test_the_c_example_builds_with_pkg_config(tmp_path):
    def query(*options):
        path = folder("--pkg-config-dir")
        return shlex.split(run("pkg-config", *options, "calipers", PKG_CONFIG_PATH=path).stdout)

    assert query("--modversion") == [calipers.__version__]
    program = tmp_path / "distances"
    source = ROOT / "examples/c/distances.c"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    run(*compiler, "-std=c99", *STRICT.split(), source, *query("--cflags", "--libs"), "-o", program)
    assert run(program, LD_LIBRARY_PATH=query("--variable=libdir")[0]).stdout.count("ok: ") == 3


def test_the_library_is_versioned_and_exports_just_the_c_api():
    library = folder("--pkg-config-dir").parent / "libcalipers.so.0"
    assert "soname: [libcalipers.so.0]" in run("readelf", "--dynamic", library).stdout
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).stdout
    header = (ROOT / "include/calipers/calipers.h").read_text()
    assert set(exported.split()) == set(re.findall(r"^CALIPERS_API .*?(\w+)\(", header, re.M))
