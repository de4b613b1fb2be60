"""Errors without sampling for checked arguments, each compared between two resolutions."""

from collections import Counter
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.fingerprint import constants
from jaxwgks.base.lazy import Array, jax
from jaxwgks.densities.audit import log_prob_at
from jaxwgks.densities.density import Density, log_density
from jaxwgks.densities.families import family
from jaxwgks.densities.probe import probe_samples
from jaxwgks.models import ClassModel, white_error
from jaxwgks.models.arrangement import coordinate, first_class
from jaxwgks.models.build import Centers, unplaced
from jaxwgks.quadrature import classes as served
from jaxwgks.quadrature import spherical
from jaxwgks.quadrature.classes import SIZES, Classes
from jaxwgks.quadrature.recursion import Steps, errors_by_step, steps_for
from jaxwgks.quadrature.survey import MOST_JUMPS, Survey, survey

RAREST = 1e-13  # below this the tails that the survey leaves out, and the ends of the grids, could matter
_SAMPLES, _POINTS = 2**12, 2**13  # of a survey
_SCAN = 2**20  # points, which lie 3e-5 of their distance apart out to 600,000 times the spread
_SLICE = (
    36 * 192
)  # points in one call of log_prob, so that all share one program: a step at the usual resolution
_MOST_HINTS = 2**10  # numbers in a density; one with more is a table, which has no hidden bump
_STEPS_IN_NUMPY = 2500  # at one resolution, after which compiling pays, as XLA can use every core
# The relative change below which two resolutions are not believed to agree, at the second resolution. It falls
# fourfold with each further one. The recursion's is the largest lucky agreement seen against exact values.
_LEAST_CHANGE = {"recursion": 1e-4, "line": 1e-6, "spherical": 1e-9}
_CELLS_ON_A_LINE = 32  # for each unit of resolution; a line is cheap, and its kink needs many


class Bounded(NamedTuple):
    """Errors, and by how much each differed at the resolution before."""

    error: Floats
    change: Floats


def _hints(density: Density) -> Floats:
    """A bump too rare to sample and too narrow to meet by scanning most often sits at a number in the
    density.
    """
    with runtime.pinned():
        jaxpr = jax.make_jaxpr(lambda x: density.log_prob(x))(np.zeros((1, 1)))
        held = [np.ravel(each)[:_MOST_HINTS] for each in (*jax.tree.leaves(density), *constants(jaxpr))]
    values = np.unique(np.concatenate([np.zeros(1), *held]).real.astype(float))
    values = values[np.abs(values) < 1e150][:_MOST_HINTS]
    # Halfway between two of them is inside a box whose ends they are.
    values = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    return np.concatenate([values, -values])


_along_one = compiled()(lambda density, x: log_density(density, x[None]))


def _log_prob(density: Density, index: int, x: Floats) -> Floats:
    """Returns the log-density of points along one coordinate. Call it under `runtime.pinned`."""
    one, slices = (
        coordinate(density, index),
        np.concatenate([x, x[:1].repeat(-len(x) % _SLICE)]).reshape(-1, _SLICE),
    )
    return np.concatenate([_along_one(one, each) for each in slices])[: len(x)]


def _survey(density: Density, thorough: bool) -> Survey:
    samples, hints = probe_samples(density, _SAMPLES, 1)[:, 0], _hints(density) if thorough else np.zeros(0)
    with runtime.pinned():
        return survey(partial(_log_prob, density, 0), samples, hints, _POINTS, _SCAN * thorough)


@compiled(2)
def by_step(
    name: str, size: int, density: Density, edges: Array, steps: Steps, priors: Any, lam: Array
) -> Array:
    """Runs the recursion for a batch of edge lengths."""
    log_prob = partial(served.traced_log_prob, density)
    one = partial(errors_by_step, name, size, log_prob, edges, steps=steps, priors=priors)
    return one(lam[0])[None] if len(lam) == 1 else jax.vmap(one)(lam)


def batch_size(size: int, count: int) -> int:
    """Returns the edge lengths in one call, each of which holds the dense weights of 12·size nodes."""
    plan = plans.current()
    most = 1 if plan.on_cpu else max(1, 2 * plan.tile_values // (12 * size * size))
    return min(runtime.power_of_two(count), runtime.power_of_two(most + 1) // 2)


class Quadrature:
    """The errors of some classes at any λ, and at any k up to theirs."""

    def __init__(self, classes: Classes) -> None:
        self.classes, self._steps_taken = classes, Counter[int]()

    @classmethod
    def of(cls, k: int, density: Any, centers: Centers, priors: ArrayLike | None) -> "Quadrature | None":
        """Checks and audits a caller's arguments. Returns None for classes that need sampling."""
        densities, points, weights = unplaced(k, density, centers, priors)
        return cls._if_served(densities, points, weights, k)

    @classmethod
    def of_model(cls, model: ClassModel) -> "Quadrature | None":
        return cls._if_served(model.densities, model.centers, model.priors, model.k)

    @classmethod
    def _if_served(
        cls, densities: tuple[Density, ...], centers: Any, priors: Any, k: int
    ) -> "Quadrature | None":
        classes = served.classes_of(densities[0], centers, priors, k) if len(densities) == 1 else None
        if classes is None:
            return None
        found = cls(classes)
        return (
            found
            if all(side <= served.MOST_ON_A_LINE for *_, side in classes.lines) or found.one_bump
            else None
        )

    @property
    def serves_every_k(self) -> bool:
        """Whether fewer classes are the first of these, as on the simplex and the axes."""
        return not self.classes.lines and self.classes.priors is None and self.classes.density.dim is None

    @property
    def rarest(self) -> float:
        """The least error that it can tell from 0."""
        return 1e-280 if self.classes.is_spherical else RAREST

    @property
    def is_white(self) -> bool:
        """Whether these are white Gaussians whose centres are all equally far apart, which have an exact inverse."""
        classes = self.classes
        return (
            classes.is_spherical
            and family(classes.density) == "gaussian"
            and (classes.k == 2 or not classes.lines)
        )

    def white_edge_length(self, error: Floats, k: Floats) -> Floats:
        k = k if self.classes.priors is None else np.array(k[0])
        lam = white_error.edge_length(error, k, priors=self.classes.priors, progress=False)
        return lam * self.classes.density.params["scale"] / self.classes.edge

    @cached_property
    def _surveys(self) -> list[Survey]:
        density = self.classes.density
        count = 1 if self.classes.alike else density.dim or 1
        # Unlike coordinates are built-in densities with one bump, which hide nothing.
        return [_survey(coordinate(density, i), thorough=count == 1) for i in range(count)]

    @property
    def one_bump(self) -> bool:
        """Whether every coordinate has one, in which case the error never rises with λ."""
        return self.classes.is_spherical or all(each.one_bump for each in self._surveys)

    @property
    def scales(self) -> tuple[float, float]:
        """A λ at which the classes have barely begun to part, and one past which no two bumps meet."""
        steps = np.abs([step for step in self.classes.arrangement.steps if step])
        if self.classes.is_spherical:
            scales = spherical.scales(self.classes.density)
            return float(min(scales) / steps.max()), float(max(scales) / steps.min())
        finest = spread = min(each.spread for each in self._surveys)
        if not self.one_bump:  # the width of the narrowest bump is a few of its cells
            finest = np.clip(
                np.quantile(np.diff(self._surveys[0].edges(2 * SIZES[0])), 0.1), 1e-6 * spread, spread
            )
        return float(finest / steps.max()), float(2 * max(map(self._span, self._surveys)) / steps.min())

    def _span(self, survey: Survey) -> float:
        """Returns the distance between the outermost points at which the density rises away from its bulk."""
        if survey.one_bump:
            return float(survey.spread)
        x = survey.edges(_SLICE - 1)
        with np.errstate(invalid="ignore"):
            change = np.diff(log_prob_at(coordinate(self.classes.density, 0), x[:, None]))
        return float(
            abs(x[np.flatnonzero(change > 1e-9)[-1] + 1] - x[np.flatnonzero(change < -1e-9)[0]])
            + survey.spread
        )

    def at(self, size: int, lam: Floats, k: Floats) -> Floats:
        """Returns the (λ, k) errors at one resolution."""
        classes = self.classes
        if classes.is_spherical:
            lams, ks = np.broadcast_arrays(lam[:, None], k[None])
            with np.errstate(divide="ignore"):
                found = served.spherical_error(classes, lams, ks, size, _log_white)
        elif classes.lines:
            reach = served.line_reach(classes, self.one_bump)
            edges = self._edges(size * max(2, _CELLS_ON_A_LINE // reach))
            log_prob = partial(_log_prob, classes.density)
            with runtime.pinned():
                found = np.array([[served.grid_error(classes, log_prob, reach, edges, each)] for each in lam])
        else:
            found = self._by_recursion(size, lam, k)
        if np.isnan(found).any():
            raise ValueError(
                "the density gave NaN; its log_prob must be -inf where it is zero, however far out"
            )
        chance = served.chance(classes, k)
        return np.where(lam[:, None] > 0, np.clip(found, 0, chance), chance)

    def _edges(self, cells: int) -> Floats:
        edges = np.stack([each.edges(cells) for each in self._surveys])
        first = self._surveys[0]
        if first.jumps.sum() > MOST_JUMPS // 4:  # as in a histogram
            return np.union1d(edges[0], first.points[1:][first.jumps])[None]
        return edges

    def _by_recursion(self, size: int, lam: Floats, k: Floats) -> Floats:
        from scipy.interpolate import CubicSpline

        classes, arrangement = self.classes, self.classes.arrangement
        steps = steps_for(first_class(arrangement), int(k.max()), size, classes.skipping)
        edges, lam, known = self._edges(2 * size), lam * arrangement.steps[0], steps.j + 1.0
        self._steps_taken[size] += lam.size * known.size
        if (
            self._steps_taken[size] <= _STEPS_IN_NUMPY
            and runtime.on_cpu()
            and not (plans.current().wide or plans.forced())
        ):
            log_prob = partial(_log_prob, classes.density)
            one = partial(
                errors_by_step, arrangement.name, size, log_prob, edges, steps=steps, priors=classes.priors
            )
            found = np.array(list(runtime.pipeline(one, lam)))
        else:
            kernel = partial(by_step, arrangement.name, size, classes.density, edges, steps, classes.priors)
            found = runtime.in_slices(kernel, batch_size(size, lam.size), lam)
        if np.isin(k, known).all():
            return found[:, np.searchsorted(known, k)]
        logs = np.log(np.maximum(np.nan_to_num(found[:, known > 1]), 1e-4 * RAREST))
        between = np.exp(CubicSpline(np.log(known[known > 1]), logs, axis=1)(np.log(k)))
        return np.where(np.isin(k, known), found[:, np.searchsorted(known, k)], between + 0 * found[:, -1:])

    def errors(self, lam: Floats, k: Floats, rtol: float, least: Any = 0.0, wanted: Any = True) -> Bounded:
        """Returns the (λ, k) errors, from the first resolution at which the `wanted` ones change by under `rtol`.

        An error below `least` need only be that close to `least`.
        """
        error = self.at(SIZES[0], lam, k)
        change, left = np.zeros(error.shape), np.flatnonzero(lam > 0)
        if self.classes.is_spherical and spherical.is_finite_mixture(self.classes.density):
            return Bounded(error, change)
        least = np.maximum(least, self.rarest)
        allowed, before = np.broadcast_to(np.where(wanted, rtol, np.inf), error.shape), np.zeros(error.shape)
        route = "spherical" if self.classes.is_spherical else "line" if self.classes.lines else "recursion"
        floor = _LEAST_CHANGE[route]
        for size in SIZES[1:]:
            if not left.size:
                break
            finer = self.at(size, lam[left], k)
            # Two resolutions may agree by luck. A kink's error falls fourfold at a doubling, and never much faster.
            difference = np.abs(finer - error[left])
            change[left] = np.maximum(
                np.maximum(difference, before[left] / 16), floor * (SIZES[1] / size) ** 2 * finer
            )
            error[left], before[left] = finer, difference
            left = left[(change[left] > allowed[left] * np.maximum(finer, least)).any(1)]
        lost = (error < self.rarest / 2) & ~self._apart(lam)[:, None]
        return Bounded(error, np.where(lost, np.maximum(change, self.rarest / 2), change))

    def _apart(self, lam: Floats) -> Any:
        """Tells at which λ the classes' supports are known to have parted, so that the error is exactly 0."""
        if self.classes.is_spherical:
            return np.ones(lam.size, bool)  # its error is 0 only by underflow, as the white Gaussian's
        return lam * self.classes.least_shift >= max(each.width for each in self._surveys)


def _log_white(lam: Floats, k: Floats, priors: Floats | None) -> Floats:
    k = k if priors is None else np.array(float(priors.size))
    return np.log(white_error.bayes_error(np.minimum(lam, 1e300), k, priors=priors, progress=False))
