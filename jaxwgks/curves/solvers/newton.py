"""Newton steps on the log of the error. A slope is a difference on shared samples, which is right for any density."""

import math
from typing import NamedTuple

import numpy as np

from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.solvers import solver
from jaxwgks.curves.solvers.solver import Bracket, Root, Solver, Target

_MOST_STEPS = 12  # a sound search takes three or four
_SIDE = 0.025  # in log x, to each side of a difference: little curvature, yet clear of the noise


class State(NamedTuple):
    root: Root
    bracket: Bracket
    sloped_at: float  # the x of the root's slope
    steps: int = 0


def secant_slope(curve: SampledCurve, target: Target, x: float) -> float:
    """Returns de/d log x, or 0 if the samples do not show the error falling."""
    n = curve.samples(4 * solver.pilot_samples(curve, target))
    change = float(np.diff(curve.measure("refine", x * np.exp([-_SIDE, _SIDE]), n).error)[0])
    return min(change, 0) / (2 * _SIDE)


class Newton(Solver):
    def init(self, curve: SampledCurve, target: Target, bracket: Bracket) -> State:
        x = bracket.guess
        if slope := secant_slope(curve, target, x):
            return State(Root(x, slope / x, target.error), bracket, x)
        trouble, pilot = "the curve does not fall there; use solver auto", solver.pilot_samples(curve, target)
        return State(Root(x, -target.stderr / x, target.stderr, pilot, trouble), bracket, x)

    def terminate(self, curve: SampledCurve, target: Target, state: State) -> bool:
        return (
            bool(state.root.trouble)
            or solver.is_precise(curve, state.root, target)
            or state.steps >= _MOST_STEPS
        )

    def step(self, curve: SampledCurve, target: Target, state: State) -> State:
        root, sloped_at = state.root, state.sloped_at
        if abs(math.log(root.x / sloped_at)) > _SIDE:
            slope, sloped_at = secant_slope(curve, target, root.x) / root.x, root.x
            root = root._replace(slope=min(slope, root.slope / 4))
        n = max(
            solver.pilot_samples(curve, target), solver.next_samples(curve, root, target) if root.n else 0
        )
        root = solver.newton_step(curve, root, target, n)
        x = float(np.clip(root.x, 0.98 * state.bracket.low, 1.02 * state.bracket.high))
        return State(root._replace(x=x), state.bracket, sloped_at, state.steps + 1)
