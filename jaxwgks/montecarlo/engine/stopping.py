"""How many samples a run takes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base import checks, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.results import statuses
from jaxwgks.montecarlo.engine.tally import Tally
from jaxwgks.montecarlo.sampling.intervals import TINY, Summary, is_resolved
from jaxwgks.montecarlo.sampling.method import LEAST_REPLICAS, Method

DEFAULT_RTOL = 0.01  # two sure digits, in seconds for a common error
FIRST_LOOK = 2**12  # samples, which cost less than the look at them
ALPHA_A_LOOK = 0.025  # see `run_to_goal`


@dataclass(frozen=True)
class Outcome:
    """The end of a run. Its arrays hold the cells of all the samplers, one sampler after another."""

    n: int
    error: Floats
    stderr: Floats
    low: Floats
    high: Floats
    converged: Any
    status: Any
    classwise: Summary | None  # of the first sampler


@dataclass(frozen=True)
class Goal:
    """Exactly `n_samples`, or as many as `rtol` takes up to `max_samples`."""

    n_samples: int | None
    rtol: float | None
    max_samples: int | None
    work: float | None = None  # the default cap in nanoseconds on one core, in place of the method's own
    stderr: float | None = None  # at which a run may end short of `n_samples`
    points: str = "sobol"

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

    def limit(self, cost: float, method: Method) -> int:
        """Returns the most samples that a run may take, if each costs this much."""
        work = (self.work or method.default_work) * runtime.breadth()
        default = 2 ** int(np.log2(max(method.least_cap, work / cost)))
        return self.n_samples or self.max_samples or default


def _looks(goal: Goal, limit: int, replica: int) -> Iterator[int]:
    """Yields the sample counts at which a run tests its intervals, which is at every doubling.

    Replicas are costly, and their interval suffers little from more looks, so they get four to a doubling.
    """
    n = limit if not (goal.rtol or goal.stderr) else max(FIRST_LOOK, LEAST_REPLICAS * replica)
    while n < limit:
        yield n
        n += n if replica == 1 else runtime.power_of_two(n + 1) // 8
    yield limit


def least_stride(goal: Goal, limit: int, replica: int) -> int:
    """Returns the fewest samples that a run draws from one look to the next, short of its last."""
    looks = list(itertools.islice(_looks(goal, limit, replica), 3))
    return min(looks[0], looks[1] - looks[0]) if len(looks) > 2 else looks[0]


def run_to_goal(tally: Tally, goal: Goal, replica: int, bar: Any) -> Outcome:
    """All cells take the same samples, until the last one's interval lies within rtol of its estimate.

    A run all but surely stops at one of two neighbouring looks, so each spends half of the 5% that an interval
    may miss.
    """
    runs, done = len(tally.n_samples), max(tally.n_samples)
    bar.n = sum(tally.n_samples)
    for n in (look for look in _looks(goal, tally.limit, replica) if look >= done):
        bar.total = max(bar.total or 0, n * runs)
        tally.extend(n, bar.update)
        found = [tally.summaries(i) for i in range(runs)]
        parts = [
            (
                s.mean,
                s.stderr,
                *s.interval(ALPHA_A_LOOK if goal.rtol else 0.05),
                np.broadcast_to(s.hopeless, s.mean.shape),
            )
            for s in (each["cells"] for each in found)
        ]
        error, stderr, low, high, hopeless = map(np.concatenate, zip(*parts, strict=True))
        radius, wanted = (
            np.maximum(high - error, error - low),
            np.maximum((goal.rtol or 1) * np.abs(error), TINY),
        )
        converged = (radius <= wanted) & is_resolved(error, high)
        if ((converged & (stderr <= (goal.stderr or np.inf))) | hopeless).all():
            break
        doublings = 2 * (np.log2(radius + TINY) - np.log2(wanted))[~hopeless].max()
        bar.total = (
            int(min(tally.limit, n * 2.0 ** min(doublings if replica > 1 else np.ceil(doublings), 64))) * runs
        )
    status = statuses(converged, is_resolved(error, high), ~hopeless)
    return Outcome(n, error, stderr, low, high, converged, status, found[0].get("classes"))
