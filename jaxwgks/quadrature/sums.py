"""Sums of the splines' weights. A GPU would scatter by atomics, whose order varies, so its plan multiplies instead."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jnp, lax
from jaxwgks.base.operations import matmul
from jaxwgks.base.spellings import Operation
from jaxwgks.quadrature.splines import Stencil


def _scattered(row: Any, stencil: Stencil, rows: int, size: int) -> Array:
    """Returns a (rows, size) matrix, to whose `row` each point adds its weights."""
    place, updates = (row * size + stencil.first).reshape(-1, 1), stencil.weights.reshape(4, -1).T
    totals, where = jnp.zeros(rows * size, updates.dtype), lax.ScatterDimensionNumbers((1,), (), (0,))
    return lax.scatter_add(totals, place, updates, where, mode="promise_in_bounds").reshape(rows, size)


def _at_most(row: Array, rows: int) -> Array:
    return row[None] <= lax.iota(np.int32, rows)[:, None]


@Operation
def running_rows(row: Any, stencil: Stencil, rows: int, size: int) -> Any:
    """Returns a (rows, size) matrix, whose row i sums the weights of the points with `row` at most i."""
    places = ((row * size + stencil.first).ravel() + np.arange(4)[:, None]).ravel()
    each = np.bincount(places, stencil.weights.ravel(), rows * size).reshape(rows, size)
    return np.add.accumulate(each, 0, out=each)


@running_rows.in_jax
def _(row: Array, stencil: Stencil, rows: int, size: int) -> Array:
    each = _scattered(row, stencil, rows, size)
    return lax.scan(lambda total, one: (total + one,) * 2, jnp.zeros_like(each[0]), each)[1]


@running_rows.in_gpu_plan
def _(row: Array, stencil: Stencil, rows: int, size: int) -> Array:
    return matmul(_at_most(row, rows).astype(stencil.weights.dtype), stencil.dense(size))


@Operation
def running_totals(row: Any, values: Any, rows: int) -> Any:
    """Returns for each i below `rows` the sum of the values with `row` at most i."""
    return np.bincount(row, values, rows + 1)[:rows].cumsum()


running_totals.in_jax(lambda row, values, rows: jnp.where(_at_most(row, rows), values[None], 0).sum(1))


@Operation
def row_sums(stencil: Stencil, size: int) -> Callable[[Any], Any]:
    """Returns a function from factors for a (rows, points) stencil to the (rows, size) sums of its weights."""
    from scipy.sparse import csc_array

    rows, points = stencil.first.shape
    row = np.arange(rows, dtype=np.int32)[:, None]
    places = ((row * size + stencil.first)[..., None] + np.arange(4, dtype=np.int32)).ravel()
    starts = np.arange(0, places.size + 1, 4, dtype=np.int32)
    weights = np.moveaxis(np.asarray(stencil.weights), 0, -1).ravel()
    matrix = csc_array((weights, places, starts), (rows * size, rows * points))
    return lambda factors: (matrix @ factors.ravel()).reshape(rows, size)


@row_sums.in_jax
def _(stencil: Stencil, size: int) -> Callable[[Array], Array]:
    row = np.arange(len(stencil.first), dtype=np.int32)[:, None]
    return lambda factors: _scattered(row, stencil.times(factors), len(row), size)


row_sums.in_gpu_plan(lambda stencil, size: lambda factors: stencil.times(factors).dense(size).sum(1))
