"""Cubic interpolation on uneven grids, as four weights a point, and sums of such weights under both plans."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import plans
from jaxwgks.base.fusion import unfused
from jaxwgks.base.lazy import Array, jnp, lax, namespace
from jaxwgks.models.distances import matmul

SURE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Stencil(NamedTuple):
    """A value is the sum of four neighbouring coefficients, from `first` on, each times its weight."""

    first: Array
    weights: Array  # with a first axis of 4

    def times(self, factor: Array) -> "Stencil":
        return Stencil(self.first, self.weights * factor[None])

    def dense(self, size: int) -> Array:
        """Returns the weights of all the coefficients, on a new last axis."""
        xp = namespace(self.weights)
        place = xp.arange(size, dtype=np.int32).reshape(*[1] * self.first.ndim, size) - self.first[..., None]
        return sum(xp.where(place == i, self.weights[i][..., None], 0) for i in range(4))  # type: ignore[return-value]


def count_below(grid: Array, x: Array) -> Array:
    """Returns how many of the rising `grid` are at most each x."""
    if namespace(grid, x) is np:
        return np.searchsorted(grid, x, "right")  # type: ignore[return-value]
    # A bisection is less work, but takes seconds to compile.
    return (grid.reshape(-1, *[1] * x.ndim) <= x[None]).sum(0, dtype=np.int32)


def _neighbours(values: Array, first: Array, count: int) -> list[Array]:
    """Returns `count` values from each `first` on, by one gather that is not fused into each of its users."""
    if namespace(values, first) is np:
        return [values[i:].take(first) for i in range(count)]
    windows = jnp.stack([values[i : len(values) - count + 1 + i] for i in range(count)])
    return list(unfused(lambda windows: windows.at[:, first].get(**SURE), first.ravel()[0], windows))


def spline(nodes: Array, x: Array) -> Stencil:
    """Returns the B-splines at points within the nodes. The ends are not-a-knot, so there is one for each node."""
    xp = namespace(nodes, x)
    knots = xp.concatenate([xp.repeat(nodes[:1], 4), nodes[2:-2], xp.repeat(nodes[-1:], 4)])
    first = count_below(nodes[2:-2], x)
    near = _neighbours(knots[1:], first, 6)
    left, right = [x - near[2 - i] for i in range(3)], [near[3 + i] - x for i in range(3)]
    weights = [xp.ones_like(x)]
    for degree in range(1, 4):  # de Boor's recurrence
        carried, raised = 0 * x, []
        for i, weight in enumerate(weights):
            share = weight / (right[i] + left[degree - 1 - i])
            raised.append(carried + right[i] * share)
            carried = left[degree - 1 - i] * share
        weights = [*raised, carried]
    return Stencil(first, xp.stack(weights))


def lagrange(nodes: Array, x: Array) -> Stencil:
    """Returns the weights of the cubic through the four nodes nearest to each point."""
    xp = namespace(nodes, x)
    first = count_below(nodes[2:-2], x)
    near = _neighbours(nodes, first, 4)
    weights = []
    for i in range(4):
        a, b, c = near[:i] + near[i + 1 :]
        weights.append((x - a) * (x - b) * (x - c) / ((near[i] - a) * (near[i] - b) * (near[i] - c)))
    return Stencil(first, xp.stack(weights))


def _scattered(row: Any, stencil: Stencil, rows: int, size: int) -> Array:
    place = (row * size + stencil.first).ravel()
    if namespace(stencil.weights) is np:
        places = (place + np.arange(4)[:, None]).ravel()
        return np.bincount(places, stencil.weights.ravel(), rows * size).reshape(rows, size)  # type: ignore[return-value]
    where = lax.ScatterDimensionNumbers((1,), (), (0,))
    totals = jnp.zeros(rows * size, stencil.weights.dtype)
    updates = stencil.weights.reshape(4, -1).T
    return lax.scatter_add(totals, place[:, None], updates, where, mode="promise_in_bounds").reshape(
        rows, size
    )


def running_rows(row: Array, stencil: Stencil, rows: int, size: int) -> Array:
    """Returns a (rows, size) matrix, whose row i sums the weights of the points with `row` at most i."""
    if namespace(stencil.weights) is np:
        each: Any = _scattered(row, stencil, rows, size)
        return np.add.accumulate(each, 0, out=each)  # type: ignore[return-value]
    if plans.current().wide:  # a GPU would scatter by atomics, whose order varies
        taken = row[None] <= lax.iota(np.int32, rows)[:, None]
        return matmul(taken.astype(stencil.weights.dtype), stencil.dense(size))
    each = _scattered(row, stencil, rows, size)
    return lax.scan(lambda total, one: (total + one,) * 2, jnp.zeros_like(each[0]), each)[1]


def running_totals(row: Array, values: Array, rows: int) -> Array:
    """Returns for each i below `rows` the sum of the values with `row` at most i."""
    if namespace(values) is np:
        return np.bincount(row, values, rows + 1)[:rows].cumsum()  # type: ignore[return-value]
    return jnp.where(row[None] <= lax.iota(np.int32, rows)[:, None], values[None], 0).sum(1)


def row_sums(stencil: Stencil, size: int) -> Callable[[Array], Array]:
    """Returns a function from factors for a (rows, points) stencil to the (rows, size) sums of its weights."""
    rows, points = stencil.first.shape
    row = np.arange(rows, dtype=np.int32)[:, None]
    if namespace(stencil.weights) is not np:
        if plans.current().wide:
            return lambda factors: stencil.times(factors).dense(size).sum(1)
        return lambda factors: _scattered(row, stencil.times(factors), rows, size)
    from scipy.sparse import csc_array

    places = ((row * size + stencil.first)[..., None] + np.arange(4, dtype=np.int32)).ravel()
    starts = np.arange(0, places.size + 1, 4, dtype=np.int32)
    matrix = csc_array(
        (np.moveaxis(np.asarray(stencil.weights), 0, -1).ravel(), places, starts),
        (rows * size, rows * points),
    )
    return lambda factors: (matrix @ factors.ravel()).reshape(rows, size)
