"""The Bayes error of white Gaussians as a one-dimensional integral.

With a = λ/√2, class c sits at a·e_c in k dimensions and the Bayes rule picks the largest coordinate, so
e = ∫ φ(x - a)·P(M > x) dx, where M is the best of the other k - 1. Near chance the smaller integral 1 - e
is taken instead. Both integrands are log-concave and fall at least as fast as φ from their mode, so the
trapezoid rule on a fixed window around it converges geometrically.

In JAX each function takes one cell. In NumPy those without priors also take arrays of one shape.
"""

import math

import numpy as np

from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.loops import map_in_batches
from jaxwgks.base.operations import logsumexp, quiet, stop_gradient
from jaxwgks.base.random.quantile import upper_quantile
from jaxwgks.special.normal import SQRT2, log_cdf, log_hazard, log_max_tail, log_pdf, max_median
from jaxwgks.special.roots import bisect, differentiable_crossing

# The step resolves M's spread, which is 0.12 at k = 1e15; the window leaves out 1e-13.
_STEP, _NODES = 0.05, 300
# With priors k is far smaller, but the classes' modes differ, so the window is wider.
_PRIORS_STEP, _PRIORS_NODES = 0.0625, 320
# The inverse settles within 7 steps. With priors the error is flat next to chance, where it takes about 25.
_INVERSE_STEPS, _PRIORS_INVERSE_STEPS = 10, 48


def rough_mode(a: Array, median: Array) -> Array:
    """Returns a point within about 1 of the integrand's mode, given the median of M."""
    return stop_gradient(namespace(a, median).maximum(a / 2, median))


def _window(center: Array, step: float, nodes: int) -> Array:
    return center[..., None] + step * (namespace(center).arange(nodes, dtype=center.dtype) - nodes // 2)


def _log_tail(x: Array, k: Array, near_chance: Array) -> Array:
    return log_max_tail(x, namespace(x).asarray(k - 1)[..., None], near_chance[..., None])


def _log_integral(a: Array, x: Array, log_tail: Array) -> Array:
    return logsumexp(log_pdf(x - a[..., None]) + log_tail) + math.log(_STEP)


def _tolerance(log_target: Array) -> Array:
    return stop_gradient(500 * float(np.finfo(log_target.dtype).eps) * (1 - log_target))


def values_at_once(n_priors: int | None) -> int:
    """Returns the size of the largest array that one cell needs."""
    return _NODES if n_priors is None else n_priors * _nodes_at_once(n_priors)


def _nodes_at_once(n_priors: int) -> int:
    return min(_PRIORS_NODES, 2 ** max(0, 19 - n_priors.bit_length()))


@quiet
def log_error(a: Array, k: Array) -> Array:
    xp = namespace(a, k)
    median = max_median(k - 1)
    near_chance = a < median
    x = _window(rough_mode(a, median), _STEP, _NODES)
    value = _log_integral(a, x, _log_tail(x, k, near_chance))
    return xp.where(near_chance, xp.log1p(-xp.exp(xp.where(near_chance, value, -1))), value)


@quiet
def offset(error: Array, k: Array) -> Array:
    """Returns the a that gives `error`."""
    xp = namespace(error, k)
    near_chance = error > 0.5
    log_target = xp.where(near_chance, xp.log1p(-error), xp.log(error))
    fixed, m = stop_gradient(error), stop_gradient(k - 1)
    median = max_median(m)
    # The union bound e ≤ m·Φ(-a/√2), loosened where e/m underflows. It is tight wherever the mode follows
    # a, so one window serves every step of the search and the costly factor of the integrand is computed once.
    bound = SQRT2 * xp.minimum(upper_quantile(fixed / m), xp.sqrt(2 * (xp.log(m) - xp.log(fixed))))
    center = rough_mode(bound, median)
    x = _window(center, _STEP, _NODES)
    log_tail = _log_tail(x, k, near_chance)

    def gap(a: Array) -> Array:
        above = _log_integral(a, x, log_tail) - log_target
        return xp.where(near_chance, -above, above)

    spread = xp.sqrt(1 + 1 / (1 + median * median * 0.7))
    start = xp.where(center > median, bound, xp.clip(median + spread * upper_quantile(fixed), 0, bound))
    return differentiable_crossing(
        gap, start, _tolerance(log_target), high=bound + 1, most_steps=_INVERSE_STEPS
    )


@quiet
def log_error_with_priors(a: Array, priors: Array) -> Array:
    """Class j scores z_j + b_j, with b_j = log(π_j)/a, plus a if it is the true one.

    All classes share one window in the winning score, which makes the cost linear in k.
    """
    xp = namespace(a, priors)
    nothing = float(np.finfo(a.dtype).min) / 4  # log 0, without the NaN gradients of -inf
    a = a + 1e-18
    log_priors = xp.log(priors)
    is_top = xp.arange(priors.size) == xp.argmax(priors)
    gap = log_priors - xp.where(is_top, log_priors, 0).sum()
    can_win = gap > -a * (a + 100)
    b = xp.where(can_win, xp.where(can_win, gap, 0) / a, -(a + 100))

    fixed = stop_gradient(b)
    zero = xp.zeros_like(a)
    median = bisect(lambda x: log_cdf(x - fixed).sum() + math.log(2), zero, zero + 8, 8)
    center = rough_mode(a + xp.where(is_top, nothing, b).max(), median)
    # For a class that is mostly misclassified, the window covers where it is right and not where it is wrong. So its
    # error is taken as 1 minus its chance of being right.
    mostly_loses = a + b < median - 1

    def at_node(x: Array) -> Array:
        x = x[..., None]
        hazards = log_hazard(x - b)
        top = xp.where(is_top, hazards, 0).sum(-1, keepdims=True)
        rest = logsumexp(xp.where(is_top, nothing, hazards))[..., None]
        # A class's rivals are the total less that class. No digits cancel, since the largest term stays in the total.
        others = top + xp.log1p(xp.exp(rest - top) - xp.where(is_top, 0, xp.exp(hazards - top)))
        others = xp.where(is_top, rest, others)
        log_beaten = xp.where(others < -40, others, xp.log(-xp.expm1(-xp.exp(xp.maximum(others, -40)))))
        weights = log_priors + log_pdf(x - a - b) + math.log(_PRIORS_STEP)
        errors = xp.where(mostly_loses, nothing, weights + log_beaten)
        wins = xp.where(mostly_loses, weights - xp.exp(others), nothing)
        return xp.stack([logsumexp(errors), logsumexp(wins)], -1)

    nodes = _window(center, _PRIORS_STEP, _PRIORS_NODES)
    errors, wins = logsumexp(map_in_batches(at_node, nodes, _nodes_at_once(priors.size)), axis=0)
    total = xp.logaddexp(errors, logsumexp(xp.where(mostly_loses, log_priors, nothing)))
    return total + xp.log1p(-xp.exp(xp.minimum(wins - total, -1e-6)))


def offset_with_priors(error: Array, priors: Array) -> Array:
    """Returns the a that gives `error`."""
    xp = namespace(error, priors)
    log_target = xp.log(error)
    # Bhattacharyya's bound, summed over pairs: e ≤ k·exp(-a²/4).
    bound = stop_gradient(2 * xp.sqrt(math.log(priors.size) - log_target))

    def gap(a: Array) -> Array:
        return log_error_with_priors(a, priors) - log_target

    return differentiable_crossing(
        gap, bound, _tolerance(log_target), high=bound, most_steps=_PRIORS_INVERSE_STEPS
    )
