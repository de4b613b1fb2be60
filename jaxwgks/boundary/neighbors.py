"""Nearest neighbours, with a guarantee about the points that a search did not return."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.runtime import cores

_EPS = float(np.finfo(float).eps)
_TIE_BITS = 16  # Dropping this many of a squared length's 52 bits leaves 11 digits.
_CELLS_AT_ONCE = 2**21  # A block of 16 MB of distances.
_THREADED_FROM = 256  # Fewer queries take less time than starting the threads.
TREE_FEATURES = 12  # With more features a k-d tree visits most points, and matrix products are faster.
_GROUP = 16  # Distances are screened by the minimum of each group of this many.
_PRODUCTS_A_BATCH = 2**32  # These multiplications, or the queries below, take a fraction of a second.
_TREE_BATCH = 2**15


def rounded(squares: Floats) -> Floats:
    """Returns squared lengths to 11 digits, so that 0.3 - 0.2 ties with 0.2 - 0.1 as it would in other units."""
    return ((squares.view(np.int64) + (1 << _TIE_BITS - 1)) & -(1 << _TIE_BITS)).view(float)


def squared_lengths(columns: Floats, first: Any, second: Any) -> Floats:
    """Returns the edges' squared lengths. The fixed order of operations gives the same bits anywhere."""
    total = np.zeros(np.broadcast_shapes(first.shape, second.shape))
    for column in columns:
        gap = column.take(first) - column.take(second)
        gap *= gap
        total += gap
    return rounded(total)


def kd_tree(points: Floats) -> Any:
    return cKDTree(points, leafsize=16 if points.shape[1] < 6 else 48, balanced_tree=False)


class Index:
    """Points (n, d) to search: by a k-d tree in few dimensions, and by matrix products in many."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        n, d = points.shape
        # A batch of queries takes a fraction of a second, so that progress shows between batches.
        self.batch = (
            _TREE_BATCH >> d // 3 if d <= TREE_FEATURES else max(32, _PRODUCTS_A_BATCH // (1 + n * (d + 64)))
        )

    def nearest(self, queries: Floats, k: int, within: float = np.inf) -> tuple[Integers, Floats]:
        """Returns up to k points for each query, padded with -1, and a lower bound on the squared length to any other.

        The search may leave out points whose squared length is above `within`.
        """
        n, d = self.points.shape
        if k >= n:
            return np.tile(np.arange(n), (len(queries), 1)), np.full(len(queries), np.inf)
        found, floor = (
            self._by_tree(queries, k, within) if d <= TREE_FEATURES else self._by_products(queries, k)
        )
        # The searches round differently from `squared_lengths`.
        return found, rounded(floor * (1 - 1e-12 - 4 * d * _EPS))

    @cached_property
    def _tree(self) -> Any:
        return kd_tree(self.points)

    def _by_tree(self, queries: Floats, k: int, within: float) -> tuple[Integers, Floats]:
        reach = np.sqrt(within) * (1 + 1e-6) + 1e-150
        workers = cores() if len(queries) >= _THREADED_FROM else 1
        lengths, found = self._tree.query(queries, k, distance_upper_bound=reach, workers=workers)
        found[found == len(self.points)] = -1
        return found, np.minimum(lengths[:, -1], reach) ** 2

    @cached_property
    def _lifted(self) -> tuple[Floats, Floats]:
        """Returns a centre, and columns p whose product with (q, 1, |q|²) is the squared distance from q."""
        n, d = self.points.shape
        center = np.median(self.points[:: 1 + n // 256], axis=0)
        lifted = np.zeros((d + 2, -(-n // _GROUP) * _GROUP))
        np.subtract(self.points.T, center[:, None], out=lifted[:d, :n])
        lifted[:d] *= -2
        lifted[d] = np.einsum("ij,ij->j", lifted[:d], lifted[:d]) / 4
        lifted[d, n:] = 1e300
        lifted[d + 1] = 1
        return center, lifted

    def _by_products(self, queries: Floats, k: int) -> tuple[Integers, Floats]:
        center, lifted = self._lifted
        moved = queries - center
        norms = np.einsum("ij,ij->i", moved, moved)
        rows = np.column_stack([moved, np.ones(len(moved)), norms])
        step = max(32, _CELLS_AT_ONCE // lifted.shape[1])
        parts = [_smallest(rows[start : start + step] @ lifted, k) for start in range(0, len(rows), step)]
        found, last = (np.concatenate(part) for part in zip(*parts, strict=True))
        # A point nearer than `last` has a squared norm of at most 2·(norms + last), which bounds the
        # cancellation. Where that swamps the distances, as in a tight and remote cluster, use differences.
        error = 16 * len(lifted) * _EPS * (norms + np.abs(last))
        floor = last - error
        if (swamped := error >= 1e-3 * last).any():
            found[swamped], floor[swamped] = self._by_tree(queries[swamped], k, np.inf)
        return found, floor


def _smallest(values: Floats, k: int) -> tuple[Integers, Floats]:
    """Returns the indices of each row's k smallest values, and the largest of those."""
    rows, groups = len(values), values.shape[1] // _GROUP
    places = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    if groups > 2 * k:
        # They lie in the k groups with the smallest minima, and a minimum costs far less than a selection.
        chosen = values.reshape(rows, _GROUP, groups).min(axis=1).argpartition(k - 1, axis=1)[:, :k]
        places = (chosen[:, :, None] + groups * np.arange(_GROUP)).reshape(rows, -1)
        values = np.take_along_axis(values, places, 1)
    best = values.argpartition(k - 1, axis=1)[:, :k]
    return np.take_along_axis(places, best, 1), values[np.arange(rows), best[:, -1]]
