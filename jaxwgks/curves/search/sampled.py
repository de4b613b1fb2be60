"""An error as a function of one parameter, as the solvers see it: noisy, at a price, and recorded."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.random.streams import Stream
from jaxwgks.curves.answers import Step
from jaxwgks.curves.search.passes import Passes
from jaxwgks.montecarlo.engine.choice import choose_method
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.sampling.intervals import SCRAMBLINGS, Summary, is_resolved
from jaxwgks.montecarlo.sampling.method import Method, Request

PASS_WORK = 6e11  # the default cap on one pass, in nanoseconds: ten minutes on one core
VARIANCES = 5.0  # in `Method.samples`: a standard error of s takes samples/(5·s²), relative to the error


class Measured(NamedTuple):
    """The errors at some values of the parameter, on samples that all of them share."""

    error: Floats
    stderr: Floats
    high: Floats  # the upper end of a 95% interval
    hopeless: Any  # where more samples would not help
    summaries: list[Summary]

    @classmethod
    def of(cls, summaries: list[Summary]) -> "Measured":
        each = [
            (s.mean, s.stderr, s.interval(0.05)[1], np.broadcast_to(s.hopeless, s.mean.shape))
            for s in summaries
        ]
        error, stderr, high, hopeless = map(np.concatenate, zip(*each, strict=True))
        return cls(error, stderr, high, hopeless, summaries)

    def plus(self, other: "Measured") -> "Measured":
        """Pools two measurements of the same values."""
        pairs = zip(self.summaries, other.summaries, strict=True)
        return (
            Measured.of([mine.plus(more.sums, more.n) for mine, more in pairs]) if self.summaries else other
        )

    @property
    def resolved(self) -> Any:
        return is_resolved(self.error, self.high)


@dataclass(frozen=True)
class SampledCurve:
    """The error falls, at least at first, as the parameter x rises from 0.

    Attributes:
        requests: gives the requests whose cells are the given values of x, in order.
        example: a request for one value of x, which stands for all in its k and its costs.
        method, max_samples: as the caller gave them.
        error, precision: the error and the relative standard error for which `auto` chooses its method.
        common: whether `auto` must leave out the methods for rare errors.
        top: the error at x = 0.
        end: the largest x.
        shown: turns x into what `history` records.
    """

    requests: Callable[[Floats], list[Request]]
    example: Request
    method: str
    max_samples: int | None
    passes: Passes
    top: float
    error: float = 0.5
    precision: float = 0.1
    common: bool = False
    end: float = math.inf
    shown: Callable[[Any], Any] = lambda x: x
    history: list[Step] = field(default_factory=list)

    def _chosen_for(self, request: Request) -> Method:
        goal = Goal(
            None, self.precision * VARIANCES**0.5, self.max_samples, PASS_WORK, points=self.passes.points
        )
        return choose_method(self.method, request, goal, min(self.error, 0.5), common=self.common)

    @cached_property
    def chosen(self) -> Method:
        """The method that measures the curve."""
        return self._chosen_for(self.example)

    @property
    def cost(self) -> float:
        """The work of one sample at one value of x."""
        return self.chosen.cost(self.example)

    @property
    def cap(self) -> int:
        """The most samples in one pass."""
        return Goal(None, None, self.max_samples, PASS_WORK).limit(self.cost, self.chosen)

    def samples(self, wanted: float) -> int:
        """Returns about the wanted number of samples, in whole replicas and within the cap."""
        unit, wanted = self.chosen.replica, min(wanted, self.cap)
        if self.chosen.draws_sobol(self.passes.points, self.example.model):
            # Sobol points balance in powers of two.
            unit = max(SCRAMBLINGS, runtime.power_of_two(wanted) // 4)
        return max(2, min(math.ceil(wanted / unit) * unit, self.cap))

    def samples_for(self, error: float, precision: float) -> float:
        """Returns about the samples that give such an error this relative standard error."""
        return self.chosen.samples(min(error, 0.5)) / VARIANCES / precision**2

    def measure(self, stage: str, x: ArrayLike, n: int, stream: Stream | None = None) -> Measured:
        """Measures the unsmoothed errors on n samples, which are new unless a `stream` is given."""
        x, k = np.asarray(x, float), self.example.model.k
        stream = self.passes.fresh_stream(k) if stream is None else stream
        requests = self.requests(x)
        summaries = []
        for request, values in zip(requests, np.split(x, len(requests)), strict=True):
            method = self.chosen if self.chosen.supports(request.model) else self._chosen_for(request)
            summaries.append(self.passes.run(method, request, values, n, stream))
        return self.recorded(stage, x, Measured.of(summaries), n)

    def recorded(self, stage: str, x: Floats, found: Measured, n: int) -> Measured:
        for row in zip(self.shown(x).tolist(), found.error.tolist(), found.stderr.tolist(), strict=True):
            self.history.append(Step(stage, self.example.model.k, *row, n))
        return found
