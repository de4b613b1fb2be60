"""Chooses a Monte Carlo method for white Gaussians."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.estimation.samplers import DRAW_COST, GROUP_COST, WEIGHT_COST, distinct
from jaxwgks.estimation.stopping import Goal
from jaxwgks.models.exact import bayes_error

_ENOUGH_ERRORS = 100  # a count with a standard error of 10%
_SHORT_RUN = 2**23  # samples that cost too little to be worth saving
# The samples that `rtol` = 1 takes: per unit of odds for a count, and for `tilted` at its worst.
_COUNTING_SAMPLES, _TILTED_SAMPLES = 5.0, 15.0


def choose_method(lam: Floats, k: Floats, goal: Goal) -> str:
    """`extreme`, which no other counting method beats, unless a cell's errors are too rare to count."""
    k, lam, _ = distinct(k, lam)
    # The error falls with λ and rises with k, so the rarest cell has a larger λ than every smaller k has.
    last = np.append(k[1:] != k[:-1], True)
    front = last & (lam == np.maximum.accumulate(lam))
    front[front] = np.append(True, np.diff(lam[front]) > 0)
    rarest = max(float(bayes_error(lam[front], k[front]).min()), 1e-200)

    if goal.rtol is None:
        return "extreme" if rarest * goal.limit(1) >= _ENOUGH_ERRORS else "tilted"
    counting_cost = DRAW_COST + GROUP_COST * min(int(last.sum()), np.unique(lam).size)
    counting = _COUNTING_SAMPLES * (1 - rarest) / rarest / goal.rtol / goal.rtol
    tilting = _TILTED_SAMPLES / goal.rtol / goal.rtol
    if counting > goal.limit(counting_cost) / 2:
        return "tilted" if tilting < counting else "extreme"
    cheaper = counting * counting_cost <= tilting * (DRAW_COST + WEIGHT_COST * k.size)
    return "extreme" if cheaper or counting <= _SHORT_RUN else "tilted"
