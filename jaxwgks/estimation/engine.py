"""Runs a step over a range of global sample indices, in chunks, and merges the totals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.typing import NDArray

from jaxwgks.base import hosts, runtime
from jaxwgks.frozen.bits import Rows, block_key, rows_from

Step = Callable[[Array, Rows, Array, Any], Array]
Totals = NDArray[Any]

_MAX_CHUNK = 2**30  # a chunk's counts fit in int32


@dataclass(frozen=True)
class Job:
    """A step from `kernels.sweep` with its grid. Nothing here but those two affects the result."""

    step: Step
    grid: Any
    totals: jax.ShapeDtypeStruct  # of one chunk
    cost: float  # of one sample, roughly, in nanoseconds on one CPU core
    width: int = 1  # the values that one sample holds in memory at once
    longest: float = 1.0  # the part of `cost` that no change of λ alters; it may shape the compiled code


@dataclass(frozen=True)
class Budget:
    """How much work suits a kind of device."""

    tile_values: int  # values in memory at once
    chunk_cost: float  # work between two returns to the host


_CPU = Budget(tile_values=2**14, chunk_cost=5e7)
_ACCELERATOR = Budget(tile_values=2**22, chunk_cost=5e10)


def budget() -> Budget:
    return _CPU if runtime.on_cpu() else _ACCELERATOR


class Run:
    """The totals of a job's samples from `start` up to `n`. `limit` is the most that it will be asked for.

    With several devices each takes an equal share of every chunk, and all hosts end up with the same totals.
    """

    def __init__(self, job: Job, stream: NDArray[np.uint32], limit: int, start: int = 0) -> None:
        self.job, self.stream, self.n = job, stream, start
        self.totals: Totals = np.zeros(job.totals.shape, np.promote_types(job.totals.dtype, np.int64))
        sizes, devices = budget(), runtime.devices()
        # A power of two, so that no tile straddles two random blocks.
        self._tile = runtime.power_of_two(
            min(limit, max(16, min(sizes.tile_values / job.width, 4 * sizes.chunk_cost / job.longest)))
        )
        # Large totals take time to merge, which a longer chunk spreads over more samples.
        self._share = max(sizes.chunk_cost, 100 * self.totals.size) / job.cost
        self._mesh = Mesh(np.array(devices), ("samples",)) if len(devices) > 1 else None
        if self._mesh is not None:
            hosts.require_same(stream, job.grid, limit, start)
        with runtime.pinned():
            self._grid = jax.tree.map(self._placed, job.grid)

    def _placed(self, value: Any) -> Array:
        if self._mesh is None:
            return jax.device_put(value, runtime.device())
        value = np.asarray(value)
        return jax.make_array_from_callback(value.shape, NamedSharding(self._mesh, P()), lambda _: value)

    def extend(self, stop: int, report: Callable[[int], Any]) -> None:
        """Draws the samples up to `stop`, and reports the size of each finished chunk."""
        for end, totals in runtime.pipeline(self._draw, self._spans(stop), serial=self._mesh is not None):
            self.totals += totals
            done, self.n = end - self.n, end
            report(done)

    def _spans(self, stop: int) -> Iterator[tuple[int, int]]:
        start, share = self.n, self._share
        if self._mesh is None and runtime.on_cpu():
            share = min(share, (stop - start) / runtime.cores())
        size = max(1, int(share) // self._tile) * self._tile * (1 if self._mesh is None else self._mesh.size)
        while start < stop:
            end = min(stop, start // self._tile * self._tile + min(size, _MAX_CHUNK))
            yield start, end
            start = end

    def _draw(self, span: tuple[int, int]) -> tuple[int, Totals]:
        static, ends = (self.job.step, self.job.totals, self._tile), np.array(span, np.int64)
        if self._mesh is None:
            return span[1], np.asarray(chunk(*static, self.stream, ends, self._grid))
        totals = shared_chunk(self._mesh, *static, self._placed(self.stream), self._placed(ends), self._grid)
        return span[1], np.asarray(totals.addressable_data(0))


@partial(jax.jit, static_argnums=(0, 1, 2))
def chunk(step: Step, shape: jax.ShapeDtypeStruct, tile: int, stream: Array, span: Array, grid: Any) -> Array:
    """The totals of the samples from span[0] up to span[1]."""
    start, stop = span

    def add_tile(t: Array, totals: Array) -> Array:
        first = t * tile
        rows = rows_from(block_key(stream, first >> 32), first & 0xFFFFFFFF, tile)
        offset = lax.iota(jnp.int32, tile)
        low, high = (jnp.clip(end - first, 0, tile).astype(jnp.int32) for end in (start, stop))
        return step(totals, rows, (offset >= low) & (offset < high), grid)

    return lax.fori_loop(
        start // tile, (stop + tile - 1) // tile, add_tile, jnp.zeros(shape.shape, shape.dtype)
    )


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def shared_chunk(mesh: Mesh, step: Step, shape: jax.ShapeDtypeStruct, tile: int, *operands: Any) -> Array:
    """`chunk`, with its tiles dealt out among the mesh's devices."""

    def share(stream: Array, span: Array, grid: Any) -> Array:
        first, last = span[0] // tile, (span[1] + tile - 1) // tile
        ends = first + (last - first) * (lax.axis_index("samples") + jnp.arange(2)) // mesh.size
        return lax.psum(chunk(step, shape, tile, stream, jnp.clip(ends * tile, *span), grid), "samples")

    return jax.shard_map(share, mesh=mesh, in_specs=P(), out_specs=P(), check_vma=False)(*operands)
