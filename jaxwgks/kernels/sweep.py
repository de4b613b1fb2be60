"""Adds one tile of rows to the totals of a whole grid of cells.

Every function here is `step(totals, rows, live, grid) -> totals`. Grids are padded and carry their true
size as data, so other values, or other numbers of distinct values, run the same compiled code.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwgks.frozen.bits import Rows
from jaxwgks.kernels import extreme, likelihood, orthant, tilted


class Thresholds(NamedTuple):
    """Cells in groups that share one statistic a sample, such as all the λ of one k.

    Group g owns the sorted `edges[starts[g]:starts[g + 1]]` and one bin more than that. A sample falls in
    bin g + i, where i indexes the group's first edge that is not below its statistic.
    """

    n_groups: Array
    groups: Array
    starts: Array
    edges: Array


class Batches(NamedTuple):
    """Cells whose parameters, a pytree of (batches, width) arrays, are evaluated a batch at a time."""

    n_batches: Array | int
    parameters: Any


def add_to_bins(bins: Array, statistic: Array, live: Array, grid: Thresholds, g: Array) -> Array:
    # A binary search and an integer scatter: XLA sorts 40 times slower than this on a CPU.
    start, stop = grid.starts[g], grid.starts[g + 1]

    def descend(state: tuple[Array, Array]) -> tuple[Array, Array]:
        position, size = state
        half = size // 2
        edge = grid.edges.at[position + half - 1].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.where(edge < statistic, position + half, position), size - half

    state = (jnp.full(statistic.shape, start), stop - start + 1)
    position, _ = lax.while_loop(lambda state: state[1] > 1, descend, state)
    return bins.at[position + g].add(
        live.astype(bins.dtype), mode="promise_in_bounds", wrap_negative_indices=False
    )


def orthant_step(bins: Array, rows: Rows, live: Array, grid: Thresholds) -> Array:
    """Groups are rising k, so that one running maximum serves them all; edges are λ."""
    own = orthant.own_draws(rows, grid.edges.dtype)

    def group(g: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        bins, lowest, seen = state
        rivals = grid.groups[g] - 1
        lowest = orthant.add_rivals(rows, lowest, seen, rivals)
        return add_to_bins(bins, orthant.margin(lowest, *own), live, grid, g), lowest, rivals

    state = (bins, orthant.no_rivals(rows), jnp.zeros((), grid.groups.dtype))
    return lax.fori_loop(jnp.int32(0), grid.n_groups, group, state)[0]


def _extreme_step(
    statistic: Callable[[Array, Array, Array], Array], bins: Array, rows: Rows, live: Array, grid: Thresholds
) -> Array:
    own, exponential = extreme.draws(rows, grid.edges.dtype)

    def group(g: Array, bins: Array) -> Array:
        return add_to_bins(bins, statistic(own, exponential, grid.groups[g]), live, grid, g)

    return lax.fori_loop(jnp.int32(0), grid.n_groups, group, bins)


def extreme_step(bins: Array, rows: Rows, live: Array, grid: Thresholds) -> Array:
    """Groups are k, and edges λ."""
    return _extreme_step(extreme.margin, bins, rows, live, grid)


def swapped_extreme_step(bins: Array, rows: Rows, live: Array, grid: Thresholds) -> Array:
    """Groups are λ, and edges 1 - k: one histogram serves a million k."""
    return _extreme_step(lambda *draws: -extreme.rivals_withstood(*draws), bins, rows, live, grid)


def add_moments(moments: Array, values: Callable[[Any], Array], live: Array, grid: Batches) -> Array:
    """Adds the sum and the sum of squares of each batch's (width, n) values to (batches, 2, width) totals."""

    def batch(b: Array, moments: Array) -> Array:
        v = jnp.where(live[None, :], values(jax.tree.map(lambda p: p[b], grid.parameters)), 0)
        return moments.at[b].add(jnp.stack([v.sum(1), (v * v).sum(1)]).astype(moments.dtype))

    return lax.fori_loop(0, grid.n_batches, batch, moments)


def tilted_step(moments: Array, rows: Rows, live: Array, grid: Batches) -> Array:
    z = tilted.draws(rows, moments.dtype)
    return add_moments(moments, jax.vmap(lambda tilt: tilted.weights(z, tilt)), live, grid)


def confusion_step(moments: Array, rows: Rows, live: Array, grid: Batches) -> Array:
    return add_moments(moments, lambda cells: likelihood.confusion(rows, *cells), live, grid)


def posterior_step(moments: Array, rows: Rows, live: Array, grid: Batches) -> Array:
    return add_moments(moments, lambda cells: likelihood.posterior(rows, *cells), live, grid)
