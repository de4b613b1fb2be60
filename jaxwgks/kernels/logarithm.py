"""The logarithm of the error, with a gradient that survives where errors are rare."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.bayes import log_bayes_error
from jaxwgks.kernels.derivatives import Kernel, Varied
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.kernels.means import Inputs, checked_model, has_valid_priors, inspect_inputs
from jaxwgks.kernels.reduce import Sampling, Tiles, mean_and_stderr, sampling
from jaxwgks.kernels.smoothed import MeanRisk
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
    kernel = _InHalfspaces(drawn) if halfspace.supports(model) else MeanRisk(drawn, drawn.groups)
    return _finished(kernel, *kernel(Inputs(key, lam, model)))


@compiled(1)
def _finished(kernel: Any, value: Array, totals: Array) -> LogError:
    mean, stderr = mean_and_stderr(totals, kernel.sampling.n)
    valid = (mean * kernel.sampling.n >= _LEAST_TOTAL) & ~jnp.isnan(value)
    value = value if isinstance(kernel, _InHalfspaces) else jnp.log(value)
    return LogError(nan_unless(valid, value), nan_unless(valid, stderr / mean))


@dataclass(frozen=True)
class _InHalfspaces(Kernel):
    """Its result is the log of the error, and the `sums` of `halfspace`'s values."""

    sampling: Sampling

    def value(self, inputs: Inputs) -> tuple[Array, Array]:
        (key, lam, model, _), drawn = inputs, self.sampling
        form = halfspace.form_of(model, 1)._replace(by_products=False)
        union = halfspace.union_at(form, model, lam)
        fixed = lax.stop_gradient(union)

        def moments(rows: Rows, live: Array) -> Array:
            found = halfspace.draw(form, fixed, halfspace.raw_draws(rows, model.dim, lam.dtype))
            return sums(halfspace.mistakes(form, found) * jnp.exp(_log_change(union, found, model.m)), live)

        totals = Tiles.of(drawn, drawn.groups, 2 * halfspace.values_held(form, model)).total(moments, key)
        is_valid = inspect_inputs(inputs, None).is_valid & has_valid_priors(model)
        return nan_unless(is_valid, fixed.log_bound + jnp.log(totals[:, 0].sum() / drawn.n)), totals

    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, Array], dict[int, Array]]:
        (_, lam, model, _), in_lam = varied.inputs, varied.entries(lambda inputs: inputs.lam)
        parting = jnp.nan_to_num(1 / jnp.abs(model.halfspaces().direction).max(), posinf=0).astype(lam.dtype)
        # At λ = 0 all the classes tie, and just above it rounding hides the winner, so the slope is taken further on.
        least = 4 * float(jnp.finfo(lam.dtype).eps) ** 0.5 * parting
        lift = jnp.where((lam >= 0) & (lam < least) & bool(in_lam.size), least - lam, 0)

        def lifted(vector: Array) -> tuple[Array, Array]:
            inputs = varied.at(vector)
            return self.value(inputs._replace(lam=inputs.lam + lift))

        (value, totals), gradient = jax.value_and_grad(lifted, has_aux=True)(varied.vector)
        return (value - lift * gradient[in_lam].sum().astype(lam.dtype), totals), varied.parts(gradient)


def _log_change(union: halfspace.Union, found: halfspace.Draws, m: int) -> Array:
    """Returns zeros whose gradient is that of the log of the losing classes' mass around each point.

    The Bayes rule is optimal, so to first order its regions may move with any smooth flow at no cost. Held
    still, they would let a far pair of centres sweep through them, and cancel only on average. So each point
    moves with a weighted mean of the centres near it, and the flow's divergence accounts for its volume.
    """
    means, weights = lax.stop_gradient((union.means, union.log_weights))
    moves, reweighting = (union.means - means)[:, :, None], (union.log_weights - weights)[:, None]
    # (K, d, n), to the points
    gaps = (means.T[None, :, found.cluster] - means[:, :, None]) + found.noise[None]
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
