"""The exact Bayes error of white Gaussians on a simplex, and its inverse."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.checks import chance_margins
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_classes, valid_priors
from jaxwgks.maths import quadrature
from jaxwgks.maths.normal import SQRT2


def log_bayes_error(lam: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None) -> Array:
    """The logarithm of `bayes_error`, right far below the smallest float."""
    return _log_bayes_error(*_arguments(lam, k, priors))


def bayes_error(lam: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None) -> Array:
    """∫ φ(x - λ/√2)·(1 - Φ(x)^(k-1)) dx, or its form for `priors` of shape (k,).

    Differentiable in `lam` and `priors`.
    """
    return jnp.exp(log_bayes_error(lam, k, priors=priors))


def edge_length(error: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None) -> Array:
    """The λ whose Bayes error is `error`, in (0, chance]. Differentiable in `error` and `priors`."""
    return _edge_length(*_arguments(error, k, priors))


def _arguments(x: ArrayLike, k: ArrayLike, priors: ArrayLike | None) -> tuple[Array, Array, Array | None]:
    if priors is None:
        x, k = as_floats(x, k)
        return x, k, None
    x, k, priors = as_floats(x, k, priors)
    if priors.ndim != 1 or priors.size < 2:
        raise ValueError(f"priors must have shape (k,), with k ≥ 2; got {priors.shape}")
    return x, k, priors


def _classes(k: Array, priors: Array | None) -> tuple[Array, Array, Array | None]:
    """Whether the classes are valid, the error by chance, and the priors without their rounding."""
    if priors is None:
        return valid_classes(k), (k - 1) / k, None
    valid = (k == priors.size) & valid_priors(priors)
    priors = priors / priors.sum()
    return valid, priors.at[jnp.argmax(priors)].set(0).sum(), priors


@jax.jit
def _log_bayes_error(lam: Array, k: Array, priors: Array | None) -> Array:
    largest = float(jnp.finfo(lam.dtype).max) ** 0.5 / 8

    def cell(lam: Array, k: Array) -> Array:
        valid, _, weights = _classes(k, priors)
        a = jnp.minimum(lam, largest) / SQRT2
        value = (
            quadrature.log_error(a, k) if weights is None else quadrature.log_error_with_priors(a, weights)
        )
        return nan_unless(valid & (lam >= 0), jnp.where(lam > largest, -jnp.inf, value))

    with jax.numpy_rank_promotion("allow"):
        return jnp.vectorize(cell)(lam, k)


@jax.jit
def _edge_length(error: Array, k: Array, priors: Array | None) -> Array:
    eps = float(jnp.finfo(error.dtype).eps)

    def cell(error: Array, k: Array) -> Array:
        valid, chance, weights = _classes(k, priors)
        low, high = chance_margins(chance, eps)
        valid &= (error > 0) & (error <= high)
        at_chance = error >= low
        # Moves the value into the solver's range and leaves the gradient alone.
        inside = jnp.where(valid, jnp.minimum(error, jnp.minimum(chance, 1 - eps)), 0.25)
        target = lax.stop_gradient(inside) + (error - lax.stop_gradient(error))
        a = (
            quadrature.offset(target, k)
            if weights is None
            else quadrature.offset_with_priors(target, weights)
        )
        return nan_unless(valid, SQRT2 * (a - lax.stop_gradient(jnp.where(at_chance, a, 0))))

    with jax.numpy_rank_promotion("allow"):
        return jnp.vectorize(cell)(error, k)
