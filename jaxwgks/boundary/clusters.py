"""Lower bounds on the distances between clusters, where a k-d tree prunes almost nothing.

No two points are nearer to each other than their projections on a line are. On the line through two clusters'
centres, most points project well behind their cluster's front, which is its point nearest to the other centre.
As in `forest`, such a lower bound is called a floor.
"""

import numpy as np

from jaxwgks.base.checks import Floats, Integers

_EPS = float(np.finfo(float).eps)
_CELLS_AT_ONCE = 2**20  # A block of 8 MB.


class Clusters:
    """Points (n, d), each in one of the clusters 0, 1, 2… `gaps` holds a floor for each pair of clusters."""

    def __init__(self, points: Floats, cluster: Integers) -> None:
        self._points, self.of_point = points, cluster
        self._rounding = 8 * (points.shape[1] + 2) * _EPS
        sizes = np.bincount(cluster)
        self.members = np.split(np.argsort(cluster, kind="stable"), np.cumsum(sizes)[:-1])
        self._centers = (
            np.column_stack([np.bincount(cluster, column) for column in points.T]) / sizes[:, None]
        )
        # This holds the distance from the front of each cluster to the centre of each other.
        self._ahead = np.empty((len(sizes), len(sizes)))
        fronts = np.empty_like(self._ahead)
        for own, rows in enumerate(self.members):
            lines, lengths = self._lines(own, np.arange(len(sizes)))
            fronts[own] = np.max(
                [self._projections(own, part, lines).max(axis=0) for part in _parts(rows, lines)], 0
            )
            self._ahead[own] = lengths - fronts[own]
        self.gaps = self._ahead - fronts.T

    def _lines(self, own: int, others: Integers) -> tuple[Floats, Floats]:
        """Returns the directions from one centre to others, and lower bounds on the distances."""
        lines = self._centers[others] - self._centers[own]
        lengths = np.linalg.norm(lines, axis=1)
        distinct = lengths > 1  # The tree's coordinates reach 2**400, so nearer centres coincide.
        return lines / np.where(distinct, lengths, np.inf)[:, None], lengths * distinct * (1 - self._rounding)

    def _projections(self, own: int, rows: Integers, lines: Floats) -> Floats:
        """Returns an upper bound on how far each row lies from its centre along each line."""
        moved = self._points[rows] - self._centers[own]
        return moved @ lines.T + self._rounding * np.linalg.norm(moved, axis=1, keepdims=True)

    def floors(self, own: int, rows: Integers, others: Integers) -> Floats:
        """Returns, for some `rows` of one cluster, a lower bound on the distance to any point of the `others`."""
        lines, ahead = self._lines(own, others)[0], self._ahead[others, own]
        return np.concatenate(
            [(ahead - self._projections(own, part, lines)).min(axis=1) for part in _parts(rows, lines)]
        )

    def facing(self, own: int, others: Integers) -> tuple[Integers, Floats]:
        """Returns the points of the `others`, and a lower bound on each one's distance to the cluster."""
        rows = np.concatenate([self.members[other] for other in others])
        place = np.repeat(np.arange(len(others)), [len(self.members[other]) for other in others])
        moved = self._points[rows] - self._centers[others][place]
        projections = -np.einsum("ij,ij->i", moved, self._lines(own, others)[0][place])
        slack = self._rounding * np.linalg.norm(moved, axis=1)
        return rows, self._ahead[own, others][place] - projections - slack


def _parts(rows: Integers, lines: Floats) -> list[Integers]:
    step = max(1, _CELLS_AT_ONCE // max(lines.shape))
    return [rows[start : start + step] for start in range(0, len(rows), step)]
