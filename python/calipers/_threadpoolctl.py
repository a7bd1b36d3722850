"""Shows the array pool to threadpoolctl, so that `threadpool_limits` limits it too."""

import threadpoolctl

from . import _native

_MAX_THREADS = 1024


class PoolController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "calipers"
    filename_prefixes = ("libcalipers.",)

    def get_num_threads(self) -> int:
        return _native.num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # A limit ends by setting the count that it found. If that is the default, the pool must go
        # on following the affinity.
        _native.set_num_threads(0)
        if num_threads > 0 and num_threads != _native.num_threads():
            _native.set_num_threads(min(num_threads, _MAX_THREADS))

    def get_version(self) -> str:
        return _native.version()


threadpoolctl.register(PoolController)
