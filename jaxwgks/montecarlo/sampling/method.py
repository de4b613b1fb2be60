"""The interface of a Monte Carlo method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array
from jaxwgks.base.random.bits import Rows
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.sampling.intervals import Summary
from jaxwgks.montecarlo.statistics import Error, Statistic

Totals = NDArray[Any]

LEAST_REPLICAS = 32  # with fewer, their spread is too uncertain for an interval


class Request(NamedTuple):
    """A grid of cells to estimate. `lam` and `k` are flat arrays, with an entry for each cell.

    Each k is the model's own, unless the method's `every_k` allows smaller ones.
    """

    model: ClassModel
    lam: Floats
    k: Floats
    statistic: Statistic = Error()
    by_class: bool = False  # whether each class's own error is wanted too

    @classmethod
    def at(cls, model: ClassModel, lam: Any, statistic: Statistic = Error()) -> "Request":  # noqa: B008
        """Returns the request for some edge lengths at the model's own k."""
        lam = np.atleast_1d(np.asarray(lam, float))
        return cls(model, lam, np.full(lam.size, float(model.k)), statistic)


@dataclass(frozen=True)
class Sampler:
    """One method on one grid of cells. The engine adds up `step` over tiles of rows.

    Integer totals are counts. Float totals have a last axis of 2, for `compensated`, which readers do not see.
    """

    # A function from (totals, rows, live, grid) to the new totals, where `live` masks the rows that do not
    # count. Equal steps share a compiled program. The rows come in equal groups, which are totalled apart: `live`
    # has the shape (groups, rows), and the totals have a first axis of groups, which readers do not see.
    step: Callable[[Array, Rows, Array, Any], Array]
    grid: Any  # a pytree of arrays, padded so that like requests share a program
    totals: tuple[tuple[int, ...], type]  # their shape and dtype
    summarize: Callable[[Totals, int], Summary]  # of n samples, for each cell in the order asked
    classwise: Callable[[Totals, int], Summary] | None = None  # the same with a last axis of classes
    width: float = 1  # the values that one sample holds in memory at once
    longest: float = 1  # a bound on one sample's cost that no value of λ alters, since it shapes the program
    least_tile: int = 8
    values: int = 1  # that it estimates, without the padding


def counted_samples(error: float) -> float:
    """Returns the samples that a counting method needs to reach `rtol` = 1; divide by `rtol`²."""
    return 5 * (1 - error) / error


def only_the_error(statistic: Statistic) -> bool:
    return statistic.is_error


def any_cost_of_mistakes(statistic: Statistic) -> bool:
    return statistic.is_error or statistic.regrets is not None


@dataclass(frozen=True)
class Method:
    """A way to draw samples, and all that `engine.choice` knows of it. Work is in nanoseconds on one CPU core."""

    name: str
    needs: str  # ends the sentence "method x needs ..."
    supports: Callable[[ClassModel], bool]
    cost: Callable[[Request], float]  # the work of one sample in all the cells
    sampler: Callable[[Request], Sampler]
    serves: Callable[[Statistic], bool] = only_the_error
    # Whether one sampler serves the request's cells at every k up to the model's.
    every_k: Callable[[Request], bool] = lambda request: False
    gives_classes: bool = True  # whether it can give each class's own error
    reaches_rare: bool = False  # whether its work hardly grows as errors become rare
    samples: Callable[[float], float] = counted_samples  # as `counted_samples`, for this method
    setup: float = 0.0  # the work before its first sample, beyond that of the method it would replace
    # For one λ, a function and a grid such that function(rows, grid) gives points and weights. The weighted
    # points are distributed as the Bayes rule's errors are. Gradients need this.
    weighted: Callable[[ClassModel, float], tuple[Any, Any]] | None = None
    default_work: float = 6e10  # where a run with `rtol` gives up: about a minute on one core
    least_cap: int = 2**20  # samples that such a run may take, however costly they are
    replica: int = 1  # the samples that interact, and so count as one independent value

    def draws_sobol(self, points: str, model: ClassModel) -> bool:
        """Tells whether it draws Sobol points for a caller's `points`. Samples that interact gain nothing from them."""
        return points == "sobol" and self.replica == 1 and model.takes_sobol


def compensated(totals: Any, value: Any, residue: Any = 0) -> tuple[Any, Any]:
    """Returns a sum and its rounding error. Chunk sizes follow the clock, and must not show in the result."""
    before, total = totals[..., 0], totals[..., 0] + value
    taken = total - before
    return total, totals[..., 1] + residue + ((before - (total - taken)) + (value - taken))


def distinct(major: Floats, minor: Floats) -> tuple[Floats, Floats, Integers]:
    """Returns the distinct pairs in lexical order, and each given pair's place among them."""
    order = np.lexsort((minor, major))
    major, minor = major[order], minor[order]
    new = np.append(True, (major[1:] != major[:-1]) | (minor[1:] != minor[:-1]))
    place = np.empty(order.size, np.int64)
    place[order] = np.cumsum(new) - 1
    return major[new], minor[new], place


def padded(values: Any, size: int) -> Any:
    """Returns the values with their last entry repeated up to `size`."""
    return np.pad(values, [(0, size - len(values)), *[(0, 0)] * (np.ndim(values) - 1)], mode="edge")


def rounded_up(n: int) -> int:
    """Rounds n up by at most a quarter, so that like sizes share a program and little padding is computed."""
    step = 1 << max(0, (n - 1).bit_length() - 3)
    return -(-n // step) * step


class NotANumber(ValueError):
    """A run's totals hold NaN."""

    def __str__(self) -> str:
        return (
            "the density gave NaN during the run; its log_prob must be -inf where it is zero, however far out, and "
            "its samples finite"
        )
