"""Quadrature nodes for several shifted copies of a one-dimensional density, and the error of points on a line."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.operations import logsumexp, quiet

LogProb = Callable[[Array], Array]  # of one coordinate, at points of shape (n,)

NOTHING = -1e4  # stands for the log of 0, so that differences stay finite
_GAUSS = 0.5 - math.sqrt(3) / 6, 0.5 + math.sqrt(3) / 6  # the two nodes of Gauss's rule in a cell


@quiet
def log_masses(log_prob: LogProb, edges: Array, shifts: Array) -> Array:
    """Returns the (shifts, nodes) log masses of the shifted densities, on nodes that they share.

    The cells' edges are all the shifted `edges` together. Each row's masses sum to exactly 1, so the density
    needs no constant, and a million steps lose no mass. Each copy works out its cells in its own coordinates,
    where a cell next to its pole or its jump keeps every digit.
    """
    xp = namespace(edges, shifts)
    order = xp.argsort((edges[None] + shifts[:, None]).ravel(), stable=True).astype(np.int32)
    own = edges[order % len(edges)][None] + (shifts[order // len(edges)][None] - shifts[:, None])
    widths = own[:, 1:] - own[:, :-1]
    x = xp.stack([own[:, :-1] + share * widths for share in _GAUSS], axis=1)
    log_f = log_prob(x.ravel()).reshape(x.shape)
    # XLA flushes a subnormal width to 0, but may still take it for positive by comparing the cell's two ends.
    least = np.finfo(edges.dtype).tiny
    usable = (widths > least)[:, None] & xp.isfinite(log_f)
    log_widths = xp.log(xp.maximum(widths, least))[:, None]
    masses = xp.where(usable, log_f + log_widths, -np.inf).reshape(len(own), -1)
    masses -= logsumexp(masses, 1)[:, None]
    return xp.where(masses > NOTHING, masses, NOTHING)


def line_error(log_prob: LogProb, edges: Array, gap: Array, points: int, reach: int, priors: Any) -> Array:
    """Returns the Bayes error of `points` classes that lie `gap` apart on a line.

    Each class adds its overlap with the best of the `reach` classes before it. For a density with one bump the
    nearest of those is enough. Priors are for two points only.
    """
    xp = namespace(edges, gap)
    masses = log_masses(log_prob, edges, gap * xp.arange(0, -reach - 1, -1, dtype=edges.dtype))
    if priors is not None:
        return xp.exp(xp.minimum(masses[0] + xp.log(priors[1]), masses[1] + xp.log(priors[0]))).sum()
    best, overlaps = masses[1], []
    for earlier in masses[1:]:
        best = xp.maximum(best, earlier)
        overlaps.append(xp.exp(xp.minimum(masses[0], best)).sum())
    return (sum(overlaps) + (points - 1 - reach) * overlaps[-1]) / points
