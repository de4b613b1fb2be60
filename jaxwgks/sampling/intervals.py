"""Estimates with confidence intervals, made from sums that add up across chunks and runs."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats

TINY = float(np.finfo(float).tiny)


def standard_error(variance: Any, n: Any, xp: Any = np) -> Any:
    """Of the mean of n values in [0, 1]. Never under 1/n: a run cannot rule out what it would see once."""
    return xp.sqrt(xp.maximum(variance, 1 / n) / n)


def is_resolved(error: Any, high: Any) -> Any:
    """Whether the samples tell the error to within a factor of two. If not, only its upper bound is known."""
    return high <= np.maximum(2 * error, TINY)


@dataclass(frozen=True)
class Proportion:
    """`count` errors among n independent samples."""

    count: Floats
    n: int
    hopeless = False  # cells that more samples would not settle

    @property
    def sums(self) -> Floats:
        return self.count[None]

    def plus(self, sums: Floats, n: int) -> "Proportion":
        """With the `sums` of n more samples."""
        return Proportion(self.count + sums[0], self.n + n)

    def is_possible(self) -> bool:
        return bool(((self.count >= 0) & (self.count <= self.n) & (self.count == np.floor(self.count))).all())

    @property
    def mean(self) -> Floats:
        return self.count / self.n

    @property
    def stderr(self) -> Floats:
        return standard_error(self.mean * (self.n - self.count) / self.n, self.n)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        """Clopper and Pearson's."""
        from scipy.special import betainccinv, betaincinv

        x, where = np.unique(self.count, return_inverse=True)
        low = np.where(x > 0, betaincinv(np.maximum(x, 1), self.n - x + 1, alpha / 2), 0.0)
        high = np.where(x < self.n, betainccinv(x + 1, np.maximum(self.n - x, 1), alpha / 2), 1.0)
        return low[where], high[where]


@dataclass(frozen=True)
class BoundedMean:
    """offset + scale·(the mean of n independent values in [0, 1]), given their sum and sum of squares."""

    total: Floats
    squares: Floats
    n: int
    scale: Any = 1.0
    offset: Any = 0.0
    hopeless = False

    @property
    def sums(self) -> Floats:
        return np.stack([self.total, self.squares])

    def plus(self, sums: Floats, n: int) -> "BoundedMean":
        return replace(self, total=self.total + sums[0], squares=self.squares + sums[1], n=self.n + n)

    def is_possible(self) -> bool:
        mean, square = self.total.clip(-1, 2 * self.n) / self.n, self.squares / self.n
        return bool(
            ((mean * mean <= square * (1 + 1e-6) + 1e-300) & (square <= mean * (1 + 1e-6) + 1e-15)).all()
        )

    @property
    def mean(self) -> Floats:
        return self.offset + self.scale * (self.total / self.n)

    @property
    def stderr(self) -> Floats:
        return np.abs(self.scale) * standard_error(self._variance, self.n)

    @property
    def _variance(self) -> Floats:
        return np.maximum(self.squares - self.total**2 / self.n, 0) / (self.n - 1)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        """Maurer and Pontil's empirical Bernstein bound. A normal interval fails on skewed values."""
        log = math.log(4 / alpha)
        radius = np.sqrt(2 * self._variance * log / self.n) + 7 * log / (3 * (self.n - 1))
        ends = [self.offset + self.scale * np.clip(self.total / self.n + r, 0, 1) for r in (-radius, radius)]
        # Rounded outwards, for an error within a few ulps of 1 or below the smallest float.
        return np.nextafter(np.minimum(*ends), 0).clip(0, 1), np.nextafter(np.maximum(*ends), 1).clip(0, 1)


@dataclass(frozen=True)
class ReplicaMean:
    """The mean of independent, unbiased runs of `size` samples each, whose values have no useful bound.

    Its interval is Student's, on the log scale. That is trusted only once enough runs share the total, and
    while each run's `drift`, whose mean is 0 in theory, shows no bias. Otherwise it is [0, 1].
    """

    sums: Floats  # of the values, their squares, the drifts and their squares
    n: int
    size: int
    reach: Any  # about the most that one run could give
    LEAST_RUNS, DRIFT_SIGMAS = 24, 4.0

    def plus(self, sums: Floats, n: int) -> "ReplicaMean":
        return replace(self, sums=self.sums + sums, n=self.n + n)

    def is_possible(self) -> bool:
        total, squares = self.sums[:2]
        spread = (squares <= total**2 * (1 + 1e-6) + 1e-300) & (
            total**2 <= self._runs * squares * (1 + 1e-6) + 1e-300
        )
        return bool(np.isfinite(self.sums).all() and (spread & (total >= 0)).all())

    @property
    def _runs(self) -> int:
        return -(-self.n // self.size)

    @property
    def mean(self) -> Floats:
        return self.sums[0] / self._runs

    @property
    def stderr(self) -> Floats:
        if self._runs < 2:
            return np.maximum(self.mean, self.reach)
        variance = np.maximum(self.sums[1] / self._runs - self.mean**2, 0) / (self._runs - 1)
        return np.where(
            self.mean > 0, np.maximum(np.sqrt(variance), self.mean / self.n), self.reach / self._runs
        )

    @property
    def _drifts(self) -> Any:
        return self.sums[2] ** 2 > self.DRIFT_SIGMAS**2 * self.sums[3] + 1e-9

    @property
    def hopeless(self) -> Any:
        return self._drifts | ((self.mean == 0) & (self._runs >= self.LEAST_RUNS))

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        from scipy.special import stdtrit

        trusted = (self.sums[0] ** 2 > self.LEAST_RUNS * self.sums[1]) & ~self._drifts
        spread = np.where(trusted, self.stderr, 0) / np.where(trusted, self.mean, 1)
        factor = np.exp(stdtrit(max(self._runs - 1, 1), 1 - alpha / 2) * spread)
        unseen = np.where((self.mean == 0) & ~self._drifts, -2 * math.log(alpha / 2) * self.stderr, 1)
        return np.where(trusted, self.mean / factor, 0), np.where(trusted, self.mean * factor, unseen).clip(
            0, 1
        )


Summary = Proportion | BoundedMean | ReplicaMean
