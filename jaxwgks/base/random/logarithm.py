"""A logarithm for random draws that keeps their loops vectorised."""

import math
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jnp, lax
from jaxwgks.base.spellings import Operation

_ONE, _ROOT_HALF, _TWO_TO_52 = np.array([1, math.sqrt(0.5), 2**52]).view(np.uint64)
_FRACTION = np.uint64(2**52 - 1)


@Operation
def log_of_draw(x: Any) -> Any:
    """Returns log x to a few ulps, for positive normal floats only, and with no gradient."""
    return np.log(x)


@log_of_draw.in_jax
def _(x: Array) -> Array:
    """On a CPU, JAX 0.10 calls libm for each float64, which also stops the rest of the loop from vectorising."""
    if x.dtype != np.float64:
        return jnp.log(x)
    # x = m·2**e with m between √½ and √2, and log m = 2·atanh(s).
    shifted = lax.bitcast_convert_type(x, jnp.uint64) + (_ONE - _ROOT_HALF)
    e = lax.bitcast_convert_type((shifted >> np.uint64(52)) | _TWO_TO_52, jnp.float64) - (2.0**52 + 1023)
    m = lax.bitcast_convert_type((shifted & _FRACTION) + _ROOT_HALF, jnp.float64)
    s = (m - 1) / (m + 1)
    series = jnp.zeros_like(x)
    for odd in range(19, 0, -2):
        series = series * (s * s) + 2 / odd
    return e * math.log(2) + s * series
