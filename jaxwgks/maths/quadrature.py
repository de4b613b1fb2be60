"""The Bayes error of white Gaussians as a one-dimensional integral, for one cell.

With a = λ/√2, class c sits at a·e_c in k dimensions and the Bayes rule picks the largest coordinate, so
e = ∫ φ(x - a)·P(M > x) dx, where M is the best of the other k - 1. Near chance the smaller integral 1 - e
is taken instead. Both integrands are log-concave and fall at least as fast as φ from their mode, so the
trapezoid rule on a fixed window around it converges geometrically.
"""

import math

import jax.numpy as jnp
from jax import Array, lax
from jax.nn import logsumexp

from jaxwgks.frozen.quantile import upper_quantile
from jaxwgks.maths.normal import SQRT2, log_cdf, log_hazard, log_max_tail, log_pdf, max_median
from jaxwgks.maths.roots import bisect, newton

# The step resolves M's spread, which is 0.12 at k = 1e15; the window leaves out 1e-13.
_STEP, _NODES = 0.05, 300
# With priors k is far smaller, but the classes' modes differ, so the window is wider.
_PRIORS_STEP, _PRIORS_NODES = 0.0625, 320


def rough_mode(a: Array, median: Array) -> Array:
    """Within about 1 of the integrand's mode, given the median of M."""
    return lax.stop_gradient(jnp.maximum(a / 2, median))


def _window(center: Array, step: float, nodes: int) -> Array:
    return center + step * (jnp.arange(nodes, dtype=center.dtype) - nodes // 2)


def _log_integral(a: Array, x: Array, log_tail: Array) -> Array:
    return logsumexp(log_pdf(x - a) + log_tail) + math.log(_STEP)


def _tolerance(log_target: Array) -> Array:
    return lax.stop_gradient(500 * float(jnp.finfo(log_target.dtype).eps) * (1 - log_target))


def log_error(a: Array, k: Array) -> Array:
    median = max_median(k - 1)
    near_chance = a < median
    x = _window(rough_mode(a, median), _STEP, _NODES)
    value = _log_integral(a, x, log_max_tail(x, k - 1, near_chance))
    return jnp.where(near_chance, jnp.log1p(-jnp.exp(jnp.where(near_chance, value, -1))), value)


def offset(error: Array, k: Array) -> Array:
    """The a that gives `error`."""
    near_chance = error > 0.5
    log_target = jnp.where(near_chance, jnp.log1p(-error), jnp.log(error))
    fixed, m = lax.stop_gradient((error, k - 1))
    median = max_median(m)
    # The union bound e ≤ m·Φ(-a/√2), loosened where e/m underflows. It is tight wherever the mode follows
    # a, so one window serves every Newton step and the costly factor of the integrand is computed once.
    bound = SQRT2 * jnp.minimum(upper_quantile(fixed / m), jnp.sqrt(2 * (jnp.log(m) - jnp.log(fixed))))
    center = rough_mode(bound, median)
    x = _window(center, _STEP, _NODES)
    log_tail = log_max_tail(x, k - 1, near_chance)

    def residual(a: Array) -> Array:
        gap = _log_integral(a, x, log_tail) - log_target
        return jnp.where(near_chance, gap, -gap)

    spread = jnp.sqrt(1 + 1 / (1 + median * median * 0.7))
    start = jnp.where(center > median, bound, jnp.clip(median + spread * upper_quantile(fixed), 0, bound))
    return newton(residual, start, bound + 1, _tolerance(log_target))


def log_error_with_priors(a: Array, priors: Array) -> Array:
    """Class j scores z_j + b_j, with b_j = log(π_j)/a, plus a if it is the true one.

    All classes share one window in the winning score, which makes the cost linear in k.
    """
    nothing = float(jnp.finfo(a.dtype).min) / 4  # log 0, without the NaN gradients of -inf
    a = a + 1e-18
    log_priors = jnp.log(priors)
    is_top = jnp.arange(priors.size) == jnp.argmax(priors)
    gap = log_priors - jnp.where(is_top, log_priors, 0).sum()
    can_win = gap > -a * (a + 100)
    b = jnp.where(can_win, jnp.where(can_win, gap, 0) / a, -(a + 100))

    fixed = lax.stop_gradient(b)
    zero = jnp.zeros_like(a)
    median = bisect(lambda x: log_cdf(x - fixed).sum() + math.log(2), zero, zero + 8, 8)
    center = rough_mode(a + jnp.where(is_top, nothing, b).max(), median)
    # A class that mostly loses has its errors outside the window; its wins are inside, so count those.
    mostly_loses = a + b < median - 1

    def at_node(x: Array) -> Array:
        hazards = log_hazard(x - b)
        top = jnp.where(is_top, hazards, 0).sum()
        rest = logsumexp(jnp.where(is_top, nothing, hazards))
        # Leaving one class out cancels nothing, as the top class has the largest hazard and stays in.
        others = top + jnp.log1p(jnp.exp(rest - top) - jnp.where(is_top, 0, jnp.exp(hazards - top)))
        others = jnp.where(is_top, rest, others)
        log_beaten = jnp.where(others < -40, others, jnp.log(-jnp.expm1(-jnp.exp(jnp.maximum(others, -40)))))
        weights = log_priors + log_pdf(x - a - b) + math.log(_PRIORS_STEP)
        errors = jnp.where(mostly_loses, nothing, weights + log_beaten)
        wins = jnp.where(mostly_loses, weights - jnp.exp(others), nothing)
        return jnp.stack([logsumexp(errors), logsumexp(wins)])

    nodes = _window(center, _PRIORS_STEP, _PRIORS_NODES)
    batch = min(_PRIORS_NODES, 2 ** max(0, 19 - priors.size.bit_length()))
    errors, wins = logsumexp(lax.map(at_node, nodes, batch_size=batch), axis=0)
    total = jnp.logaddexp(errors, logsumexp(jnp.where(mostly_loses, log_priors, nothing)))
    return total + jnp.log1p(-jnp.exp(jnp.minimum(wins - total, -1e-6)))


def offset_with_priors(error: Array, priors: Array) -> Array:
    """The a that gives `error`."""
    log_target = jnp.log(error)
    # Bhattacharyya's bound, summed over pairs: e ≤ k·exp(-a²/4).
    bound = lax.stop_gradient(2 * jnp.sqrt(math.log(priors.size) - log_target))

    def residual(a: Array) -> Array:
        return log_target - log_error_with_priors(a, priors)

    return newton(residual, bound, bound, _tolerance(log_target))
