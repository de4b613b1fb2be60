"""The normal distribution's tails, and those of the maximum of m normal values, in log scale."""

import math

import numpy as np

from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.operations import erfc, quiet
from jaxwgks.base.random.quantile import upper_quantile

SQRT2 = math.sqrt(2)
LOG_SQRT_2PI = math.log(2 * math.pi) / 2


def _far(x: Array) -> float:
    """Where erfc nears underflow, and the asymptotic series has long been exact."""
    return 20.0 if x.dtype == np.float64 else 12.0


@quiet
def _tails(x: Array) -> tuple[Array, Array]:
    """Returns log Φ(x) and log Φ(-|x|). Past `_far` the first is held constant above, and the second stays right."""
    xp = namespace(x)
    t = xp.where(x > 0, x, -x)
    far = t > _far(x)
    q = erfc(xp.where(far, _far(x), t) / SQRT2) / 2
    t = xp.where(far, t, _far(x))
    inverse = 1 / t
    series = xp.ones_like(t)
    for odd in range(15, 0, -2):
        series = 1 - odd * inverse * inverse * series
    log_q = xp.log(xp.where(far, series * inverse, q)) - xp.where(far, t * t / 2 + LOG_SQRT_2PI, 0)
    return xp.where(x > 0, xp.log1p(-q), log_q), log_q


@quiet
def log_pdf(x: Array) -> Array:
    return -x * x / 2 - LOG_SQRT_2PI


def log_cdf(x: Array) -> Array:
    """Returns log Φ(x). JAX's `log_ndtr` is several percent off in the upper tail, which k multiplies."""
    return _tails(x)[0]


@quiet
def log_hazard(x: Array) -> Array:
    """log(-log Φ(x)). Hazards add over independent values, and this never underflows."""
    xp, (log_p, log_q) = namespace(x), _tails(x)
    return xp.where(x > _far(x), log_q, xp.log(-log_p))


@quiet
def log_max_tail(x: Array, m: Array, below: Array) -> Array:
    """Returns log P(M ≤ x) where `below`, and log P(M > x) elsewhere, for M the maximum of m normal values."""
    xp, (log_p, log_q) = namespace(x, m, below), _tails(x)
    log_below = m * log_p
    log_above = xp.where(x > _far(x), xp.log(m) + log_q, xp.log(-xp.expm1(log_below)))
    return xp.where(below, log_below, log_above)


@quiet
def max_quantile(exponential: Array | float, m: Array) -> Array:
    """Returns the x at which P(M ≤ x) = exp(-exponential), taken from the upper tail."""
    return upper_quantile(-namespace(exponential, m).expm1(-exponential / m))


def max_median(m: Array) -> Array:
    return max_quantile(math.log(2), m)
