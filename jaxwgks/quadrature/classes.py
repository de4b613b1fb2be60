"""Which classes can be served without sampling, and their errors at one resolution, in NumPy or under `jit`."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, is_traced, namespace, pytree
from jaxwgks.densities.density import Density, log_terms
from jaxwgks.densities.families import family
from jaxwgks.models.arrangement import (
    AXES,
    SIMPLEX,
    Arrangement,
    coordinate,
    has_equal_coordinates,
    recognised,
)
from jaxwgks.models.geometry import AXIS_LENGTH
from jaxwgks.quadrature import spherical
from jaxwgks.quadrature.nodes import line_error
from jaxwgks.special import gaussian_error
from jaxwgks.special.normal import log_cdf

MOST_CLASSES = 10**6  # to which the recursion is tested
MOST_SINGLE_STEPS = 1000  # classes, where priors or unlike coordinates rule out skipping any
MOST_ON_A_LINE = 33  # points of a density with several bumps, each of which may overlap every other
SIZES = (96, 192, 384, 768)  # the resolutions; the last takes several seconds for one λ at a large k
SERVED = "docs/quadrature.md lists the classes that need none"


@pytree
@dataclass(frozen=True)
class Classes:
    """One density at centres that have an arrangement. k is the largest number of classes."""

    density: Density
    priors: Any
    arrangement: Arrangement = field(metadata={"static": True})
    k: int = field(metadata={"static": True})

    @property
    def is_spherical(self) -> bool:
        """Whether the error is a mixture of white Gaussians' errors."""
        white = family(self.density) == "gaussian" and (self.arrangement.name != "grid" or self.k == 2)
        return spherical.is_scale_mixture(self.density) and (self.priors is None or white)

    @property
    def lines(self) -> list[tuple[int, float, int]]:
        """For a grid, each axis that varies: its number, its step and its number of points."""
        each = enumerate(zip(self.arrangement.steps, self.arrangement.sides, strict=False))
        return [(axis, step, side) for axis, (step, side) in each if side > 1]

    @property
    def edge(self) -> float:
        """The distance of any two centres at λ = 1, if they are all equally far apart."""
        return math.hypot(*self.arrangement.steps) / (AXIS_LENGTH if self.arrangement.name == "axes" else 1)

    @property
    def least_shift(self) -> float:
        """The least distance at λ = 1 between a class and any earlier one, along the later one's coordinate."""
        least = min(abs(step) for step in self.arrangement.steps if step)
        return least * (AXIS_LENGTH if self.arrangement.name == "simplex" else 1)

    @property
    def alike(self) -> bool:
        return has_equal_coordinates(self.density) or self.density.dim == 1

    @property
    def skipping(self) -> bool:
        """Whether the recursion's steps change smoothly enough to pass over some."""
        return self.alike and self.priors is None

    def is_served(self) -> bool:
        if self.is_spherical:
            return True
        if not (self.density.independent or self.arrangement.sides == (self.k,)):
            return False
        if self.lines:
            return self.priors is None or self.k == 2
        return self.k <= (MOST_CLASSES if self.skipping else MOST_SINGLE_STEPS)


def arranged(centers: Any, k: int, dim: int | None) -> Arrangement | None:
    """Returns the arrangement of a layout's name, of (k, m, d) centres, or of None for the simplex."""
    if centers is None:
        return SIMPLEX
    if not isinstance(centers, str):
        return recognised(centers)
    side = round(k ** (1 / (dim or 2)))
    if centers == "grid" and side ** (dim or 2) == k:
        return Arrangement("grid", (1.0,) * (dim or 2), (side,) * (dim or 2))
    return AXES if centers == "axes" else None


def classes_of(density: Density, centers: Any, priors: Any, k: int) -> Classes | None:
    """Returns the classes if they are served. Their density is taken on trust."""
    arrangement = arranged(centers, k, density.dim)
    if arrangement == SIMPLEX and k == 2:
        arrangement = Arrangement("grid", (-1.0,), (2,))
    is_pair = np.shape(centers)[:2] == (2, 1) and not is_traced(centers) and np.ptp(centers, axis=0).any()
    if arrangement is None and is_pair and density.spherical:  # to which all directions are alike
        arrangement = Arrangement("grid", (math.hypot(*np.diff(centers, axis=0).ravel()), 0.0), (2, 1))
    if isinstance(priors, np.ndarray) and not np.ptp(priors):
        priors = None
    classes = None if arrangement is None else Classes(density, priors, arrangement, k)
    return classes if classes and classes.is_served() else None


def chance(classes: Classes, k: Any) -> Any:
    return gaussian_error.chance(k, classes.priors)


def _either(errors: list[Any]) -> Any:
    """Returns the chance of any of some independent errors, without rounding the rare ones away."""
    xp = namespace(*errors)
    return -xp.expm1(sum(xp.log1p(-error) for error in errors))


def spherical_error(classes: Classes, lam: Any, k: Any, size: int, log_simplex: Any) -> Any:
    """Returns the errors of cells. `log_simplex(lam, k, priors)` gives the log errors of white Gaussians."""
    xp, equidistant = namespace(lam), classes.k == 2 or not classes.lines
    nearest = classes.edge if equidistant else classes.least_shift

    def log_gaussian(gap: Any) -> Any:
        if equidistant:
            return log_simplex(gap, xp.broadcast_to(k[..., None], gap.shape), classes.priors)
        lines = [
            2 * (1 - 1 / side) * xp.exp(log_cdf(-gap * abs(step / nearest) / 2))
            for _, step, side in classes.lines
        ]
        return xp.log(_either(lines) + np.finfo(gap.dtype).tiny)

    return xp.exp(spherical.log_error(classes.density, lam * nearest, size, log_gaussian))


def line_reach(classes: Classes, one_bump: bool) -> int:
    """Returns how many earlier points on a line can overlap a point more than the nearer ones do."""
    return 1 if one_bump else min(max(side for *_, side in classes.lines), MOST_ON_A_LINE) - 1


def traced_log_prob(density: Density, index: Any, x: Array) -> Array:
    """Returns the log-density of points along one coordinate."""
    return log_terms(coordinate(density, index), x[None])[0]


def grid_error(classes: Classes, log_prob: Any, reach: int, edges: Any, lam: Array) -> Array:
    """Returns the error on a grid, where a class is right only if it is right along every axis."""
    found: dict[Any, Array] = {}
    errors = []
    for axis, step, side in classes.lines:
        line = (0 if classes.alike else axis, step, side)
        if line not in found:
            found[line] = line_error(
                partial(log_prob, axis),
                edges[line[0]],
                lam * step,
                side,
                min(reach, side - 1),
                classes.priors,
            )
        errors.append(found[line])
    return _either(errors)
