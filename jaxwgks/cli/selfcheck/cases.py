"""Classes whose Bayes errors are known from formulas that share no code with the methods."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from jaxwgks import densities
from jaxwgks.base.checks import Floats
from jaxwgks.montecarlo.statistics.statistic import Scored


class Case(NamedTuple):
    name: str
    k: int
    exact: Callable[[float], float]  # the error at an edge length
    common: tuple[float, ...]  # edge lengths whose errors can be counted
    rare: tuple[float, ...] = ()
    density: Any = None
    centers: Any = None


def _integral(f: Callable[[Floats], Floats]) -> float:
    x = np.linspace(-40, 40, 160_001)
    return float(np.trapezoid(f(x), x))


def _normal(x: Floats) -> Floats:
    return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)


def _simplex(k: int) -> Callable[[float], float]:
    return lambda lam: _integral(lambda x: -_normal(x - lam / 2**0.5) * np.expm1((k - 1) * log_ndtr(x)))


def _grid(lam: float) -> float:
    along_one_axis = 1.5 * float(ndtr(-lam / 2))
    return along_one_axis * (2 - along_one_axis)


def _overlap(lam: float) -> float:
    return _integral(lambda x: np.minimum(np.exp(-np.abs(x)) / 2, _normal((x - lam) / 2) / 2)) / 2


def list_on_a_grid(lam: float) -> tuple[Scored, Floats]:
    """Returns the posteriors of `LIST` at evenly spaced points, and each point's probability."""
    x = np.linspace(-30, 30, 60_001)
    joint = np.stack([np.exp(-np.abs(x)) / 2, _normal((x - lam) / 2) / 2])
    total = joint.sum(0)
    return Scored(np.log(joint / total), np.log([[0.5], [0.5]]), x[None], None), total / total.sum()


WHITE = Case("white simplex", 5, _simplex(5), (1.0, 4.0), (8.0,))
# A shift leaves the error as it is, and takes the classes past the shortcuts for a spherical density.
INDEPENDENT = Case("independent scores", 12, _simplex(12), (1.0, 4.0), density=densities.gaussian(loc=0.5))
LIST = Case(
    "list of densities",
    2,
    _overlap,
    (0.0, 3.0),
    density=[densities.laplace(), densities.gaussian(scale=2.0)],
    centers=np.array([[0.0], [1.0]]),
)
GRID = Case("4 × 4 grid", 16, _grid, (3.0,), (12.0,), densities.gaussian(), "grid")

CASES = WHITE, INDEPENDENT, LIST, GRID
