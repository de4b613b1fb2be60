"""Totals for a method that averages a value in [0, 1] for each sample and cell, a batch of cells at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, plans, runtime
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array, jax, jnp
from jaxwgks.base.loops import loop_over_used
from jaxwgks.base.random.bits import Rows
from jaxwgks.montecarlo.sampling.intervals import Summary
from jaxwgks.montecarlo.sampling.method import NotANumber, Sampler, Totals, compensated, padded, rounded_up

# (rows, the method's data) → a function from the parameters of c cells to their (c, n) values, and the values'
# (c, k, n) shares by class or None.
Values = Callable[[Rows, Any], Callable[[Any], tuple[Array, Array | None]]]
Reader = Callable[[Floats, Floats, int], Summary]  # from the sums, the sums of squares and n

_LEAST_SLOTS = 256  # on a CPU small requests share one program
_LEAST_ROWS = 256  # in a tile of the GPU plan, if fewer cells at once can make room for them


class Batches(NamedTuple):
    used: Any
    cells: Any  # a pytree of arrays that start with the axes (slots, cells)
    data: Any


def sums(values: Array, live: Array) -> Array:
    """Sums over the last axis, with a new first axis for the groups and a new last one for the sum of squares."""
    values = values.reshape(*values.shape[:-1], *live.shape)
    values = jnp.where(jnp.expand_dims(live, tuple(range(values.ndim - 2))), values, 0)
    return jnp.moveaxis(jnp.stack([values.sum(-1), (values * values).sum(-1)], -1), -2, 0)


def add_at(totals: Array, index: Array, value: Array) -> Array:
    """Adds to one entry of each group's totals without a scatter, which a GPU would do by atomics."""
    before = jax.lax.dynamic_index_in_dim(totals, index, 1, keepdims=False)
    return jax.lax.dynamic_update_index_in_dim(totals, jnp.stack(compensated(before, value), -1), index, 1)


@dataclass(frozen=True)
class _Average:
    values: Values

    def __call__(self, totals: Array, rows: Rows, live: Array, grid: Batches) -> Array:
        values_of = self.values(rows, grid.data)

        def add_batch(batch: Array, totals: Array) -> Array:
            values, shares = values_of(jax.tree.map(lambda cells: cells[batch], grid.cells))
            found = sums(values, live)[:, :, None]
            if totals.shape[3] > 1:
                assert shares is not None
                found = jnp.concatenate([found, sums(shares, live)], 2)
            return add_at(totals, batch, found)

        return loop_over_used(grid.used, totals.shape[1], add_batch, totals)


def averaging(
    values: Values,
    cells: Any,
    place: Integers,
    data: Any,
    read: Reader,
    *,
    draw_cost: float,
    cell_cost: float,
    held: float = 1,
    at_once: int = 1,
    classes: tuple[int, Reader] | None = None,
) -> Sampler:
    """Makes a sampler for distinct `cells`, a pytree of their parameters. `place` finds each requested one.

    One sample of one cell holds `held` values. A CPU takes `at_once` cells together. `classes` has k and the
    reader of the shares, if those are wanted.
    """
    plan, count = plans.current(), len(jax.tree.leaves(cells)[0])
    columns = 1 + (classes[0] if classes else 0)
    checks.grid_size(count * columns // 4)
    if plan.wide:
        slots = -(-rounded_up(count) // max(1, int(plan.tile_values / (held * _LEAST_ROWS))))
        at_once = -(-rounded_up(count) // slots)
        longest, width = draw_cost + cell_cost * slots * at_once, held * at_once
    else:
        at_once = min(at_once, runtime.power_of_two(place.size))
        slots = runtime.power_of_two(place.size) // at_once
        if columns + sum(np.size(leaf) for leaf in jax.tree.leaves(cells)) // count <= _LEAST_SLOTS:
            slots = max(slots, _LEAST_SLOTS // (at_once * runtime.power_of_two(columns)))
        longest, width = draw_cost + cell_cost * max(1, slots * at_once / 32), max(at_once, held / 4)
    cells = jax.tree.map(lambda p: padded(p, slots * at_once).reshape(slots, at_once, *p.shape[1:]), cells)

    def reader(read: Reader, which: Any) -> Callable[[Totals, int], Summary]:
        def summarize(totals: Totals, n: int) -> Summary:
            found = totals.reshape(-1, columns, 2)[place, which]
            if np.isnan(found).any():
                raise NotANumber
            return read(found[..., 0], found[..., 1], n)

        return summarize

    grid, totals = Batches(-(-count // at_once), cells, data), ((slots, at_once, columns, 2, 2), np.float64)
    classwise = reader(classes[1], slice(1, None)) if classes else None
    step = _Average(values)
    return Sampler(
        step, grid, totals, reader(read, 0), classwise, width, longest, values=place.size * columns
    )
