"""Recognises centres whose errors can be worked out one coordinate at a time, however they were written."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import is_traced, jax, namespace
from jaxwgks.densities.density import Density, altered
from jaxwgks.densities.families import family
from jaxwgks.models.geometry import AXIS_LENGTH

_ROUNDING = 1e-9  # of a spacing; it changes even an error of 1e-12 by under 1e-6 of itself


class Arrangement(NamedTuple):
    """`simplex`; `axes`, with class c at steps[0]·e_c; or a `grid` of `sides` points, `steps` apart, on each axis."""

    name: str
    steps: tuple[float, ...] = (1.0,)
    sides: tuple[int, ...] = ()


SIMPLEX, AXES = Arrangement("simplex"), Arrangement("axes", (AXIS_LENGTH,))


def recognised(centers: Any) -> Arrangement | None:
    """Returns the arrangement of (k, m, d) centres, or of the simplex for None, if they have one."""
    if centers is None:
        return SIMPLEX
    if is_traced(centers) or centers.shape[1] > 1:
        return None
    points = np.asarray(centers[:, 0], float)
    return _as_grid(points) or _as_axes(points)


def _as_grid(points: Any) -> Arrangement | None:
    if (np.ptp(points, axis=0) > 0).sum() > math.log2(len(points)):
        return None
    steps, sides = [], []
    for column in points.T:
        gaps = np.diff(np.unique(column))
        if gaps.size and np.ptp(gaps) > _ROUNDING * gaps[0]:
            return None
        # The sign says on which side class 0 is, which matters for two classes with unequal priors.
        steps.append(math.copysign(gaps.mean(), column[-1] - column[0]) if gaps.size else 0.0)
        sides.append(gaps.size + 1)
    is_full = math.prod(sides) == len(points) == len(np.unique(points, axis=0))
    return Arrangement("grid", tuple(steps), tuple(sides)) if is_full else None


def _as_axes(points: Any) -> Arrangement | None:
    if points.shape[0] != points.shape[1]:
        return None
    moved = points - np.roll(points, 1, axis=0).diagonal()
    step = moved[0, 0]
    np.fill_diagonal(moved, moved.diagonal() - step)
    return Arrangement("axes", (float(step),)) if np.abs(moved).max() < _ROUNDING * abs(step) else None


def first_class(arrangement: Arrangement) -> int:
    """Returns the first class that has a coordinate of its own. On the simplex class 0 has none."""
    return int(arrangement.name == "simplex")


def shifts(name: str, j: Any) -> tuple[Any, Any]:
    """Returns where the earlier classes and class j lie along class j's own coordinate, for a step of 1.

    All later classes lie at 0 there, on the simplex and on the axes alike.
    """
    xp = namespace(j)
    if name == "axes":
        return xp.zeros_like(j), xp.ones_like(j)
    earlier = 1 / xp.sqrt(2 * j * (j + 1))
    return earlier, -j * earlier


def has_equal_coordinates(density: Density) -> bool:
    """Tells whether an `independent` density is the same along every coordinate."""
    return density.dim is None or not family(density)


def coordinate(density: Density, index: Any) -> Density:
    """Returns the one-dimensional density of one coordinate of an `independent` one."""
    if has_equal_coordinates(density) or density.dim == 1:
        return density

    def pick(parameter: Any) -> Any:
        return namespace(parameter, index).asarray(parameter)[index] if np.ndim(parameter) else parameter

    return altered(jax.tree.map(pick, density), dim=None)
