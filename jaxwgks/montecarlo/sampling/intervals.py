"""Estimates with confidence intervals, made from sums that add up across chunks and runs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers

TINY = float(np.finfo(float).tiny)
# The skewness that `student_reach` allows for, which is an exponential distribution's. That of annealing's
# replicas is smaller for every density of `python -m bench coverage`.
_SKEWNESS = 2.0
# Sobol points come from this many independent scramblings. More would steady the standard error, and shorten each
# sequence, which is where the gain lies.
SCRAMBLINGS = 16
_PLENTY = (
    8  # errors that each must hold, and as many right answers; with fewer, Student's interval falls short
)


def standard_error(variance: Any, n: Any, xp: Any = np) -> Any:
    """Returns the standard error of the mean of n values in [0, 1].

    It is never under 1/n, since a run cannot rule out what it would see once.
    """
    return xp.sqrt(xp.maximum(variance, 1 / n) / n)


def student_reach(n: int, alpha: float) -> tuple[float, float]:
    """Returns how many standard errors an interval reaches below and above the mean of n positive values.

    A sample that lacks the rare large values has a low mean and a low spread at once, so Student's interval ends
    too low. A skewness g moves its quantiles by g·(2z² + 1)/(6√n), the first term of their Edgeworth expansion.
    Such a sample understates its skewness too, so the upper end allows for a fixed one, and the lower end for none.
    """
    from scipy.special import ndtri, stdtrit

    t, z = float(stdtrit(max(n - 1, 1), 1 - alpha / 2)), float(ndtri(1 - alpha / 2))
    return t, t + _SKEWNESS * (2 * z * z + 1) / (6 * math.sqrt(n))


def is_resolved(error: Any, high: Any) -> Any:
    """Tells whether the samples tell the error to within a factor of two. If not, only its upper bound is known."""
    return high <= np.maximum(error + np.abs(error), TINY)


@dataclass(frozen=True)
class Proportion:
    """`count` errors among n independent samples."""

    count: Floats
    n: int
    hopeless = False  # cells that more samples would not settle
    scale = grain = 1.0  # as in `BoundedMean`

    @property
    def sums(self) -> Floats:
        return self.count[None]

    def plus(self, sums: Floats, n: int) -> "Proportion":
        """Returns the summary with the `sums` of n more samples."""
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
        """Returns Clopper and Pearson's interval."""
        from scipy.special import betainccinv, betaincinv

        x, where = np.unique(self.count, return_inverse=True)
        low = np.where(x > 0, betaincinv(np.maximum(x, 1), self.n - x + 1, alpha / 2), 0.0)
        high = np.where(x < self.n, betainccinv(x + 1, np.maximum(self.n - x, 1), alpha / 2), 1.0)
        return low[where], high[where]

    def around(self, radius: Floats) -> tuple[Floats, Floats]:
        return np.maximum(self.mean - radius, 0), np.minimum(self.mean + radius, 1)


@dataclass(frozen=True)
class BoundedMean:
    """offset + scale·(the mean of n independent values in [0, 1]), given their sum and sum of squares."""

    total: Floats
    squares: Floats
    n: int
    scale: Any = 1.0
    offset: Any = 0.0
    limits: tuple[float, float] = (0.0, 1.0)  # which the interval cannot pass
    grain: Any = 1.0  # the most that one draw adds to a value, which is under 1 if a value sums several draws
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
        return self.around(np.sqrt(2 * self._variance * log / self.n) + 7 * log / (3 * (self.n - 1)))

    def around(self, radius: Floats) -> tuple[Floats, Floats]:
        """Returns the interval in which the mean of the values is off by at most `radius`."""
        ends = [self.offset + self.scale * np.clip(self.total / self.n + r, 0, 1) for r in (-radius, radius)]
        # Rounded outwards, for an error within a few ulps of 1 or below the smallest float.
        low, high = np.nextafter(np.minimum(*ends), -np.inf), np.nextafter(np.maximum(*ends), np.inf)
        low = np.where(np.minimum(*ends) == 0, 0.0, low)  # a cost or an information is never negative
        exact = np.broadcast_to(np.equal(self.scale, 0) & (self.limits != (0, 1)), low.shape)
        return np.where(exact, self.mean, low).clip(*self.limits), np.where(exact, self.mean, high).clip(
            *self.limits
        )


@dataclass(frozen=True)
class ReplicaMean:
    """offset + scale·(the mean of independent, unbiased replicas of `size` samples, which have no useful bound).

    Its interval is that of `student_reach`, on the log scale. That is trusted only with an effective sample size
    of `LEAST_EFFECTIVE` replicas, and while their drift, whose mean is 0 in theory, shows no bias. Otherwise the
    interval is the whole range.
    """

    sums: Floats  # of the values, their squares, the drifts and their squares
    n: int
    size: int
    reach: Any  # about the most that one replica could give
    missed: Any = 0.0  # a rough estimate of what lies where no particle goes
    scale: Any = 1.0
    offset: Any = 0.0
    # With fewer replicas the coverage falls under 95%. A sound run drifts this far once in 16,000.
    LEAST_EFFECTIVE, DRIFT_SIGMAS = 24, 4.0
    MISSED_FACTOR = 3.0  # by which `missed` has been seen to fall short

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
    def _mean(self) -> Floats:
        return self.sums[0] / self._runs

    @property
    def mean(self) -> Floats:
        return self.offset + self.scale * self._mean

    @property
    def _stderr(self) -> Floats:
        mean = self._mean
        if self._runs < 2:
            return np.maximum(mean, self.reach)
        variance = np.maximum(self.sums[1] / self._runs - mean**2, 0) / (self._runs - 1)
        return np.where(mean > 0, np.maximum(np.sqrt(variance), mean / self.n), self.reach / self._runs)

    @property
    def stderr(self) -> Floats:
        return self.scale * np.hypot(self._stderr, self.missed)

    @property
    def _drifts(self) -> Any:
        return self.sums[2] ** 2 > self.DRIFT_SIGMAS**2 * self.sums[3] + 1e-9

    @property
    def hopeless(self) -> Any:
        found_none = (self._mean == 0) & (self._runs >= self.LEAST_EFFECTIVE)
        return self._drifts | found_none | (self.missed > 2 * self._stderr)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        mean, stderr = self._mean, self._stderr
        trusted = (self.sums[0] ** 2 > self.LEAST_EFFECTIVE * self.sums[1]) & ~self._drifts
        spread = np.where(trusted, stderr, 0) / np.where(trusted, mean, 1)
        below, above = student_reach(self._runs, alpha)
        bound = np.where((mean == 0) & ~self._drifts, -2 * math.log(alpha / 2) * stderr, 1)
        high = np.where(trusted, mean * np.exp(above * spread), bound) + self.MISSED_FACTOR * self.missed
        low = np.where(trusted, mean * np.exp(-below * spread), 0)
        return self.offset + self.scale * low, self.offset + self.scale * high.clip(0, 1)


@dataclass(frozen=True)
class ScrambledMean:
    """The mean over several scramblings of the Sobol sequence, whose spread gives its uncertainty.

    That spread says little while errors are few. Such a cell keeps the standard error and the interval that
    independent samples would have, which are then wide enough.
    """

    empty: Proportion | BoundedMean  # the summary of no samples
    sums: Floats  # with a first axis of scramblings
    sizes: Integers  # the samples of each

    hopeless = False

    @property
    def n(self) -> int:
        return int(self.sizes.sum())

    def plus(self, sums: Floats, n: int) -> "ScrambledMean":
        """Returns the summary with the `sums` of the first n samples of a run."""
        return replace(self, sums=self.sums + sums, sizes=self.sizes + dealt_out(n, self.sizes.size))

    def is_possible(self) -> bool:
        parts = zip(self.sums, self.sizes.tolist(), strict=True)
        return all(self.empty.plus(sums, n).is_possible() if n else not sums.any() for sums, n in parts)

    @cached_property
    def _pooled(self) -> Proportion | BoundedMean:
        return self.empty.plus(self.sums.sum(0), self.n)

    @property
    def mean(self) -> Floats:
        return self._pooled.mean

    @cached_property
    def _spread(self) -> tuple[Floats, Any]:
        return scrambled_spread(self.sums[:, 0], self.sizes, self.empty.grain)

    @property
    def stderr(self) -> Floats:
        spread, is_plenty = self._spread
        return np.where(is_plenty, np.abs(self.empty.scale) * spread, self._pooled.stderr)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        """Student's interval takes half of `alpha`, which leaves room for skewed means. It is widened by the share
        of the cube that all the points could have missed.
        """
        from scipy.special import stdtrit

        (spread, is_plenty), unseen = self._spread, math.log(2 / alpha) * self.empty.grain / self.n
        ends = self._pooled.around(stdtrit(self.sizes.size - 1, 1 - alpha / 4) * spread + unseen)
        if is_plenty.all():
            return ends
        low, high = np.where(is_plenty, ends, self._pooled.interval(alpha))
        return low, high


def scrambled_spread(totals: Any, sizes: Integers, grain: Any, xp: Any = np) -> tuple[Any, Any]:
    """Returns the standard error of a mean of values in [0, 1] from each scrambling's total, and whether it holds.

    It is at least what one more draw could add, which is `grain` over the number of samples.
    """
    count, n, total = len(sizes), int(sizes.sum()), totals.sum(0)
    expected = (sizes / n).astype(totals.dtype).reshape(-1, *[1] * total.ndim) * total[None]
    spread = xp.maximum(xp.sqrt(((totals - expected) ** 2).sum(0) * count / (count - 1)), grain) / n
    return spread, xp.minimum(total, n - total) >= _PLENTY * count * grain


def dealt_out(n: int, count: int) -> Integers:
    """Returns how many of the first n samples go to each of `count` scramblings, which take them in turn."""
    return (n + count - 1 - np.arange(count)) // count


Summary = Proportion | BoundedMean | ReplicaMean | ScrambledMean
UNLIMITED = (-math.inf, math.inf)  # the limits of a statistic that is no probability
