"""Newton steps on the log of the error, with slopes from automatic differentiation."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.curves.solvers import solver
from jaxwgks.curves.solvers.solver import Bracket, Root, Solver, Target

_MOST_STEPS = 12  # a sound search takes three or four
_SIDE = 0.025  # in log x, to each side of a finite difference: little curvature, yet clear of the noise


class State(NamedTuple):
    root: Root
    bracket: Bracket
    steps: int = 0


def secant_slope(curve: Any, target: Target, x: float) -> tuple[float, float]:
    """Returns de/d log x from a finite difference on shared samples, and a bound on its standard error."""
    n = curve.samples(4 * solver.pilot_samples(curve, target))
    change = float(np.diff(curve.measure("refine", x * np.exp([-_SIDE, _SIDE]), n).error)[0])
    return change / (2 * _SIDE), math.sqrt(max(abs(change), 1 / n) / n) / (2 * _SIDE)


class Newton(Solver):
    """It needs a `DifferentiableCurve`, and gives up at once if that curve's gradient is wrong."""

    def init(self, curve: Any, target: Target, bracket: Bracket) -> State:
        x = bracket.guess
        secant, secant_stderr = secant_slope(curve, target, x)
        slope, stderr = curve.log_slope(x, solver.pilot_samples(curve, target))
        # Automatic differentiation misses the part of the slope that comes from a jump in the density. So the gradient
        # is used only if it agrees with a finite difference and is clearly negative.
        noise = min(3 * math.hypot(secant_stderr, stderr), -0.25 * secant)
        if slope < -5 * stderr and abs(slope - secant) <= noise - 0.05 * secant:
            return State(Root(x, slope / x, target.error), bracket)
        trouble = (
            "the gradient disagrees with the curve's slope, as at a jump in the density; use solver auto"
        )
        pilot = solver.pilot_samples(curve, target)
        return State(Root(x, min(secant, -secant_stderr) / x, target.stderr, pilot, trouble), bracket)

    def terminate(self, curve: Any, target: Target, state: State) -> bool:
        return (
            bool(state.root.trouble)
            or solver.is_precise(curve, state.root, target)
            or state.steps >= _MOST_STEPS
        )

    def step(self, curve: Any, target: Target, state: State) -> State:
        root, pilot = state.root, solver.pilot_samples(curve, target)
        if state.steps:
            root = root._replace(slope=min(curve.log_slope(root.x, pilot)[0] / root.x, root.slope / 4))
        n = max(pilot, solver.next_samples(curve, root, target) if root.n else 0)
        root = solver.newton_step(curve, root, target, n)
        x = float(np.clip(root.x, 0.98 * state.bracket.low, 1.02 * state.bracket.high))
        return State(root._replace(x=x), state.bracket, state.steps + 1)
