"""NumPyro, Distrax and TensorFlow Probability distributions, known by their methods and never imported."""

import copy
import math
from functools import partial
from types import MethodType
from typing import Any

from jaxwgks.base.lazy import Array, jax, jnp


def is_distribution(value: Any) -> bool:
    names = ("sample", "log_prob", "event_shape", "batch_shape")
    return not isinstance(value, type) and all(hasattr(value, name) for name in names)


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


def unbound(value: Any) -> Any:
    """Returns a copy in which JAX can see every parameter.

    Distrax's bijectors keep bound methods of other bijectors, whose arrays its pytrees would file as static.
    """
    if type(value) in (list, tuple):
        return type(value)(map(unbound, value))
    if isinstance(value, MethodType) and _is_distrax(value.__self__):
        return jax.tree_util.Partial(value.__func__, unbound(value.__self__))
    if not _is_distrax(value):
        return value
    other = copy.copy(value)
    vars(other).update({name: unbound(part) for name, part in vars(value).items()})
    return other


def _is_distrax(value: Any) -> bool:
    return any(base.__module__.startswith("distrax") for base in type(value).__mro__)


def sample(key: Array, shape: tuple[int, ...], *, distribution: Any) -> Array:
    shape = shape if dimension(distribution) is None else shape[:-1]
    if hasattr(distribution, "arg_constraints"):  # NumPyro
        return distribution.sample(key, shape)
    return distribution.sample(seed=key, sample_shape=shape)


def log_prob(x: Array, *, distribution: Any) -> Array:
    """-inf outside the support, where the libraries give NaN or even finite values."""
    value = _masked(distribution).log_prob(x)
    return value.sum(-1) if dimension(distribution) is None else value


def _masked(value: Any) -> Any:
    """Returns a copy that is -inf outside its support, and so is each distribution that it transforms, mixes or
    wraps.

    An outer one may report the whole line where an inner one is bounded.
    """
    if type(value) in (list, tuple):
        return type(value)(map(_masked, value))
    if not is_distribution(value):
        return value
    inner = copy.copy(value)
    vars(inner).update({name: _masked(part) for name, part in vars(value).items()})
    outer = copy.copy(inner)
    vars(outer)["log_prob"] = partial(_inside, inner)
    return outer


def _inside(distribution: Any, x: Array, *arguments: Any, **keywords: Any) -> Array:
    value = distribution.log_prob(x, *arguments, **keywords)
    inside = ~jnp.isnan(value)
    if type(distribution).__name__ == "VonMises":  # its formula repeats for ever, but its samples do not
        inside &= jnp.abs(x) <= math.pi
    elif hasattr(distribution, "arg_constraints"):
        inside &= distribution.support(x)
    elif hasattr(distribution, "experimental_default_event_space_bijector") and (
        bijector := distribution.experimental_default_event_space_bijector()
    ):
        outside = jnp.isnan(bijector.inverse(x))
        inside &= ~(outside.any(-1) if outside.ndim > value.ndim else outside)
    return jnp.where(inside, value, -jnp.inf)
