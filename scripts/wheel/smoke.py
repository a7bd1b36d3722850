"""Checks that an installed wheel starts at once, and crosses each boundary between it and torch."""

import os
import platform
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

MOST_SECONDS = 0.5


@contextmanager
def raises(kind: type[BaseException], words: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{kind.__name__} was not raised")


assert not any(map(shutil.which, ("c++", "g++", "clang++")))
assert not os.access(Path.home(), os.W_OK)

start = time.perf_counter()
import calipers  # noqa: E402

imported = time.perf_counter()
calipers.enable()
seconds = time.perf_counter() - imported
print(
    f"torch {torch.__version__}, Python {platform.python_version()}, glibc "
    f"{platform.libc_ver()[1]}: import {imported - start:.2f} s, enable() {seconds:.2f} s"
)

# Stock's distances are wrong here, and it has no second derivative.
x = (30000 + torch.arange(30.0).unsqueeze(1)).requires_grad_()
distances = torch.cdist(x, x)
assert distances[0].tolist() == list(range(30))
(slope,) = torch.autograd.grad(distances.square().sum(), x, create_graph=True)
(curvature,) = torch.autograd.grad(slope[0, 0], x)
torch.testing.assert_close(curvature[:2, 0], torch.tensor([116.0, -4.0]))
assert torch.func.grad(lambda points: torch.pdist(points).sum())(x)[0] == -29
assert calipers.knn(x, k=2).distances.tolist() == [[0, 1]] * 30
assert calipers.stats()["cdist"]["served"] > 0

# Errors of the adapter, of the library and of Python each unwind through torch.
with raises(RuntimeError, "columns"):
    torch.cdist(torch.ones(2, 3), torch.ones(2, 4))
with raises(RuntimeError, "ZeroDivisionError"):
    torch.div(torch.tensor([1]), torch.tensor([0]), rounding_mode="floor")
endless = torch.ones(1).expand(300, 10**8)
signal.signal(signal.SIGALRM, signal.default_int_handler)
with raises(KeyboardInterrupt):
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    calipers.cdist(endless, endless, 1.7)

assert seconds < MOST_SECONDS
