"""The logarithm of the error, with a gradient that survives where errors are rare."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.bayes import log_bayes_error
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.kernels.reduce import sample_count, sum_over_rows
from jaxwgks.kernels.smoothed import checked_model, is_valid, mean_risk
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers
from jaxwgks.models.white import WhiteSimplex
from jaxwgks.montecarlo.methods import halfspace
from jaxwgks.montecarlo.sampling.intervals import standard_error

_LEAST_TOTAL = 20  # of the samples' values, under which their mean and its spread are both unreliable


class LogError(NamedTuple):
    """An estimate of a Bayes error on the log scale.

    Attributes:
        log_error: the natural logarithm of the error.
        stderr: its standard error, which is the error's relative one.
    """

    log_error: Array
    stderr: Array


def log_error(
    key: Array,
    lam: ArrayLike,
    k: int,
    density: Any,
    n_samples: int,
    *,
    centers: Centers = None,
    priors: ArrayLike | None = None,
) -> LogError:
    """The logarithm of the Bayes error. Its first derivatives are those of `smoothed_error`'s arguments.

    It holds at any error for one `densities.gaussian` that all classes share, at up to 16,384 centres or, if it
    is white, on any simplex. For other classes it is the logarithm of method B, and NaN unless the samples
    hold about 20 errors.

    Args:
        key: a JAX key.
        lam: one edge length.
        k, n_samples: static.
        density, centers, priors: as in `estimate_error`, but taken on trust.

    Returns:
        `log_error` and its `stderr`.
    """
    lam, model = checked_model("log_error", lam, k, density, centers, priors)
    n = sample_count(n_samples)
    if isinstance(model, WhiteSimplex):
        value = log_bayes_error(lam / jnp.asarray(model.gaussian_factor, lam.dtype), k, priors=model.priors)
        return LogError(value, 0 * lax.stop_gradient(value))
    return _log_error(n, key, lam, model)


@compiled(1)
def _log_error(n: int, key: Array, lam: Array, model: ClassModel) -> LogError:
    log_bound, (mean, square) = (
        _in_halfspaces(n, key, lam, model)
        if halfspace.supports(model)
        else (0, mean_risk(n, key, lam, model))
    )
    valid = is_valid(lam, model) & (mean * n >= _LEAST_TOTAL)
    stderr = lax.stop_gradient(standard_error(square - mean * mean, n, jnp) / mean)
    return LogError(nan_unless(valid, log_bound + jnp.log(mean)), nan_unless(valid, stderr))


def _in_halfspaces(n: int, key: Array, lam: Array, model: ClassModel) -> tuple[Array, Array]:
    """Returns the log of the union bound, and the mean and mean square of `halfspace`'s values."""
    form = halfspace.form_of(model, 1)._replace(by_products=False)
    union = halfspace.union_at(form, model, lam)
    fixed = lax.stop_gradient(union)

    def totals(rows: Rows, live: Array) -> Array:
        found = halfspace.draw(form, fixed, halfspace.raw_draws(rows, model.dim, lam.dtype))
        change = _log_change(union, found, model.m)
        value = jnp.where(live, halfspace.mistakes(form, found), 0) * jnp.exp(change)
        return jnp.stack([value.sum(), (value * value).sum()])

    return fixed.log_bound, sum_over_rows(totals, key, n, 2 * halfspace.values_held(form, model)) / n


def _log_change(union: halfspace.Union, found: halfspace.Draws, m: int) -> Array:
    """Returns zeros whose gradient is that of the log of the losing classes' mass around each point.

    The Bayes rule is optimal, so to first order its regions may move with any smooth flow at no cost. Held
    still, they would let a far pair of centres sweep through them, and cancel only on average. So each point
    moves with a weighted mean of the centres near it, and the flow's divergence accounts for its volume.
    """
    means, weights = lax.stop_gradient((union.means, union.log_weights))
    moves, reweighting = (union.means - means)[:, :, None], (union.log_weights - weights)[:, None]
    gaps = (means.T[None, :, found.cluster] - means[:, :, None]) + found.noise[
        None
    ]  # (K, d, n), to the points
    squares = (gaps * gaps).sum(1)
    # A misclassified point lies about √(-2·log e) from its centre. Averaging the centres' moves over that distance
    # keeps the flow smooth, and so the gradient's variance small.
    width = jnp.maximum(1, -2 * lax.stop_gradient(union.log_bound))
    near = jax.nn.softmax(-squares / (2 * width), axis=0)[:, None]
    relative = moves - (near * moves).sum(0, keepdims=True)
    losing = (
        lax.iota(jnp.int32, len(means))[:, None] // m != found.log_classes.argmax(0).astype(jnp.int32)[None]
    )
    shares = jax.nn.softmax(jnp.where(losing, weights[:, None] - squares / 2, -jnp.inf), axis=0)
    return ((shares - near[:, 0] / width) * (relative * gaps).sum(1) + shares * reweighting).sum(0)
