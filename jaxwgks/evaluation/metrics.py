"""Means over rows, with their standard errors and intervals, in memory that does not grow with the rows."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.results import brief, frozen
from jaxwgks.sampling.intervals import BoundedMean

ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Metric:
    """An estimate with its standard error and 95% interval: floats, or arrays of one shape."""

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


class Mean:
    """Of values that are never negative, along their first axis. `most` is their limit, if they have one."""

    def __init__(self, most: float | None = 1.0) -> None:
        self._most = most
        self.n = 0
        self.total: Any = 0.0
        self.squares: Any = 0.0

    def add(self, values: Floats) -> None:
        self.n += len(values)
        self.total = self.total + values.sum(0)
        self.squares = self.squares + (values * values).sum(0)

    def interval(self, alpha: float) -> tuple[Any, Any]:
        """Covers at every sample size, for values with a limit."""
        most = self._most or 1.0
        low, high = BoundedMean(self.total / most, self.squares / most**2, self.n).interval(alpha)
        return most * low, most * high

    def result(self) -> Metric:
        value = self.total / self.n
        if math.isinf(value):
            return exactly(value)
        stderr = BoundedMean(self.total, self.squares, self.n).stderr
        if self._most is not None:
            return metric(value, stderr, *self.interval(ALPHA))
        radius = NormalDist().inv_cdf(1 - ALPHA / 2) * stderr
        return metric(value, stderr, max(value - radius, 0), value + radius)
