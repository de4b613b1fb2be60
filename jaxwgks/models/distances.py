"""Gaussian scores from distances to centres, by the fastest form that keeps its digits.

A matrix product expands |x - v|² into |x|² - 2x·v + |v|². That is fast, but its terms cancel when two centres are
close beside their distance from the origin. Differences taken first cost more, and never cancel.
"""

from typing import Any

import numpy as np

from jaxwgks.base.lazy import is_traced
from jaxwgks.base.operations import matmul, written_out_sum
from jaxwgks.densities.precision import is_coarse

# Between the largest distance of two centres and the least. Products square it, which leaves float64 eight digits.
_MOST_RANGE = 1e4
_MOST_WRITTEN_OUT = 32  # features; with more, compiling their sum for every centre costs more than it saves


def products_keep_digits(centers: Any) -> bool:
    """Tells whether float64 products can score these whitened (C, d) centres. Traced ones cannot be inspected."""
    if is_traced(centers) or len(centers) == 1:
        return False
    points = np.asarray(centers, float)
    points = points / (np.abs(points).max() or 1)
    least = np.linalg.norm(np.diff(_in_a_row(points), axis=0), axis=1).min()
    return bool(least * _MOST_RANGE > np.linalg.norm(points, axis=1).max())


def keeps_gaps(centers: Any, dtype: Any) -> bool:
    """Tells whether rounding (C, d) centres to this float type leaves the gaps between close ones as they are."""
    points = _in_a_row(np.asarray(centers, float))
    gaps, changes = (np.abs(np.diff(each, axis=0)).max(1) for each in (points, points.astype(dtype) - points))
    return not is_coarse(changes, gaps).any()


def _in_a_row(points: Any) -> Any:
    """Sorts them along one direction. Centres that all but coincide are neighbours along any."""
    return points[np.argsort(points @ np.cos(range(points.shape[1])))]


def log_kernel(lam: Any, centers: Any, own: Any, offset: Any, by_products: bool) -> Any:
    """Returns -|λ·(own - v) + offset|²/2 for each centre v, with the shape (..., C, n).

    `centers` has the shape (..., C, d), and the points `own` and `offset` have (..., d, n). By products the
    result lacks -|λ·own + offset|²/2, which is the same for all the centres.
    """
    if by_products:
        means = lam * centers
        return matmul(means, lam * own + offset) - (means * means).sum(-1, keepdims=True) / 2
    gaps = lam * (own[..., None, :, :] - centers[..., None]) + offset[..., None, :, :]
    return -written_out_sum(gaps * gaps, -2, _MOST_WRITTEN_OUT) / 2
