"""The scalings of the features."""

import math

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats

SCALES = ("minmax", "standard")


def check_scale(scale: str | None) -> None:
    if scale is not None:
        checks.choice("scale, if not None,", scale, SCALES)


def scaled(X: Floats, scale: str | None) -> Floats:
    """Each feature brought to [0, 1], or to mean 0 and variance 1. A constant feature becomes 0."""
    check_scale(scale)
    if scale is None:
        return X
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1])  # exact, and no range overflows
    X -= X.min(axis=0)
    X /= np.where(X.any(axis=0), X.max(axis=0), 1)
    if scale == "standard":
        for column in X.T:
            # Exact sums depend on neither the order of the rows nor the version of NumPy.
            column -= math.fsum(column.tolist()) / len(X)
            column /= math.sqrt(math.fsum((column * column).tolist()) / len(X)) or 1
    return X
