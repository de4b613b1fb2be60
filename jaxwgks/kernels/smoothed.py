"""A differentiable Monte Carlo error for any classes."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.random.bits import Rows
from jaxwgks.densities.precision import resolves
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_priors
from jaxwgks.kernels.reduce import sample_count, sum_over_rows
from jaxwgks.kernels.scores import scored_noise
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, traceable_model
from jaxwgks.models.clusters import draw_clusters


def smoothed_error(
    key: Array,
    lam: ArrayLike,
    k: int,
    density: Any,
    n_samples: int,
    *,
    temperature: ArrayLike = 0.0,
    centers: Centers = None,
    priors: ArrayLike | None = None,
) -> Array:
    """The mean of 1 - Σ p·softmax(log p / temperature) over samples with posteriors p.

    It is differentiable in `lam`, `centers`, `priors` and the density's parameters, also where its sampler
    makes discrete choices. The gradient is right for a continuous density and `lam` > 0, and wrong for a
    density with jumps.

    Args:
        key: a JAX key.
        lam: one edge length.
        k, n_samples: static.
        density, centers, priors: as in `estimate_error`, but taken on trust.
        temperature: at 0 this is method B, which is unbiased; any other overstates the error.

    Returns:
        The error.
    """
    lam, model = checked_model("smoothed_error", lam, k, density, centers, priors)
    return _smoothed_error(sample_count(n_samples), key, lam, model, jnp.asarray(temperature, lam.dtype))


def checked_model(
    name: str, lam: Any, k: Any, density: Any, centers: Centers, priors: Any
) -> tuple[Array, Any]:
    if isinstance(k, jax.core.Tracer):
        raise ValueError(f"{name} needs a static k, since k fixes shapes")
    k, lam = operator.index(k), as_floats(lam)[0]
    if k < 2 or lam.ndim:
        raise ValueError(f"{name} needs k ≥ 2 and a scalar lam; got k = {k} and shape {lam.shape}")
    return lam, traceable_model(k, density, centers, priors, lam.dtype)


def is_valid(lam: Array, model: ClassModel) -> Array:
    return (lam >= 0) & (model.priors is None or valid_priors(model.priors))


def mean_risk(
    n: int, key: Array, lam: Array, model: ClassModel, temperature: Any = None
) -> tuple[Array, Array]:
    """Returns the mean and the mean square of each sample's chance of an error."""
    return sample_moments(partial(_soft_risk, temperature=temperature), n, key, lam, model)


def sample_moments(
    value: Callable[[Array], Array], n: int, key: Array, lam: Array, model: ClassModel
) -> tuple[Array, Array]:
    """Returns the mean and the mean square of a function of the (k, n) scores, both with unbiased gradients."""

    def totals(rows: Rows, live: Array) -> Array:
        labels = model.labels(rows, lam.dtype)
        # Each weight equals 1, but carries the score-function gradient of parameters that do not move the samples.
        offset, log_weight = scored_noise(model.densities, rows, labels, model.dim, lam.dtype)
        if model.priors is not None:
            log_prior = jnp.log(model.priors)[labels]
            log_weight += log_prior - lax.stop_gradient(log_prior)
        points = model.points(draw_clusters(rows, labels, model.m, lam.dtype), offset)
        each = value(model.log_joint(lam, points, guarded=True))
        weight = jnp.where(live, jnp.exp(log_weight), 0)
        sums = jnp.stack([(weight * each).sum(), (weight * each * each).sum(), weight.sum()])
        return nan_unless(resolves(offset), sums)

    total, squares, weight = sum_over_rows(totals, key, n, 4 * model.values_scored)
    return total / weight, squares / weight


@compiled(1)
def _smoothed_error(n: int, key: Array, lam: Array, model: ClassModel, temperature: Array) -> Array:
    return nan_unless(
        is_valid(lam, model) & (temperature >= 0), mean_risk(n, key, lam, model, temperature)[0]
    )


def _soft_risk(scores: Array, temperature: Array | None) -> Array:
    risk = 1 - 1 / jnp.exp(scores - scores.max(0, keepdims=True)).sum(0)
    if temperature is None:
        return risk
    outside = jnp.isneginf(scores)
    gaps = jnp.where(outside, 0, scores - lax.stop_gradient(scores.max(0, keepdims=True)))
    sharpened = jnp.where(outside, -jnp.inf, gaps / jnp.where(temperature > 0, temperature, 1))
    soft = 1 - (jax.nn.softmax(scores, axis=0) * jax.nn.softmax(sharpened, axis=0)).sum(0)
    return jnp.where(temperature > 0, soft, risk)
