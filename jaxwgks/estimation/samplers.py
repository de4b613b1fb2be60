"""Lays out a grid of cells for each Monte Carlo method, and reads the method's totals back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxwgks.base import checks, runtime
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.estimation.engine import Job, Step, Totals
from jaxwgks.estimation.intervals import BoundedMean, Proportion, Summary
from jaxwgks.kernels import sweep, tilted
from jaxwgks.kernels.orthant import MAX_COORDINATES

# Nanoseconds on one CPU core. They size chunks and guide `auto`, for which a factor of two is close enough.
DRAW_COST, GROUP_COST, WEIGHT_COST = 50.0, 35.0, 25.0
WORD_COST, SCORE_COST = 1.2, 5.0

_MIN_PADDING = 1024  # small grids all share one compiled shape
_BATCH = 16


@dataclass(frozen=True)
class Sampler:
    """A job, and the map from its totals over n samples to an estimate for each requested cell."""

    job: Job
    summarize: Callable[[Totals, int], Summary]
    classwise: Callable[[Totals, int], Summary] | None = None  # with a last axis of classes


def distinct(major: Floats, minor: Floats) -> tuple[Floats, Floats, Integers]:
    """The distinct pairs in lexical order, and each given pair's place among them."""
    order = np.lexsort((minor, major))
    major, minor = major[order], minor[order]
    new = np.append(True, (major[1:] != major[:-1]) | (minor[1:] != minor[:-1]))
    place = np.empty(order.size, np.int64)
    place[order] = np.cumsum(new) - 1
    return major[new], minor[new], place


def _padded(values: Any, size: int) -> Any:
    return np.pad(values, (0, size - values.size), mode="edge")


def counting(step: Step, groups: Floats, edges: Floats, draw_cost: float = DRAW_COST) -> Sampler:
    """For a step that counts the samples whose statistic for the cell's group exceeds the cell's edge."""
    size = max(_MIN_PADDING, runtime.power_of_two(groups.size))
    groups, edges, place = distinct(groups, edges)
    groups, sizes = np.unique(groups, return_counts=True)
    starts = np.append(0, np.cumsum(sizes)).astype(np.int32)
    slots = size if groups.size > _MIN_PADDING else _MIN_PADDING
    grid: Any = (
        np.int32(groups.size),
        _padded(groups, slots),
        _padded(starts, slots + 1),
        _padded(edges, size),
    )
    group = np.repeat(np.arange(groups.size, dtype=np.int32), sizes)[place]

    def summarize(bins: Totals, n: int) -> Summary:
        # Every group's bins hold n samples. Wrapping past 2**63 cancels in the difference.
        below = np.cumsum(bins)[place + group] - group.astype(np.int64) * n
        return Proportion((n - below).astype(float), n)

    totals = jax.ShapeDtypeStruct((size + slots,), np.int32)
    cost = draw_cost + GROUP_COST * groups.size
    return Sampler(
        Job(
            step,
            sweep.Thresholds(*grid),
            totals,
            cost,
            longest=draw_cost + GROUP_COST * slots * (slots > _MIN_PADDING),
        ),
        summarize,
    )


@dataclass(frozen=True)
class Batching:
    """Distinct cells in equal batches, padded to a shape that the size of the request alone fixes."""

    place: Integers  # of each requested cell among the distinct ones
    most: int = _BATCH

    @property
    def width(self) -> int:
        return min(self.most, runtime.power_of_two(self.place.size))

    @property
    def slots(self) -> int:
        return runtime.power_of_two(self.place.size) // self.width

    @property
    def used(self) -> int:
        return int(self.place.max()) // self.width + 1

    def job(self, step: Step, parameters: Any, cost: float, longest: float) -> Job:
        """`cost` is that of one sample in all the batches."""
        shape = (self.slots, self.width)
        padded = jax.tree.map(lambda p: _padded(p, self.slots * self.width).reshape(shape), parameters)
        totals = jax.ShapeDtypeStruct((self.slots, 2, self.width), np.float64)
        return Job(step, sweep.Batches(self.used, padded), totals, cost, self.width, longest)

    def moments(self, totals: Totals) -> tuple[Floats, Floats]:
        return totals[:, 0].ravel()[self.place], totals[:, 1].ravel()[self.place]


def _check_coordinates(method: str, k: Floats) -> None:
    rule = f"at most {MAX_COORDINATES:.0e} for {method}, which draws every class (extreme and tilted do not)"
    checks.require("k", k, k <= MAX_COORDINATES, rule)


def _orthant(lam: Floats, k: Floats) -> Sampler:
    _check_coordinates("orthant", k)
    return counting(sweep.orthant_step, k, lam, DRAW_COST + WORD_COST * k.max())


def _extreme(lam: Floats, k: Floats) -> Sampler:
    n_classes = np.unique(k).size
    if n_classes > _BATCH and 2 * np.unique(lam).size < n_classes:
        return counting(sweep.swapped_extreme_step, lam, 1 - k)
    return counting(sweep.extreme_step, k, lam)


_tilts = jax.jit(jax.vmap(tilted.tilt))


def _tilted(lam: Floats, k: Floats) -> Sampler:
    k, lam, place = distinct(k, lam)
    batching = Batching(place)
    tilts = runtime.in_slices(_tilts, 256, lam, k)
    near_chance, scale = tilts.near_chance[place], np.exp(tilts.log_scale[place])

    def summarize(totals: Totals, n: int) -> Summary:
        return BoundedMean(
            *batching.moments(totals), n, np.where(near_chance, -scale, scale), 1.0 * near_chance
        )

    cost = DRAW_COST + WEIGHT_COST * batching.used * batching.width
    return Sampler(
        batching.job(sweep.tilted_step, tilts, cost, DRAW_COST + WEIGHT_COST * place.size), summarize
    )


def _likelihood(method: str, step: Step, lam: Floats, k: Floats) -> tuple[Job, Batching]:
    _check_coordinates(method, k)
    k, lam, place = distinct(k, lam)
    batching = Batching(place)
    per_class = DRAW_COST / 2 + SCORE_COST * batching.width
    cost = per_class * k[::-1][:: batching.width].sum()
    return batching.job(step, (lam, k), cost, per_class * k.max() * batching.slots), batching


def _confusion(lam: Floats, k: Floats) -> Sampler:
    job, batching = _likelihood("confusion", sweep.confusion_step, lam, k)
    return Sampler(job, lambda totals, n: Proportion(batching.moments(totals)[0], n))


def _posterior(lam: Floats, k: Floats) -> Sampler:
    job, batching = _likelihood("posterior", sweep.posterior_step, lam, k)
    return Sampler(job, lambda totals, n: BoundedMean(*batching.moments(totals), n))


# Each takes flat arrays of the cells' λ and k.
SAMPLERS: dict[str, Callable[[Floats, Floats], Sampler]] = {
    "orthant": _orthant,
    "extreme": _extreme,
    "tilted": _tilted,
    "confusion": _confusion,
    "posterior": _posterior,
}
