"""Totals for a method that counts the samples whose statistic exceeds a cell's edge.

Cells come in groups that share one statistic, such as all the λ of one k. Each group's sorted edges are cut into
lines of one length, so that a ragged grid becomes a rectangle. The last total counts statistics that are NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.frozen.bits import Rows
from jaxwgks.sampling.intervals import Proportion, Summary
from jaxwgks.sampling.method import Sampler, Totals, distinct, not_a_number, padded, rounded_up

GROUP_COST = 25.0

# (rows, each line's group, the method's data) → (state, statistic), where statistic(state, line) gives the next
# state and a value for each row. Only the CPU plan passes the state on from line to line.
Statistics = Callable[[Rows, Array, Any], tuple[Any, Callable[[Any, Array], tuple[Any, Array]]]]

_SMALL = 64, 256  # lines and their length; on a CPU all the grids that fit share one program
_MOST_COMPARED = 128  # edges in a line; the GPU plan sorts the samples for more
_SURE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Guide(NamedTuple):
    """Equal buckets along each line, so that a search starts next to its answer."""

    start: Any  # (lines,)
    scale: Any  # buckets to a unit
    first: Any  # (lines, buckets): the edges in earlier buckets
    stride: Any  # (lines,): of the first step of a bisection that covers the fullest bucket


class Lines(NamedTuple):
    used: Any
    groups: Any  # (lines,)
    edges: Any  # (lines, length), or one more under the CPU plan; padded with +inf
    guide: Guide | None
    data: Any


def _bucket(values: Any, start: Any, scale: Any, buckets: int) -> Any:
    """It never falls as the value rises, and rounds alike on the host and the device."""
    return namespace(values).clip((values - start) * scale, 0, buckets - 1).astype(np.int32)


def _guide(edges: Floats, sizes: Any) -> Guide:
    lines, buckets = len(edges), 2 * (edges.shape[1] - 1)
    start, line = edges[:, 0], np.arange(lines)
    with np.errstate(over="ignore"):
        scale = (buckets - 1) / np.clip(edges[line, sizes - 1] - start, 1e-290, 1e290)
        bucket = _bucket(edges, start[:, None], scale[:, None], buckets) + buckets * line[:, None]
    held = np.bincount(bucket[np.isfinite(edges)], minlength=lines * buckets).reshape(lines, -1)
    stride = 2 ** np.floor(np.log2(held.max(1)))
    return Guide(start, scale, (held.cumsum(1) - held).astype(np.int32), stride.astype(np.int32))


def _bins(values: Array, grid: Lines, line: Array) -> Array:
    """Each value's place in the flat bins: the line's own, past the edges that are below it."""
    assert grid.guide is not None
    start, scale, first, stride = grid.guide
    length, buckets = grid.edges.shape[1], first.shape[1]
    edges, base = grid.edges.ravel(), line * length

    def past(place: Array, stride: Any) -> Array:
        edge = edges.at[jnp.minimum(place + (stride - 1), base + length - 1)].get(**_SURE)
        return jnp.where(edge < values, place + stride, place)

    place = base + first.ravel().at[line * buckets + _bucket(values, start[line], scale[line], buckets)].get(
        **_SURE
    )
    place, _ = lax.while_loop(lambda s: s[1] > 1, lambda s: (past(*s), s[1] // 2), (place, stride[line]))
    return past(place, 1)


@dataclass(frozen=True)
class _Count:
    statistics: Statistics
    may_be_nan: bool

    def __call__(self, totals: Array, rows: Rows, live: Array, grid: Lines) -> Array:
        state, statistic = self.statistics(rows, grid.groups, grid.data)

        def add_line(line: Array, carried: tuple[Array, Any]) -> tuple[Array, Any]:
            totals, state = carried
            state, values = statistic(state, line)
            if self.may_be_nan:
                totals = totals.at[-1].add((jnp.isnan(values) & live).sum(dtype=totals.dtype))
            return totals.at[_bins(values, grid, line)].add(live.astype(totals.dtype), **_SURE), state

        def exceeding(line: Array) -> tuple[Array, Array]:
            values = stored(jnp.where(live, statistic(state, line)[1], -jnp.inf))
            lost = jnp.isnan(values).any() if self.may_be_nan else jnp.zeros((), bool)
            if compare:
                return (values[None, :] > grid.edges[line][:, None]).sum(1, dtype=totals.dtype), lost
            values = lax.sort(values, is_stable=False)
            return len(values) - jnp.searchsorted(
                values, grid.edges[line], "right", method="scan_unrolled"
            ), lost

        if grid.guide is not None:
            return lax.fori_loop(jnp.int32(0), grid.used, add_line, (totals, state))[0]
        lines, compare = jnp.arange(len(grid.groups), dtype=jnp.int32), grid.edges.shape[1] <= _MOST_COMPARED
        counts, lost = jax.vmap(exceeding)(lines) if compare else lax.map(exceeding, lines)
        return totals + jnp.append(counts.ravel(), lost.any()).astype(totals.dtype)


def counting(
    statistics: Statistics,
    groups: Floats,
    edges: Floats,
    *,
    draw_cost: float,
    data: Callable[[Floats], tuple[Any, float]] = lambda groups: (None, 1),
    may_be_nan: bool = False,
) -> Sampler:
    """For cells with these groups and edges. `data` turns the lines' groups into the data and a sample's width."""
    wide = plans.current().wide
    groups, edges, place = distinct(groups, edges)
    groups, sizes = np.unique(groups, return_counts=True)
    length = runtime.power_of_two(edges.size / groups.size)
    if wide:
        length = max(length, 8 if groups.size <= 1024 else 1)
    elif small := (-(-sizes // _SMALL[1])).sum() <= _SMALL[0]:
        length = _SMALL[1]
    each = -(-sizes // length)
    used = int(each.sum())
    lines = rounded_up(used) if wide else _SMALL[0] if small else runtime.power_of_two(used)

    position = np.arange(edges.size) + np.repeat(
        (each.cumsum() - each) * length - (sizes.cumsum() - sizes), sizes
    )
    line, column = np.divmod(position, length)
    laid = np.full((used, length + (not wide)), np.inf)
    laid[line, column] = edges
    guide = None if wide else Guide(*(padded(part, lines) for part in _guide(laid, np.bincount(line))))
    cell = (line * laid.shape[1] + column)[place]

    def summarize(totals: Totals, n: int) -> Summary:
        if totals[-1]:
            raise not_a_number()
        counts = totals if wide else n - totals[:-1].reshape(lines, -1)[:used].cumsum(1).ravel()
        return Proportion(counts[cell].astype(float), n)

    groups = padded(np.repeat(groups, each), lines)
    given, width = data(groups)
    if wide and length <= _MOST_COMPARED:  # a CPU stores the comparisons
        width = max(width, lines * (length / 8 if plans.current().on_cpu else 1))
    elif wide and not plans.current().on_cpu:
        width = max(width, 4)
    grid = Lines(np.int32(used), groups, padded(laid, lines), guide, given)
    longest = draw_cost + GROUP_COST * lines * (wide or not small)
    totals = (lines * laid.shape[1] + 1,), np.int32
    return Sampler(_Count(statistics, may_be_nan), grid, totals, summarize, None, width, longest)
