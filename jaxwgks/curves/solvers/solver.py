"""The interface of a solver, and the one loop that runs them all.

A solver says where to measure next. It sees only a `SampledCurve`, which turns values of a parameter x and a number of
samples into errors with their standard errors, and knows nothing of λ, classes or methods.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.curves.search.sampled import SampledCurve

_LAST_GROWTH = 16  # so that the earlier passes cost little, and the last step rests little on the slope
_SLOPE_ERROR = 0.1  # the share of a step that is counted as uncertain
_PILOT_PRECISION = 0.04  # the relative standard error at which a slope can be measured
_LEAST_PILOT = 2**14  # samples, which cost less than a pass's overhead


class Target(NamedTuple):
    error: float
    stderr: float  # that the error at the root should have
    tolerance: float  # within which a check must find it


class Bracket(NamedTuple):
    """The curve passes the target between `low` and `high`, near `guess`."""

    low: float
    high: float
    guess: float


class Root(NamedTuple):
    x: float
    slope: float  # of the error there, which is negative
    stderr: float  # of the error at x
    n: int = 0  # the samples that would give that standard error
    trouble: str = ""  # why x cannot be trusted


class Solver:
    """A state is any named tuple with a field `root`, which holds the best `Root` so far."""

    def init(self, curve: SampledCurve, target: Target, bracket: Bracket) -> Any:
        """Returns the first state."""
        raise NotImplementedError

    def step(self, curve: SampledCurve, target: Target, state: Any) -> Any:
        """Measures the curve, and returns the next state."""
        raise NotImplementedError

    def terminate(self, curve: SampledCurve, target: Target, state: Any) -> bool:
        """Tells whether the state's root is final. It must come true after some number of steps."""
        raise NotImplementedError


def find_root(solver: Solver, curve: SampledCurve, target: Target, bracket: Bracket) -> Root:
    state = solver.init(curve, target, bracket)
    while not solver.terminate(curve, target, state):
        state = solver.step(curve, target, state)
    return state.root  # type: ignore[no-any-return]


def pilot_samples(curve: SampledCurve, target: Target) -> int:
    return curve.samples(max(_LEAST_PILOT, curve.samples_for(target.error, _PILOT_PRECISION)))


def needed_samples(root: Root, target: Target) -> float:
    """Returns the samples that give the target's standard error. One sample's weight sets a floor under that."""
    return root.n * max((root.stderr / target.stderr) ** 2, min(2, root.stderr / target.stderr))


def is_precise(curve: SampledCurve, root: Root, target: Target) -> bool:
    """Standard errors are estimates themselves, so a tenth more passes."""
    return root.n > 0 and (root.stderr <= 1.1 * target.stderr or root.n >= curve.cap)


def next_samples(curve: SampledCurve, root: Root, target: Target) -> int:
    """Returns the size of the next pass. The last has about `_LAST_GROWTH` times the samples of the one before."""
    needed = min(needed_samples(root, target), curve.cap)
    if needed > 2 * _LAST_GROWTH * root.n:
        needed = min(needed / _LAST_GROWTH, 4 * _LAST_GROWTH * root.n)
    return curve.samples(max(needed, root.n))


def straight_span(curve: SampledCurve, target: Target) -> float:
    """Returns a change in the error over which the curve can pass for straight."""
    return min(target.error, curve.top - target.error) / 5


def corrected(curve: SampledCurve, root: Root, target: Target, error: float, stderr: float, n: int) -> Root:
    """Takes a Newton step on the log of the error, after n more samples found it at the root.

    The root and the new measurement are weighted by their precision, unless they contradict each other.
    """
    gap = target.error * float(np.clip(math.log(max(error, 1e-300) / target.error), -1, 1))
    agrees = root.n > 0 and abs(gap) < 4 * math.hypot(root.stderr, stderr)
    weight = root.stderr**2 / (root.stderr**2 + stderr**2) if agrees and stderr else 1.0
    x = float(np.clip(root.x - weight * gap / root.slope, root.x / 2, min(2 * root.x, curve.end)))
    spread = math.hypot(stderr * weight**0.5, _SLOPE_ERROR * weight * gap)
    return Root(x, root.slope, spread, max(1, round(n * (stderr / spread) ** 2)) if n < curve.cap else n)


def newton_step(curve: SampledCurve, root: Root, target: Target, n: int) -> Root:
    """Measures the root on n samples, or on those that it still lacks if they are fewer, and corrects it."""
    n = curve.samples(max(n - root.n, n / 4) if n < curve.cap else n)
    found = curve.measure("refine", [root.x], n)
    root = corrected(curve, root, target, found.error[0], found.stderr[0], n)
    return root._replace(
        trouble=f"{curve.chosen.name} cannot be trusted at that error" * bool(found.hopeless[0])
    )
