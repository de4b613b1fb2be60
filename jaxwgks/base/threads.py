"""Keeps small matrix and OpenMP work on one thread.

The threads of BLAS and OpenMP spin while they wait for each other. Where another process holds one of the cores, each
small call then waits for a time slice, and thousands of such calls take many times as long as they do on one thread.
"""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@functools.lru_cache(maxsize=1)
def _pools(imported_modules: int) -> tuple[Any, Any]:
    """Returns the loaded BLAS and OpenMP libraries. The search takes milliseconds, so only an import repeats it."""
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController()
    return controller.select(user_api="blas"), controller.select(user_api="openmp")


class _SharedLimit:
    """BLAS has one limit for the whole process, so only the last thread to leave may restore it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._limits: dict[Any, Any] = {}

    @contextmanager
    def on(self, pools: Any) -> Iterator[None]:
        with self._lock:
            if pools not in self._limits:
                self._limits[pools] = pools.limit(limits=1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._limits and not self._users:
                    self._limits.popitem()[1].restore_original_limits()


_BLAS_LIMIT = _SharedLimit()


@contextmanager
def one_thread() -> Iterator[None]:
    """Runs a block, or a decorated function, with BLAS and OpenMP on one thread, and then restores their limits.

    It reaches only the libraries that are already loaded, so import SciPy's or scikit-learn's modules first.
    """
    blas, openmp = _pools(len(sys.modules))
    with _BLAS_LIMIT.on(blas), openmp.limit(limits=1):
        yield
