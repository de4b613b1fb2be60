"""What a density looks like along straight lines through its samples. It can miss what no line meets."""

from typing import NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.densities.audit import log_prob_at
from jaxwgks.densities.density import Density
from jaxwgks.densities.probe import probe_samples

_VALUES = 2**22  # coordinates in all the lines
_REACH = np.geomspace(1 / 64, 1e4, 128)  # in units of the distance between two samples
_STEPS = np.concatenate([-_REACH[::-1], [0], _REACH])


class Shape(NamedTuple):
    middle: Floats
    jumps: Floats  # (any, d) differences between samples
    one_bump: bool
    heavy_tails: bool  # somewhere log_prob falls more slowly than a straight line


def _lines(density: Density, dim: int, axes: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Their points, their directions, and the (lines, steps) values of log_prob. Half run along the `axes`."""
    n = int(np.clip(_VALUES // (dim * _STEPS.size), 2, 64))
    x, first, second = probe_samples(density, 3 * n, dim).reshape(3, n, dim)
    directions = first - second
    if axes is not None and len(axes):
        axes = np.resize(axes / np.linalg.norm(axes, axis=1, keepdims=True), (n // 2, dim))
        directions[: n // 2] = axes * np.sqrt((directions**2).mean(0) @ (axes**2).T)[:, None]
    points = x[:, None] + _STEPS[:, None] * directions[:, None]
    heights = log_prob_at(density, points.reshape(-1, dim)).reshape(n, -1)
    return x, directions, np.where(np.isnan(heights), -np.inf, heights.clip(max=1e300))


def shape_of(density: Density, dim: int, axes: Floats) -> Shape:
    """`axes` are directions that matter, such as those between centres."""
    heights = _lines(density, dim, axes)[2]
    left, right = np.maximum.accumulate(heights, 1), np.maximum.accumulate(heights[:, ::-1], 1)[:, ::-1]
    rim = np.minimum(left, right)
    with np.errstate(invalid="ignore"):
        dips = heights < rim - 1e-6 * (1 + np.abs(rim))
        # From 100 to 10,000 units out, a straight line would fall a hundred times as far.
        near, far = (heights.max(1, keepdims=True) - heights[:, [i, -1 - i]] for i in (44, 0))
        heavy = far < 30 * near
    x = probe_samples(density, int(np.clip(_VALUES // dim, 2, 2**10)), dim)
    return Shape(np.median(x, axis=0), np.diff(x[:65], axis=0), not dips.any(), bool(heavy.mean() > 0.1))


def has_jumps(density: Density, dim: int) -> bool:
    """Tells whether a step in the density survives as its interval is halved down to nothing."""
    x, directions, heights = _lines(density, dim, None)
    top = heights[:, _REACH.size, None]
    values = np.exp(np.minimum(heights - top, 3))
    # Every interval in which the density changes by much, up to 16 a line.
    chosen = np.argsort(-np.abs(np.diff(values, axis=1)) / np.diff(_STEPS) ** 0.5, axis=1)[:, :16]
    low, high = _STEPS[chosen], _STEPS[chosen + 1]
    left, right = (np.take_along_axis(values, chosen + side, 1) for side in (0, 1))
    for _ in range(36):
        middle = (low + high) / 2
        points = (x[:, None] + middle[..., None] * directions[:, None]).reshape(-1, dim)
        value = np.exp(np.minimum(log_prob_at(density, points).reshape(low.shape) - top, 3))
        first = np.abs(value - left) > np.abs(right - value)
        low, left = np.where(first, low, middle), np.where(first, left, value)
        high, right = np.where(first, middle, high), np.where(first, value, right)
    return bool((np.abs(right - left) > 2e-3).any())
