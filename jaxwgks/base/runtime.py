"""The JAX settings and the device that the upper level runs under."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from jaxwgks.base import forks, plans
from jaxwgks.base.lazy import is_loaded, jax
from jaxwgks.base.plans import device as device

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 16  # more would only wait for Python's global lock


@contextmanager
def pinned() -> Iterator[None]:
    """Sets `fixed_settings`, and takes away any mesh of the caller's, for this thread and this block only."""
    with fixed_settings(), jax.set_mesh(None):
        yield


@contextmanager
def fixed_settings() -> Iterator[None]:
    """Sets float64 and fixed generator settings. Unlike `pinned`, it may be entered inside `shard_map`."""
    with (
        jax.core.eval_context(),  # leaves a caller's 32-bit trace, inside which x64 breaks
        jax.enable_x64(True),
        jax.threefry_partitionable(True),
        jax.default_prng_impl("threefry2x32"),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
    ):
        yield


def _chosen() -> Any:
    """What `jax.default_device` set: a device, a platform's name or None."""
    return getattr(jax.config, "jax_default_device", None)


def accelerator_chosen() -> bool:
    """Tells whether the caller named a device other than the CPU. Asking starts nothing."""
    chosen = _chosen() if is_loaded() else None
    return getattr(chosen, "platform", chosen) not in (None, "cpu")


def devices() -> list[Any]:
    """Returns those that share a Monte Carlo run: all of the platform's, on every host, unless the caller named one."""
    chosen = _chosen()
    return jax.devices(chosen) if chosen is None or isinstance(chosen, str) else [chosen]


def device_name(*, shared: bool = False) -> str:
    """Names `device`, or with `shared` the `devices`. Until JAX is imported, NumPy has done all the work."""
    if not is_loaded():
        return "cpu"
    chosen, count = device(), len(devices()) if shared else 1
    name = "cpu" if chosen.platform == "cpu" else f"{chosen.platform} ({chosen.device_kind})"
    return name if count == 1 else f"{count} × {name}"


def on_cpu() -> bool:
    return bool(device().platform == "cpu")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def breadth() -> int:
    """Returns the multiprocessors of the GPUs that share a run, or else its devices. Default caps grow with it."""
    return sum(1 if each.platform == "cpu" else getattr(each, "core_count", 64) for each in devices())


def power_of_two(n: float) -> int:
    """Returns the smallest power of two that is at least n. Padding to one keeps compiled shapes few."""
    return 1 << max(0, int(np.ceil(n)) - 1).bit_length()


def pipeline(work: Callable[[T], R], items: Iterable[T], *, serial: bool = False) -> Iterator[R]:
    """`work` on each item under `pinned`, in order, with a few items in flight.

    XLA runs loops and scatters on one CPU core, so threads are what fills the others. On an accelerator
    the second thread hides the transfers. Work that spans devices must be `serial`, to start in one order on all.
    """
    forks.require_jax()
    chosen, plan = device(), plans.current()
    threads = min(cores(), _MAX_THREADS) if on_cpu() else 2

    def run(item: T) -> R:
        with pinned(), jax.default_device(chosen), plans.using(plan):
            return work(item)

    if serial:  # in this thread, and with the next item asked for only after the last result is used
        yield from map(run, items)
        return
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_slices(
    kernel: Callable[..., Any], size: int, *arrays: Any, advance: Callable[[int], Any] = lambda done: None
) -> Any:
    """`kernel` over the arrays' first axis, `size` entries a call, as a pytree of NumPy arrays.

    `advance` is told how many entries each call has done.
    """
    n = len(arrays[0])

    def work(start: int) -> Any:
        index = np.minimum(np.arange(start, start + size), n - 1)
        results = kernel(*(array[index] for array in arrays))
        return jax.tree.map(lambda result: np.asarray(result)[: n - start], results)

    starts, slices = range(0, n, size), []
    for start, results in zip(starts, pipeline(work, starts), strict=True):
        slices.append(results)
        advance(min(size, n - start))
    return jax.tree.map(lambda *parts: np.concatenate(parts), *slices)
