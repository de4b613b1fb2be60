"""How many samples a run takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.estimation.engine import Run
from jaxwgks.estimation.intervals import Summary
from jaxwgks.estimation.samplers import Sampler

DEFAULT_RTOL = 0.01
FIRST_LOOK = 2**12
ALPHA_A_LOOK = 0.025
_DEFAULT_WORK = 6e10  # in the units of Job.cost: about a minute on one core
_LEAST_DEFAULT_CAP = 2**20


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    low: Floats
    high: Floats
    converged: NDArray[np.bool_]


@dataclass(frozen=True)
class Goal:
    """Exactly `n_samples`, or as many as `rtol` takes up to `max_samples`."""

    n_samples: int | None
    rtol: float | None
    max_samples: int | None

    @classmethod
    def checked(cls, n_samples: Any, rtol: Any, max_samples: Any) -> "Goal":
        cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
        if n_samples is None:
            return cls(None, DEFAULT_RTOL if rtol is None else checks.positive("rtol", rtol), cap)
        if rtol is not None:
            raise ValueError("give n_samples or rtol, not both; max_samples caps a run with rtol")
        n = checks.count("n_samples", n_samples, 2)
        if cap is not None and n > cap:
            raise ValueError(f"n_samples = {n:,} exceeds max_samples = {cap:,}; leave one of them out")
        return cls(n, None, cap)

    def limit(self, cost: float) -> int:
        default = max(_LEAST_DEFAULT_CAP, 2 ** int(np.log2(_DEFAULT_WORK / cost)))
        return self.n_samples or self.max_samples or default


def run_to_goal(
    sampler: Sampler, goal: Goal, stream: NDArray[np.uint32], label: str, progress: bool | None
) -> Outcome:
    """All cells take the same samples, until the last one's interval lies within rtol of its estimate.

    The rule looks at 2**12 samples, and after every doubling. A run all but surely stops at one of two
    neighbouring looks, so each look spends half of the 5% that an interval may miss.
    """
    limit = goal.limit(sampler.job.cost)
    run = Run(sampler.job, stream, limit)
    look = limit if goal.rtol is None else min(FIRST_LOOK, limit)
    with progress_bar(look, label, progress) as bar:
        while True:
            run.extend(look, bar.update)
            summary = sampler.summarize(run.totals, run.n)
            if goal.rtol is None:
                return Outcome(summary, *summary.interval(0.05), np.ones(summary.mean.shape, bool))
            low, high = summary.interval(ALPHA_A_LOOK)
            radius = np.maximum(high - summary.mean, summary.mean - low)
            wanted = np.maximum(goal.rtol * summary.mean, np.finfo(float).tiny)
            converged = radius <= wanted
            if converged.all() or look == limit:
                return Outcome(summary, low, high, converged)
            look = min(2 * look, limit)
            doublings = np.ceil(2 * (np.log2(radius) - np.log2(wanted)).max())
            bar.total = max(look, int(min(limit, run.n * 2.0 ** min(doublings, 64))))
