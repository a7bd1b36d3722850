"""The C library that the wheel carries, as a C or C++ project finds it."""

import re
import shlex
import sys
from functools import cache
from pathlib import Path

import pytest
from support import PAGES, ROOT, code_blocks, run

import calipers

STRICT = "-Wall -Wextra -Wpedantic -Werror"


@cache
def folder(option):
    return Path(run(sys.executable, "-m", "calipers", option).stdout.strip())


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_an_example_builds_with_cmake_and_checks_its_results(language, tmp_path):
    package = f"-Dcalipers_DIR={folder('--cmake-dir')}"
    source = ROOT / "examples" / language
    run("cmake", "-S", source, "-B", tmp_path, package, CFLAGS=STRICT, CXXFLAGS=STRICT)
    run("cmake", "--build", tmp_path)
    run("ctest", "--test-dir", tmp_path, "--no-tests=error", "--output-on-failure")


def pkg_config(*options):
    path = folder("--pkg-config-dir")
    return shlex.split(run("pkg-config", *options, "calipers", PKG_CONFIG_PATH=path).stdout)


def test_pkg_config_knows_the_version():
    assert pkg_config("--modversion") == [calipers.__version__]


@pytest.mark.parametrize(
    ("language", "compiler", "standard"), [("c", "cc", "c99"), ("cpp", "c++", "c++17")]
)
def test_the_programs_in_the_docs_build_with_pkg_config(language, compiler, standard, tmp_path):
    programs = [code for page in PAGES for code in code_blocks(page, language)]
    assert programs
    source, program = tmp_path / f"main.{language}", tmp_path / "main"
    flags = [f"-std={standard}", *STRICT.split(), *pkg_config("--cflags", "--libs")]
    for code in programs:
        assert "assert(" in code
        source.write_text(code)
        run(compiler, source, *flags, "-o", program)
        run(program, LD_LIBRARY_PATH=pkg_config("--variable=libdir")[0])


def test_the_library_is_versioned_and_exports_just_the_c_api():
    library = folder("--pkg-config-dir").parent / "libcalipers.so.0"
    assert "soname: [libcalipers.so.0]" in run("readelf", "--dynamic", library).stdout
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).stdout
    header = (ROOT / "include/calipers/calipers.h").read_text()
    assert set(exported.split()) == set(re.findall(r"^CALIPERS_API .*?(\w+)\(", header, re.M))
