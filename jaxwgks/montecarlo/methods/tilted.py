"""Importance sampling for the rare errors of white Gaussians.

The rivals are integrated out, and the true class's score is drawn from a normal moved to the mode of
φ(x - a)·P(M > x). Near chance the same is done for 1 - e. The weight is log-concave and peaks at that mode,
so dividing by its peak gives values in [0, 1]: nothing underflows, and intervals for bounded values apply.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random.bits import Rows, normal
from jaxwgks.models.model import DRAW_COST
from jaxwgks.montecarlo.sampling.intervals import BoundedMean, Summary
from jaxwgks.montecarlo.sampling.method import Method, Request, Sampler, distinct
from jaxwgks.montecarlo.sampling.moments import averaging
from jaxwgks.special.normal import SQRT2, log_max_tail, max_median
from jaxwgks.special.quadrature import rough_mode
from jaxwgks.special.roots import bisect

_UNDERFLOW = 200.0  # an edge length whose error is 0 in float64, for every k
_WEIGHT_COST = 25.0  # nanoseconds on one CPU core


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


def draws(rows: Rows, dtype: Any) -> Array:
    return stored(normal(stored(rows.words(0, dimension=0)), dtype))


def weights(z: Array, t: Tilt) -> Array:
    return jnp.exp(log_max_tail(t.mode + z, t.rivals, t.near_chance) - t.log_peak - t.shift * z)


@compiled()
def _tilts(lam: Array, k: Array) -> Tilt:
    return jax.vmap(tilt)(lam, k)


def _values(rows: Rows, _: None) -> Any:
    z = draws(rows, float)
    return lambda tilts: (jax.vmap(lambda t: weights(z, t))(tilts), None)


def _sampler(request: Request) -> Sampler:
    with np.errstate(over="ignore"):
        k, lam, place = distinct(request.k, request.lam / request.model.gaussian_factor)
    size = 2**16 if plans.current().wide and k.size > 256 else 256
    tilts = runtime.in_slices(_tilts, size, lam, k)
    near_chance, scale = tilts.near_chance[place], np.exp(tilts.log_scale[place])

    def read(total: Floats, squares: Floats, n: int) -> Summary:
        return BoundedMean(total, squares, n, np.where(near_chance, -scale, scale), 1.0 * near_chance)

    return averaging(
        _values, tilts, place, None, read, draw_cost=DRAW_COST, cell_cost=_WEIGHT_COST, at_once=16
    )


METHOD = Method(
    "tilted",
    "white Gaussians, equal priors and the simplex",
    lambda model: model.is_standard,
    lambda request: DRAW_COST + _WEIGHT_COST * request.k.size,
    _sampler,
    every_k=lambda request: True,
    reaches_rare=True,
    samples=lambda error: (
        15.0
    ),  # its relative variance stays under 1.5, and its interval is 3 standard errors
    setup=6e8,  # of compiling the tilts
)
