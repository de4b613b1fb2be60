"""Multisection: each pass measures several values on shared samples, and keeps what its noise cannot rule out.

It needs no gradient, and follows the curve out of its bracket if the target lies beyond. Once the slope is known,
the last and largest pass measures one value.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.solvers import solver
from jaxwgks.curves.solvers.solver import Bracket, Root, Solver, Target

_MOST_PASSES = 32  # a sound search takes under ten
_MOST_DECADES = 3  # of the error that one pass may look beyond the last, since deeper passes cost more
_SIGMAS = 4.0  # of noise that a bracket must hold


class State(NamedTuple):
    root: Root
    low: float
    high: float
    n: int  # samples of the next pass
    straight: bool = False  # whether the root's slope holds over its uncertainty
    passes: int = 0


def further(x: Floats, errors: Floats, target: float, most: float) -> float:
    """Returns where the power law through two points passes the target, at most `most` times the last x.

    A tail that is lighter than a power law gets there sooner.
    """
    power = math.log(errors[0] / errors[1]) / math.log(x[1] / x[0])
    fall = min(math.log(3 * errors[1] / target), _MOST_DECADES * math.log(10))
    return float(x[1] * min(math.exp(fall / max(power, 0.05)), most))


@dataclass(frozen=True)
class Multisection(Solver):
    points: int = 9
    most_stretch: float = 2.0  # of x, from one pass to the next, when it looks beyond its bracket

    def init(self, curve: SampledCurve, target: Target, bracket: Bracket) -> State:
        root = Root(bracket.guess, -target.error / bracket.high, target.error)
        return State(root, bracket.low, bracket.high, solver.pilot_samples(curve, target))

    def terminate(self, curve: SampledCurve, target: Target, state: State) -> bool:
        return bool(state.root.trouble) or (state.straight and solver.is_precise(curve, state.root, target))

    def step(self, curve: SampledCurve, target: Target, state: State) -> State:
        state = state._replace(passes=state.passes + 1)
        if state.passes > _MOST_PASSES:
            trouble = f"{curve.chosen.name} found no value with this error, which may be out of its reach"
            return state._replace(root=state.root._replace(trouble=trouble))
        if state.straight and state.n >= min(solver.needed_samples(state.root, target), curve.cap):
            root = solver.newton_step(curve, state.root, target, state.n)
            return state._replace(root=root, n=solver.next_samples(curve, root, target))

        low, high = state.low, state.high
        x = (np.geomspace if high > 2 * low > 0 else np.linspace)(low, high, self.points)
        errors, stderrs, *_ = curve.measure("refine", x, state.n)
        below = errors <= target.error
        if not below.any():
            return self._beyond(curve, target, state, x, errors, stderrs)
        if below[0] and low > 0:
            return state._replace(low=max(0, 3 * low - 2 * high), high=x[1], straight=False)
        return self._crossed(curve, target, state, x, errors, stderrs, max(1, int(below.argmax())))

    def _beyond(
        self, curve: SampledCurve, target: Target, state: State, x: Floats, errors: Floats, stderrs: Floats
    ) -> State:
        """Moves the bracket up: by its own width if noise hid the crossing, and else along the curve."""
        low, high = x[len(x) // 2], 2 * x[-1] - x[0]
        if errors[-1] > 1.5 * target.error + _SIGMAS * stderrs[-1]:
            last = [-1 - len(x) // 4, -1]
            low, high = x[-2], further(x[last], errors[last], target.error, self.most_stretch)
        root = state.root._replace(x=float(x[-1]))
        return state._replace(root=root, low=low, high=min(high, curve.end), straight=False)

    def _crossed(
        self,
        curve: SampledCurve,
        target: Target,
        state: State,
        x: Floats,
        errors: Floats,
        stderrs: Floats,
        first: int,
    ) -> State:
        pair, goal = slice(first - 1, first + 1), target.error
        fall, stderr = float(np.ptp(errors[pair])), float(stderrs[pair].max())
        straight = fall <= max(3 * _SIGMAS * stderr, solver.straight_span(curve, target))
        if not straight and (errors[first - 1] > 3 * errors[first] or fall > curve.top - goal):
            return state._replace(low=x[first - 1], high=x[first], straight=False)
        logs = np.log(np.maximum(errors, goal / 100))
        at = float(np.interp(-math.log(goal), -logs[pair], x[pair]))
        stderr *= min(1, (goal / errors[first - 1]) ** 0.5)
        # The slope is taken over the narrowest span that stands clear of the noise.
        left = max([0, *np.flatnonzero(errors[:first] > goal + _SIGMAS * stderr)])
        right = first + min([len(x) - 1 - first, *np.flatnonzero(errors[first:] < goal - _SIGMAS * stderr)])
        slope = min(goal * (logs[right] - logs[left]) / (x[right] - x[left]), -stderr / x[-1])
        root = Root(at, slope, stderr, state.n)
        reach = min(1.5 * _SIGMAS * stderr / -slope, x[-1] - x[0]) + (not straight) * np.ptp(x[pair]) / 4
        bracket = max(0, at - reach), min(at + reach, curve.end)
        return State(root, *bracket, solver.next_samples(curve, root, target), straight, state.passes)
