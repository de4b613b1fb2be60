"""The logarithm of the error, with a gradient that survives where errors are rare."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.kernels.bayes import log_bayes_error
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.kernels.reduce import sample_count, sum_over_rows
from jaxwgks.kernels.smoothed import checked_model, is_valid, mean_doubt
from jaxwgks.methods import halfspace
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers
from jaxwgks.models.model import log_total
from jaxwgks.models.white import WhiteSimplex
from jaxwgks.random.bits import Rows
from jaxwgks.sampling.intervals import standard_error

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

    It holds at any error for one `densities.gaussian` that all classes share, at up to 1,024 centres or, if it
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
        else (0, mean_doubt(n, key, lam, model))
    )
    valid = is_valid(lam, model) & (mean * n >= _LEAST_TOTAL)
    stderr = lax.stop_gradient(standard_error(square - mean * mean, n, jnp) / mean)
    return LogError(nan_unless(valid, log_bound + jnp.log(mean)), nan_unless(valid, stderr))


def _in_halfspaces(n: int, key: Array, lam: Array, model: ClassModel) -> tuple[Array, Array]:
    """The Bayes rule is optimal, so to first order only the losing classes' density at fixed points matters."""
    union = halfspace.union_at(model, lam)
    fixed = lax.stop_gradient(union)

    def totals(rows: Rows, live: Array) -> Array:
        cluster, noise, winner, value = halfspace.draw(
            fixed, model.m, *halfspace.raw_draws(rows, model.dim, lam.dtype)
        )
        scores = halfspace.log_scores(union, fixed.means.T[:, cluster] + noise)
        losing = lax.iota(winner.dtype, len(scores))[:, None] // model.m != winner[None]
        log_mass = log_total(jnp.where(losing, scores, -jnp.inf), 0)
        value = jnp.where(live, value, 0) * jnp.exp(log_mass - lax.stop_gradient(log_mass))
        return jnp.stack([value.sum(), (value * value).sum()])

    return fixed.log_bound, sum_over_rows(totals, key, n, 4 * max(model.k * model.m, model.dim)) / n
