"""Rare errors of any classes, from `sample` and `log_prob` alone.

Replicas of 1,024 `particles` pass through `levels` that a pilot run fixed. The product Z of a replica's mean
weights is unbiased for the level's normalising constant, and Z·mean((1 - max p)/h^β) for the error. Where the
errors at one λ lie among those at a smaller one, the levels raise λ from 0, and one pass serves a whole curve.
Otherwise a new kind of error could appear far from every particle, so each λ starts from fresh samples, and its
levels raise β, which is called tempering.

Two guards meet errors that no particle is near: `strata` for built-in mixtures, and `floors` for the rest.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.loops import loop_over_used
from jaxwgks.base.random.bits import Rows, threefry
from jaxwgks.densities.families import family
from jaxwgks.models import ClassModel
from jaxwgks.models.decision import decision_of
from jaxwgks.models.model import CLASS_COST, COORDINATE_COST, DRAW_COST, Points
from jaxwgks.montecarlo.methods.annealing import particles
from jaxwgks.montecarlo.methods.annealing.floors import errors_beyond
from jaxwgks.montecarlo.methods.annealing.levels import Pilot, Stage, survey
from jaxwgks.montecarlo.methods.annealing.moves import MOVES, Bulk, Scales
from jaxwgks.montecarlo.methods.annealing.particles import Level, Particles
from jaxwgks.montecarlo.methods.annealing.strata import strata
from jaxwgks.montecarlo.sampling.intervals import ReplicaMean, Summary
from jaxwgks.montecarlo.sampling.method import (
    Method,
    NotANumber,
    Request,
    Sampler,
    Totals,
    any_cost_of_mistakes,
    compensated,
    padded,
    rounded_up,
)
from jaxwgks.montecarlo.statistics.statistic import Statistic, scored

REPLICA = 2**10  # particles; the variance of log Z falls with their number, and stays well under 1 with these
MOST_VALUES = 2**12  # clusters or features, past which a replica would not fit in a CPU's tile
_READS = 8  # cells that are read at one level; the GPU plan always pays for this many
_USUAL_LEVELS = 50  # for an error near 1e-9
_MARGIN = 1.2  # beyond the pilot's furthest particle, past which the replicas are taken not to go
_NEGLIGIBLE = 0.005  # of the error; a sound tail leaves about a tenth of this beyond the pilot


class Levels(NamedTuple):
    lam: Any
    beta: Any
    bulk: Any
    log_constant: Any
    restart: Any  # whether it begins from fresh samples
    first: Any  # the first of the cells that are read after it
    count: Any


class Schedule(NamedTuple):
    """All that one stratum's replicas need."""

    model: ClassModel
    scales: Scales
    used: Any
    levels: Levels
    cells: Any  # their λ
    chances: Any  # (k,): that each class's noise comes from this stratum
    shares: Any  # of each cell's error that the pilots found in this stratum


def _rows(pilot: Pilot, lam: Floats, nested: bool) -> tuple[list[tuple[Any, ...]], list[Stage]]:
    """Returns the rows of `Levels` for rising λ, and the stage at which each λ is read."""
    rows: list[tuple[Any, ...]] = []
    read_at: list[Stage] = []

    def add(stages: list[Stage], ends: Any, first: int) -> None:
        """Each stage reads the cells up to its end, over several levels if they are many."""
        for i, (stage, end) in enumerate(zip(stages, ends, strict=True)):
            level = stage.lam, stage.beta, stage.bulk, stage.log_constant
            for start in range(first, max(end, first + 1), _READS):
                rows.append((*level, i == 0 and start == first, start, min(_READS, end - start)))
            read_at.extend([stage] * (end - first))
            first = end

    if nested:
        stages = list(pilot.separating(lam[-1]))
        add(stages, [*np.searchsorted(lam, [stage.lam for stage in stages[1:]]), lam.size], 0)
    for cell in range(0 if nested else lam.size):
        stages = list(pilot.tempering(lam[cell]))
        add(stages, [cell] * (len(stages) - 1) + [cell + 1], cell)
    return rows, read_at


def _plan(model: ClassModel, lam: Floats) -> tuple[Schedule, Floats, Floats]:
    """Returns the strata's schedules on a first axis, and for each rising λ its `reach` and `missed`."""
    whole_scales, nested = survey(model)
    pilots, missed = [], np.zeros(lam.size)
    for part, chances in strata(model):
        scales = whole_scales if part is model else survey(part)[0]
        rows, read_at = _rows(Pilot(part, scales), lam, nested)
        reach = np.exp([stage.log_constant for stage in read_at]) * (chances @ model.class_priors)
        pilots.append((part, chances, scales, rows, reach))
        if not all(map(family, model.densities)):
            missed += errors_beyond(
                part, scales, lam, _MARGIN * np.array([s.radii for s in read_at]), chances
            )

    longest, total = max(len(pilot[3]) for pilot in pilots), np.sum([pilot[4] for pilot in pilots], axis=0)
    slots = rounded_up(longest) if plans.current().wide else max(512, runtime.power_of_two(longest))
    cells, schedules = max(32, runtime.power_of_two(lam.size + 1)), []
    for part, chances, scales, rows, reach in pilots:
        levels = Levels(*(padded(np.array(column), slots) for column in zip(*rows, strict=True)))
        levels.count[len(rows) :] = levels.restart[len(rows) :] = 0
        shares = padded(reach / np.maximum(total, 1e-300), cells)
        schedules.append(Schedule(part, scales, len(rows), levels, padded(lam, cells), chances, shares))
    return jax.tree.map(lambda *parts: np.stack(parts), *schedules), total, missed


def _anneal(rows: Rows, schedule: Schedule, read: Any, found: Any) -> tuple[Particles, Array, Any]:
    """Calls read(found, cell, particles, log Z, drift), with the last two for each replica.

    The padding reads the last cell.
    """
    model, start = schedule.model, particles.fresh(schedule.model, rows)
    zeros = jnp.zeros(len(rows.index) // REPLICA)

    def enter(i: Array, state: Any) -> Any:
        at = jax.tree.map(lambda part: part[i], schedule.levels)
        now, log_z, drift = jax.tree.map(partial(jnp.where, at.restart), (start, zeros, zeros), state[0])
        level = Level(i, at.lam, at.beta)
        now, log_weight = particles.resampled(model, rows, now, level, REPLICA)
        now, change = particles.moved(model, rows, now, level, schedule.scales._replace(bulk=Bulk(*at.bulk)))
        log_z += log_weight
        drift += jnp.exp(log_z - at.log_constant) * change.reshape(-1, REPLICA).mean(1)

        def read_one(j: Array, found: Any) -> Any:
            cell = jnp.where(j < at.count, at.first + j, len(schedule.cells) - 1)
            return read(found, cell, now, log_z, drift)

        return (now, log_z, drift), loop_over_used(at.count, _READS, read_one, state[1])

    slots = len(schedule.levels.lam)
    (now, log_z, _), found = loop_over_used(schedule.used, slots, enter, ((start, zeros, zeros), found))
    return now, log_z, found


def _weights(schedule: Schedule, now: Particles, log_z: Array) -> Array:
    log_z, chances = jnp.repeat(log_z, REPLICA), schedule.chances[now.cluster // schedule.model.m]
    return jnp.where(jnp.isneginf(log_z), 0, chances * jnp.exp(log_z - now.tempered))


def _each_stratum(work: Any, rows: Rows, schedules: Schedule) -> Any:
    """Stacks work(rows, schedule) over the strata, each of which has random bits of its own."""

    def one(numbered: tuple[Array, Schedule]) -> Any:
        key = jnp.where(
            numbered[0] > 0, jnp.stack(threefry(rows.key, numbered[0], np.uint32(2**32 - 1))), rows.key
        )
        return work(Rows(key, rows.index), numbered[1])

    return lax.map(one, (lax.iota(jnp.uint32, len(schedules.cells)), schedules))


def _step(totals: Array, rows: Rows, live: Array, grid: tuple[Schedule, Statistic]) -> Array:
    """A replica counts with its first row, so that a run may stop and go on anywhere."""
    (schedules, statistic), (cells, columns) = grid, totals.shape[1:3]

    def replicas(rows: Rows, schedule: Schedule) -> Array:
        def read(found: Array, cell: Array, now: Particles, log_z: Array, drift: Array) -> Array:
            model = schedule.model
            sample = scored(model, schedule.cells[cell], model.points(now.cluster, now.offset), rows)
            values = statistic.values(sample)[None]
            if columns > 1:
                values = jnp.concatenate(
                    [values, decision_of(sample.log_posteriors[None], now.cluster).risk_by_class[0]]
                )
            values = (values * _weights(schedule, now, log_z)[None]).reshape(columns, -1, REPLICA).mean(2)
            both = jnp.stack([values, jnp.broadcast_to(drift * schedule.shares[cell], values.shape)], 1)
            return lax.dynamic_update_index_in_dim(found, both, cell, 0)

        return _anneal(rows, schedule, read, jnp.zeros((cells, columns, 2, live.size // REPLICA)))[2]

    found = jnp.where(live[None, None, :, ::REPLICA], _each_stratum(replicas, rows, schedules).sum(0), 0)
    moments = jnp.stack([found.sum(3), (found * found).sum(3)], 3).reshape(1, cells, columns, 4)
    return jnp.stack(compensated(totals, moments), -1)


def _level_cost(model: ClassModel) -> float:
    draws = 3 * DRAW_COST + COORDINATE_COST * model.dim / 2
    return (MOVES + 1) * (draws + model.score_cost + 2 * CLASS_COST * model.k * model.m)


def _sampler(request: Request) -> Sampler:
    model, (lam, place) = request.model, np.unique(request.lam, return_inverse=True)
    columns = 1 + model.k * (request.by_class and not model.symmetric)
    checks.grid_size(lam.size * columns)
    schedules, reach, missed = _plan(model, lam)
    offset, scale = request.statistic.span(model, request.lam)
    reach, missed = reach[place], np.where(missed > _NEGLIGIBLE * reach / 2, missed, 0)[place]

    def summarize(totals: Totals, n: int) -> Summary:
        if np.isnan(totals[place]).any():
            raise NotANumber
        return ReplicaMean(totals[place, 0].T, n, REPLICA, reach, missed, scale, offset)

    def classwise(totals: Totals, n: int) -> Summary:
        scale = 1 / model.class_priors
        sums = np.moveaxis(totals[place, 1:], 2, 0) * (scale ** np.array([1, 2, 0, 0])[:, None, None])
        return ReplicaMean(sums, n, REPLICA, reach[:, None] * scale, missed[:, None])

    strata_count, cells = schedules.cells.shape
    width = max(4 * model.values_scored, 16, 2 * strata_count * cells * columns / REPLICA)
    levels = schedules.levels.lam.shape[1] if plans.current().wide else _USUAL_LEVELS
    totals, longest = ((cells, columns, 4, 2), np.float64), _level_cost(model) * levels * strata_count
    grid = schedules, request.statistic
    return Sampler(
        _step, grid, totals, summarize, classwise if columns > 1 else None, width, longest, REPLICA
    )


def _weighted_points(rows: Rows, grid: tuple[Schedule, Array]) -> tuple[Points, Array]:
    def final(rows: Rows, schedule: Schedule) -> tuple[Points, Array]:
        model, (now, log_z, _) = schedule.model, _anneal(rows, schedule, lambda found, *_: found, ())
        points = model.points(now.cluster, now.offset)
        risk = decision_of(model.log_joint(schedule.cells[0], points)[None], now.cluster).risk[0]
        return points, risk * _weights(schedule, now, log_z - grid[1])

    return jax.tree.map(lambda part: jnp.concatenate(list(part), -1), _each_stratum(final, rows, grid[0]))


def _weighted(model: ClassModel, lam: float) -> tuple[Any, Any]:
    schedules, reach, _ = _plan(model, np.array([lam]))
    return _weighted_points, (schedules, np.log(reach[0]))


def _cost(request: Request) -> float:
    return _USUAL_LEVELS * _level_cost(request.model) + request.model.score_cost * request.lam.size


METHOD = Method(
    "annealing",
    f"at most {MOST_VALUES:,} centres and features",
    lambda model: max(model.k * model.m, model.dim) <= MOST_VALUES,
    _cost,
    _sampler,
    serves=any_cost_of_mistakes,
    reaches_rare=True,
    samples=lambda error: 10 * (1 - np.log(error)),  # the variance of log Z grows with the number of levels
    setup=1e10,  # of compiling, and of the pilot
    weighted=_weighted,
    default_work=6e11,
    least_cap=2**15,
    replica=REPLICA,
)
