"""Chooses the edge lengths at which one k's curve is measured: roughly at first, and then where they count."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.curves.curve import RTOL
from jaxwgks.curves.routes import Route
from jaxwgks.curves.search.scan import Scan
from jaxwgks.curves.tables.density.measure import Measurements, Measurer
from jaxwgks.curves.tables.density.scale import Line, depth_of, error_at, left_out_misses
from jaxwgks.special.roots import POINTS_AN_OCTAVE

Gaps = NDArray[np.bool_]  # one between each two points

_SCANNED = 0.03  # the search's grid is followed down to this error
_ROUGH = 0.08  # the relative standard error of the points that only place the others
_SIGMAS = 5.0  # by which the error must rise to count as rising
_MOST_ROUNDS = 60  # each halves the coarse gaps, so more would reach rounding
# In rtol: a point that its neighbours miss by more gets new ones. Beside a corner they can hit it by luck, and at 2
# look-ups there were seen to miss by 5 rtol.
_BEND = 0.5
_WIDEST = 2.0  # the ratio of λ across a gap; a Gaussian's fall from one plateau to the next spans about 5
_MOST_QUARTERINGS = 6  # take the widest gap between rungs under the tightest rtol


def rungs(k: int, most: float, least: float, rtol: float) -> Floats:
    """Returns errors at even depths from just above `most` to just under `least`, but none within noise of chance."""
    top, bottom, chance = depth_of(most, k), depth_of(least, k), (k - 1) / k
    step = min(_step(rtol), bottom / 4)
    errors = error_at(np.arange(bottom + step / 4, max(top - 1.5 * step, step / 2), -step)[::-1], k)
    return errors[(errors < chance * (1 - min(rtol, 0.01))) | (errors < least)]


def _step(rtol: float) -> float:
    """Returns the step in depth. The error of a monotone cubic goes with its cube."""
    return 0.4 * min(1, rtol / 0.01) ** (1 / 3)


def unsampled_points(
    route: Route, k: Floats, most: Floats, least: Floats, rtol: float, report: Callable[[int], Any]
) -> list[Measurements]:
    """Returns the curve of each k, all from one set of edge lengths. A standard error is half an uncertainty."""
    # The tolerances of the points, and of the line between them.
    aim, allowed = min(rtol, RTOL), min(2 * RTOL, _BEND * rtol)
    errors = [rungs(int(count), top, end, aim) for count, top, end in zip(k, most, least, strict=True)]
    curves = [_anchored(int(count), Measurements(*np.zeros((3, 0)))) for count in k]
    for rounds in range(_MOST_QUARTERINGS + 1):
        sizes = [each.size for each in errors]
        if not sum(sizes):
            break
        roots = route.edge_lengths(np.concatenate(errors), np.repeat(k, sizes), aim, report)
        parts = zip(*(np.split(part, np.cumsum(sizes)[:-1]) for part in roots), strict=True)
        for i, (lam, spread, _, rises) in enumerate(parts):
            # A later crossing does no harm, unless the first one jumps to it between two rows.
            jumps = rises[:-1] & ~rises[1:] & (np.diff(lam) > 4 * np.diff(lam, prepend=0)[:-1])
            if not rounds and jumps.any():
                raise _rises(int(k[i]), errors[i][jumps.argmax()], lam[jumps.argmax()])
            if lam.size:
                curves[i] = _merged(curves[i], Measurements(lam, errors[i], spread / 2))
                errors[i] = _errors_at_bends(int(k[i]), curves[i], most[i], aim, allowed)
    return curves


def _merged(old: Measurements, new: Measurements) -> Measurements:
    """Returns the points of both in falling error, but only those at which λ rises."""
    both = old.joined(new)
    both = both.at(np.argsort(-both.error, kind="stable"))
    return both.at(both.lam > np.maximum.accumulate(np.append(-1, both.lam[:-1])))


def _errors_at_bends(k: int, points: Measurements, most: float, aim: float, allowed: float) -> Floats:
    """Returns the errors that quarter each gap in which interpolation may miss by more than is `allowed`."""
    depth = depth_of(points.error, k)
    gaps = np.flatnonzero(_bent(k, points, allowed) & _falls(points, most, 2 * aim))
    return error_at(depth[gaps, None] + np.diff(depth)[gaps, None] * np.array([0.25, 0.5, 0.75]), k).ravel()


def _rises(k: int, error: float, lam: float) -> ValueError:
    return ValueError(
        f"for k = {k} the error falls to {error:.2g} at lam = {lam:.3g} and then rises, so no table can "
        "interpolate past it; keep the errors above that, or use solve_edge_length"
    )


def measured_points(measurer: Measurer, most: float, rtol: float) -> Measurements:
    """Follows a curve from chance to past the measurer's least error. λ rises and the error falls."""
    model, least = measurer.model, measurer.least
    scan, start = Scan(measurer.plain, POINTS_AN_OCTAVE), max(least, _SCANNED)
    scan.first_crossing(start, start / 10)
    rough = _anchored(model.k, Measurements(scan.lams, scan.errors, scan.stderrs))
    rough = rough.at(slice((rough.error <= start).argmax() + 1))
    rough = _filled(
        measurer, rough, _ROUGH, lambda points: _wide(model.k, points, 1.0) & _falls(points, most, 0.1)
    )

    errors = rungs(model.k, most, least, rtol)
    lam = Line(model.k, rough.error, rough.lam, rough.stderr).lam(np.maximum(errors, rough.error[-1]))
    lam, first = np.unique(lam, return_index=True)
    points = _anchored(model.k, measurer.measure(lam, errors[first], measurer.precision))

    def coarse(points: Measurements) -> Gaps:
        wide = _wide(model.k, points, 1.6 * _step(rtol)) | (points.lam[1:] > _WIDEST * points.lam[:-1])
        return (wide | _bent(model.k, points, _BEND * rtol)) & _falls(points, most, 2 * rtol)

    return _filled(measurer, points, measurer.precision, coarse)


def _anchored(k: int, points: Measurements) -> Measurements:
    return Measurements(np.zeros(1), np.full(1, (k - 1) / k), np.zeros(1)).joined(points)


def _filled(
    measurer: Measurer, seen: Measurements, precision: float, coarse: Callable[[Measurements], Gaps]
) -> Measurements:
    """Adds points until the last is past the least error and no gap is `coarse`."""
    for _ in range(_MOST_ROUNDS):
        points = _falling(measurer, seen)
        gaps = np.flatnonzero(coarse(points))
        # A gap that holds points already is flat within their noise, so only its wider parts are halved.
        gap = np.searchsorted(points.lam, seen.lam[:-1], "right") - 1
        widths = np.diff(seen.lam)
        split = np.flatnonzero(np.isin(gap, gaps))
        split = split[widths[split] > np.diff(points.lam)[gap[split]] / 9]
        lam, guess = seen.lam[split] + widths[split] / 2, np.sqrt(seen.error[split] * seen.error[split + 1])
        if points.error[-1] > measurer.least:
            further = _further(seen, measurer.least)
            lam, guess = (
                np.append(lam, further),
                np.append(guess, np.full(further.size, points.error[-1] / 3)),
            )
        if not lam.size:
            return points
        seen = seen.joined(measurer.measure(lam, guess, precision))
    raise ValueError(
        f"the curve for k = {measurer.model.k} could not be followed to an error of {measurer.least:.3g}: it "
        f"reached {points.error[-1]:.3g} at lam = {points.lam[-1]:.4g}; raise the least of the errors"
    )


def _falling(measurer: Measurer, seen: Measurements) -> Measurements:
    """Returns the points that set a new low, up to the first past the least error."""
    past = np.flatnonzero(seen.error <= measurer.least)
    lam, error, stderr = seen = seen.at(slice(past[0] + 1 if past.size else None))
    if (rises := error - _SIGMAS * stderr > np.minimum.accumulate(error + 2 * stderr)).any():
        low = error[: rises.argmax()].argmin()
        raise _rises(measurer.model.k, error[low], lam[low])
    seen = seen._replace(error=np.maximum(error, measurer.least * 1e-3))  # a bounded density's reaches 0
    return seen.at(np.append(True, seen.error[1:] < np.minimum.accumulate(seen.error)[:-1] * (1 - 1e-4)))


def _further(seen: Measurements, least: float) -> Floats:
    """Returns a few λ beyond the last, by its power law. A lighter tail falls faster, and gets halved back."""
    back = max(1, np.flatnonzero(np.append(True, seen.error[1:] > 1.5 * seen.error[-1]))[-1])
    run = math.log(seen.lam[-1] / seen.lam[back])
    power = math.log(seen.error[back] / seen.error[-1]) / run if run else 1
    fall = min(math.log(seen.error[-1] / least) + 0.2, 3)
    return seen.lam[-1] * np.exp(
        np.linspace(0, min(fall / max(power, 0.1), 1.5), math.ceil(2 * fall) + 1)[1:]
    )


def _wide(k: int, points: Measurements, step: float) -> Gaps:
    return np.diff(depth_of(points.error, k)) > step


def _bent(k: int, points: Measurements, allowed: float) -> Gaps:
    """Marks the gaps beside each point that the line through the others misses by more than this share."""
    missed = left_out_misses(k, points.error, points.lam) > np.maximum(
        allowed, 2 * points.stderr / points.error
    )
    return missed[1:] | missed[:-1]


def _falls(points: Measurements, most: float, noise: float) -> Gaps:
    """Marks the gaps within the table in which the error falls by more than `noise`. No others need be split."""
    return points.error[1:] < np.minimum(most, points.error[:-1] / (1 + noise))
