"""The Bayes error without sampling, and its inverse. Those of white Gaussians are exact, and are here."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.checks import chance_margins
from jaxwgks.base.compiled import compiled
from jaxwgks.kernels import inverse, quadrature
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_classes, valid_priors
from jaxwgks.special import gaussian_error as exact


def log_bayes_error(
    lam: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None, density: Any = None, centers: Any = None
) -> Array:
    """The logarithm of `bayes_error`, which for white Gaussians is right far below the smallest float.

    Args:
        lam: the edge length, at least 0.
        k: the number of classes, which broadcasts against `lam` and may be traced.
        priors: class probabilities of shape (k,); equal by default.
        density, centers: as in `jaxwgks.bayes_error`, but taken on trust. `k` and `centers` are then static, and
            the result is differentiable in the density's parameters too, also where it has jumps.

    Returns:
        The natural logarithm of the error, in the broadcast shape. It is NaN where a value is invalid.
    """
    if density is not None or centers is not None:
        return jnp.log(quadrature.bayes_error(lam, k, density, centers, priors))
    return _log_bayes_error(*_arguments(lam, k, priors))


def bayes_error(
    lam: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None, density: Any = None, centers: Any = None
) -> Array:
    """The Bayes error without sampling. It is differentiable in `lam` and `priors`.

    For equally likely white Gaussians it is ∫ φ(x - λ/√2)·(1 - Φ(x)^(k-1)) dx. For another density it is NaN where
    two resolutions differ by over 1%, and under 1e-13.

    Args:
        lam: the edge length, at least 0.
        k: the number of classes, which broadcasts against `lam` and may be traced.
        priors: class probabilities of shape (k,); equal by default.
        density, centers: as in `jaxwgks.bayes_error`, but taken on trust. `k` and `centers` are then static, and
            the result is differentiable in the density's parameters too, also where it has jumps.

    Returns:
        The error, in the broadcast shape. It is NaN where a value is invalid.
    """
    if density is not None or centers is not None:
        return quadrature.bayes_error(lam, k, density, centers, priors)
    return _bayes_error(*_arguments(lam, k, priors))


def edge_length(
    error: ArrayLike,
    k: ArrayLike,
    *,
    priors: ArrayLike | None = None,
    density: Any = None,
    centers: Any = None,
    key: Array | None = None,
    n_samples: int | None = None,
    points: str = "sobol",
) -> Array:
    """The least edge length whose Bayes error is `error`. Differentiable in `error` and `priors`.

    Without a `key` it is the inverse of `bayes_error`. With one it samples, and serves all the classes that
    `smoothed_error` does, with the same derivatives. It is then NaN for a target that no λ reaches, or that holds
    under 20 of the samples.

    Args:
        error: the Bayes error, in (0, chance].
        k: the number of classes, which broadcasts against `error` and may be traced.
        priors: class probabilities of shape (k,); equal by default.
        density, centers: as in `jaxwgks.bayes_error`, but taken on trust. `k` and `centers` are then static, and
            the result is differentiable in the density's parameters too, also where it has jumps.
        key, n_samples: a JAX key, and the static number of samples, which all the errors share.
        points: "sobol" or "random", as in `estimate_error`; static.

    Returns:
        The edge length λ, in the broadcast shape. It is NaN where a value is invalid.
    """
    if (key is None) != (n_samples is None):
        raise ValueError("to sample, edge_length needs both key and n_samples")
    if key is not None and (density is not None or centers is not None):
        return inverse.edge_length(key, error, k, density, n_samples, centers, priors, points)
    if density is not None or centers is not None:
        return quadrature.edge_length(error, k, density, centers, priors)
    return _edge_length(*_arguments(error, k, priors))


def _arguments(x: ArrayLike, k: ArrayLike, priors: ArrayLike | None) -> tuple[Array, Array, Array | None]:
    if priors is None:
        x, k = as_floats(x, k)
        return x, k, None
    x, k, priors = as_floats(x, k, priors)
    if priors.ndim != 1 or priors.size < 2:
        raise ValueError(f"priors must have shape (k,), with k ≥ 2; got {priors.shape}")
    return x, k, priors


def _classes(k: Array, priors: Array | None) -> tuple[Array, Array | None]:
    """Returns whether the classes are valid, and the priors without their rounding."""
    if priors is None:
        return valid_classes(k), None
    return (k == priors.size) & valid_priors(priors), priors / priors.sum()


@compiled()
def _log_bayes_error(lam: Array, k: Array, priors: Array | None) -> Array:
    def cell(lam: Array, k: Array) -> Array:
        valid, weights = _classes(k, priors)
        return nan_unless(valid & (lam >= 0), exact.log_bayes_error(lam, k, weights))

    with jax.numpy_rank_promotion("allow"):
        return jnp.vectorize(cell)(lam, k)


@compiled()
def _bayes_error(lam: Array, k: Array, priors: Array | None) -> Array:
    return jnp.exp(_log_bayes_error(lam, k, priors))


@compiled()
def _edge_length(error: Array, k: Array, priors: Array | None) -> Array:
    eps = float(jnp.finfo(error.dtype).eps)

    def cell(error: Array, k: Array) -> Array:
        valid, weights = _classes(k, priors)
        valid &= (error > 0) & (error <= chance_margins(exact.chance(k, weights), eps)[1])
        # An invalid cell must not hold up the others, and its gradient must still come out NaN.
        target = lax.stop_gradient(jnp.where(valid, error, 0.25)) + (error - lax.stop_gradient(error))
        return nan_unless(valid, exact.edge_length(target, k, weights))

    with jax.numpy_rank_promotion("allow"):
        return jnp.vectorize(cell)(error, k)
