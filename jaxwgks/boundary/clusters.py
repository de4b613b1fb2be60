"""Lower bounds on the distances between clusters, where a k-d tree prunes almost nothing.

No two points are nearer than their shadows on a line, and on the line through two clusters' centres most
shadows lie well behind the front.
"""

import numpy as np

from jaxwgks.base.checks import Floats, Integers

_EPS = float(np.finfo(float).eps)
_CELLS_AT_ONCE = 2**20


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
        # From the front of each cluster to the centre of each other.
        self._ahead = np.empty((len(sizes), len(sizes)))
        fronts = np.empty_like(self._ahead)
        for own, rows in enumerate(self.members):
            lines, lengths = self._lines(own, np.arange(len(sizes)))
            fronts[own] = np.max(
                [self._shadows(own, part, lines).max(axis=0) for part in _parts(rows, lines)], 0
            )
            self._ahead[own] = lengths - fronts[own]
        self.gaps = self._ahead - fronts.T

    def _lines(self, own: int, others: Integers) -> tuple[Floats, Floats]:
        """The directions from one centre to others, and floors under the distances."""
        lines = self._centers[others] - self._centers[own]
        lengths = np.linalg.norm(lines, axis=1)
        distinct = lengths > 1  # all but coincident centres give no line
        return lines / np.where(distinct, lengths, np.inf)[:, None], lengths * distinct * (1 - self._rounding)

    def _shadows(self, own: int, rows: Integers, lines: Floats) -> Floats:
        """At most how far each row lies from its centre along each line."""
        moved = self._points[rows] - self._centers[own]
        return moved @ lines.T + self._rounding * np.linalg.norm(moved, axis=1, keepdims=True)

    def floors(self, own: int, rows: Integers, others: Integers) -> Floats:
        """For some `rows` of one cluster, a floor under the distance to any point of the `others`."""
        lines, ahead = self._lines(own, others)[0], self._ahead[others, own]
        return np.concatenate(
            [(ahead - self._shadows(own, part, lines)).min(axis=1) for part in _parts(rows, lines)]
        )

    def facing(self, own: int, others: Integers) -> tuple[Integers, Floats]:
        """The points of the `others`, and a floor under each one's distance to the cluster."""
        rows = np.concatenate([self.members[other] for other in others])
        place = np.repeat(np.arange(len(others)), [len(self.members[other]) for other in others])
        moved = self._points[rows] - self._centers[others][place]
        shadows = -np.einsum("ij,ij->i", moved, self._lines(own, others)[0][place])
        slack = self._rounding * np.linalg.norm(moved, axis=1)
        return rows, self._ahead[own, others][place] - shadows - slack


def _parts(rows: Integers, lines: Floats) -> list[Integers]:
    step = max(1, _CELLS_AT_ONCE // max(lines.shape))
    return [rows[start : start + step] for start in range(0, len(rows), step)]
