"""The logarithm of the error, with a gradient that survives where errors are rare."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.bayes import log_bayes_error
from jaxwgks.kernels.derivatives import by_reverse_mode, first_order
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.kernels.means import Inputs, checked_model, inspect_model
from jaxwgks.kernels.reduce import Sampling, Tiles, mean_and_stderr, sampling
from jaxwgks.kernels.smoothed import error_mean
from jaxwgks.models.build import Centers
from jaxwgks.models.white import WhiteSimplex
from jaxwgks.montecarlo.methods import halfspace
from jaxwgks.montecarlo.sampling.moments import sums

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
    points: str = "sobol",
) -> LogError:
    """The logarithm of the Bayes error. It is differentiable as `smoothed_error` is.

    It holds at any error for one `densities.gaussian` that all classes share, at up to 16,384 centres or, if it
    is white, on any simplex. For other classes it is the logarithm of method B, and NaN unless the samples
    hold about 20 errors.

    Args:
        key: a JAX key.
        lam: one edge length.
        k, n_samples, points: static; `points` is as in `estimate_error`.
        density, centers, priors: as in `estimate_error`, but taken on trust.

    Returns:
        `log_error` and its `stderr`.
    """
    lam, model = checked_model("log_error", lam, k, density, centers, priors)
    drawn = sampling(n_samples, points, model)
    if isinstance(model, WhiteSimplex):
        scale = jnp.asarray(model.gaussian_factor, lam.dtype)
        value = nan_unless(scale > 0, log_bayes_error(lam / scale, k, priors=model.priors))
        return LogError(value, 0 * lax.stop_gradient(value))
    return _log_error(drawn, Inputs(key, lam, model))


@compiled(1)
def _log_error(drawn: Sampling, inputs: Inputs) -> LogError:
    if halfspace.supports(inputs.model):
        estimate = partial(_in_halfspaces, drawn)
        value, totals = first_order(estimate, partial(by_reverse_mode, estimate), inputs)
    else:
        mean, totals = error_mean(drawn, drawn.groups, inputs.model)(inputs)
        value = jnp.log(mean)
    mean, stderr = mean_and_stderr(totals, drawn.n)
    valid = (mean * drawn.n >= _LEAST_TOTAL) & ~jnp.isnan(value)
    return LogError(nan_unless(valid, value), nan_unless(valid, stderr / mean))


def _in_halfspaces(drawn: Sampling, inputs: Inputs) -> tuple[Array, Array]:
    """Returns the log of the error, and the `sums` of `halfspace`'s values."""
    key, lam, model, _ = inputs
    # At λ = 0 all the classes tie, and hide the slope. So λ is kept where float rounding can part them.
    reach = lax.stop_gradient(jnp.abs(model.halfspaces().direction).max().astype(lam.dtype))
    lift = lax.stop_gradient(jnp.clip(4 * float(jnp.finfo(lam.dtype).eps) ** 0.5 / reach - lam, 0, 1e30))
    form = halfspace.form_of(model, 1)._replace(by_products=False)
    union = halfspace.union_at(form, model, lam + lift)
    fixed = lax.stop_gradient(union)

    def moments(rows: Rows, live: Array) -> Array:
        found = halfspace.draw(form, fixed, halfspace.raw_draws(rows, model.dim, lam.dtype))
        return sums(halfspace.mistakes(form, found) * jnp.exp(_log_change(union, found, model.m)), live)

    totals = Tiles.of(drawn, drawn.groups, 2 * halfspace.values_held(form, model)).total(moments, key)
    value = fixed.log_bound + jnp.log(totals[:, 0].sum() / drawn.n)
    return nan_unless(inspect_model(lam, model).is_valid, value), totals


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
