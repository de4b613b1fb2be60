"""Folds a list of transforms into as few maps as possible, and tracks what is known of the data on the way."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.transforms.maps import Affine, Map, times

Moment = Callable[[], Floats]


class Stack:
    """Finished maps, and one open affine map that further transforms multiply into.

    `mean` and `cov` give the moments of the untransformed data, or raise. `probe` holds a few of its rows.
    """

    def __init__(self, probe: Floats, mean: Moment, cov: Moment) -> None:
        self.maps: list[Map] = []
        self.n_features = probe.shape[1]
        self._probe, self._mean, self._cov = probe, mean, cov
        self._matrix: Any = None
        self._offset: Any = None
        self._n_noise = 0

    def shift(self, offset: Floats) -> None:
        """Adds an offset to the open map."""
        self._offset = offset if self._offset is None else self._offset + offset

    def multiply(self, matrix: Floats) -> None:
        """Multiplies the open map by a matrix, or by a vector that stands for a diagonal one."""
        if self._matrix is None:
            self._matrix = matrix
        elif self._matrix.ndim < matrix.ndim:
            self._matrix = self._matrix[:, None] * matrix
        else:
            self._matrix = times(self._matrix, matrix)
        self._offset = None if self._offset is None else times(self._offset, matrix)
        self.n_features = matrix.shape[-1]

    def add_noise(self, count: int) -> None:
        """Appends noise features. They join at the open map's input, and what it does so far leaves them
        unchanged.
        """
        checks.fits_memory(f"{count:,} noise features", 8 * count * len(self._probe))
        if self._matrix is not None and self._matrix.ndim == 2:
            check_dense(len(self._matrix) + count, self.n_features + count)
            self._matrix = _beside_identity(self._matrix, count)
        elif self._matrix is not None:
            self._matrix = np.append(self._matrix, np.ones(count))
        self._offset = None if self._offset is None else np.append(self._offset, np.zeros(count))
        self._n_noise += count
        self.n_features += count

    def _input(self, moment: Moment) -> Floats:
        if self.maps:
            raise ValueError("the data's moments are unknown after Warp; fix them before it")
        return moment()

    def mean(self) -> Floats:
        """Returns the mean of the data after the transforms so far."""
        mean = times(np.append(self._input(self._mean), np.zeros(self._n_noise)), self._matrix)
        return mean if self._offset is None else mean + self._offset

    def covariance_of_input(self) -> Floats:
        """Returns the covariance at the open map's input, with its noise features."""
        return _beside_identity(self._input(self._cov), self._n_noise)

    def remix(self, change: Callable[[Floats], Floats]) -> None:
        """With the data written as mean + w·mixing for white w, replaces `mixing` by `change(mixing)`."""
        check_dense(self.n_features, self.n_features)
        root = np.linalg.cholesky(self.covariance_of_input()).T
        mean = self.mean()
        self._matrix = np.linalg.solve(root, change(times(root, self._matrix)))
        self.shift(mean - self.mean())

    def probe(self) -> Floats:
        """Closes the open map, and gives the probe rows as they now are."""
        matrix = self._matrix
        if matrix is not None or self._offset is not None or self._n_noise:
            self._append(Affine(matrix, _pseudo_inverse(matrix), self._offset, self._n_noise))
        self._matrix, self._offset, self._n_noise = None, None, 0
        return self._probe

    def then(self, step: Map) -> None:
        """Closes the open map, and adds one that cannot be folded into it."""
        self.probe()
        self._append(step)
        self.n_features = self._probe.shape[1]

    def _append(self, step: Map) -> None:
        noise = HostRandom(len(self.maps), "probe").normal((len(self._probe), step.n_noise))
        self._probe = step.apply(self._probe, noise)
        self.maps.append(step)


def check_dense(rows: int, columns: int) -> None:
    """Refuses a dense transform that would not fit in memory, with the copies that its factorisation needs."""
    remedy = "Translate, Scale, Warp and noise features need no matrix"
    checks.fits_memory(f"a {rows:,} × {columns:,} transform", 48 * rows * columns, remedy)


def _beside_identity(matrix: Floats, size: int) -> Floats:
    """Returns the block-diagonal matrix of this one and an identity of the given size."""
    rows, columns = matrix.shape
    return np.block([[matrix, np.zeros((rows, size))], [np.zeros((size, columns)), np.eye(size)]])


def _pseudo_inverse(matrix: Any) -> Any:
    if matrix is None or matrix.ndim == 1:
        return None if matrix is None else 1 / matrix
    if len(matrix) == matrix.shape[1]:
        return np.linalg.inv(matrix)
    q, r = np.linalg.qr(matrix.T)
    return np.linalg.solve(r, q.T).T
