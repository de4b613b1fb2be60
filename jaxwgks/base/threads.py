"""Keeps small matrix and OpenMP work on one thread.

The threads of BLAS and OpenMP spin while they wait for each other. Where another process holds one of the cores, each
small call then waits for a time slice, and thousands of such calls take many times as long as they do on one thread.
"""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@functools.lru_cache(maxsize=1)
def _libraries(imported_modules: int) -> Any:
    """Finds the loaded BLAS and OpenMP libraries. The search takes milliseconds, so only an import repeats it."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Runs a block, or a decorated function, with BLAS and OpenMP on one thread, and then restores their limits.

    It reaches only the libraries that are already loaded, so import SciPy's or scikit-learn's modules first.
    """
    libraries = _libraries(len(sys.modules))
    # A library that is already limited is left alone. If another thread did that and leaves first, restoring the
    # limit that was found here would keep the library on one thread for good.
    unlimited = [each["filepath"] for each in libraries.info() if each["num_threads"] != 1]
    with libraries.select(filepath=unlimited).limit(limits=1):
        yield
