"""Places the rows as points: numbers are scaled, and categories are set 1 apart."""

import math
from typing import NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.inputs import Features
from jaxwgks.boundary.tree import check_memory

SCALES = ("minmax", "standard")
# Up to this many coordinates for categories take 12 kB a row, and their matrix products beat comparing codes.
_MOST_CORNERS = 256


def check_scale(scale: str | None) -> None:
    if scale is not None:
        checks.choice("scale, if not None,", scale, SCALES)


def scaled(X: Floats, scale: str | None) -> Floats:
    """Returns each feature brought to [0, 1], or to mean 0 and variance 1. A constant feature becomes 0."""
    check_scale(scale)
    if scale is None:
        return X
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1])  # This is exact, and no range overflows.
    X -= X.min(axis=0)
    X /= np.where(X.any(axis=0), X.max(axis=0), 1)
    if scale == "standard":
        for column in X.T:
            # Exact sums depend on neither the order of the rows nor the version of NumPy.
            column -= math.fsum(column.tolist()) / len(X)
            column /= math.sqrt(math.fsum((column * column).tolist()) / len(X)) or 1
    return X


class Points(NamedTuple):
    """The rows as points.

    Attributes:
        coordinates: (n, m).
        feature: for each of the m, the index of the feature that it comes from.
        coded: how many of the last coordinates are a category's codes, which count only as equal or not.
    """

    coordinates: Floats
    feature: Integers
    coded: int = 0


def as_points(features: Features, scale: str | None, most_corners: float = _MOST_CORNERS) -> Points:
    """Returns points between which each mismatch in a category adds 1 to the squared distance.

    Only the numbers are scaled. Two categories are the ends of a unit interval, and more are the corners of a
    regular simplex, with one coordinate each. If that would take over `most_corners` coordinates in all, every
    category keeps its codes instead.
    """
    values, categorical = features
    n, d = values.shape
    if not categorical.any():
        return Points(scaled(values, scale), np.arange(d))
    counts = np.where(categorical, values.max(axis=0), 0).astype(np.int64) + 1
    widths = np.where(counts > 2, counts, 1)
    if widths[counts > 2].sum() > most_corners:
        coordinates = np.column_stack([scaled(values[:, ~categorical], scale), values[:, categorical]])
        return Points(coordinates, np.argsort(categorical, kind="stable"), int(categorical.sum()))
    check_memory(
        n, int(widths.sum()), f"leave out the feature with {counts.max():,} categories, which count one each"
    )
    starts = np.cumsum(widths) - widths
    coordinates = np.zeros((n, widths.sum()))
    coordinates[:, starts[~categorical]] = scaled(values[:, ~categorical], scale)
    for j in np.flatnonzero(categorical):
        if widths[j] == 1:
            coordinates[:, starts[j]] = values[:, j]
        else:
            coordinates[np.arange(n), starts[j] + values[:, j].astype(np.int64)] = math.sqrt(0.5)
    return Points(coordinates, np.repeat(np.arange(d), widths))
