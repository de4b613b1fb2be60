"""NumPyro, Distrax and TensorFlow Probability distributions, known by their methods and never imported."""

from typing import Any

import jax.numpy as jnp
from jax import Array


def is_distribution(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("sample", "log_prob", "event_shape", "batch_shape"))


def dimension(distribution: Any) -> int | None:
    """None for a scalar distribution, which stands for independent coordinates."""
    batch, event = tuple(distribution.batch_shape), tuple(distribution.event_shape)
    if batch:
        raise ValueError(
            f"the distribution has batch_shape {batch}, so it gives one log-density for each coordinate; "
            "wrap it in Independent(distribution, 1), or call .to_event(1)"
        )
    if len(event) > 1:
        raise ValueError(f"the distribution has event_shape {event}; a density needs scalars or vectors")
    return int(event[0]) if event else None


def sample(key: Array, shape: tuple[int, ...], *, distribution: Any) -> Array:
    shape = shape if dimension(distribution) is None else shape[:-1]
    if hasattr(distribution, "arg_constraints"):  # NumPyro
        return distribution.sample(key, shape)
    return distribution.sample(seed=key, sample_shape=shape)


def log_prob(x: Array, *, distribution: Any) -> Array:
    """-inf outside the support, where the libraries give NaN or even finite values."""
    value = distribution.log_prob(x)
    inside = ~jnp.isnan(value)
    if hasattr(distribution, "arg_constraints"):
        inside &= distribution.support(x)
    elif hasattr(distribution, "experimental_default_event_space_bijector"):
        unconstrained = jnp.isnan(distribution.experimental_default_event_space_bijector().inverse(x))
        inside &= ~(unconstrained.any(-1) if unconstrained.ndim > value.ndim else unconstrained)
    value = jnp.where(inside, value, -jnp.inf)
    return value.sum(-1) if dimension(distribution) is None else value
