"""Errors without sampling for checked arguments, each compared between two resolutions."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax
from jaxwgks.base.threads import one_thread
from jaxwgks.densities.density import Density, at_width
from jaxwgks.densities.facts import facts_of
from jaxwgks.densities.families import family
from jaxwgks.densities.probe import log_prob_along
from jaxwgks.densities.survey import MOST_JUMPS, Survey
from jaxwgks.models import white_error
from jaxwgks.models.arrangement import coordinate, first_class
from jaxwgks.quadrature import classes as served
from jaxwgks.quadrature import spherical
from jaxwgks.quadrature.classes import SIZES, Classes
from jaxwgks.quadrature.memory import Memory
from jaxwgks.quadrature.recursion import Steps, errors_by_step, steps_for

RAREST = 1e-13  # below this the tails that the survey leaves out, and the ends of the grids, could matter
_STEPS_IN_NUMPY = (
    6000  # in a whole call at one resolution. With more, compiling pays, as XLA uses every core.
)
# The relative change below which two resolutions are not believed to agree, at the second resolution. It falls
# fourfold with each further one. The recursion's is the largest lucky agreement seen against exact values.
_LEAST_CHANGE = {"recursion": 1e-4, "line": 1e-6, "spherical": 1e-9}
_CELLS_ON_A_LINE = 32  # for each unit of resolution; a line is cheap, and its kink needs many


class Bounded(NamedTuple):
    """Errors, and by how much each differed at the resolution before."""

    error: Floats
    change: Floats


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


@dataclass(frozen=True)
class Quadrature:
    """The errors of some classes at any λ, and at any k up to theirs.

    Attributes:
        classes: with a density whose fingerprint is that of one coordinate.
        expected: about how many edge lengths the whole call will ask for, which decides between NumPy and XLA.
        memory: of the work done so far, for a call that comes back to it.
        sizes: the resolutions, in the order in which they are tried.
        slack: how many times its `rtol` an error may change between two of them.
    """

    classes: Classes
    expected: int = 1
    memory: Memory | None = None
    sizes: tuple[int, ...] = SIZES
    slack: float = 1.0

    @classmethod
    def of(cls, densities: tuple[Density, ...], centers: Any, priors: Any, k: int) -> "Quadrature | None":
        """Takes checked and audited arguments. Returns None for classes that need sampling."""
        classes = served.classes_of(densities[0], centers, priors, k) if len(densities) == 1 else None
        if classes is None:
            return None
        found = cls(replace(classes, density=at_width(classes.density, 1)))
        is_short = all(side <= served.MOST_ON_A_LINE for *_, side in classes.lines)
        return found if is_short or found.one_bump else None

    @property
    def is_recursion(self) -> bool:
        return not (self.classes.is_spherical or self.classes.lines)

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

    @cached_property
    def _coordinates(self) -> list[Density]:
        """One density for each coordinate, or one for them all."""
        density = self.classes.density
        return [coordinate(density, i) for i in range(1 if self.classes.alike else density.dim or 1)]

    @cached_property
    def _surveys(self) -> list[Survey]:
        return [facts_of(each, 1).survey for each in self._coordinates]

    def _log_prob(self, index: int, x: Floats) -> Floats:
        return log_prob_along(self._coordinates[0 if self.classes.alike else index], x)

    @property
    def one_bump(self) -> bool:
        """Whether every coordinate has one, in which case the error never rises with λ."""
        return self.classes.is_spherical or all(each.one_bump for each in self._surveys)

    @property
    def has_corners(self) -> bool:
        """Whether the error's slope may jump, as it does where two boxes stop overlapping."""
        return not self.classes.is_spherical and any(each.has_jumps for each in self._surveys)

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
        span = max(facts_of(each, 1).span for each in self._coordinates)
        return float(finest / steps.max()), float(2 * span / steps.min())

    def at(self, size: int, lam: Floats, k: Floats) -> Floats:
        """Returns the (λ, k) errors at one resolution."""
        classes = self.classes
        if not self.is_recursion:
            name = f"{size} {hashlib.sha256(k.tobytes()).hexdigest()[:16]}"
            found = self._recalled(
                name, lam, partial(self._as_mixture if classes.is_spherical else self._on_lines, size, k)
            )
        else:
            found = self._by_recursion(size, lam, k)
        if np.isnan(found).any():
            raise ValueError(
                "the density gave NaN; its log_prob must be -inf where it is zero, however far out"
            )
        chance = served.chance(classes, k)
        return np.where(lam[:, None] > 0, np.clip(found, 0, chance), chance)

    def _recalled(self, name: str, lam: Floats, work: Callable[[Floats], Floats]) -> Floats:
        return self.memory.recall(f"{self.classes.k} {name}", lam, work) if self.memory else work(lam)

    def _as_mixture(self, size: int, k: Floats, lam: Floats) -> Floats:
        lams, ks = np.broadcast_arrays(lam[:, None], k[None])
        with np.errstate(divide="ignore"):
            return served.spherical_error(self.classes, lams, ks, size, _log_white)

    def _on_lines(self, size: int, k: Floats, lam: Floats) -> Floats:
        reach = served.line_reach(self.classes, self.one_bump)
        edges = self._edges(size * max(2, _CELLS_ON_A_LINE // reach))
        with runtime.pinned():
            return np.array(
                [[served.grid_error(self.classes, self._log_prob, reach, edges, each)] for each in lam]
            )

    def _edges(self, cells: int) -> Floats:
        edges = np.stack([each.edges(cells) for each in self._surveys])
        first = self._surveys[0]
        if first.jumps.sum() > MOST_JUMPS // 4:  # as in a histogram
            return np.union1d(edges[0], first.points[1:][first.jumps])[None]
        return edges

    def _at_steps(self, size: int, steps: Steps, lam: Floats) -> Floats:
        """Returns the (λ, steps) errors of the recursion."""
        classes, name = self.classes, self.classes.arrangement.name
        edges, lam = self._edges(2 * size), lam * classes.arrangement.steps[0]
        # Few of the expected edge lengths ever reach the finer resolutions.
        work = steps.j.size * (max(self.expected, lam.size) if size <= self.sizes[1] else lam.size)
        if work <= _STEPS_IN_NUMPY and runtime.on_cpu() and not plans.forced():
            one = partial(
                errors_by_step, name, size, self._log_prob, edges, steps=steps, priors=classes.priors
            )
            # Our own threads fill the cores, unless the arrays are so small that they would wait for Python's lock.
            with one_thread():
                return np.array(list(runtime.pipeline(one, lam, serial=size < SIZES[1])))
        kernel = partial(by_step, name, size, classes.density, edges, steps, classes.priors)
        return runtime.in_slices(kernel, batch_size(size, lam.size), lam)

    def _by_recursion(self, size: int, lam: Floats, k: Floats) -> Floats:
        """One pass gives the errors at its steps, and a spline those of the k between."""
        from scipy.interpolate import CubicSpline

        classes = self.classes
        last = classes.k if self.memory else int(k.max())  # A pass that is kept must serve every later k.
        steps = steps_for(first_class(classes.arrangement), last, size, classes.skipping)
        found, known = self._recalled(str(size), lam, partial(self._at_steps, size, steps)), steps.j + 1.0
        if np.isin(k, known).all():
            return found[:, np.searchsorted(known, k)]
        logs = np.log(np.maximum(np.nan_to_num(found[:, known > 1]), 1e-4 * RAREST))
        between = np.exp(CubicSpline(np.log(known[known > 1]), logs, axis=1)(np.log(k)))
        return np.where(np.isin(k, known), found[:, np.searchsorted(known, k)], between + 0 * found[:, -1:])

    def errors(self, lam: Floats, k: Floats, rtol: float, least: Any = 0.0, wanted: Any = True) -> Bounded:
        """Returns the (λ, k) errors, from the first resolution at which the `wanted` ones change by under `rtol`.

        An error below `least` need only be that close to `least`.
        """
        if self.memory:
            self.memory.precise.update(lam.tolist())
        error = self.at(self.sizes[0], lam, k)
        change, left = np.zeros(error.shape), np.flatnonzero(lam > 0)
        if self.classes.is_spherical and spherical.is_finite_mixture(self.classes.density):
            return Bounded(error, change)
        least = np.maximum(least, self.rarest)
        allowed, before = (
            np.broadcast_to(np.where(wanted, self.slack * rtol, np.inf), error.shape),
            np.zeros(error.shape),
        )
        route = "spherical" if self.classes.is_spherical else "line" if self.classes.lines else "recursion"
        floor = _LEAST_CHANGE[route]
        for size in self.sizes[1:]:
            if not left.size:
                break
            finer = self.at(size, lam[left], k)
            # Two resolutions may agree by luck, so the change is taken as at least a sixteenth of the one before.
            # A kink's error falls about fourfold at each doubling.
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
