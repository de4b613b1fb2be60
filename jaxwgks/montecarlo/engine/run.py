"""Runs a sampler over a range of global sample indices, in chunks, and merges the totals."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import hosts, plans, runtime
from jaxwgks.base.compiled import compiled, unseen
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random.bits import Rows, as_sobol, block_key
from jaxwgks.base.random.streams import Stream
from jaxwgks.montecarlo.sampling.intervals import SCRAMBLINGS, ScrambledMean, Summary, dealt_out
from jaxwgks.montecarlo.sampling.method import Sampler, Totals, compensated

CHUNK_SECONDS = 0.2  # between two returns to the host, so that Ctrl-C and checkpoints are prompt
_GROWTH = 8  # from one chunk to the next, so that one short timing cannot cause a very long chunk
_MAX_SHARE = 2**30  # samples of one device in a chunk, whose counts must fit in int32
_TILE_WORK = 2**11  # the most that a tile may cost, for each value that it may hold
# A larger tile needs a new program. That pays once the tiles of a request would take about a second to launch.
_MOST_TILES, _LAUNCH_COST = 2**13, 1000.0


_MOST_APART = 2**16  # values whose totals are kept for each scrambling; more would take much memory and time


class Layout(NamedTuple):
    """What fixes the program that draws a chunk."""

    step: Any  # as in `Sampler`, like `totals`
    totals: Any
    tile: int
    sobol: bool
    groups: int  # that are totalled apart: the scramblings, or 1


def layout_of(sampler: Sampler, n: float, sobol: bool) -> Layout:
    """Lays out requests of n samples. A huge grid pools its scramblings, and so keeps the wider intervals."""
    groups = SCRAMBLINGS if sobol and sampler.values <= _MOST_APART else 1
    return Layout(sampler.step, sampler.totals, max(groups, _tile_size(sampler, n)), sobol, groups)


def _tile_size(sampler: Sampler, n: float) -> int:
    """Returns the samples in a tile, for requests of n. It is a power of two, to fit in one random block.

    The CPU plan's tiles are small, and have one size. The GPU plan's are under twice the request, and go by
    powers of eight so that requests of like sizes share a program.
    """
    plan = plans.current()
    most = plan.tile_values * min(1 / sampler.width, _TILE_WORK / sampler.longest) / 1.5
    if plan.wide:
        most = min(most, 8 ** int(math.log(2 * max(n, 1), 8)))
    return runtime.power_of_two(max(sampler.least_tile, most))


class Run:
    """The totals of a sampler's samples from `start` up to `n`. It will be extended by `stride` or more at a time.

    With several devices each takes an equal share of every chunk, and all hosts end up with the same totals.
    """

    def __init__(self, sampler: Sampler, stream: Stream, stride: int, sobol: bool, start: int = 0) -> None:
        devices, (shape, dtype) = runtime.devices(), sampler.totals
        self._layout = layout_of(sampler, stride / len(devices), sobol)
        self._state = start, np.zeros((self._layout.groups, *shape), np.promote_types(dtype, np.int64))
        self._sampler, self._plan, self._devices = sampler, plans.current(), len(devices)
        self._start, self._size = start, self._layout.tile
        self._mesh = jax.sharding.Mesh(np.array(devices), ("samples",)) if len(devices) > 1 else None
        self._compiled = False
        if self._mesh is not None:
            hosts.require_same(self._layout, self._plan, stream, sampler.grid, stride, start)
        with runtime.pinned():
            self._stream, self._grid = jax.tree.map(self._placed, unseen((stream, sampler.grid)))

    @property
    def n(self) -> int:
        return self._state[0]

    def summary(self, read: Callable[[Totals, int], Summary]) -> Summary:
        """Returns what a sampler's reader makes of the samples that this run has drawn."""
        n, totals = self._state
        totals = totals.sum(-1) if totals.dtype.kind == "f" else totals
        if len(totals) == 1:
            return read(totals[0], n - self._start)
        sizes = dealt_out(n, len(totals)) - dealt_out(self._start, len(totals))
        sums = np.stack([read(each, size).sums for each, size in zip(totals, sizes.tolist(), strict=True)])
        empty: Any = read(np.zeros_like(totals[0]), 0)
        return ScrambledMean(empty, sums, sizes)

    def _placed(self, value: Any) -> Any:
        if self._mesh is None:
            return jax.device_put(value, runtime.device())
        value, everywhere = np.asarray(value), jax.NamedSharding(self._mesh, jax.P())
        return jax.make_array_from_callback(value.shape, everywhere, lambda _: value)

    def extend(self, stop: int, report: Callable[[int], Any] = lambda size: None) -> None:
        """Draws the samples up to `stop`, and reports the size of each finished chunk."""
        shared = self._mesh is not None
        with hosts.voting(shared) as vote, plans.using(self._plan):
            self._widen((stop - self.n) / self._devices)
            if stop > self.n and not self._compiled:  # once, and off the clock
                self._compiled = any(runtime.pipeline(self._draw, [(0, 0)], serial=True))
            for (start, end), parts, seconds in runtime.pipeline(
                self._draw, self._spans(stop), serial=shared
            ):
                totals = self._state[1]
                for part in parts:
                    if totals.dtype.kind == "f":
                        totals = np.stack(compensated(totals, part[..., 0], part[..., 1]), -1)
                    else:
                        totals = totals + part
                self._state = end, totals  # in one step, so that Ctrl-C never parts them
                report(end - start)
                suits = (end - start) * CHUNK_SECONDS / max(seconds, 1e-6)
                self._size = vote(int(min(suits, max(self._size, _GROWTH * (end - start)))))

    def _widen(self, share: float) -> None:
        """Takes a larger tile if a device's `share` of the samples would be very many of the present ones."""
        now = self._layout
        launches = share / now.tile * max(1, self._sampler.longest / _LAUNCH_COST)
        if launches >= _MOST_TILES and (wider := layout_of(self._sampler, share, now.sobol)).tile > now.tile:
            self._layout, self._compiled = wider, False

    def _spans(self, stop: int) -> Iterator[tuple[int, int]]:
        start, tile, cells = self.n, self._layout.tile, self._state[1][0].size
        unit = tile * self._devices
        while start < stop:
            size = max(self._size, min(cells, 4 * unit))  # large totals take time to merge
            if self._mesh is None and runtime.on_cpu():  # the threads should finish together
                size = min(size, max((stop - start) // (2 * runtime.cores()), min(cells // 16, 8 * tile)))
            end = min(
                stop, start // tile * tile + min(max(1, size // unit) * unit, _MAX_SHARE * self._devices)
            )
            yield start, end
            start = end

    def _draw(self, span: tuple[int, int]) -> tuple[tuple[int, int], Totals, float]:
        began, ends = time.perf_counter(), np.array(span, np.int64)
        if self._mesh is None:
            parts = np.asarray(chunk(self._layout, self._stream, ends, self._grid))[None]
        else:
            found = shared_chunk(self._mesh, self._layout, self._stream, self._placed(ends), self._grid)
            parts = np.asarray(found.addressable_data(0))
        return span, parts, time.perf_counter() - began


def _chunk(layout: Layout, stream: Array, span: Array, grid: Any) -> Array:
    """Returns the totals of the samples from span[0] up to span[1]. Only this loop may wait for the host."""
    (start, stop), (step, (shape, dtype), tile, sobol, groups) = span, layout

    def add_tile(t: Array, totals: Array) -> Array:
        first = t * tile
        offset = lax.iota(jnp.uint32, tile).reshape(-1, groups).T  # Sample i belongs to the group i % groups.
        rows = Rows(block_key(stream, first >> 32), first.astype(jnp.uint32) + offset.ravel())
        low, high = (jnp.clip(end - first, 0, tile).astype(jnp.uint32) for end in (start, stop))
        return step(
            totals, as_sobol(rows, SCRAMBLINGS) if sobol else rows, (offset >= low) & (offset < high), grid
        )

    return lax.fori_loop(
        start // tile, (stop + tile - 1) // tile, add_tile, jnp.zeros((groups, *shape), dtype)
    )


chunk = compiled(1)(_chunk)


@compiled(2)
def shared_chunk(mesh: Any, layout: Layout, *operands: Any) -> Array:
    """`chunk`, with its tiles dealt out among the mesh's devices, and a first axis of parts to add up."""
    tile = layout.tile

    def share(stream: Array, span: Array, grid: Any) -> Array:
        first, last = span[0] // tile, (span[1] + tile - 1) // tile
        ends = first + (last - first) * (lax.axis_index("samples") + jnp.arange(2)) // mesh.size
        own = _chunk(layout, stream, jnp.clip(ends * tile, *span), grid)
        if own.dtype == float:
            return lax.all_gather(own, "samples")
        return lax.psum(own.astype(jnp.int64), "samples")[None]

    return jax.shard_map(share, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False)(*operands)
