"""What users may give as a seed."""

from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, holds_jax, jax

Seed = int | np.integer[Any] | Array


def as_integer(seed: Seed) -> int:
    """Returns the seed as a non-negative integer. A JAX key counts as its words, so `key(5)` is 5."""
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
        raise ValueError(f"seed must be a non-negative integer or one JAX key; got {seed!r:.60}")
    return value
