"""Narrows a bracket down to one λ, on samples that grow from pass to pass."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxwgks.search.curve import Curve
from jaxwgks.search.scan import Bracket

_GROWTH = 32  # in samples, from one pass to the next
_PILOT_ERRORS = 1000  # errors that a pass must see to measure a slope
_MOST_MOVES = 12  # of the bracket, at one number of samples


class Root(NamedTuple):
    lam: float
    slope: float  # de/dλ there, which is negative
    stderr: float  # of the error at lam


def pilot_samples(curve: Curve, target: float) -> int:
    return curve.samples(max(2**14, _PILOT_ERRORS / min(target, 1 - target)))


def _passes(curve: Curve, target: float, final: int) -> Iterator[int]:
    n = min(pilot_samples(curve, target), final)
    while n < final / 2:
        yield n
        n = min(n * _GROWTH, final // 8 if n < final / (2 * _GROWTH) else final)
    yield final


def _straight_span(curve: Curve, target: float) -> float:
    """A change in the error over which the curve can pass for straight."""
    return min(target, curve.top - target) / 5


def secant_slope(curve: Curve, target: float, lam: float) -> tuple[float, float]:
    """de/d log λ from unsmoothed errors 2.5% to each side, and a bound on its standard error."""
    n = 4 * pilot_samples(curve, target)
    errors, _ = curve.measure("refine", lam * np.exp([-0.025, 0.025]), n := curve.samples(n))
    change = errors[1] - errors[0]
    return change / 0.05, math.sqrt(max(abs(change), 1 / n) / n) / 0.05


def multisection(curve: Curve, target: float, bracket: Bracket, final: int) -> Root:
    """Each pass measures several λ on shared samples, and keeps what its noise cannot rule out."""
    low, high, points = bracket.low, bracket.high, 9
    root = Root(bracket.guess, -curve.top / bracket.high, curve.top)
    for n in _passes(curve, target, final):
        for _ in range(_MOST_MOVES):
            lams = np.linspace(low, high, points)
            errors, stderrs = curve.measure("refine", lams, n)
            first = max(int((errors <= target).argmax()), int(low == 0 and errors[0] <= target))
            step = slice(first - 1, first + 1)
            if not first:  # noise has put the crossing just outside
                low, high = (max(0, 2 * low - high), high) if errors[0] <= target else (low, 2 * high - low)
            elif np.ptp(errors[step]) > max(12 * stderrs[step].max(), _straight_span(curve, target)):
                low, high = lams[step]
            else:
                break
        else:
            return root
        lam = float(np.interp(-math.log(target), -np.log(errors[step] + 0.01 / n), lams[step]))
        stderr = float(stderrs[step].max())
        # The slope over the narrowest span that stands clear of the noise.
        left = max([0, *np.flatnonzero(errors[:first] > target + 2 * stderr)])
        right = first + min([points - 1 - first, *np.flatnonzero(errors[first:] < target - 2 * stderr)])
        root = Root(
            lam, min((errors[right] - errors[left]) / (lams[right] - lams[left]), -stderr / high), stderr
        )
        reach = min(4 * stderr / -root.slope, high - low)
        low, high, points = max(0, lam - reach), lam + reach, 3 if stderr < target / 100 else 9
    return root


def newton(curve: Curve, target: float, bracket: Bracket, lam: float, final: int) -> Root:
    """Newton steps on log e against log λ, with pathwise slopes, kept near the bracket."""
    pilot = pilot_samples(curve, target)
    for n in _passes(curve, target, final):
        for _ in range(_MOST_MOVES // 4):
            (error,), (stderr,) = curve.measure("refine", [lam], n)
            error = max(error, stderr)
            power = min(curve.pathwise_slope(lam, pilot)[0] / error, -stderr)
            lam *= math.exp(np.clip(math.log(target / error) / power, -1, 1))
            lam = float(np.clip(lam, 0.98 * bracket.low, 1.02 * bracket.high))
            if abs(error - target) <= max(2 * stderr, _straight_span(curve, target) / 4):
                break
    return Root(lam, power * target / lam, float(stderr))
