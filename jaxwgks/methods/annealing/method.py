"""Rare errors of any classes, from `sample` and `log_prob` alone.

Replicas of 1,024 particles (`sampling.particles`) pass through levels that a pilot run fixed (`sampling.levels`).
The product Z of a replica's mean weights is unbiased for the level's constant, and Z·mean((1 - max p)/h^β) for the
error. Where the errors at one λ lie among those at a smaller one, the levels raise λ from 0, and one pass serves
a whole curve. Otherwise a new kind of error could appear far from every particle, so each λ starts from fresh
samples, and its levels raise β.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array, jax, jnp
from jaxwgks.methods.annealing import particles
from jaxwgks.methods.annealing.levels import Pilot, Stage, survey
from jaxwgks.methods.annealing.moves import MOVES, Bulk, Scales
from jaxwgks.methods.annealing.particles import Level, Swarm
from jaxwgks.models import ClassModel
from jaxwgks.models.contest import contest_of
from jaxwgks.models.model import CLASS_COST, COORDINATE_COST, DRAW_COST, Points
from jaxwgks.random.bits import Rows
from jaxwgks.sampling.intervals import ReplicaMean, Summary
from jaxwgks.sampling.method import Method, Sampler, Totals, not_a_number, padded, rounded_up
from jaxwgks.sampling.moments import add_at

REPLICA = 2**10
MOST_VALUES = 2**12  # clusters or features
_READS = 8  # of cells at one level
_USUAL_LEVELS = 50


class Levels(NamedTuple):
    lam: Any
    beta: Any
    bulk: Any
    log_constant: Any
    restart: Any  # whether it begins from fresh samples
    first: Any  # the cells that are read after it
    count: Any


class Course(NamedTuple):
    model: ClassModel
    scales: Scales
    used: Any
    levels: Levels
    cells: Any  # their λ


def _course(model: ClassModel, lam: Floats) -> tuple[Course, Floats]:
    """For rising λ, with the constant of the level at which each is read."""
    scales, nested = survey(model)
    pilot, rows = Pilot(model, scales), []

    def add(stages: list[Stage], ends: Any, first: int) -> None:
        """Each stage reads the cells up to its end, over several levels if they are many."""
        for i, (stage, end) in enumerate(zip(stages, ends, strict=True)):
            for start in range(first, max(end, first + 1), _READS):
                rows.append((*stage, i == 0 and start == first, start, min(_READS, end - start)))
            first = end

    if nested:
        stages = list(pilot.parting(lam[-1]))
        add(stages, [*np.searchsorted(lam, [stage.lam for stage in stages[1:]]), lam.size], 0)
    for cell in range(0 if nested else lam.size):
        stages = list(pilot.tempering(lam[cell]))
        add(stages, [cell] * (len(stages) - 1) + [cell + 1], cell)
    levels = Levels(*map(np.array, zip(*rows, strict=True)))
    reach = np.repeat(np.exp(levels.log_constant), levels.count)
    slots = rounded_up(len(rows)) if plans.current().wide else max(512, runtime.power_of_two(len(rows)))
    levels = Levels(*(padded(part, slots) for part in levels))
    levels.count[len(rows) :] = levels.restart[len(rows) :] = 0
    cells = padded(lam, max(32, runtime.power_of_two(lam.size + 1)))
    return Course(model, scales, len(rows), levels, cells), reach


def _anneal(rows: Rows, course: Course, read: Any, found: Any) -> tuple[Swarm, Array, Any]:
    """Calls read(found, cell, swarm, log Z, drift), with those two for each replica. Padding reads the last cell."""
    model, start = course.model, particles.fresh(course.model, rows)
    zeros = jnp.zeros(len(rows.index) // REPLICA)

    def enter(i: Array, state: Any) -> Any:
        at = jax.tree.map(lambda part: part[i], course.levels)
        swarm, log_z, drift = jax.tree.map(
            lambda a, b: jnp.where(at.restart, a, b), (start, zeros, zeros), state[0]
        )
        level = Level(i, at.lam, at.beta)
        swarm, log_weight = particles.resampled(model, rows, swarm, level, REPLICA)
        swarm, change = particles.moved(
            model, rows, swarm, level, course.scales._replace(bulk=Bulk(*at.bulk))
        )
        log_z += log_weight
        drift += jnp.exp(log_z - at.log_constant) * change.reshape(-1, REPLICA).mean(1)

        def read_one(j: Array, found: Any) -> Any:
            return read(
                found, jnp.where(j < at.count, at.first + j, len(course.cells) - 1), swarm, log_z, drift
            )

        return (swarm, log_z, drift), plans.loop(at.count, _READS, read_one, state[1])

    (swarm, log_z, _), found = plans.loop(
        course.used, len(course.levels.lam), enter, ((start, zeros, zeros), found)
    )
    return swarm, log_z, found


def _contest(model: ClassModel, lam: Array, swarm: Swarm, log_z: Array) -> tuple[Any, Array]:
    """The Bayes rule on the particles, and their weights."""
    contest = contest_of(model.log_joint(lam, model.points(swarm.cluster, swarm.offset))[None], swarm.cluster)
    log_z = jnp.repeat(log_z, REPLICA)
    return contest, jnp.where(jnp.isneginf(log_z), 0, jnp.exp(log_z - swarm.tempered))


def _step(totals: Array, rows: Rows, live: Array, course: Course) -> Array:
    """A replica counts with its first row, so that a run may stop and go on anywhere."""

    def read(totals: Array, cell: Array, swarm: Swarm, log_z: Array, drift: Array) -> Array:
        contest, weights = _contest(course.model, course.cells[cell], swarm, log_z)
        values = contest.doubt
        if totals.shape[1] > 1:
            values = jnp.concatenate([values, contest.doubt_by_class[0]])
        values = (values * weights[None]).reshape(len(values), -1, REPLICA).mean(2)
        drift = jnp.broadcast_to(drift, values.shape)
        moments = jnp.stack([values, values * values, drift, drift * drift], 1)
        return add_at(totals, cell, jnp.where(live[None, None, ::REPLICA], moments, 0).sum(2))

    return _anneal(rows, course, read, totals)[2]


def _level_cost(model: ClassModel) -> float:
    each = (
        3 * DRAW_COST
        + model.score_cost
        + 2 * CLASS_COST * model.k * model.m
        + COORDINATE_COST * model.dim / 2
    )
    return (MOVES + 1) * each


def _sampler(model: ClassModel, lam: Floats, k: Floats, by_class: bool) -> Sampler:
    lam, place = np.unique(lam, return_inverse=True)
    columns = 1 + model.k * (by_class and not model.symmetric)
    checks.grid_size(lam.size * columns)
    course, reach = _course(model, lam)

    def summarize(totals: Totals, n: int) -> Summary:
        if np.isnan(totals[place]).any():
            raise not_a_number()
        return ReplicaMean(totals[place, 0].T, n, REPLICA, reach[place])

    def classwise(totals: Totals, n: int) -> Summary:
        scale = 1 / model.class_priors
        sums = np.moveaxis(totals[place, 1:], 2, 0) * (scale ** np.array([1, 2, 0, 0])[:, None, None])
        return ReplicaMean(sums, n, REPLICA, reach[place, None] * scale)

    width = 4 * max(model.values_scored, 4)
    totals = (len(course.cells), columns, 4, 2), np.float64
    longest = _level_cost(model) * (len(course.levels.lam) if plans.current().wide else _USUAL_LEVELS)
    return Sampler(
        _step, course, totals, summarize, classwise if columns > 1 else None, width, longest, REPLICA
    )


def _weighted_points(rows: Rows, course: Course) -> tuple[Points, Array]:
    swarm, log_z, _ = _anneal(rows, course, lambda found, *_: found, ())
    scale = course.levels.log_constant[-1]
    contest, weights = _contest(course.model, course.cells[0], swarm, log_z - scale)
    return course.model.points(swarm.cluster, swarm.offset), contest.doubt[0] * weights


METHOD = Method(
    "annealing",
    f"at most {MOST_VALUES:,} centres and features",
    lambda model: max(model.k * model.m, model.dim) <= MOST_VALUES,
    lambda model, lam, k: _USUAL_LEVELS * _level_cost(model) + model.score_cost * lam.size,
    _sampler,
    samples=lambda error: 10 * (1 - np.log(error)),
    weighted=lambda model, lam: (_weighted_points, _course(model, np.array([lam]))[0]),
    default_work=6e11,
    least_cap=2**15,
    replica=REPLICA,
    any_k=False,
)
