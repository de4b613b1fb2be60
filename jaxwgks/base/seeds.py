"""Seeds, and the separate random streams that each one names."""

import hashlib
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

Seed = int | np.integer[Any] | jax.Array


def as_integer(seed: Seed) -> int:
    """The seed as a non-negative integer. A JAX key counts as its words, so `key(5)` is 5."""
    value: Any = seed
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, jax.Array | np.ndarray | np.integer):
        value = np.asarray(value)
        if value.dtype == np.uint32 and value.shape in ((1,), (2,), (4,)):
            return int.from_bytes(value.astype(">u4").tobytes())
        value = value.item() if value.ndim == 0 else value
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError(f"seed must be a non-negative integer or one JAX key; got {seed!r:.60}")
    return value


def stream(seed: int, purpose: str) -> NDArray[np.uint32]:
    """The two key words of a seed's stream. Different purposes are independent, even for equal seeds."""
    digest = hashlib.sha256(f"{purpose}:{seed:x}".encode()).digest()
    return np.frombuffer(digest[:8], "<u4").astype(np.uint32)
