"""How the adapter is found or built. The compiler is a stand-in that copies the real adapter."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import environment, run, run_python

from calipers._adapter_recipe import adapter_name
from calipers._torch import build

START = "import torch, calipers; assert calipers.pdist(torch.eye(2), 1).item() == 2"
# A wheel has no adapter for this build.
FIRST_START = f"import torch; torch.version.git_version = 'unreleased'; {START}"
(REAL,) = (path for path in torch.ops.loaded_libraries if "adapter-torch" in path)


class Compiler:
    """Writes half a file, and the rest once `hold` is gone."""

    def __init__(self, folder):
        self.hold, self._log, script = folder / "hold", folder / "log", folder / "compiler"
        script.write_text(
            "#!/bin/sh\n"
            "for output; do :; done\n"
            'exec >"$output"\n'
            f"real={shlex.quote(REAL)}\n"
            'head -c 4096 "$real"\n'
            f"echo started >>{self._log}\n"
            f"while [ -e {self.hold} ]; do sleep 0.05; done\n"
            'tail -c +4097 "$real"\n'
        )
        script.chmod(0o755)
        self._log.touch()
        self.cache = folder / "cache"
        self.variables = {"CXX": script, "CALIPERS_CACHE_DIR": self.cache}

    def runs(self):
        return self._log.read_text().count("started")

    def await_run(self, process):
        while self.runs() == 0:
            assert process.poll() is None
            time.sleep(0.05)

    def start_user(self, code=FIRST_START):
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, env=environment(**self.variables), stdout=subprocess.PIPE)


@pytest.fixture
def compiler(tmp_path):
    stand_in = Compiler(tmp_path)
    yield stand_in
    stand_in.hold.unlink(missing_ok=True)


@pytest.fixture
def loaded(compiler, monkeypatch, tmp_path):
    """Lets this process start again, and lists what it loads. It can hold only one real adapter."""
    libraries = []

    def load(path):
        if path.read_bytes() != Path(REAL).read_bytes():
            raise OSError("wrong ELF class")
        libraries.append(path)

    for name, value in compiler.variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(torch.ops, "load_library", load)
    monkeypatch.setattr(build, "PREBUILT_ADAPTERS", tmp_path)
    return libraries


@pytest.fixture
def prebuilt(tmp_path):
    path = tmp_path / f"{adapter_name(Path(torch.__file__).parent, vars(torch.version))}.so"
    path.symlink_to(REAL)
    return path


def pretend_version(monkeypatch, version):
    monkeypatch.setattr(torch.version, "__version__", version)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))


def test_two_processes_that_start_at_once_build_once(compiler):
    compiler.hold.touch()
    code = f"import torch; print(flush=True); {FIRST_START}"
    users = [compiler.start_user(code) for _ in range(2)]
    for user in users:
        user.stdout.readline()
    compiler.await_run(users[0])
    time.sleep(0.5)  # For the other to reach the lock.
    compiler.hold.unlink()
    for user in users:
        user.communicate(timeout=300)
        assert user.returncode == 0
    assert compiler.runs() == 1


def test_a_build_that_is_killed_leaves_nothing_in_the_way(compiler):
    compiler.hold.touch()
    with compiler.start_user() as user:
        compiler.await_run(user)
        os.kill(user.pid, signal.SIGKILL)
    assert not list(compiler.cache.glob("*.so"))
    compiler.hold.unlink()  # Its compiler lives on, and finishes.
    run_python(FIRST_START, **compiler.variables)
    assert compiler.runs() == 2
    assert not list(compiler.cache.glob("*partial*"))


def test_a_cached_adapter_that_does_not_load_is_rebuilt(compiler, loaded, monkeypatch):
    monkeypatch.setattr(torch.version, "git_version", "unreleased")
    build.load_adapter()
    foreign = bytearray(loaded[0].read_bytes())
    foreign[18:20] = (22).to_bytes(2, "little")  # The ELF header now names IBM Z.
    loaded[0].write_bytes(foreign)
    run_python(FIRST_START, **compiler.variables)
    assert compiler.runs() == 2


def test_each_torch_and_system_gets_its_own_build(compiler, loaded, monkeypatch):
    build.load_adapter()
    build.load_adapter()
    monkeypatch.setattr(torch.version, "git_version", "a rebuild")
    build.load_adapter()
    pretend_version(monkeypatch, "9.0.0")
    build.load_adapter()
    monkeypatch.setattr(build.platform, "libc_ver", lambda: ("glibc", "9.0"))
    build.load_adapter()
    assert len(set(loaded)) == compiler.runs() == 4


@pytest.mark.parametrize("variant", ["", "+cpu", "+cu130"])
def test_a_prebuilt_adapter_serves_the_variants_of_its_release(
    compiler, loaded, prebuilt, monkeypatch, variant
):
    pretend_version(monkeypatch, torch.__version__.partition("+")[0] + variant)
    build.load_adapter()
    assert loaded == [prebuilt] and not compiler.cache.exists()


@pytest.mark.parametrize(
    ("name", "value"), [("git_version", "Unknown"), ("debug", True), ("__version__", "9.0.0")]
)
@pytest.mark.usefixtures("prebuilt")
def test_a_prebuilt_adapter_serves_no_other_build(compiler, loaded, monkeypatch, name, value):
    monkeypatch.setattr(torch.version, name, value)
    build.load_adapter()
    assert loaded[0].parent == compiler.cache


def test_the_options_of_a_build_are_part_of_its_name(tmp_path):
    header = tmp_path / "include/torch/headeronly/macros/cmake_macros.h"
    header.parent.mkdir(parents=True)
    names = set()
    for options in ("", "#define C10_USE_GLOG"):
        header.write_text(options)
        names.add(adapter_name(tmp_path, vars(torch.version)))
    assert len(names) == 2


@pytest.mark.usefixtures("loaded")
def test_torch_says_where_its_headers_are(monkeypatch):
    monkeypatch.setattr("torch.utils.cpp_extension.include_paths", lambda: ["/elsewhere"])
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(ImportError, match="-isystem/elsewhere"):
        build.load_adapter()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CXX", "no-such-compiler", r"found no 'no-such-compiler'.*GCC 16"),
        ("CXX", "sh -c 'echo $0 is too old >&2; false' g++", r"(?s)g\+\+ is too old.*GCC 16"),
        ("CXX", """sh -c 'for last; do :; done; echo >"$last"'""", "not load.*wrong ELF class"),
        ("CALIPERS_CACHE_DIR", "/dev/null/cache", "writable folder in CALIPERS_CACHE_DIR"),
    ],
)
def test_a_failure_says_what_to_do(loaded, monkeypatch, variable, value, message):
    with monkeypatch.context() as broken:
        broken.setenv(variable, value)
        with pytest.raises(ImportError, match=message):
            build.load_adapter()
    build.load_adapter()
    assert len(loaded) == 1


def test_an_old_torch_is_refused(monkeypatch):
    pretend_version(monkeypatch, "2.9.1")
    with pytest.raises(ImportError, match=r"needs torch 2\.11 or later, not 2\.9\.1"):
        build.load_adapter()


def test_the_adapter_uses_nothing_of_cpython():
    imported = run("nm", "--dynamic", "--undefined-only", "--format=just-symbols", REAL).stdout
    assert not re.findall(r"^_?Py\w+|\w*pybind\w*", imported, re.MULTILINE)


def test_a_later_start_needs_no_compiler_and_loads_little():
    heavy = "import sys; assert not {'torch._dynamo', 'sympy', 'setuptools'} & set(sys.modules)"
    assert run_python(f"{START}; calipers.enable(); {heavy}", CXX="none", PATH="").stderr == ""
