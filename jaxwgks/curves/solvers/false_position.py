"""False position on the log of the error: one value at a time, for curves on which each value has its own price."""

import math
from typing import NamedTuple

import numpy as np

from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.solvers import solver
from jaxwgks.curves.solvers.solver import Bracket, Root, Solver, Target

_MOST_STEPS = 64  # enough to halve any bracket down to rounding
_DEEPEST = 1e-4  # of the target; an error below that says little of where the target is


class State(NamedTuple):
    root: Root
    x: tuple[float, float]  # the ends, whose errors lie above and below the target
    gaps: tuple[float, float]  # the logs of their errors over the target
    weights: tuple[float, float] = (1.0, 1.0)  # Illinois's remedy for an end that never moves
    reached: bool = False
    steps: int = 0


def _gap(error: float, target: Target) -> float:
    return math.log(max(error / target.error, _DEEPEST))


class FalsePosition(Solver):
    """It stops within the noise of a pilot. The errors at the bracket's ends must be in the curve's history."""

    def init(self, curve: SampledCurve, target: Target, bracket: Bracket) -> State:
        known = {step.lam: step.error for step in curve.history}
        above, below = (
            _gap(known[float(curve.shown(np.array(x)))], target) for x in (bracket.low, bracket.high)
        )
        root = Root(bracket.guess, -target.error, target.error)
        return State(root, (bracket.low, bracket.high), (max(above, 1e-12), min(below, -1e-12)))

    def terminate(self, curve: SampledCurve, target: Target, state: State) -> bool:
        return state.reached or state.steps >= _MOST_STEPS

    def step(self, curve: SampledCurve, target: Target, state: State) -> State:
        (low, high), (above, below) = state.x, np.multiply(state.gaps, state.weights)
        x, n = low + (high - low) * above / (above - below), solver.pilot_samples(curve, target)
        (error,), (stderr,), *_ = curve.measure("refine", [x], n)
        gap = _gap(error, target)
        reached = abs(error - target.error) <= max(min(2 * stderr, target.error / 2), target.stderr)
        # The nearest end that stands clear of the noise gives the slope.
        ends = [
            (abs(g - gap), (g - gap) / (at - x)) for at, g in zip(state.x, state.gaps, strict=True) if at != x
        ]
        clear = [end for end in ends if end[0] * target.error > 4 * stderr] or ends
        root = Root(x, target.error * -abs(min(clear)[1]), max(stderr, abs(error - target.error)), n)
        state = state._replace(reached=reached, steps=state.steps + 1)
        if gap > 0:
            weight = state.weights[1] / (2 if state.root.x == low else 1)
            return state._replace(root=root, x=(x, high), gaps=(gap, state.gaps[1]), weights=(1, weight))
        weight = state.weights[0] / (2 if state.root.x == high else 1)
        return state._replace(
            root=root, x=(low, x), gaps=(state.gaps[0], min(gap, -1e-12)), weights=(weight, 1)
        )
