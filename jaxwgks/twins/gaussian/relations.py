"""Columns that the others all but determine, such as a copy, a total, or an end time beside a start time.

What is left of such a column may be all that tells the classes apart, and shrinking its correlations would drown
it. So the fit works on that residual, and then maps back.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

# These are shares of a column's spread.
_COPY = 1e-6  # A smaller residual may be the rounding of float32, and counts as none.
_LEAST_SPREAD = 1e-5  # Times √d. A narrower residual is widened to this, so that a covariance can hold it.
_COPY_SPREAD = 1e-3  # A copy needs some spread of its own, and float32 rows can hold this much.
_MOST_LEFT = 0.25  # Of a column's variance. With two rows a column, chance alone leaves about twice this.


class Residuals(NamedTuple):
    """Standardised columns, of which some are residuals.

    Attributes:
        z: (n, d), with zeros for a copy.
        mixing: (d, d), so that `z @ mixing` gives the columns back.
        copies: (d,), true for a column without a residual.
        widening: (d,), the factor on a variance that makes up for the rows that its regression used.
    """

    z: Floats
    mixing: Floats
    copies: NDArray[np.bool_]
    widening: Floats


def residuals(z: Floats, labels: Integers, covariance: Floats, shrinkage: float) -> Residuals:
    """Replaces each column whose residual the `shrinkage` would widen by more than its sampling error.

    `covariance` is the one within the classes.
    """
    from scipy.linalg import lapack, solve_triangular

    d, varying = z.shape[1], np.flatnonzero(np.diag(covariance))
    found, free = Residuals(z, np.eye(d), np.zeros(d, bool), np.ones(d)), len(z) - labels.max() - 1
    if varying.size < 2 or free < 2 * varying.size + 10:
        return found
    # Cholesky's pivots take the columns from the least determined to the most.
    spread = np.sqrt(np.diag(covariance))
    correlation = covariance[np.ix_(varying, varying)] / np.outer(spread[varying], spread[varying])
    upper, pivots, rank, _ = lapack.dpstrf(correlation, tol=_COPY**2)
    order, left = varying[pivots - 1], np.where(np.arange(varying.size) < rank, np.diag(upper) ** 2, 0)
    noise = (varying.size + math.sqrt(2 * free)) / (free - varying.size)
    thin = np.flatnonzero((left < _MOST_LEFT) & (2 * shrinkage * (1 - left) > noise * left))
    if not thin.size:
        return found
    unmixing = np.eye(d)
    for place in thin:
        used, column = min(place, rank), order[place]
        slopes = solve_triangular(upper[:used, :used], upper[:used, place])
        unmixing[order[:used], column] = -slopes * spread[column] / spread[order[:used]]
        found.widening[column] = free / (free - used)
    columns, z, units = order[thin], z @ unmixing, np.ones(d)
    own = z[:, columns].std(0)
    found.copies[columns] = copies = own < _COPY
    z[:, columns] *= ~copies / np.maximum(own, _COPY)
    units[columns] = np.where(copies, _COPY_SPREAD, np.maximum(own, _LEAST_SPREAD * math.sqrt(d)))
    return found._replace(z=z, mixing=units[:, None] * np.linalg.inv(unmixing))
