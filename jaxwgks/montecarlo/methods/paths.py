"""Every k from one pass over the coordinates, for independent coordinates on the simplex or the axes.

Take the classes in turn, each with its own coordinate. Along that coordinate the earlier classes lie at a, the
new one at b, and all later ones at 0. So one number R sums up the past: the log of the best earlier class's
weighted likelihood, over the likelihood that all later classes share. With l the log-density of one coordinate
and z a draw of it, the new class, of log weight w, adds to the error the mean of

    exp(w)·min(1, exp(R - w + l(z + b - a) - l(z))),

and then R becomes max(R + l(z - a) - l(z), w + l(z - b) - l(z)). `quadrature.recursion` takes the same steps
without sampling.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, plans, runtime
from jaxwgks.base.fusion import stored, unfused
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random.bits import Rows
from jaxwgks.base.random.sobol import DIMENSIONS, branched
from jaxwgks.densities.density import Density, bounded, log_terms
from jaxwgks.densities.noise import noise_from_keys, row_keys
from jaxwgks.models import ClassModel
from jaxwgks.models.arrangement import coordinate, first_class, recognised, shifts
from jaxwgks.models.model import COORDINATE_COST
from jaxwgks.montecarlo.sampling.intervals import BoundedMean, Summary
from jaxwgks.montecarlo.sampling.method import (
    Method,
    NotANumber,
    Request,
    Sampler,
    Totals,
    compensated,
    padded,
    rounded_up,
)
from jaxwgks.montecarlo.sampling.moments import add_at, sums

_STEP_COST = 4.0  # nanoseconds on one CPU core, for one coordinate and one λ
_LONGEST_BLOCK = 2**8  # coordinates that a GPU takes at once, which is enough to hide its launches
_LEAST_SLOTS = 64  # for values of k; on a CPU all the grids that fit share one program


class Grid(NamedTuple):
    density: Density
    lam: Any  # (L,): times the arrangement's step
    k: Any  # (K,), rising and padded
    used: Any  # how many of those count
    log_weights: Any  # of each class, or None for equal priors


class Terms(NamedTuple):
    """What one coordinate does to R, as (L, n) arrays."""

    shift: Array  # l(z - a) - l(z)
    floor: Array  # w + l(z - b) - l(z)
    lead: Array  # l(z + b - a) - l(z)
    log_weight: Any


def _loss(state: Array, terms: Terms) -> Array:
    return jnp.exp(jnp.minimum(terms.log_weight, state + terms.lead))


@dataclass(frozen=True)
class _Step:
    name: str  # of the arrangement
    first: int
    blocks: tuple[int, int] | None  # their number and length, under the GPU plan

    def __call__(self, totals: Array, rows: Rows, live: Array, grid: Grid) -> Array:
        keys, zeros = (row_keys(rows), rows.point), jnp.zeros((len(grid.lam), live.size))
        start = zeros + (self._log_weight(grid, 0) if self.first else -jnp.inf), zeros
        return (self._in_blocks if self.blocks else self._in_turn)(totals, keys, live, grid, start)

    def _log_weight(self, grid: Grid, j: Any) -> Any:
        return jnp.zeros(()) if grid.log_weights is None else grid.log_weights[j]

    def _draw(self, grid: Grid, keys: Any, j: Array, is_late: bool = False) -> Array:
        """Keys that differ by a count give independent values, as the cipher is designed to.

        `is_late` promises that j is past the last dimension of a Sobol point, which then need not be computed.
        """
        (words, point), feature = keys, j - self.first
        own = words + jnp.array([[0], [1]], jnp.uint32) * j.astype(jnp.uint32)
        if (
            point is not None
        ):  # A sampler may use more dimensions than its own, so each needs its own scrambling.
            point = point._replace(seed=branched(point.seed, j))
        dimension = DIMENSIONS if is_late else jnp.minimum(feature, DIMENSIONS).astype(jnp.uint32)
        return stored(noise_from_keys(coordinate(grid.density, feature), own, 1, float, point, dimension).T)

    def _terms(self, grid: Grid, z: Array, j: Array) -> Terms:
        density, log_weight = coordinate(grid.density, j - self.first), self._log_weight(grid, j)
        a, b = (grid.lam[:, None] * shift for shift in shifts(self.name, j.astype(float)))
        here, earlier, own, lead = (
            bounded(log_terms, density, x, None) for x in (z, z - a, z - b, z + (b - a))
        )
        return Terms(earlier - here, log_weight + (own - here), lead - here, log_weight)

    def _in_turn(self, totals: Array, keys: Any, live: Array, grid: Grid, start: Any) -> Array:
        def add_class(j: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            state, lost = carried
            draw = partial(self._draw, grid, keys, j)
            if keys[1] is None:
                z = unfused(draw, j)
            else:
                z = lax.cond(j - self.first < DIMENSIONS, draw, partial(draw, is_late=True))
            terms = self._terms(grid, z, j)
            return jnp.maximum(state + terms.shift, terms.floor), lost + _loss(state, terms)

        def add_k(slot: Array, carried: Any) -> Any:
            totals, done, state = carried
            state = lax.fori_loop(done, grid.k[slot], add_class, state)
            return add_at(totals, slot, self._sums(grid, state[1], grid.k[slot], live)), grid.k[slot], state

        return lax.fori_loop(jnp.int32(0), grid.used, add_k, (totals, jnp.int32(self.first), start))[0]

    def _in_blocks(self, totals: Array, keys: Any, live: Array, grid: Grid, start: Any) -> Array:
        """Steps of the form R → max(R + shift, floor) compose into one of that form, so a block is a parallel scan."""
        assert self.blocks is not None
        blocks, length = self.blocks

        def composed(early: Any, late: Any) -> Any:
            return early[0] + late[0], jnp.maximum(early[1] + late[0], late[1])

        def add_block(block: Array, carried: Any) -> Any:
            found, (state, lost) = carried
            j = self.first + block * length + lax.iota(jnp.int32, length)
            terms = jax.vmap(lambda j: self._terms(grid, self._draw(grid, keys, j), j))(j)
            shift, floor = lax.associative_scan(composed, (terms.shift, terms.floor))
            after = jnp.maximum(state[None] + shift, floor)
            lost = lost[None] + lax.cumsum(jax.vmap(_loss)(jnp.concatenate([state[None], after[:-1]]), terms))
            each = jax.vmap(lambda lost, k: self._sums(grid, lost, k, live), out_axes=1)(lost, j + 1)
            place = grid.k - 1 - j[0]
            is_here = ((place >= 0) & (place < length))[None, :, None, None]
            found = jnp.where(is_here, each[:, place.clip(0, length - 1)], found)
            return found, (after[-1], lost[-1])

        found = lax.scan(
            lambda carried, block: (add_block(block, carried), None),
            (totals[..., 0], start),
            lax.iota(jnp.int32, blocks),
        )[0][0]
        return jnp.stack(compensated(totals, found), -1)

    def _sums(self, grid: Grid, lost: Array, k: Array, live: Array) -> Array:
        found, k = sums(lost, live), k.astype(float)
        return found / jnp.stack([k, k * k])[None, None] if grid.log_weights is None else found


def _supports(model: ClassModel) -> bool:
    if not (model.shared and model.densities[0].independent and model.k <= checks.MAX_PRIORS):
        return False
    return getattr(recognised(model.centers), "name", None) in ("simplex", "axes")


def _cost(request: Request) -> float:
    lams, ks = np.unique(request.lam).size, np.unique(request.k).size
    return request.model.k * (COORDINATE_COST + _STEP_COST * lams) + lams * ks


def _sampler(request: Request) -> Sampler:
    model, plan = request.model, plans.current()
    arrangement = recognised(model.centers)
    assert arrangement is not None
    (lam, column), (k, row) = (np.unique(part, return_inverse=True) for part in (request.lam, request.k))
    checks.grid_size(lam.size * k.size)
    first, lams = first_class(arrangement), rounded_up(lam.size)
    steps, blocks, slots = rounded_up(int(k[-1]) - first), None, max(_LEAST_SLOTS, rounded_up(k.size))
    width = lams
    if plan.wide:
        count = -(-steps // max(1, min(_LONGEST_BLOCK, plan.tile_values // (256 * lams))))
        blocks, slots = (count, -(-steps // count)), rounded_up(k.size)
        width = 2 * lams * blocks[1]
    log_weights = None if model.priors is None else np.log(model.priors)
    lengths, padded_k = padded(lam * arrangement.steps[0], lams), padded(k.astype(np.int32), slots)
    grid = Grid(model.densities[0], lengths, padded_k, np.int32(k.size), log_weights)

    def summarize(totals: Totals, n: int) -> Summary:
        if np.isnan(found := totals[row, column]).any():
            raise NotANumber
        return BoundedMean(found[:, 0], found[:, 1], n)

    longest = runtime.power_of_two(steps) * (COORDINATE_COST + _STEP_COST * lams) / (1 if plan.wide else 64)
    totals = (slots, lams, 2, 2), np.float64
    step = _Step(arrangement.name, first, blocks)
    return Sampler(step, grid, totals, summarize, None, width, longest, values=lam.size * k.size)


METHOD = Method(
    "paths",
    f"one density with independent coordinates, the simplex or the axes, and k up to {checks.MAX_PRIORS:,}",
    _supports,
    _cost,
    _sampler,
    every_k=lambda request: request.model.densities[0].dim is None,
    gives_classes=False,
)
