"""The mean of a per-sample value and its standard error, in bounded memory."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwgks.base import plans
from jaxwgks.base.random.bits import Rows, block_key, rows_from, stream_of
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.montecarlo.sampling.intervals import standard_error

_TILE = 2**16  # rows; the GPU plan takes four times as many, which leaves room for a caller's vmap


class ErrorEstimate(NamedTuple):
    """A Monte Carlo estimate of a Bayes error.

    Attributes:
        error, stderr: the estimate and its standard error.
    """

    error: Array
    stderr: Array


def sample_count(n_samples: Any) -> int:
    """Returns `n_samples` as the static integer that the kernels need."""
    whole = isinstance(n_samples, float) and n_samples.is_integer()
    n = int(n_samples) if whole else operator.index(n_samples)
    if not 1 <= n < 2**31:
        raise ValueError(f"a kernel takes 1 to 2**31 - 1 samples, not {n}; estimate_error takes more")
    return n


def sum_over_rows(f: Callable[[Rows, Array], Any], key: Array, n: int, width: float = 1) -> Any:
    """Returns the total of f(rows, live) over tiles of the key's first n rows; `live` masks the last one's excess.

    A row holds `width` values in memory.
    """
    plan = plans.current()
    tiles = -(-n // int(max(16, min(_TILE * (4 if plan.wide else 1), max(plan.tile_values, 2**20) / width))))
    size = -(-n // tiles)
    block = block_key(stream_of(key), 0)

    @jax.checkpoint
    def tile(first: Array) -> Any:
        rows = rows_from(block, first, size)
        return f(rows, rows.index < np.uint32(n))

    # Summing the tiles' totals together, not one by one, keeps float32 accurate.
    totals = lax.map(tile, lax.iota(jnp.uint32, tiles) * np.uint32(size))
    return jax.tree.map(lambda t: t.sum(0, dtype=t.dtype), totals)


def count_errors(
    is_error: Callable[[Rows], Array], key: Array, n: int, valid: Array, dtype: Any, width: float
) -> ErrorEstimate:
    count = sum_over_rows(lambda rows, live: (is_error(rows) & live).sum(dtype=jnp.int32), key, n, width)
    error = count.astype(dtype) / n
    stderr = standard_error(error * (n - count).astype(dtype) / n, n, jnp)
    return ErrorEstimate(nan_unless(valid, error), nan_unless(valid, stderr))


def over_cells(cell: Callable[[Array, Array], ErrorEstimate], lam: Array, k: Array) -> ErrorEstimate:
    """Broadcasts a kernel for one cell. Whatever depends on k alone is computed once for all λ."""
    with jax.numpy_rank_promotion("allow"):
        return ErrorEstimate(
            *jnp.vectorize(lambda lam, k: tuple(cell(lam, k)), signature="(),()->(),()")(lam, k)
        )
