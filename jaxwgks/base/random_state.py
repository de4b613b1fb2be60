"""scikit-learn's `random_state` argument, as one of our seeds."""

import secrets

import numpy as np

from jaxwgks.base import seeds

RandomState = seeds.Seed | np.random.Generator | np.random.RandomState | None

# A JSON reader that holds every number as a float still keeps a seed of this size.
_BITS = 53


def from_random_state(random_state: RandomState) -> int:
    """An integer or a JAX key as it is, fresh entropy for None, and the next draw of a NumPy generator."""
    if random_state is None:
        return secrets.randbits(_BITS)
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8)) >> (64 - _BITS)
    try:
        return seeds.as_integer(random_state)
    except ValueError:
        raise ValueError(
            "random_state must be None, a non-negative integer, a NumPy Generator or RandomState, or one "
            f"JAX key; got {random_state!r:.60}"
        ) from None
