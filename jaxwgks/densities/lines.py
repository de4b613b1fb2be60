"""What a density looks like along straight lines through its samples. It can miss what no line meets."""

from typing import NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.densities.density import Density
from jaxwgks.densities.probe import log_prob_at, probe_samples
from jaxwgks.densities.survey import has_dips

_VALUES = 2**22  # coordinates in all the lines
_REACH = np.geomspace(1 / 64, 1e4, 128)  # in units of the distance between two samples
_STEPS = np.concatenate([-_REACH[::-1], [0], _REACH])


class Bumps(NamedTuple):
    one_bump: bool
    heavy_tails: bool  # whether log_prob somewhere falls more slowly than a straight line


def _heights(density: Density, dim: int, axes: Floats) -> Floats:
    """Returns the (lines, steps) values of log_prob. Half of the lines run along the `axes`."""
    n = int(np.clip(_VALUES // (dim * _STEPS.size), 2, 64))
    x, first, second = probe_samples(density, 3 * n, dim).reshape(3, n, dim)
    directions = first - second
    if len(axes):
        axes = np.resize(axes / np.linalg.norm(axes, axis=1, keepdims=True), (n // 2, dim))
        directions[: n // 2] = axes * np.sqrt((directions**2).mean(0) @ (axes**2).T)[:, None]
    points = x[:, None] + _STEPS[:, None] * directions[:, None]
    heights = log_prob_at(density, points.reshape(-1, dim)).reshape(n, -1)
    return np.where(np.isnan(heights), -np.inf, heights.clip(max=1e300))


def bumps(density: Density, dim: int, axes: Floats) -> Bumps:
    """`axes` are directions that matter, such as those between centres."""
    heights = _heights(density, dim, axes)
    with np.errstate(invalid="ignore"):
        # From 100 to 10,000 units out, a straight line would fall a hundred times as far.
        near, far = (heights.max(1, keepdims=True) - heights[:, [i, -1 - i]] for i in (44, 0))
        heavy = far < 30 * near
    return Bumps(not any(has_dips(line, True) for line in heights), bool(heavy.mean() > 0.1))
