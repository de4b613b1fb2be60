"""The Bayes error at every k, by a recursion over independent coordinates.

Take the classes in turn, each with its own coordinate, along which the earlier classes lie at a, the new one at
b, and all later ones at 0. Let M be the best weighted likelihood of the classes so far, and N the likelihood
that all later ones share. All that matters of the past is W(t) = ∫ min(M, eᵗ·N). With f_0, f_a and f_b the
shifted densities, the last times the new class's weight, and B = log(f_b/f_0), the new class adds

    m = ∫ f_a·W(log(f_b/f_a))

to k times the error, and W becomes

    ∫ min(f_b, eᵗ·f_0) + ∫ over B < t of f_a·(W(t - log(f_a/f_0)) - W(log(f_b/f_a))).

Every term is positive, so a rare error keeps its relative precision. W(t)·exp(-t/2) is kept as a cubic spline.
A step is then a matrix, and once the steps change slowly with j, a backward differentiation formula passes over
many of them with one linear solve. So a million classes take about a hundred steps.

The same code runs in NumPy, which on a CPU is as fast as XLA and has nothing to compile, and in JAX.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.loops import loop, table_of
from jaxwgks.base.operations import quiet
from jaxwgks.models.arrangement import shifts
from jaxwgks.quadrature import splines, sums
from jaxwgks.quadrature.nodes import NOTHING, log_masses
from jaxwgks.quadrature.splines import Stencil

_ORDER = 3  # of the differentiation formula; higher orders are unstable where the steps only shift W
_STRIDE = 12  # a step passes over j·12/size classes, which makes its error about as large as the spline's
_FOCI = 16  # quantiles of B around which the grid of t is refined; an atom shows as several equal ones
_DEEPEST = 32.0  # -log of the rarest error that the grid of t must reach


class Steps(NamedTuple):
    """The classes at which W is worked out. Just before each, W is `own` times its new value plus `past` values."""

    j: Any  # (steps,)
    own: Any  # (steps,); 0 for a step that skips no class
    rest: Any  # (steps,): 1 - own, with all its digits
    past: Any  # (steps, _ORDER), latest first


def steps_for(first: int, k: int, size: int, skipping: bool) -> Steps:
    """Lays out the steps from class `first` to class k - 1, for a grid of `size`."""
    fraction, j = _STRIDE / size, [k - 1]
    while j[-1] > first:
        j.append(j[-1] - (max(1, int(j[-1] * fraction)) if skipping else 1))
    j = j[::-1]
    weights = np.zeros((len(j), 1 + _ORDER))
    weights[:, 1] = 1
    for i in np.flatnonzero(np.diff(j) > 1) + 1:
        # W grows as a power of j between 0 and 1, which a polynomial in √j follows best.
        x, at = np.sqrt(j[i - _ORDER : i + 1][::-1]), math.sqrt(j[i] - 1)
        weights[i] = [np.prod((at - np.delete(x, n)) / (x[n] - np.delete(x, n))) for n in range(1 + _ORDER)]
    return Steps(np.array(j, np.int32), weights[:, 0], weights[:, 1:].sum(1), weights[:, 1:])


def _levels(cells: int, slots: int) -> Any:
    """Returns the ends of `slots` cells from 0 to 1: of `cells` equal ones, the last of which holds any others."""
    return np.append(np.arange(cells - 1), np.linspace(cells - 1, cells, slots - cells + 2)) / cells


@cache
def _unit_shifts(size: int, slots: int) -> Any:
    """Returns nodes in [-1, 1] for log(f_a/f_0), which is tiny at large j and may span the grid of t at small j."""
    fine = np.sinh(np.linspace(0, 1, 2049) * math.asinh(1e5)) / 1e5
    count = np.arcsinh(1e5 * fine) / math.asinh(1e5) + 3 * np.arcsinh(4 * fine) / math.asinh(4)
    upper = np.interp(4 * _levels(size // 2, slots // 2), count, fine)
    return np.append(-upper[:0:-1], upper)


def _times(matrix: Array, vector: Array) -> Array:
    """Multiplies a matrix by a vector. Written so, XLA fuses it, and a GPU keeps all of float32's digits."""
    return (matrix * vector).sum(-1)


def _quantiles(values: Array, masses: Array, count: int) -> Array:
    xp = namespace(values)
    order = xp.argsort(values)
    running = xp.cumsum(masses[order])
    shares = (xp.arange(count, dtype=values.dtype) + 0.5) / count
    return values[order[xp.minimum(splines.count_below(running, shares * running[-1]), len(values) - 1)]]


def _grid(size: int, slots: int, masses: Array, k: Array, log_weights: Any, alike: bool) -> Array:
    """Returns the nodes of t, from the last class's masses.

    Half of them are even. The rest gather where B does, since W has a kink at each atom of B, and is read next
    to it. They move with λ as the atoms do, which keeps the error smooth in λ.
    """
    xp = namespace(masses)
    later, own = masses[0], masses[2]
    overlap = xp.exp(xp.minimum(later, own))
    # The overlap along one coordinate, squared, is about the error of two classes, or less. The margin grows
    # with the resolution, so that comparing two resolutions also tests it.
    depth = xp.minimum(-2 * xp.log(overlap.sum() + 1e-30), _DEEPEST) if alike else _DEEPEST
    depth = depth + 2 * math.log2(size) - 6
    low, high = -depth, depth + xp.log(k)
    inside = xp.abs(own - later) < high
    shares = xp.where(inside, overlap / (overlap.sum() + 1e-30) + xp.exp(own), 0)
    foci = _quantiles(xp.clip(own - later, low, high), shares, _FOCI)
    if log_weights is not None:
        low, high = low + log_weights.min(), high + log_weights.max()
        pairs = (foci[:, None] + _quantiles(log_weights, xp.ones_like(log_weights), _FOCI)[None]).ravel()
        foci = _quantiles(pairs, xp.ones_like(pairs), 2 * _FOCI)
    gaps = xp.pad(xp.diff(foci), 1, constant_values=1)
    widths = xp.minimum(gaps[1:], gaps[:-1]) + 0.25 / size

    def gathered(t: Array) -> Array:
        return xp.arcsinh((t[None] - foci[:, None]) / widths[:, None]).sum(0)

    around = foci[:, None] + widths[:, None] * xp.sinh(xp.linspace(-9, 9, 48, dtype=foci.dtype))[None]
    even = xp.linspace(low, high, slots, dtype=foci.dtype)
    t = xp.sort(xp.concatenate([even, xp.clip(around.ravel(), low, high)]))
    count = gathered(t)
    count = (count - count[0]) / (count[-1] - count[0]) + (t - low) / (high - low)
    return xp.interp(2 * _levels(size - 1, slots - 1).astype(t.dtype), count, t)


def _read(t: Array, at: Array) -> Stencil:
    """Returns the stencil that reads the spline anywhere. Outside the grid W is a constant, or eᵗ times one."""
    xp = namespace(t)
    inside = xp.clip(at, t[0], t[-1])
    return splines.spline(t, inside).times(xp.exp(-xp.abs(at - inside) / 2))


class _Grids(NamedTuple):
    t: Array
    shifts: Array  # nodes for log(f_a/f_0)
    # from (t, shifts) masses to the matrix that reads the spline at t - shift
    shifted: Callable[[Array], Array]
    values: Array  # (t, t): from the spline's coefficients to its values at the nodes


def _step(grids: _Grids, later: Array, earlier: Array, own: Array) -> tuple[Array, Array, Array]:
    """Returns the matrix and the vector that give the next W's values, and the row that gives m.

    The matrix and the row act on the spline's coefficients. The arguments are the log masses of f_0, f_a and f_b.
    """
    xp = namespace(own)
    t, size = grids.t, len(grids.t)
    row = splines.count_below(t, own - later)

    # Past the end of a grid one of the two forms of each factor stays right, and it is the smaller.
    shift = xp.clip(earlier - later, grids.shifts[0], grids.shifts[-1])
    moves = splines.lagrange(grids.shifts, shift).times(
        xp.exp(xp.minimum(later + shift / 2, earlier - shift / 2))
    )
    kernel = sums.running_rows(row, moves, size + 1, len(grids.shifts))[:-1]
    lead = xp.clip(own - earlier, t[0], t[-1])
    losses = splines.spline(t, lead).times(xp.exp(xp.minimum(earlier + lead / 2, own - lead / 2)))
    lost = sums.running_rows(row, losses, size + 1, size)
    matrix = grids.shifted(kernel) - xp.exp(-t / 2)[:, None] * lost[:-1]

    above = sums.running_totals(size - row, xp.exp(later), size)[::-1]
    vector = xp.exp(t / 2) * above + xp.exp(-t / 2) * sums.running_totals(row, xp.exp(own), size)
    return matrix, vector, lost[-1]


@quiet
def errors_by_step(
    name: str,
    size: int,
    log_prob: Callable[[Any, Any], Any],
    edges: Any,
    lam: Array,
    steps: Steps,
    priors: Any,
    slots: int | None = None,
) -> Array:
    """Returns the error of j + 1 classes for each step's j. With priors only the last step's has a meaning.

    Args:
        name: `simplex` or `axes`.
        size: the number of nodes of t.
        log_prob: takes the number of a coordinate, and points along it.
        edges: the (coordinates, cells + 1) edges of its cells, with one row if all coordinates are alike.
        lam: the edge length, times the arrangement's step.
        steps, priors: of the classes.
        slots: pads the grids to this size, with nodes that add no accuracy. XLA compiles equal shapes only once.
    """
    xp, slots = namespace(edges, lam), slots or size
    steps = steps._replace(j=xp.asarray(steps.j))
    dtype, first, last = edges.dtype, steps.j[0], steps.j[-1]
    log_weights = None if priors is None else xp.log(priors * len(priors))

    def masses_of(j: Array) -> Array:
        a, b = shifts(name, j.astype(dtype))
        own_edges = edges[xp.minimum(j - first, len(edges) - 1)]
        return log_masses(partial(log_prob, j - first), own_edges, lam * xp.stack([0 * a, a, b]))

    masses_at = table_of(masses_of, steps.j)
    t = _grid(size, slots, masses_at(-1), (last + 1).astype(dtype), log_weights, len(edges) == 1)
    nodes = (t[-1] - t[0]) * _unit_shifts(size, slots).astype(dtype)
    read = _read(t, t[:, None] - nodes[None])
    in_place = Stencil(read.first[:, slots // 2], read.weights[..., slots // 2])  # The middle node is 0.
    grids = _Grids(t, nodes, sums.row_sums(read, slots), in_place.dense(slots))

    def advance(i: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        coefficients, totals, errors = state
        j, (share, rest, past) = steps.j[i], (xp.asarray(part, dtype)[i] for part in steps[1:])
        later, earlier, own = masses_at(i)
        own = own if log_weights is None else own + log_weights[j]
        # Class 0 of the simplex has no coordinate of its own, so the first step takes in both classes.
        opening = earlier + (0 if log_weights is None else log_weights[0])
        opening = xp.where((i == 0) & (name == "simplex"), opening, NOTHING)
        matrix, vector, row = _step(grids, later, earlier, xp.maximum(own, opening))
        before = _times(coefficients.T, past)
        new = xp.linalg.solve(grids.values - share * matrix, _times(matrix, before) + vector)
        loss = _times(row, share * new + before) + xp.exp(xp.minimum(own, opening)).sum()
        total = ((past * totals).sum() + loss) / rest
        errors = xp.where(xp.arange(len(errors)) == i, total / (j + 1).astype(dtype), errors)
        return xp.concatenate([new[None], coefficients[:-1]]), xp.append(total, totals[:-1]), errors

    state = xp.zeros((_ORDER, slots), dtype), xp.zeros(_ORDER, dtype), xp.zeros(len(steps.j), dtype)
    return loop(len(steps.j), advance, state)[2]
