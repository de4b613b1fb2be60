"""The normal quantile, by Wichura's rational approximations (algorithm AS 241, 1988), good to 1e-16.

Every sampler spends much of its time here. Choosing the coefficients first, and then evaluating one rational
function, takes one logarithm and one division where JAX's `ndtri` evaluates all of its branches.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.random.logarithm import log_of_draw
from jaxwgks.base.spellings import Operation

# A row for each power, from the seventh down; a column for the centre, the tail and the far tail.
_NUMERATOR = (
    (2509.0809287301227, 0.0007745450142783414, 2.0103343992922881e-07),
    (33430.57558358813, 0.022723844989269184, 2.7115555687434876e-05),
    (67265.7709270087, 0.2417807251774506, 0.0012426609473880784),
    (45921.95393154987, 1.2704582524523684, 0.026532189526576124),
    (13731.69376550946, 3.6478483247632045, 0.29656057182850487),
    (1971.5909503065513, 5.769497221460691, 1.7848265399172913),
    (133.14166789178438, 4.630337846156546, 5.463784911164114),
    (3.3871328727963665, 1.4234371107496835, 6.657904643501103),
)
_DENOMINATOR = (
    (5226.495278852854, 1.0507500716444169e-09, 2.0442631033899397e-15),
    (28729.085735721943, 0.0005475938084995345, 1.421511758316446e-07),
    (39307.89580009271, 0.015198666563616457, 1.8463183175100548e-05),
    (21213.794301586597, 0.14810397642748008, 0.0007868691311456133),
    (5394.196021424751, 0.6897673349851, 0.014875361290850615),
    (687.1870074920579, 1.6763848301838038, 0.1369298809227358),
    (42.31333070160091, 2.053191626637759, 0.599832206555888),
    (1.0, 1.0, 1.0),
)


@Operation
@np.errstate(divide="ignore", invalid="ignore")
def tail_quantile(tail: Any) -> Any:
    """Returns the z ≥ 0 that a normal value exceeds with probability `tail`, in (0, 1/2].

    NumPy is fastest with the centre's formula everywhere, and the few values in the tails then set right.
    """
    if not np.ndim(tail):
        return _in_any_region(tail)
    gap = 0.5 - tail
    z, outer = _ratio(0.180625 - gap * gap, gap, lambda row: row[0]), np.nonzero(~(gap <= 0.425))
    depth = np.sqrt(-np.log(tail[outer]))
    far = depth > 5
    t = np.where(far, depth - 5, depth - 1.6)
    z[outer] = _ratio(t, 1, lambda row: np.where(far, t.dtype.type(row[2]), t.dtype.type(row[1])))
    return z


def _in_any_region(tail: Any) -> Array:
    xp = namespace(tail)
    gap, depth = 0.5 - tail, xp.sqrt(-log_of_draw(tail))
    central, far = gap <= 0.425, depth > 5
    t = xp.where(central, 0.180625 - gap * gap, xp.where(far, depth - 5, depth - 1.6))

    def chosen(row: tuple[float, float, float]) -> Array:
        middle, near, beyond = (xp.full_like(t, c) for c in row)
        return xp.where(central, middle, xp.where(far, beyond, near))

    return _ratio(t, xp.where(central, gap, 1), chosen)


tail_quantile.in_jax(_in_any_region)


def _ratio(t: Any, factor: Any, chosen: Callable[[tuple[float, float, float]], Any]) -> Any:
    """Returns `factor` times the rational function of t, with the coefficients `chosen` from each row."""

    def polynomial(coefficients: tuple[tuple[float, float, float], ...]) -> Any:
        total = namespace(t).zeros_like(t)
        for row in coefficients:
            total *= t
            total += chosen(row)
        return total

    return polynomial(_NUMERATOR) * factor / polynomial(_DENOMINATOR)


def upper_quantile(p: Array) -> Array:
    """Returns the z that a normal value exceeds with probability p, in [0, 1]."""
    xp = namespace(p)
    tail = xp.minimum(p, 1 - p)
    z = xp.where(tail == 0, np.inf, tail_quantile(tail))
    return xp.where(p > 0.5, -z, z)
