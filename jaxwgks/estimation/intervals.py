"""Estimates with confidence intervals that hold at every sample size, also at the ends of [0, 1]."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.kernels.reduce import standard_error


@dataclass(frozen=True)
class Proportion:
    """`count` errors among n independent samples."""

    count: Floats
    n: int

    @property
    def sums(self) -> Floats:
        return self.count[None]

    def plus(self, sums: Floats, n: int) -> "Proportion":
        """With the `sums` of n more samples."""
        return Proportion(self.count + sums[0], self.n + n)

    @property
    def mean(self) -> Floats:
        return self.count / self.n

    @property
    def stderr(self) -> Floats:
        return standard_error(self.mean * (self.n - self.count) / self.n, self.n, np)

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

    @property
    def sums(self) -> Floats:
        return np.stack([self.total, self.squares])

    def plus(self, sums: Floats, n: int) -> "BoundedMean":
        return replace(self, total=self.total + sums[0], squares=self.squares + sums[1], n=self.n + n)

    @property
    def mean(self) -> Floats:
        return self.offset + self.scale * (self.total / self.n)

    @property
    def stderr(self) -> Floats:
        return np.abs(self.scale) * standard_error(self._variance, self.n, np)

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


Summary = Proportion | BoundedMean
