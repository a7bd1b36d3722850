"""Shows a bar for each long call. The library reports from the thread that made the call."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from numbers import Real
from typing import Any, TextIO

from . import _native

# The library counts shares of an estimate, so a count or a rate would mean nothing.
_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"

# Each open block has a maker of bars, and the latest one serves.
_makers: list[Callable[..., Any]] = []
_bars_of_threads: dict[int, Any] = {}
# A signal handler may open a block while its thread holds this.
_lock = threading.RLock()


@contextmanager
def progress(*, delay: float = 1.0, file: TextIO | None = None) -> Iterator[None]:
    """Within the block, show a tqdm bar for any call on the CPU that runs over `delay` seconds.

    That holds for all threads. The bars go to `file`, or else to the standard error or the
    notebook, and vanish when their calls end.
    """
    if not isinstance(delay, Real):
        raise TypeError(f"progress: delay is {delay!r}, but must be a number of seconds")
    if not delay >= 0:
        raise ValueError(f"progress: delay is {delay}, but must be non-negative")
    make = partial(
        _bar_class(), total=1, delay=delay, file=file, leave=False, miniters=0, bar_format=_FORMAT
    )
    try:
        with _lock:
            _makers.append(make)
            _native.set_progress_listener(_report)
        yield
    finally:
        with _lock:
            _makers.remove(make)
            if not _makers:
                _native.set_progress_listener(None)
                # Calls that go on in other threads will not report their end.
                while _bars_of_threads:
                    _bars_of_threads.popitem()[1].close()


@cache
def _bar_class() -> Any:
    try:
        from tqdm.auto import tqdm
    except ModuleNotFoundError as error:
        error.add_note("calipers.progress needs tqdm: pip install 'calipers[progress]'")
        raise

    class Bar(tqdm):  # type: ignore[misc]
        def refresh(self, *_: Any, **__: Any) -> None:
            # tqdm would keep its lock if Ctrl-C struck while it draws, and so hang other threads.
            with self.get_lock():
                super().refresh(nolock=True)

    return Bar


def _report(name: str, share: float) -> None:
    thread = threading.get_ident()
    with _lock:
        bar = _bars_of_threads.get(thread)
        if share == 1:
            if bar is not None:
                _bars_of_threads.pop(thread).close()
        elif _makers:
            if bar is None:
                bar = _bars_of_threads[thread] = _makers[-1](desc=f"calipers.{name}", initial=share)
            bar.update(share - bar.n)


# A child must not inherit the lock of a thread that it lacks.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
