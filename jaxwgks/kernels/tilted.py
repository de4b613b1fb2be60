"""Importance sampling for rare errors.

The rivals are integrated out, and the true class's score is drawn from a normal moved to the mode of
φ(x - a)·P(M > x). Near chance the same is done for 1 - e. The weight is log-concave and peaks at that mode,
so dividing by its peak gives values in [0, 1]: nothing underflows, and intervals for bounded values apply.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxwgks.frozen.bits import Rows, normal
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, over_cells, sample_count, standard_error, sum_over_rows
from jaxwgks.maths.normal import SQRT2, log_max_tail, max_median
from jaxwgks.maths.quadrature import rough_mode
from jaxwgks.maths.roots import bisect

_UNDERFLOW = 200.0  # an edge length whose error is 0 in float64, for every k


class Tilt(NamedTuple):
    """The proposal for one cell. exp(log_scale)·mean(weights) estimates e, or 1 - e if `near_chance`."""

    rivals: Array
    near_chance: Array
    mode: Array
    shift: Array
    log_peak: Array
    log_scale: Array


def tilt(lam: Array, k: Array) -> Tilt:
    a = jnp.minimum(lam, _UNDERFLOW) / SQRT2
    fixed, rivals = lax.stop_gradient((a, k - 1))
    median = max_median(rivals)
    near_chance = fixed < median
    slope = jax.grad(lambda x: log_max_tail(x, rivals, near_chance))
    guess = rough_mode(fixed, median)
    mode = bisect(lambda x: x - fixed - slope(x), guess - 4, guess + 4, 40)
    log_peak = log_max_tail(mode, rivals, near_chance)
    shift = mode - a
    return Tilt(rivals, near_chance, mode, shift, log_peak, log_peak - shift * shift / 2)


def draws(rows: Rows, dtype: DTypeLike) -> Array:
    return normal(rows.words(0), dtype)


def weights(z: Array, t: Tilt) -> Array:
    return jnp.exp(log_max_tail(t.mode + z, t.rivals, t.near_chance) - t.log_peak - t.shift * z)


def tilted_error(key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int) -> ErrorEstimate:
    """The error, with a relative standard error of about 1/√n_samples however rare it is.

    Differentiable in `lam`, without bias.
    """
    return _tilted_error(key, *as_floats(lam, k), sample_count(n_samples))


@partial(jax.jit, static_argnums=3)
def _tilted_error(key: Array, lam: Array, k: Array, n: int) -> ErrorEstimate:
    def cell(lam: Array, k: Array) -> ErrorEstimate:
        t = tilt(lam, k)

        def moments(rows: Rows, live: Array) -> Array:
            w = jnp.where(live, weights(draws(rows, lam.dtype), t), 0)
            return jnp.stack([w.sum(), (w * w).sum()])

        mean, square = sum_over_rows(moments, key, n) / n
        scale = nan_unless(valid_cell(lam, k), jnp.exp(t.log_scale))
        error = jnp.where(t.near_chance, 1 - scale * mean, scale * mean)
        return ErrorEstimate(error, scale * standard_error(square - mean * mean, n))

    return over_cells(cell, lam, k)
