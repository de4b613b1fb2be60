"""The two shapes in which work is handed to a device. They share their formulas and their random bits.

The CPU plan loops over small arrays that stay in the cache, for as many steps as the data need. The GPU plan
takes wide arrays through a few kernels, and fixes the length of every inner loop when it compiles, since a GPU
asks the host before each step of any other loop.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from jaxwgks.base.lazy import jax, lax

VARIABLE = "JAXWGKS_PLAN"


class Plan(NamedTuple):
    wide: bool  # whether this is the GPU plan
    on_cpu: bool  # where it runs; a CPU stores operands that a GPU fuses away, so it takes smaller tiles

    @property
    def name(self) -> str:
        return "gpu" if self.wide else "cpu"

    @property
    def tile_values(self) -> int:
        """The size of one array of a tile."""
        return (2**18 if self.wide else 2**14) if self.on_cpu else 2**24


_scoped: ContextVar[Plan | None] = ContextVar("plan", default=None)


def forced() -> str | None:
    name = os.environ.get(VARIABLE, "").strip().lower() or None
    if name not in (None, "cpu", "gpu"):
        raise ValueError(f"{VARIABLE} must be cpu or gpu, or unset; got {name!r}")
    return name


def for_platform(platform: str) -> Plan:
    return Plan((forced() or platform) != "cpu", platform == "cpu")


def scoped() -> Plan | None:
    return _scoped.get()


def current() -> Plan:
    """That of the enclosing `using`, or else that of JAX's default device."""
    chosen = getattr(jax.config, "jax_default_device", None)
    return scoped() or for_platform(getattr(chosen, "platform", chosen) or jax.default_backend())


@contextmanager
def using(plan: Plan) -> Iterator[None]:
    token = _scoped.set(plan)
    try:
        yield
    finally:
        _scoped.reset(token)


def loop(used: Any, slots: int, body: Callable[[Any, Any], Any], state: Any) -> Any:
    """`body` over the first `used` of the padded `slots`. It must be harmless on the padding."""
    return lax.fori_loop(0, slots if current().wide else used, body, state)
