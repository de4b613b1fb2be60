"""What users may give as a seed."""

import secrets
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, holds_jax, jax

Seed = int | np.integer[Any] | Array | np.random.Generator | np.random.RandomState
RandomState = Seed | None  # as in scikit-learn, where None asks for fresh draws

_BITS = 53  # of a drawn seed; a JSON reader that holds every number as a float still keeps these


def as_integer(seed: Seed, name: str = "seed") -> int:
    """Returns the seed as a non-negative integer.

    A JAX key counts as its words, so `key(5)` is 5. A NumPy generator gives its next draw.
    """
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        return int.from_bytes(seed.bytes(8)) >> (64 - _BITS)
    value: Any = seed
    in_jax = holds_jax(value)
    if in_jax and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if in_jax or isinstance(value, np.ndarray | np.integer):
        value = np.asarray(value)
        if value.dtype == np.uint32 and value.shape in ((1,), (2,), (4,)):
            return int.from_bytes(value.astype(">u4").tobytes())
        value = value.item() if value.ndim == 0 else value
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError(
            f"{name} must be a non-negative integer, a NumPy generator or one JAX key; got {seed!r:.60}"
        )
    return value


def or_fresh(seed: RandomState, name: str = "seed") -> int:
    """Returns `as_integer`, or for None a seed from the operating system, which no forked process shares."""
    return secrets.randbits(_BITS) if seed is None else as_integer(seed, name)


def from_random_state(random_state: RandomState) -> int:
    return or_fresh(random_state, "random_state")
