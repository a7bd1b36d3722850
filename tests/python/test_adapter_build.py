"""The adapter's first build. The compiler is a stand-in that copies the real adapter."""

import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
import torch
from support import environment, run_python

from calipers._torch import build

START = "import torch, calipers; assert calipers.pdist(torch.eye(2), 1).item() == 2"


class Compiler:
    """Writes half a file, and the rest once `hold` is gone."""

    def __init__(self, folder):
        self.hold, self._log, script = folder / "hold", folder / "log", folder / "compiler"
        script.write_text(
            "#!/bin/sh\n"
            "for output; do :; done\n"
            'exec >"$output"\n'
            f"real={shlex.quote(str(build.adapter_library()))}\n"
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

    def start_user(self, code=START):
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, env=environment(**self.variables), stdout=subprocess.PIPE)


@pytest.fixture
def compiler(tmp_path):
    stand_in = Compiler(tmp_path)
    yield stand_in
    stand_in.hold.unlink(missing_ok=True)


@pytest.fixture
def in_this_process(compiler, monkeypatch):
    for name, value in compiler.variables.items():
        monkeypatch.setenv(name, str(value))


def test_two_processes_that_start_at_once_build_once(compiler):
    compiler.hold.touch()
    users = [compiler.start_user(f"import torch; print(flush=True); {START}") for _ in range(2)]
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
    run_python(START, **compiler.variables)
    assert compiler.runs() == 2
    assert not list(compiler.cache.glob("*partial*"))


@pytest.mark.usefixtures("in_this_process")
def test_each_torch_gets_its_own_build(compiler, monkeypatch):
    libraries = {build.adapter_library(), build.adapter_library()}
    monkeypatch.setattr(torch.version, "git_version", "a rebuild")
    libraries.add(build.adapter_library())
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("9.0.0"))
    libraries.add(build.adapter_library())
    assert len(libraries) == compiler.runs() == 3


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CXX", "no-such-compiler", r"found no 'no-such-compiler'.*GCC 16"),
        ("CXX", "sh -c 'echo Python.h is missing >&2; false'", r"(?s)is missing.*python3-dev"),
        ("CALIPERS_CACHE_DIR", "/dev/null/cache", "writable folder in CALIPERS_CACHE_DIR"),
    ],
)
def test_a_failure_says_what_to_do(compiler, monkeypatch, variable, value, message):
    with monkeypatch.context() as broken:
        broken.setenv(variable, value)
        with pytest.raises(ImportError, match=message):
            build.adapter_library()
    assert build.adapter_library().exists()


def test_an_old_torch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    with pytest.raises(ImportError, match=r"needs torch 2\.11 or later, not 2\.9\.1"):
        build.adapter_library()


def test_a_later_start_needs_no_compiler_and_loads_little():
    build.adapter_library()
    heavy = "import sys; assert not {'torch._dynamo', 'sympy', 'setuptools'} & set(sys.modules)"
    assert run_python(f"{START}; calipers.enable(); {heavy}", CXX="none", PATH="").stderr == ""
