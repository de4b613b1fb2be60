"""Totals for a method that counts the samples whose statistic exceeds a cell's edge.

Cells come in groups that share one statistic, such as all the λ of one k. The CPU plan looks each sample up among its
group's sorted edges, and keeps a histogram. The GPU plan cuts those edges into lines of one length, so that a ragged
grid becomes a rectangle, and counts for each edge. The last total counts statistics that are NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.fusion import count_true, stored
from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.base.operations import searchsorted
from jaxwgks.base.random.bits import Rows
from jaxwgks.montecarlo.sampling.intervals import Proportion, Summary
from jaxwgks.montecarlo.sampling.method import NotANumber, Sampler, Totals, distinct, padded, rounded_up

GROUP_COST = 25.0  # nanoseconds on one CPU core, for a sample in one group

# (rows, each line's group, the method's data) → (state, statistic), where statistic(state, line) gives the next
# state and a value for each row. Only the CPU plan passes the state on from line to line.
Statistics = Callable[[Rows, Array, Any], tuple[Any, Callable[[Any, Array], tuple[Any, Array]]]]

_SMALL = 64, 2**14  # groups and edges; under the CPU plan all the grids that fit share one program
_MOST_COMPARED = 128  # edges in a line; the GPU plan sorts the samples for more
# Edges in a line, up to which the GPU plan compares all the lines in one kernel. With more, XLA unrolls that kernel
# into thousands of comparisons, which NVIDIA's assembler takes minutes over.
_MOST_TOGETHER = 8

_SURE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Guide(NamedTuple):
    """Equal buckets along each group, two for each of its bins, so that a search starts next to its answer."""

    base: Any  # (groups,): the first bin
    last: Any  # the last bin, whose edge is +inf
    start: Any  # the least edge
    scale: Any  # buckets to a unit
    stride: Any  # of the first step of a bisection that covers the fullest bucket
    first: Any  # (2·bins,): each bucket's first bin


class Lines(NamedTuple):
    used: Any
    groups: Any  # (lines,); under the CPU plan a line is a whole group
    edges: Any  # (lines, length) padded with +inf, or under the CPU plan (bins,)
    guide: Guide | None
    data: Any


def _bucket(values: Any, base: Any, last: Any, start: Any, scale: Any) -> Any:
    """It never falls as the value rises, and rounds alike on the host and the device."""
    return 2 * base + namespace(values).clip((values - start) * scale, 0, 2 * (last - base)).astype(np.int32)


def _guide(edges: Floats, sizes: Any, lines: int, bins: int) -> Guide:
    """Makes the guide to `edges`, which are each group's own and then +inf, padded to these lines and bins."""
    last = (np.cumsum(sizes + 1) - 1).astype(np.int32)
    base = last - sizes.astype(np.int32)
    with np.errstate(over="ignore"):
        parts = base, last, edges[base], 2 * sizes / np.clip(edges[last - 1] - edges[base], 1e-290, 1e290)
        bucket = _bucket(edges, *(np.repeat(part, sizes + 1) for part in parts))
    bucket[last] = 2 * last + 1  # where no value goes
    held = np.bincount(bucket, minlength=2 * bins).astype(np.int32)
    stride = 2 ** np.floor(np.log2(np.maximum.reduceat(held, 2 * base)))
    first = held.cumsum(dtype=np.int32) - held
    return Guide._make([*(padded(part, lines) for part in (*parts, stride.astype(np.int32))), first])


def _bins(values: Array, grid: Lines, line: Array) -> Array:
    """Returns each value's bin: its group's first, past the edges that are below it."""
    assert grid.guide is not None
    base, last, start, scale, stride = (part[line] for part in grid.guide[:-1])

    def past(place: Array, stride: Any) -> Array:
        edge = grid.edges.at[jnp.minimum(place + (stride - 1), last)].get(**_SURE)
        return jnp.where(edge < values, place + stride, place)

    place = grid.guide.first.at[_bucket(values, base, last, start, scale)].get(**_SURE)
    place, _ = lax.while_loop(lambda s: s[1] > 1, lambda s: (past(*s), s[1] // 2), (place, stride))
    return past(place, 1)


@dataclass(frozen=True)
class _Count:
    statistics: Statistics
    may_be_nan: bool

    def __call__(self, totals: Array, rows: Rows, live: Array, grid: Lines) -> Array:
        state, statistic = self.statistics(rows, grid.groups, grid.data)
        copies, size = totals.shape  # one for each group of rows, which are not the groups of cells

        def add_line(line: Array, carried: tuple[Array, Any]) -> tuple[Array, Any]:
            flat, state = carried
            state, values = statistic(state, line)
            if self.may_be_nan:
                flat = flat.at[-1].add((jnp.isnan(values) & live.ravel()).sum(dtype=flat.dtype))
            bins = _bins(values, grid, line) + size * lax.broadcasted_iota(jnp.int32, live.shape, 0).ravel()
            return flat.at[bins].add(live.ravel().astype(flat.dtype), **_SURE), state

        def exceeding(line: Array) -> tuple[Array, Array]:
            values = stored(jnp.where(live, statistic(state, line)[1].reshape(live.shape), -jnp.inf))
            lost, edges = (
                jnp.isnan(values).any() if self.may_be_nan else jnp.zeros((), bool),
                grid.edges[line],
            )
            if len(edges) <= _MOST_COMPARED:
                return count_true(values[:, None] > edges[None, :, None]).astype(totals.dtype), lost
            rising = lax.sort(values, is_stable=False)
            return live.shape[1] - jax.vmap(lambda one: searchsorted(one, edges, "right"))(rising), lost

        if grid.guide is not None:
            return lax.fori_loop(jnp.int32(0), grid.used, add_line, (totals.ravel(), state))[0].reshape(
                copies, size
            )
        lines, together = lax.iota(jnp.int32, len(grid.groups)), grid.edges.shape[1] <= _MOST_TOGETHER
        counts, lost = jax.vmap(exceeding)(lines) if together else lax.map(exceeding, lines)
        found = jnp.append(
            counts.swapaxes(0, 1).reshape(copies, -1), jnp.full((copies, 1), lost.any()), axis=1
        )
        return totals + found.astype(totals.dtype)


def _in_a_row(groups: Floats, sizes: Any, edges: Floats) -> tuple[Lines, Callable[[Totals, int], Any]]:
    """Returns the CPU plan's grid, and what turns its totals into each edge's count."""
    lines, bins = (
        max(_SMALL[0], runtime.power_of_two(groups.size)),
        max(_SMALL[1], rounded_up(edges.size + groups.size)),
    )
    ends = np.cumsum(sizes)
    edges = np.insert(edges, ends, np.inf)
    guide = _guide(edges, sizes, lines, bins)

    def counts(totals: Totals, n: int) -> Any:
        earlier = np.delete(totals.cumsum()[: edges.size], guide.last[: groups.size])
        return np.repeat(n * np.arange(1, groups.size + 1), sizes) - earlier  # each group's bins hold n

    return Lines(np.int32(groups.size), padded(groups, lines), padded(edges, bins), guide, None), counts


def _in_lines(groups: Floats, sizes: Any, edges: Floats) -> tuple[Lines, Callable[[Totals, int], Any]]:
    """Returns the GPU plan's grid, and the function that turns its totals into each edge's count."""
    length = max(runtime.power_of_two(edges.size / groups.size), 8 if groups.size <= 1024 else 1)
    each = -(-sizes // length)
    used = int(each.sum())
    position = np.arange(edges.size) + np.repeat(
        (each.cumsum() - each) * length - (sizes.cumsum() - sizes), sizes
    )
    laid = np.full((used, length), np.inf)
    laid.flat[position] = edges
    groups, laid = (padded(part, rounded_up(used)) for part in (np.repeat(groups, each), laid))
    return Lines(np.int32(used), groups, laid, None, None), lambda totals, n: totals[position]


def counting(
    statistics: Statistics,
    groups: Floats,
    edges: Floats,
    *,
    draw_cost: float,
    data: Callable[[Floats], tuple[Any, float]] = lambda groups: (None, 1),
    may_be_nan: bool = False,
) -> Sampler:
    """Makes a sampler for cells with these groups and edges. `data` gives the lines' data and a sample's width."""
    plan = plans.current()
    groups, edges, place = distinct(groups, edges)
    starts = np.flatnonzero(np.append(True, groups[1:] != groups[:-1]))
    sizes = np.diff(starts, append=groups.size)
    grid, counts = (_in_lines if plan.wide else _in_a_row)(groups[starts], sizes, edges)

    def summarize(totals: Totals, n: int) -> Summary:
        if totals[-1]:
            raise NotANumber
        return Proportion(counts(totals, n)[place].astype(float), n)

    (given, width), lines, length = data(grid.groups), len(grid.groups), grid.edges.shape[-1]
    if plan.wide and length <= _MOST_TOGETHER:
        width = max(width, lines)
    elif plan.wide:  # a longer tile would be unrolled too, and a CPU stores the comparisons
        width = max(width, 8, length / 8 * plan.on_cpu * (length <= _MOST_COMPARED))
    longest = draw_cost + GROUP_COST * lines * (plan.wide or lines > _SMALL[0])
    step, totals = _Count(statistics, may_be_nan), ((grid.edges.size + 1,), np.int32)
    return Sampler(
        step, grid._replace(data=given), totals, summarize, None, width, longest, values=place.size
    )
