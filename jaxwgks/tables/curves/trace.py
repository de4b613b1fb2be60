"""Chooses the edge lengths at which one k's curve is measured: roughly at first, and then where they count."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.models import ClassModel
from jaxwgks.search.scan import Scan
from jaxwgks.tables.curves.gauge import Gauge, Points
from jaxwgks.tables.curves.scale import Line, depth_of, error_at

Gaps = NDArray[np.bool_]  # one between each two points

_SCANNED = 0.03  # the search's grid is followed down to this error
_ROUGH = 0.08  # the relative standard error of the points that only place the others
_SIGMAS = 5.0  # by which the error must rise to count as rising
_MOST_ROUNDS = 60
_BEND = 2.0  # in rtol: a point that its neighbours miss by more gets new ones; with it they miss far less


def rungs(k: int, most: float, least: float, rtol: float) -> Floats:
    """Errors at even depths from just above `most` to just under `least`, but none within noise of chance."""
    top, bottom, chance = depth_of(most, k), depth_of(least, k), (k - 1) / k
    step = min(_step(rtol), bottom / 4)
    errors = error_at(np.arange(bottom + step / 4, max(top - 1.5 * step, step / 2), -step)[::-1], k)
    return errors[(errors < chance * (1 - min(rtol, 0.01))) | (errors < least)]


def _step(rtol: float) -> float:
    """In depth. The error of a monotone cubic goes with its cube."""
    return 0.4 * min(1, rtol / 0.01) ** (1 / 3)


def exact_points(model: ClassModel, most: float, least: float, rtol: float) -> Points:
    errors = rungs(model.k, most, least, rtol / 8)
    return _anchored(model, Points(model.exact_edge_length(errors, model.k), errors, np.zeros(errors.size)))


def measured_points(gauge: Gauge, most: float, rtol: float) -> Points:
    """From chance to past the gauge's least error. λ rises and the error falls."""
    model, least = gauge.plain.model, gauge.least
    scan, start = Scan(gauge.plain, 16), max(least, _SCANNED)
    scan.first_crossing(start, start / 10)
    rough = _anchored(model, Points(scan.lams, scan.errors, scan.stderrs))
    rough = rough.at(slice((rough.error <= start).argmax() + 1))
    rough = _filled(gauge, rough, _ROUGH, lambda points: _wide(model, points, 1.0, most, 0.1))

    errors = rungs(model.k, most, least, rtol)
    lam = Line(model.k, rough.error, rough.lam, rough.stderr).lam(np.maximum(errors, rough.error[-1]))
    lam, first = np.unique(lam, return_index=True)
    points = _anchored(model, gauge.measure(lam, errors[first], gauge.precision))

    def coarse(points: Points) -> Gaps:
        return _wide(model, points, 1.6 * _step(rtol), most, 2 * rtol) | _bent(model, points, most, rtol)

    return _filled(gauge, points, gauge.precision, coarse)


def _anchored(model: ClassModel, points: Points) -> Points:
    return Points(np.zeros(1), np.full(1, model.chance), np.zeros(1)).joined(points)


def _filled(gauge: Gauge, seen: Points, precision: float, coarse: Callable[[Points], Gaps]) -> Points:
    """With more points, until the last is past the least error and no gap is `coarse`."""
    for _ in range(_MOST_ROUNDS):
        points = _falling(gauge, seen)
        gaps = np.flatnonzero(coarse(points))
        # A gap that holds points already is flat within their noise, so only its wider parts are halved.
        gap = np.searchsorted(points.lam, seen.lam[:-1], "right") - 1
        widths = np.diff(seen.lam)
        split = np.flatnonzero(np.isin(gap, gaps))
        split = split[widths[split] > np.diff(points.lam)[gap[split]] / 9]
        lam, guess = seen.lam[split] + widths[split] / 2, np.sqrt(seen.error[split] * seen.error[split + 1])
        if points.error[-1] > gauge.least:
            further = _further(seen, gauge.least)
            lam, guess = (
                np.append(lam, further),
                np.append(guess, np.full(further.size, points.error[-1] / 3)),
            )
        if not lam.size:
            return points
        seen = seen.joined(gauge.measure(lam, guess, precision))
    raise ValueError(
        f"the curve for k = {gauge.plain.model.k} could not be followed to an error of {gauge.least:.3g}: it "
        f"reached {points.error[-1]:.3g} at lam = {points.lam[-1]:.4g}; raise the least of the errors"
    )


def _falling(gauge: Gauge, seen: Points) -> Points:
    """Those that set a new low, up to the first past the least error."""
    past = np.flatnonzero(seen.error <= gauge.least)
    lam, error, stderr = seen = seen.at(slice(past[0] + 1 if past.size else None))
    if (rises := error - _SIGMAS * stderr > np.minimum.accumulate(error + 2 * stderr)).any():
        low = error[: rises.argmax()].argmin()
        raise ValueError(
            f"for k = {gauge.plain.model.k} the error falls to {error[low]:.2g} at lam = {lam[low]:.3g} and then "
            "rises, so no table can interpolate past it; keep the errors above that, or use solve_edge_length"
        )
    seen = seen._replace(error=np.maximum(error, gauge.least * 1e-3))  # a bounded density's reaches 0
    return seen.at(np.append(True, seen.error[1:] < np.minimum.accumulate(seen.error)[:-1] * (1 - 1e-4)))


def _further(seen: Points, least: float) -> Floats:
    """A few λ beyond the last, by its power law. A lighter tail falls faster, and gets halved back."""
    back = max(1, np.flatnonzero(np.append(True, seen.error[1:] > 1.5 * seen.error[-1]))[-1])
    run = math.log(seen.lam[-1] / seen.lam[back])
    power = math.log(seen.error[back] / seen.error[-1]) / run if run else 1
    fall = min(math.log(seen.error[-1] / least) + 0.2, 3)
    return seen.lam[-1] * np.exp(
        np.linspace(0, min(fall / max(power, 0.1), 1.5), math.ceil(2 * fall) + 1)[1:]
    )


def _wide(model: ClassModel, points: Points, step: float, most: float, noise: float) -> Gaps:
    error = points.error
    return (np.diff(depth_of(error, model.k)) > step) & (
        error[1:] < np.minimum(most, error[:-1] / (1 + noise))
    )


def _bent(model: ClassModel, points: Points, most: float, rtol: float) -> Gaps:
    """The gaps beside each point that the line through the others misses."""
    lam, error, stderr = points
    missed = np.zeros(lam.size, bool)
    for i in range(1, lam.size - 1):
        others = points.at(np.arange(lam.size) != i)
        errors = np.geomspace(error[i - 1], error[i + 1], 65)
        along = Line(model.k, others.error, others.lam, others.stderr).lam(errors)
        miss = abs(np.interp(lam[i], along, errors) - error[i])
        missed[i] = miss > max(_BEND * rtol * error[i], 4 * stderr[i])
    return (missed[1:] | missed[:-1]) & (error[1:] < np.minimum(most, error[:-1] / (1 + 2 * rtol)))
