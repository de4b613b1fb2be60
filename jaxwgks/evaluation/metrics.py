"""Weighted means over rows, with standard errors and intervals, in memory that does not grow with the rows."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import brief, frozen
from jaxwgks.montecarlo.sampling.intervals import BoundedMean

ALPHA = 0.05  # Every interval of an evaluation has a level of 95%.


@dataclass(frozen=True, eq=False)
class Metric:
    """An estimate with its uncertainty. The fields are floats, or arrays of one shape.

    Attributes:
        value: the estimate.
        stderr: its standard error.
        low, high: the ends of its 95% interval.
    """

    value: Any
    stderr: Any
    low: Any
    high: Any

    def __repr__(self) -> str:
        return f"{brief(self.value, 4)} ± {brief(self.stderr, 2)}"


def metric(value: Any, stderr: Any, low: Any, high: Any) -> Metric:
    """Makes a `Metric`. An interval from another estimator than the value's is widened to hold the value."""
    fields = (value, stderr, np.minimum(low, value), np.maximum(high, value))
    return Metric(*(frozen(np.array(field, float)) if np.ndim(field) else float(field) for field in fields))


def widened(found: Metric, other: Metric) -> Metric:
    """Returns the first metric, with an interval that holds the other's too."""
    return metric(
        found.value, found.stderr, np.minimum(found.low, other.low), np.maximum(found.high, other.high)
    )


def exactly(value: float) -> Metric:
    return metric(value, 0.0, value, value)


def divided(total: Any, mass: Any, otherwise: float = 0.0) -> Any:
    """Returns total / mass, or `otherwise` where there is no mass."""
    some = mass > 1e-150  # Its square then does not underflow.
    return np.where(some, total / np.where(some, mass, 1), otherwise)


def max_influence(max_weight: Any, mass: Any) -> Any:
    """Returns the most that one row can move a weighted mean of values in [0, 1]."""
    return np.minimum(divided(max_weight, mass, 1.0), 1)


def bounded(value: Any, variance: Any, step: Any, n: int, alpha: float = ALPHA) -> Metric:
    """Gives an interval to an estimate in [0, 1] from n independent rows, none of which moves it by more than
    `step`.

    The rows' influences on it are scaled into [0, 1], where their mean has Bernstein's interval.
    """
    value, scale = np.clip(value, 0, 1), n * step
    mean = BoundedMean(n * value, n * value**2 + variance / step**2, n, scale, value * (1 - scale))
    return metric(value, np.minimum(mean.stderr, 0.5), *mean.interval(alpha))


class _Sums(NamedTuple):
    """Sums over the rows of products of the weight w and the value v, which is scaled into [0, 1]."""

    w: Any
    wv: Any
    ww: Any
    wwv: Any
    wwvv: Any


class Mean:
    """Accumulates Σ w·v / Σ w, overall or in each group, for v from `least` to `most` and w up to `max_weight`.

    With `most` None the values have no upper limit, and the interval is the normal approximation.
    """

    def __init__(
        self, max_weight: float, most: float | None = 1.0, least: float = 0.0, groups: int | None = None
    ) -> None:
        self._max_weight, self._least, self._has_limit = max_weight, least, most is not None
        self._span = 1.0 if most is None else most - least
        self.n = 0
        self._sums = _Sums(*np.zeros(5 if groups is None else (5, groups)))

    def add(self, values: Floats, weights: Floats, groups: Integers | None = None) -> None:
        self.n += len(values)
        weighted = weights * divided(values - self._least, self._span)
        terms = (weights, weighted, weights * weights, weights * weighted, weighted * weighted)
        added = [t.sum() if groups is None else np.bincount(groups, t, len(self.mass)) for t in terms]
        self._sums = _Sums(*np.add(self._sums, added))

    @property
    def mass(self) -> Any:
        return self._sums.w

    @property
    def value(self) -> Any:
        return self._least + self._span * divided(self._sums.wv, self.mass)

    def squares_around(self, center: Any) -> Any:
        """Returns Σ w²·(v - center)²."""
        gap, span, sums = center - self._least, self._span, self._sums
        return np.maximum(span**2 * sums.wwvv - 2 * gap * span * sums.wwv + gap * gap * sums.ww, 0)

    def result(self) -> Metric:
        value = self.value
        if np.isinf(value).any():
            return exactly(math.inf)
        variance = divided(self.squares_around(value), (self._span * self.mass) ** 2)
        step = max_influence(self._max_weight, self.mass)
        if not self._has_limit:
            stderr = max(math.sqrt(variance * self.n / (self.n - 1)), step)
            radius = NormalDist().inv_cdf(1 - ALPHA / 2) * stderr
            return metric(value, stderr, max(value - radius, self._least), value + radius)
        unit = bounded(divided(self._sums.wv, self.mass), variance, step, self.n)
        value, low, high = self._least + self._span * np.array([unit.value, unit.low, unit.high])
        return metric(value, self._span * unit.stderr, low, high)


class Loss:
    """Accumulates a loss, the least that any model could have, and the excess.

    The results are called `name`, `bayes_name` and `excess_name`.
    """

    def __init__(self, name: str, max_weight: float, most: float | None = 1.0, least: float = 0.0) -> None:
        self._means = {
            name: Mean(max_weight, most, least),
            f"bayes_{name}": Mean(max_weight, most, least),
            f"excess_{name}": Mean(max_weight, None if most is None else most - least),
        }

    def add(self, floor: Floats, excess: Floats, weights: Floats) -> None:
        for mean, values in zip(self._means.values(), (floor + excess, floor, excess), strict=True):
            mean.add(values, weights)

    def results(self) -> dict[str, Metric]:
        return {name: mean.result() for name, mean in self._means.items()}
