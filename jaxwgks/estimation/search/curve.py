"""The error curve e(λ) as the solvers see it: noisy, at a price, and with a record of every look."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.estimation.density_samplers import density_sampler, slope_sampler
from jaxwgks.estimation.engine import Run
from jaxwgks.estimation.intervals import Summary
from jaxwgks.estimation.samplers import Sampler
from jaxwgks.frozen.streams import named_stream
from jaxwgks.kernels.classes import Classes

_DEFAULT_WORK = 6e11  # of one pass, in the units of Job.cost: about ten minutes on one core


class Step(NamedTuple):
    """One look at the curve."""

    stage: str  # grid, descent, refine or check
    k: int
    lam: float
    error: float  # smoothed, in the descent
    stderr: float
    n_samples: int


class Curve:
    def __init__(
        self, classes: Classes, method: str, seed: int, max_samples: int | None, report: Callable[[int], Any]
    ) -> None:
        self.classes, self.method, self._seed, self._report = classes, method, seed, report
        self.chance = float(checks.chance(classes.k, classes.priors))
        self.cap = max_samples or max(2**20, int(_DEFAULT_WORK / self._sampler([1.0]).job.cost))
        self.history: list[Step] = []
        self._passes = 0

    def _sampler(self, lams: ArrayLike) -> Sampler:
        return density_sampler(self.method, np.asarray(lams, float), self.classes)

    def fresh_stream(self) -> NDArray[np.uint32]:
        self._passes += 1
        return named_stream(self._seed, f"solve {self.classes.k} {self._passes}")

    def samples(self, wanted: float) -> int:
        return max(2, int(min(wanted, self.cap)))

    def _run(self, sampler: Sampler, n: int) -> Summary:
        run = Run(sampler.job, self.fresh_stream(), self.cap)
        run.extend(n, self._report)
        return sampler.summarize(run.totals, n)

    def measure(self, stage: str, lams: ArrayLike, n: int) -> tuple[Floats, Floats]:
        """The unsmoothed errors and their standard errors, from n new samples that all the λ share."""
        summary = self._run(self._sampler(lams), n)
        for lam, error, stderr in zip(np.asarray(lams, float), summary.mean, summary.stderr, strict=True):
            self.history.append(Step(stage, self.classes.k, float(lam), float(error), float(stderr), n))
        return summary.mean, summary.stderr

    def pathwise_slope(self, lam: float, n: int) -> tuple[float, float]:
        """de/d log λ by automatic differentiation, and its standard error."""
        summary = self._run(slope_sampler(lam, self.classes), n)
        return float(summary.mean[0]), float(summary.stderr[0])
