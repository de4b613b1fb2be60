"""Closes in on an error too rare to count, by a method whose cost hardly grows with the rarity."""

import math

import numpy as np

from jaxwgks.methods.annealing.levels import survey
from jaxwgks.sampling.method import Method
from jaxwgks.search.curve import Curve
from jaxwgks.search.refine import Root
from jaxwgks.search.scan import Scan

COUNTABLE = 1e-3  # the grid is followed down to here
_POINTS, _MOST_PASSES = 17, 24
_ROUGH = 2**14  # samples of a pass that only narrows the bracket
_MOST_DECADES = 3  # that one pass may look beyond the last


def _further(lams: np.ndarray, errors: np.ndarray, target: float, most: float) -> float:
    """Where the curve's last power law passes the target. A tail that is lighter gets there sooner."""
    power = math.log(errors[0] / errors[1]) / math.log(lams[1] / lams[0])
    fall = min(math.log(3 * errors[1] / target), _MOST_DECADES * math.log(10))
    return float(lams[1] * min(math.exp(fall / max(power, 0.05)), most))


def approach(scan: Scan, method: Method, target: float, stderr: float) -> tuple[Root, float, bool, bool]:
    """The root, the samples that give it `stderr`, whether it was bracketed, and whether the error rises again."""
    curve = scan.curve
    start = min(max(COUNTABLE, 3 * target), (target + curve.top) / 2)
    bracket = scan.first_crossing(start, start / 10)
    earlier = scan.lams[scan.errors > min(10 * start, (start + curve.top) / 2)]
    # Where the curve may rise again, the passes keep the grid's 16 points to each doubling.
    most = 1e6 if survey(curve.model)[1] else 2.0
    low, high = bracket.low, 2 * bracket.high
    if (earlier := earlier[earlier < bracket.guess]).size:
        high = _further(np.array([earlier[-1], bracket.guess]), np.array([10 * start, start]), target, most)

    curve.method, bracketed = method, False
    n = curve.samples(_ROUGH)
    for _ in range(_MOST_PASSES):
        lams = np.geomspace(low, high, _POINTS) if low else np.linspace(0, high, _POINTS)
        errors, stderrs = curve.measure("refine", lams, n)
        first = int((errors <= target).argmax())
        if errors[first] > target:
            low, high = lams[-2], _further(lams[[-5, -1]], errors[[-5, -1]], target, most)
        elif not first:
            if not low:
                raise ValueError(
                    f"error must lie in (0, {errors[0]:.3g}], which is the error at lam = 0; got {target:g}"
                )
            low, high = max(0, low - 2 * (high - low)), lams[1]
        elif errors[first - 1] > 3 * errors[first]:
            low, high = lams[first - 1 : first + 1]
        else:
            bracketed = True
            break
    if not bracketed:
        return Root(float(lams[first]), -target / high, target), n, False, bracket.other_crossings
    step = slice(first - 1, first + 1)
    lam = float(np.interp(-math.log(target), -np.log(errors[step]), lams[step]))
    # The slope over the neighbours within a factor of two, a span that stands clear of the noise.
    far = np.flatnonzero((errors < target / 2) | (errors > 2 * target))
    near = slice(max([-1, *far[far < first - 1]]) + 1, min([_POINTS, *far[far > first]]))
    slope = min(np.polyfit(lams[near] - lam, np.log(errors[near]), 1)[0], -0.01 / lams[first])
    spread = target * float((stderrs[step] / errors[step]).max())
    rises = bracket.other_crossings or bool((errors[first:] > 3 * target).any())
    return Root(lam, target * slope, spread), 1.1 * n * (spread / stderr) ** 2, True, rises


def corrected(curve: Curve, root: Root, target: float, n: int) -> Root:
    """After one Newton step on log e from n samples. The slope may be a tenth off."""
    (error,), (stderr,) = curve.measure("refine", [root.lam], n)
    gap = target * float(np.clip(math.log(max(error, 1e-300) / target), -1, 1))
    return Root(max(0, root.lam - gap / root.slope), root.slope, math.hypot(stderr, gap / 10))
