"""The interface of a Monte Carlo method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array
from jaxwgks.models import ClassModel
from jaxwgks.random.bits import Rows
from jaxwgks.sampling.intervals import Summary

Totals = NDArray[Any]

LEAST_REPLICAS = 32  # with fewer, their spread is too uncertain for an interval


@dataclass(frozen=True)
class Sampler:
    """One method on one grid of cells. The engine adds up `step` over tiles of rows.

    Integer totals are counts. Float totals have a last axis of 2, for `compensated`, which readers do not see.
    """

    step: Callable[
        [Array, Rows, Array, Any], Array
    ]  # (totals, rows, live, grid) → totals; it keys the program
    grid: Any  # a pytree of arrays, padded so that like requests share a program
    totals: tuple[tuple[int, ...], type]  # their shape and dtype
    summarize: Callable[[Totals, int], Summary]  # of n samples, for each cell in the order asked
    classwise: Callable[[Totals, int], Summary] | None = None  # the same with a last axis of classes
    width: float = 1  # the values that one sample holds in memory at once
    longest: float = 1  # a bound on one sample's cost that no value of λ alters, since it shapes the program
    least_tile: int = 8


def counted_samples(error: float) -> float:
    """That a count takes for `rtol` = 1."""
    return 5 * (1 - error) / error


@dataclass(frozen=True)
class Method:
    """`lam` and `k` are flat arrays with an entry for each cell. Unless the model has `any_k`, k is its own."""

    name: str
    needs: str  # ends the sentence "method x needs ..."
    supports: Callable[[ClassModel], bool]
    cost: Callable[[ClassModel, Floats, Floats], float]  # of a sample in all the cells, in the model's units
    sampler: Callable[[ClassModel, Floats, Floats, bool], Sampler]  # the flag asks for each class's error
    samples: Callable[[float], float] = counted_samples  # that `rtol` = 1 takes at this error
    # For one λ, (function, grid) such that function(rows, grid) gives points and weights. The weighted points
    # have the measure of the Bayes rule's errors. Gradients need this.
    weighted: Callable[[ClassModel, float], tuple[Any, Any]] | None = None
    default_work: float = 6e10  # where a run with `rtol` gives up: about a minute on one core
    least_cap: int = 2**20
    replica: int = 1  # the samples that interact, and count as one
    any_k: bool = True  # whether one sampler serves every k, for a model that does

    @property
    def reaches_rare(self) -> bool:
        return self.samples is not counted_samples


def compensated(totals: Any, value: Any, residue: Any = 0) -> tuple[Any, Any]:
    """The sum, and what rounding took from it. Chunks follow the clock, and this keeps that out of the result."""
    before, total = totals[..., 0], totals[..., 0] + value
    taken = total - before
    return total, totals[..., 1] + residue + ((before - (total - taken)) + (value - taken))


def distinct(major: Floats, minor: Floats) -> tuple[Floats, Floats, Integers]:
    """The distinct pairs in lexical order, and each given pair's place among them."""
    order = np.lexsort((minor, major))
    major, minor = major[order], minor[order]
    new = np.append(True, (major[1:] != major[:-1]) | (minor[1:] != minor[:-1]))
    place = np.empty(order.size, np.int64)
    place[order] = np.cumsum(new) - 1
    return major[new], minor[new], place


def padded(values: Any, size: int) -> Any:
    """With the last entry repeated."""
    return np.pad(values, [(0, size - len(values)), *[(0, 0)] * (np.ndim(values) - 1)], mode="edge")


def rounded_up(n: int) -> int:
    """By at most a quarter, to one of a few sizes. The GPU plan works through its padding."""
    step = 1 << max(0, (n - 1).bit_length() - 3)
    return -(-n // step) * step


def not_a_number() -> ValueError:
    return ValueError(
        "the density gave NaN during the run; its log_prob must be -inf where it is zero, however far out, and "
        "its samples finite"
    )
