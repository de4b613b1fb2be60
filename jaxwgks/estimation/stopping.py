"""How many samples a run takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.estimation.checkpoint import Checkpoint
from jaxwgks.estimation.intervals import Summary
from jaxwgks.estimation.samplers import Sampler
from jaxwgks.estimation.tally import Tally

DEFAULT_RTOL = 0.01
FIRST_LOOK = 2**12
ALPHA_A_LOOK = 0.025
_DEFAULT_WORK = 6e10  # in the units of Job.cost: about a minute on one core
_LEAST_DEFAULT_CAP = 2**20


@dataclass(frozen=True)
class Outcome:
    """For the cells of all the samplers, one after another."""

    n: int
    error: Floats
    stderr: Floats
    low: Floats
    high: Floats
    converged: NDArray[np.bool_]
    classwise: Summary | None  # of the first sampler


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
    samplers: list[Sampler],
    goal: Goal,
    stream: NDArray[np.uint32],
    checkpoint: Checkpoint | None,
    label: str,
    progress: bool | None,
) -> Outcome:
    """All cells take the same samples, until the last one's interval lies within rtol of its estimate.

    The rule looks at 2**12 samples, and after every doubling. A run all but surely stops at one of two
    neighbouring looks, so each look spends half of the 5% that an interval may miss.
    """
    limit = goal.limit(sum(sampler.job.cost for sampler in samplers))
    if checkpoint:
        if checkpoint.rtol and goal.rtol and goal.rtol > checkpoint.rtol:
            raise checkpoint.refusal(f"it was made with the tighter rtol {checkpoint.rtol:g}")
        checkpoint.rtol = goal.rtol
    tally = Tally(samplers, stream, limit, checkpoint)
    n, alpha = (limit, 0.05) if goal.rtol is None else (min(FIRST_LOOK, limit), ALPHA_A_LOOK)
    while n < max(tally.n_samples):
        n = min(2 * n, limit)
    with progress_bar(n * len(samplers), label, progress, done=sum(tally.n_samples)) as bar:
        while True:
            tally.extend(n, bar.update)
            found = [tally.summaries(i) for i in range(len(samplers))]
            parts = [(s["cells"].mean, s["cells"].stderr, *s["cells"].interval(alpha)) for s in found]
            error, stderr, low, high = map(np.concatenate, zip(*parts, strict=True))
            radius = np.maximum(high - error, error - low)
            wanted = radius if goal.rtol is None else np.maximum(goal.rtol * error, np.finfo(float).tiny)
            if (radius <= wanted).all() or n == limit:
                return Outcome(n, error, stderr, low, high, radius <= wanted, found[0].get("classes"))
            doublings = np.ceil(2 * (np.log2(radius) - np.log2(wanted)).max())
            bar.total = int(min(limit, n * 2.0 ** min(doublings, 64))) * len(samplers)
            n = min(2 * n, limit)
