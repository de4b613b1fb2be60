"""Prim's algorithm, for points whose categories have too many values to get a coordinate each.

Such points lie at many equal distances, and no index can prune them. This takes time in the square of the rows, and
memory in proportion to them however many edges tie.
"""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.forest import Avoid
from jaxwgks.boundary.neighbors import rounded

_ROUNDING = 1e-10  # `rounded` changes a squared length by less than this share of it.


def grown_tree(
    numbers: Floats, codes: Integers, step: float, bar: Any, avoid: Avoid | None
) -> tuple[Integers, bool]:
    """Returns the edges (n - 1, 2), and whether any lengths tied. Ties are broken in the order that `Forest` uses.

    `numbers` and `codes` have one column for each point, and are overwritten. Each mismatch in a code adds `step` to
    a squared length.
    """
    n, tied = numbers.shape[1], False
    bar.total += n - 1
    # The points outside the tree come first. Each has its best edge into it, as a length, a penalty and an end.
    point, length = np.arange(n), np.full(n, np.inf)
    penalty, end = np.zeros((2, n), np.int64)
    scratch, count_type = np.empty((2, n)), np.min_scalar_type(len(codes))

    def order(first: Integers, second: Any) -> Integers:
        return np.minimum(first, second) * n + np.maximum(first, second)

    for m in range(n - 1, 0, -1):  # The point at place m has just joined.
        squares, gaps = scratch[:, :m]
        np.multiply((codes[:, :m] != codes[:, m, None]).sum(axis=0, dtype=count_type), step, out=squares)
        for column in numbers:
            squares += np.square(np.subtract(column[:m], column[m], out=gaps), out=gaps)
        near = np.flatnonzero(np.multiply(squares, 1 - _ROUNDING, out=gaps) <= length[:m])
        squares[near] = rounded(squares[near])
        near = near[squares[near] <= length[near]]
        new = np.zeros(len(near), np.int64)
        if avoid and len(near):
            new += avoid(point[near], np.full(len(near), point[m]))
        equal = squares[near] == length[near]
        earlier = order(point[near], point[m]) < order(point[near], end[near])
        better = ~equal | (new < penalty[near]) | ((new == penalty[near]) & earlier)
        near = near[better]
        length[near], penalty[near], end[near] = squares[near], new[better], point[m]

        shortest = np.flatnonzero(length[:m] == length[:m].min())
        tied = tied or len(shortest) > 1 or bool(equal.any())
        shortest = shortest[penalty[shortest] == penalty[shortest].min()]
        pair = [shortest[order(point[shortest], end[shortest]).argmin()], m - 1]
        for array in (numbers, codes, point, length, penalty, end):
            array[..., pair] = array[..., pair[::-1]]
        bar.update()
    return np.sort(np.column_stack([point, end])[:-1]), tied
