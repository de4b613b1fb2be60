"""Lower bounds on the distances between clusters, where a k-d tree prunes almost nothing.

No two points are nearer than their shadows on a line, and on the line through two clusters' centres most
shadows lie well behind the front.
"""

import numpy as np

from jaxwgks.base.checks import Floats, Integers

_EPS = float(np.finfo(float).eps)
_CELLS_AT_ONCE = 2**20


class Clusters:
    """Points (n, d), each in one of the clusters 0, 1, 2…"""

    def __init__(self, points: Floats, cluster: Integers) -> None:
        self._points, self._cluster = points, cluster
        sums = np.column_stack([np.bincount(cluster, column) for column in points.T])
        self._centers = sums / np.bincount(cluster)[:, None]

    def gaps(self, own: int, rows: Integers) -> tuple[Floats, Floats]:
        """Floors under the distances from some `rows` of one cluster to other clusters' points, and back.

        The shapes are (rows,) and (n,). The cluster's own points are infinitely far.
        """
        lines = self._centers - self._centers[own]
        lengths = np.linalg.norm(lines, axis=1, keepdims=True)
        lines /= np.where(lengths > 1, lengths, np.inf)  # all but coincident centres give no line
        moved = self._points - self._centers[own]
        rounding = 8 * (moved.shape[1] + 2) * _EPS * np.sqrt(np.einsum("ij,ij->i", moved, moved))
        shadows = np.einsum("ij,ij->i", moved, lines[self._cluster]) - rounding
        shadows[self._cluster == own] = np.inf
        their_front, our_front = np.full(len(lines), np.inf), np.full(len(lines), -np.inf)
        np.minimum.at(their_front, self._cluster, shadows)
        outward = []
        for part in np.array_split(rows, 1 + len(rows) * len(lines) // _CELLS_AT_ONCE):
            ours = moved[part] @ lines.T + rounding[part, None]
            our_front = np.maximum(our_front, ours.max(axis=0))
            outward.append((their_front - ours).min(axis=1))
        return np.concatenate(outward), shadows - our_front[self._cluster]
