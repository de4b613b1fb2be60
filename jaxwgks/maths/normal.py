"""The normal distribution's tails, and those of the maximum of m normal values, in log scale."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxwgks.frozen.quantile import upper_quantile

SQRT2 = math.sqrt(2)
LOG_SQRT_2PI = math.log(2 * math.pi) / 2


def _far(x: Array) -> float:
    """Where erfc nears underflow, and the asymptotic series has long been exact."""
    return 20.0 if x.dtype == jnp.float64 else 12.0


def _tail(x: Array) -> tuple[Array, Array]:
    """q = Φ(-|x|), held constant past `_far`, and log q, which is right everywhere."""
    t = jnp.where(x > 0, x, -x)
    far = t > _far(x)
    q = lax.erfc(jnp.where(far, _far(x), t) / SQRT2) / 2
    t = jnp.where(far, t, _far(x))
    inverse = 1 / t
    series = jnp.ones_like(t)
    for odd in range(15, 0, -2):
        series = 1 - odd * inverse * inverse * series
    log_q = jnp.log(jnp.where(far, series * inverse, q)) - jnp.where(far, t * t / 2 + LOG_SQRT_2PI, 0)
    return q, log_q


def log_pdf(x: Array) -> Array:
    return -x * x / 2 - LOG_SQRT_2PI


def log_cdf(x: Array) -> Array:
    """log Φ(x). JAX's `log_ndtr` is several percent off in the upper tail, which k multiplies."""
    q, log_q = _tail(x)
    return jnp.where(x > 0, jnp.log1p(-q), log_q)


def log_hazard(x: Array) -> Array:
    """log(-log Φ(x)). Hazards add over independent values, and this never underflows."""
    return jnp.where(x > _far(x), _tail(x)[1], jnp.log(-log_cdf(x)))


def log_max_tail(x: Array, m: Array, below: Array) -> Array:
    """log P(M ≤ x) where `below`, and log P(M > x) elsewhere, for M the maximum of m normal values."""
    log_below = m * log_cdf(x)
    log_above = jnp.where(x > _far(x), jnp.log(m) + _tail(x)[1], jnp.log(-jnp.expm1(log_below)))
    return jnp.where(below, log_below, log_above)


def max_quantile(exponential: Array | float, m: Array) -> Array:
    """The x at which P(M ≤ x) = exp(-exponential), taken from the upper tail."""
    return upper_quantile(-jnp.expm1(-exponential / m))


def max_median(m: Array) -> Array:
    return max_quantile(math.log(2), m)
