"""Beside a GPU that it cannot use, a default build goes on and says why. The tools are fakes."""

import os
import sys

import pytest
from support import ROOT, run

import calipers

PROJECT = f"""
cmake_minimum_required(VERSION 4.4)
project(user LANGUAGES C)
include({ROOT}/cmake/Cuda.cmake)
file(WRITE ${{PROJECT_BINARY_DIR}}/outcome "${{CALIPERS_CUDA}}|${{cuda_obstacle}}")
"""


def write_program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def write_toolkit(folder, version):
    """Its nvcc knows its version, and refuses to compile."""
    for name in ("bin/nvcc", "include/cuda_runtime.h", "lib/libcudart.so"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).touch()
    write_program(
        folder / "bin/nvcc",
        f'[ "$1" = --version ] && echo "Cuda compilation tools, release {version}, V{version}.1" '
        "&& exit\nexit 1",
    )


@pytest.mark.parametrize(
    ("cards", "toolkit", "reason"),
    [
        ("7.5", "13.0", "compute capability is 7.5"),
        ("9.0", "12.4", "no CUDA toolkit of version 12.6"),
        ("9.0", "13.0", "CUDA 13.0.1 could not build a small kernel"),
        ("Driver/library version mismatch", "13.0", "no GPU: Driver/library version mismatch"),
    ],
)
def test_an_obstacle_is_reported_and_fails_nothing(tmp_path, cards, toolkit, reason):
    cuda = tmp_path / "cuda"
    write_toolkit(cuda, toolkit)
    write_program(cuda / "bin/nvidia-smi", f"echo {cards}")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    configure = ("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCUDAToolkit_ROOT={cuda}")
    warnings = run(*configure, PATH=f"{cuda / 'bin'}:{os.environ['PATH']}").stderr
    chosen, _, obstacle = (tmp_path / "build/outcome").read_text().partition("|")
    assert not chosen and reason in obstacle
    assert reason in " ".join(warnings.split())


def test_the_package_says_why_it_lacks_the_kernels():
    description = run(sys.executable, "-m", "calipers").stdout
    assert ("built without CUDA: " in description) == ("cuda" not in calipers.backends())
