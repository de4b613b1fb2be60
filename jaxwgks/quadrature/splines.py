"""Cubic interpolation on uneven grids, as four weights a point."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.fusion import unfused
from jaxwgks.base.lazy import Array, jnp, namespace
from jaxwgks.base.spellings import Operation

SURE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

_MOST_COMPARED = 256  # nodes, which is more than the usual resolution has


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


@Operation
def count_below(grid: Any, x: Any) -> Any:
    """Returns how many of the rising `grid` are at most each x."""
    return np.searchsorted(grid, x, "right")


@count_below.in_jax
def _(grid: Array, x: Array) -> Array:
    """A bisection is less work, but takes seconds to compile. On a GPU, so do all the comparisons with a long grid."""
    if len(grid) > _MOST_COMPARED:
        return jnp.searchsorted(grid, x, "right", method="scan")
    return (grid.reshape(-1, *[1] * x.ndim) <= x[None]).sum(0, dtype=np.int32)


@Operation
def _neighbours(values: Any, first: Any, count: int) -> list[Any]:
    """Returns `count` values from each `first` on."""
    return [values[i:].take(first) for i in range(count)]


@_neighbours.in_jax
def _(values: Array, first: Array, count: int) -> list[Array]:
    """One gather fetches them all, and is not fused into each of its users."""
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
