"""Chooses the levels of an annealing run by a pilot. Levels that adapted to a run's own particles would bias it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array
from jaxwgks.base.random.bits import rows_from
from jaxwgks.base.random.streams import named_stream
from jaxwgks.densities.facts import facts_of
from jaxwgks.models import ClassModel
from jaxwgks.models.clusters import unit_centers
from jaxwgks.montecarlo.methods.annealing import particles
from jaxwgks.montecarlo.methods.annealing.floors import radii
from jaxwgks.montecarlo.methods.annealing.moves import Bulk, Scales
from jaxwgks.montecarlo.methods.annealing.particles import Level, Particles

_PARTICLES = 2**11  # twice a replica, so that the levels are surer than the runs that use them
_JUMPS = 64  # directions for the random-walk move
# The share of particles that a step keeps, and their mean weight. In longer steps a particle deep among the errors
# would breed faster than the moves refresh it, and give the replicas a heavy tail.
_EFFECTIVE, _LEAST_WEIGHT = 0.8, 0.6
_DEEPEST = math.log(1e-40)  # no use is known for a rarer error, and each decade costs five levels
_MOST_LEVELS = 256  # enough to reach that depth


class Stage(NamedTuple):
    lam: float
    beta: float
    bulk: Bulk
    log_constant: float  # of the level, as the pilot found it
    radii: Floats  # the two largest of the pilot's particles, as in `floors.radii`


def survey(model: ClassModel) -> tuple[Scales, bool]:
    """Returns the scales of the noise, and whether the errors at one λ lie among those at a smaller one.

    They do for single bumps around one point. Under heavy tails new errors at least appear slowly.
    """
    pairs = np.random.default_rng(0).integers(model.k * model.m, size=(2, 32))
    axes = np.subtract(*unit_centers(model.centers, model.k, pairs, float))
    facts = [facts_of(density, model.dim) for density in model.densities]
    shapes = [each.bumps(axes[axes.any(1)]) for each in facts]
    middles, jumps = (
        np.array([each.bulk[0] for each in facts]),
        np.concatenate([each.bulk[1] for each in facts]),
    )
    jumps = jumps[np.linspace(0, len(jumps) - 1, _JUMPS).astype(int)]
    spread = float(np.median(np.sqrt((jumps**2).mean(1))))
    together = (np.ptp(middles, axis=0) <= np.median(np.abs(jumps), axis=0)).all()
    nested = (together and all(s.one_bump for s in shapes)) or any(s.heavy_tails for s in shapes)
    bulk = Bulk(spread, model.dim**-0.5, model.dim**-0.5, 0.0, math.log(spread * (model.dim / 2) ** 0.5))
    return Scales(middles.mean(0), jumps.T / spread, spread, bulk), bool(nested)


@compiled()
def _fresh(model: ClassModel, stream: Array) -> Particles:
    return particles.fresh(model, rows_from(stream, 0, _PARTICLES))


@compiled()
def _log_h(model: ClassModel, now: Particles, lam: Array) -> Array:
    return particles.log_factors(model, lam, now.cluster, now.offset)[1]


@compiled()
def _advance(model: ClassModel, stream: Array, now: Particles, level: Level, scales: Scales) -> Any:
    rows = rows_from(stream, 0, _PARTICLES)
    now, log_weight = particles.resampled(model, rows, now, level, _PARTICLES)
    return particles.moved(model, rows, now, level, scales)[0], log_weight[0]


def _bulk(model: ClassModel, now: Particles, lam: float, scales: Scales) -> Bulk:
    """Widths come from particles that have the same cluster and rival. What cannot be measured stays as it was."""
    order = np.lexsort((np.cos(np.arange(_PARTICLES) ** 2), now.rival, now.cluster))
    cluster, offset, rival = (np.asarray(part)[..., order] for part in now[:3])
    gap = np.subtract(*unit_centers(model.centers, model.k, np.array([rival, cluster]), float))
    alike, x = (np.diff(cluster) == 0) & (np.diff(rival) == 0), offset.T - scales.middle
    with np.errstate(all="ignore"):
        axis = np.nan_to_num(gap / np.linalg.norm(gap, axis=1, keepdims=True))
        along = np.where(axis.any(1), ((x - lam / 2 * gap) * axis).sum(1), np.nan)
        radius, across = (
            np.log(np.linalg.norm(v, axis=1)) for v in (x, x - axis * (x * axis).sum(1)[:, None])
        )
        widths = [np.abs(np.diff(values))[alike] for values in (along, radius, across)]
    found = [
        values[np.isfinite(values)] for values in (*(width[width > 0] for width in widths), along, across)
    ]
    return Bulk(
        *(float(np.median(v)) if v.size > 8 else old for v, old in zip(found, scales.bulk, strict=True))
    )


def _is_gentle(log_weights: Floats, least_weight: float) -> bool:
    top = log_weights.max()
    if not np.isfinite(top):
        return False
    weights = np.exp(log_weights - top)
    mean = weights.mean()
    return bool(
        mean * mean >= _EFFECTIVE * (weights**2).mean() and abs(top + math.log(mean)) <= -least_weight
    )


def _longest(is_gentle: Callable[[float], bool], guess: float, least: float, most: float) -> float:
    """Returns about the longest step that keeps enough particles, or 0 if not even the `least` does."""
    step = min(guess, most)
    while step < most and is_gentle(min(2 * step, most)):
        step = min(2 * step, most)
    while not is_gentle(step):
        if (step := step / 2) < least:
            return 0.0
    for factor in (2**0.5, 2**0.25):
        step = step * factor if step * factor < most and is_gentle(step * factor) else step
    return step


class Pilot:
    _particles: Particles
    _scales: Scales
    _number: int  # of the level
    _log_constant: float

    def __init__(self, model: ClassModel, scales: Scales) -> None:
        self._model, self._first_scales, self._stream = model, scales, named_stream(0, "pilot")

    def _log_h(self, lam: float) -> Floats:
        with runtime.pinned():
            return np.nan_to_num(
                _log_h(self._model, self._particles, np.float64(lam)), nan=-np.inf, neginf=-np.inf
            )

    def _enter(self, lam: float, beta: float) -> Stage:
        self._number += 1
        level = Level(np.int32(self._number), np.float64(lam), np.float64(beta))
        with runtime.pinned():
            self._particles, log_weight = _advance(
                self._model, self._stream, self._particles, level, self._scales
            )
            self._log_constant += float(log_weight)
        self._scales = self._scales._replace(bulk=_bulk(self._model, self._particles, lam, self._scales))
        reached = radii(np.asarray(self._particles.offset), self._scales).max(1)
        return Stage(lam, beta, self._scales.bulk, self._log_constant, reached)

    def _may_go_on(self) -> bool:
        return self._log_constant > _DEEPEST and self._number < _MOST_LEVELS

    def tempering(self, lam: float) -> Iterator[Stage]:
        """Yields levels from fresh samples at β = 0 up to β = 1, or as far as any particle gets."""
        with runtime.pinned():
            self._particles = _fresh(self._model, self._stream)
        self._number, self._log_constant, self._scales = 0, 0.0, self._first_scales
        beta, step = 0.0, 1.0
        while beta < 1 and self._may_go_on():
            log_h = self._log_h(lam)
            alive = log_h[np.isfinite(log_h)]
            if alive.size < 8:
                break
            least_weight = math.log(_LEAST_WEIGHT) if np.ptp(alive) > 1e-9 else -math.inf
            step = _longest(lambda step: _is_gentle(step * alive, least_weight), step, 1e-300, 1 - beta)  # noqa: B023
            beta = 1.0 if step >= 1 - beta else beta + step
            yield self._enter(lam, beta)
        if not beta:
            yield self._enter(lam, 0.0)

    def separating(self, last: float) -> Iterator[Stage]:
        """Yields levels from λ = 0 on, for as long as the next level does not pass `last`."""
        stage, step = None, last or 1.0
        for stage in self.tempering(0.0):
            yield stage
        while stage and stage.beta == 1 and self._may_go_on():
            lam, before = stage.lam, np.asarray(self._particles.tempered)

            def is_gentle(step: float, lam: float = lam, before: Floats = before) -> bool:
                return _is_gentle(self._log_h(lam + step) - before, math.log(_LEAST_WEIGHT))

            step = _longest(is_gentle, step, max(1e-15 * lam, 1e-300), lam or 2 * last or 1)
            if not step or lam + step > last:
                return
            yield (stage := self._enter(lam + step, 1.0))
