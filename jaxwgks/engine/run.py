"""Runs a sampler over a range of global sample indices, in chunks, and merges the totals."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxwgks.base import hosts, plans, runtime
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.random.bits import block_key, rows_from
from jaxwgks.random.streams import Stream
from jaxwgks.sampling.method import Sampler, Totals, compensated

CHUNK_SECONDS = 0.2  # between two returns to the host
_GROWTH = 8  # from one chunk to the next
_MAX_CHUNK = 2**30  # a chunk's counts fit in int32
_TILE_WORK = 2**11  # the most that a tile may cost, for each value that it may hold


def tile_size(sampler: Sampler, limit: int) -> int:
    """A power of two, so that no tile straddles two random blocks."""
    most = plans.current().tile_values * min(1 / sampler.width, _TILE_WORK / sampler.longest)
    return runtime.power_of_two(max(sampler.least_tile, min(limit, most / 1.5)))


class Run:
    """The totals of a sampler's samples from `start` up to `n`. `limit` is the most that it will be asked for.

    With several devices each takes an equal share of every chunk, and all hosts end up with the same totals.
    """

    def __init__(self, sampler: Sampler, stream: Stream, limit: int, start: int = 0) -> None:
        devices, (shape, dtype) = runtime.devices(), sampler.totals
        self._state = start, np.zeros(shape, np.promote_types(dtype, np.int64))
        self._tile = self._size = tile_size(sampler, limit)
        self._static = sampler.step, sampler.totals, self._tile
        self._mesh = jax.sharding.Mesh(np.array(devices), ("samples",)) if len(devices) > 1 else None
        self._compiled = False
        if self._mesh is not None:
            hosts.require_same(self._static, plans.current(), stream, sampler.grid, limit, start)
        with runtime.pinned():
            self._stream, self._grid = jax.tree.map(self._placed, (stream, sampler.grid))

    @property
    def n(self) -> int:
        return self._state[0]

    @property
    def totals(self) -> Totals:
        totals = self._state[1]
        return totals.sum(-1) if totals.dtype.kind == "f" else totals

    def _placed(self, value: Any) -> Any:
        if self._mesh is None:
            return jax.device_put(value, runtime.device())
        value, everywhere = np.asarray(value), jax.NamedSharding(self._mesh, jax.P())
        return jax.make_array_from_callback(value.shape, everywhere, lambda _: value)

    def extend(self, stop: int, report: Callable[[int], Any] = lambda size: None) -> None:
        """Draws the samples up to `stop`, and reports the size of each finished chunk."""
        shared = self._mesh is not None
        with hosts.voting(shared) as vote:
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

    def _spans(self, stop: int) -> Iterator[tuple[int, int]]:
        start, tile, cells = self.n, self._tile, self._state[1].size
        unit = tile * (1 if self._mesh is None else self._mesh.size)
        while start < stop:
            size = max(self._size, min(cells, 4 * unit))  # large totals take time to merge
            if self._mesh is None and runtime.on_cpu():  # the threads should finish together
                size = min(size, max((stop - start) // (2 * runtime.cores()), min(cells // 16, 8 * tile)))
            end = min(stop, start // tile * tile + min(max(1, size // unit) * unit, _MAX_CHUNK))
            yield start, end
            start = end

    def _draw(self, span: tuple[int, int]) -> tuple[tuple[int, int], Totals, float]:
        began, ends = time.perf_counter(), np.array(span, np.int64)
        if self._mesh is None:
            parts = np.asarray(chunk(*self._static, self._stream, ends, self._grid))[None]
        else:
            found = shared_chunk(self._mesh, *self._static, self._stream, self._placed(ends), self._grid)
            parts = np.asarray(found.addressable_data(0))
        return span, parts, time.perf_counter() - began


def _chunk(step: Any, totals: Any, tile: int, stream: Array, span: Array, grid: Any) -> Array:
    """The totals of the samples from span[0] up to span[1]. Only this loop may wait for the host."""
    start, stop = span

    def add_tile(t: Array, totals: Array) -> Array:
        first = t * tile
        rows = rows_from(block_key(stream, first >> 32), first & 0xFFFFFFFF, tile)
        offset = lax.iota(jnp.int32, tile)
        low, high = (jnp.clip(end - first, 0, tile).astype(jnp.int32) for end in (start, stop))
        return step(totals, rows, (offset >= low) & (offset < high), grid)

    return lax.fori_loop(start // tile, (stop + tile - 1) // tile, add_tile, jnp.zeros(*totals))


chunk = compiled(3)(_chunk)


@compiled(4)
def shared_chunk(mesh: Any, step: Any, totals: Any, tile: int, *operands: Any) -> Array:
    """`chunk`, with its tiles dealt out among the mesh's devices, and a first axis of parts to add up."""

    def share(stream: Array, span: Array, grid: Any) -> Array:
        first, last = span[0] // tile, (span[1] + tile - 1) // tile
        ends = first + (last - first) * (lax.axis_index("samples") + jnp.arange(2)) // mesh.size
        own = _chunk(step, totals, tile, stream, jnp.clip(ends * tile, *span), grid)
        return lax.all_gather(own, "samples") if own.dtype == float else lax.psum(own, "samples")[None]

    return jax.shard_map(share, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False)(*operands)
