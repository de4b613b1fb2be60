"""The two shapes in which work is handed to a device. They share their formulas and their random bits.

The CPU plan loops over small arrays that stay in the cache, for as many steps as the data need. The GPU plan
takes wide arrays through a few kernels, and fixes the length of every inner loop when it compiles, since a GPU
asks the host before each step of any other loop.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from jaxwgks.base.lazy import jax

VARIABLE = "JAXWGKS_PLAN"

_LARGEST_TILE = 2**24  # values in one array: 64 for each thread that an H100 runs at once
_SMALLEST_TILE = 2**16  # a device with no room for this will refuse the work itself
_BYTES_A_VALUE = 128  # a program holds at most 16 float64 arrays of a tile's size, which `bench plan` checks


class Plan(NamedTuple):
    wide: bool  # whether this is the GPU plan
    on_cpu: bool  # where it runs; a CPU stores operands that a GPU fuses away, so it takes smaller tiles
    room: int = _LARGEST_TILE  # the values in one array that an accelerator's free memory allows

    @property
    def name(self) -> str:
        return "gpu" if self.wide else "cpu"

    @property
    def tile_values(self) -> int:
        """The values in one array of a tile. On a CPU a few such arrays fit in the caches."""
        return (2**18 if self.wide else 2**14) if self.on_cpu else self.room


_scoped: ContextVar[Plan | None] = ContextVar("plan", default=None)


def forced() -> str | None:
    name = os.environ.get(VARIABLE, "").strip().lower() or None
    if name not in (None, "cpu", "gpu"):
        raise ValueError(f"{VARIABLE} must be cpu or gpu, or unset; got {name!r}")
    return name


def for_platform(platform: str, free_bytes: float | None = None) -> Plan:
    """Returns the plan for a platform. Its tiles shrink, by powers of two, to fit in `free_bytes`."""
    room = _LARGEST_TILE
    while free_bytes is not None and room > _SMALLEST_TILE and room * _BYTES_A_VALUE > free_bytes:
        room //= 2
    return Plan((forced() or platform) != "cpu", platform == "cpu", room)


def free_bytes(device: Any) -> float | None:
    """Returns an accelerator's free memory, or None if it does not say. The asynchronous allocator says 0."""
    stats = device.memory_stats() or {}
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats.get("bytes_limit") else None


def device() -> Any:
    """Returns the device on which this process runs whatever is not shared among devices."""
    chosen = getattr(jax.config, "jax_default_device", None)
    return jax.local_devices(backend=chosen)[0] if chosen is None or isinstance(chosen, str) else chosen


def for_device() -> Plan:
    """Returns the plan for JAX's default device."""
    chosen = device()
    if chosen.platform == "cpu":
        return for_platform("cpu")
    if jax.process_count() == 1:
        return for_platform(chosen.platform, free_bytes(chosen))
    # All hosts must compile one program, so they go by the size of a card and not by what each has in use.
    return for_platform(chosen.platform, (chosen.memory_stats() or {}).get("bytes_limit", 0) / 2 or None)


def scoped() -> Plan | None:
    return _scoped.get()


def current() -> Plan:
    """Returns the plan of the enclosing `using`, or else that of JAX's default device."""
    return scoped() or for_device()


@contextmanager
def using(plan: Plan | None) -> Iterator[None]:
    token = _scoped.set(plan)
    try:
        yield
    finally:
        _scoped.reset(token)
