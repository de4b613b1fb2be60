"""Weighted means over rows, with standard errors and intervals, in memory that does not grow with the rows."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import brief, frozen
from jaxwgks.sampling.intervals import BoundedMean

ALPHA = 0.05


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
    """An interval that comes from another estimator than the value is widened to hold it."""
    fields = (value, stderr, np.minimum(low, value), np.maximum(high, value))
    return Metric(*(frozen(np.array(field, float)) if np.ndim(field) else float(field) for field in fields))


def exactly(value: float) -> Metric:
    return metric(value, 0.0, value, value)


def divided(total: Any, mass: Any, otherwise: float = 0.0) -> Any:
    """total / mass, where there is any mass."""
    some = mass > 1e-150  # its square is then a float too
    return np.where(some, total / np.where(some, mass, 1), otherwise)


def one_row(heaviest: Any, mass: Any) -> Any:
    """The most that one row can move a weighted mean of values in [0, 1]."""
    return np.minimum(divided(heaviest, mass, 1.0), 1)


def bounded(value: Any, variance: Any, step: Any, n: int, alpha: float = ALPHA) -> Metric:
    """An estimate in [0, 1] from n independent rows, none of which moves it by more than `step`.

    The rows' influences on it are scaled into [0, 1], where their mean has Bernstein's interval.
    """
    value, scale = np.clip(value, 0, 1), n * step
    mean = BoundedMean(n * value, n * value**2 + variance / step**2, n, scale, value * (1 - scale))
    return metric(value, np.minimum(mean.stderr, 0.5), *mean.interval(alpha))


class Mean:
    """Σ w·v / Σ w for values v from `least` to `most` and weights w up to `heaviest`, or that in each group.

    With `most` None the values have no upper limit, and the interval is the normal approximation.
    """

    def __init__(
        self, heaviest: float, most: float | None = 1.0, least: float = 0.0, groups: int | None = None
    ) -> None:
        self._heaviest, self._least, self._has_limit = heaviest, least, most is not None
        self._span = 1.0 if most is None else most - least
        self.n = 0
        self._sums = np.zeros(5 if groups is None else (5, groups))

    def add(self, values: Floats, weights: Floats, groups: Integers | None = None) -> None:
        self.n += len(values)
        weighted = weights * divided(values - self._least, self._span)
        terms = (weights, weighted, weights * weights, weights * weighted, weighted * weighted)
        self._sums += [t.sum() if groups is None else np.bincount(groups, t, len(self.mass)) for t in terms]

    @property
    def mass(self) -> Any:
        return self._sums[0]

    @property
    def value(self) -> Any:
        return self._least + self._span * divided(self._sums[1], self.mass)

    def squares_around(self, center: Any) -> Any:
        """Σ w²·(v - center)²."""
        gap, (ww, wwv, wwvv) = center - self._least, self._sums[2:]
        return np.maximum(self._span**2 * wwvv - 2 * gap * self._span * wwv + gap * gap * ww, 0)

    def result(self) -> Metric:
        value = self.value
        if np.isinf(value).any():
            return exactly(math.inf)
        variance = divided(self.squares_around(value), (self._span * self.mass) ** 2)
        step = one_row(self._heaviest, self.mass)
        if not self._has_limit:
            stderr = max(math.sqrt(variance * self.n / (self.n - 1)), step)
            radius = NormalDist().inv_cdf(1 - ALPHA / 2) * stderr
            return metric(value, stderr, max(value - radius, self._least), value + radius)
        unit = bounded(divided(self._sums[1], self.mass), variance, step, self.n)
        value, low, high = self._least + self._span * np.array([unit.value, unit.low, unit.high])
        return metric(value, self._span * unit.stderr, low, high)


class Loss:
    """A loss, the least that any model could have, and the difference, as `name`, `bayes_name` and `excess_name`."""

    def __init__(self, name: str, heaviest: float, most: float | None = 1.0, least: float = 0.0) -> None:
        self._means = {
            name: Mean(heaviest, most, least),
            f"bayes_{name}": Mean(heaviest, most, least),
            f"excess_{name}": Mean(heaviest, None if most is None else most - least),
        }

    def add(self, floor: Floats, excess: Floats, weights: Floats) -> None:
        for mean, values in zip(self._means.values(), (floor + excess, floor, excess), strict=True):
            mean.add(values, weights)

    def results(self) -> dict[str, Metric]:
        return {name: mean.result() for name, mean in self._means.items()}
