"""Chooses the cheapest method that can deliver."""

import numpy as np

from jaxwgks import methods
from jaxwgks.base.checks import Floats
from jaxwgks.engine.run import Run
from jaxwgks.engine.stopping import Goal
from jaxwgks.models import ClassModel
from jaxwgks.random.streams import named_stream
from jaxwgks.sampling.method import Method, distinct

_ENOUGH_ERRORS = 100  # a count with a standard error of 10%
_SHORT_RUN = 2**23  # samples that cost too little to be worth saving
_SHORT_WORK = 1e10  # likewise, beside a method that must first compile and run a pilot of its own
_PILOT_SAMPLES, _PILOT_WORK = 2**17, 1e9


def choose_method(model: ClassModel, lam: Floats, k: Floats, goal: Goal, seed: int, by_class: bool) -> Method:
    """The model's plain method, unless a cell's errors are too rare for it."""
    allowed = methods.supporting(model)
    plain = next(allowed)
    rare = next((each for each in allowed if each.reaches_rare and each.cost(model, lam, k) < np.inf), None)
    # One replica's samples tell nothing on their own, so `n_samples` would mean something else there.
    if rare is None or (goal.rtol is None and rare.replica > 1):
        return plain
    costs = [method.cost(model, lam, k) for method in (plain, rare)]
    limit = goal.limit(costs[0], plain)
    if model.is_exact:
        rarest = _exact_rarest(model, lam, k)
    else:
        run = Run(sampler := plain.sampler(model, lam, k, by_class), named_stream(seed, "auto"), limit)
        run.extend(int(max(2, min(limit, _PILOT_SAMPLES, max(2**8, _PILOT_WORK / costs[0])))))
        rarest = max(sampler.summarize(run.totals, run.n).mean.min(), 0.01 / run.n)
        rarest = rarest if rarest * run.n > 3 or rare.replica > 1 else 1e-200
    if goal.rtol is None:
        return plain if rarest * limit >= _ENOUGH_ERRORS else rare

    counted, weighted = (method.samples(rarest) / goal.rtol / goal.rtol for method in (plain, rare))
    if counted > limit / 2 and rare.replica == 1:
        return rare if weighted < counted else plain
    short = counted <= _SHORT_RUN if rare.replica == 1 else counted * costs[0] <= _SHORT_WORK
    too_few = limit < 32 * rare.replica
    return plain if short or too_few or counted * costs[0] <= weighted * costs[1] else rare


def _exact_rarest(model: ClassModel, lam: Floats, k: Floats) -> float:
    k, lam, _ = distinct(k, lam)
    # The error falls with λ and rises with k, so the rarest cell has a larger λ than every smaller k has.
    front = np.append(k[1:] != k[:-1], True) & (lam == np.maximum.accumulate(lam))
    front[front] = np.append(True, np.diff(lam[front]) > 0)
    return max(float(model.exact_error(lam[front], k[front] if model.any_k else model.k).min()), 1e-200)
