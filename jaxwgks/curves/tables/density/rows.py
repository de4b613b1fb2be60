"""Turns the points of one curve into the rows that a table stores."""

from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.curves.tables.density.measure import Measurements
from jaxwgks.curves.tables.density.scale import Line, left_out_misses, surplus

_DIGITS = 8  # of a stored number, so that a spreadsheet keeps them all
_ROUNDING = 1e-4  # the share of an error by which rounding its λ may move it, which is the tightest rtol
# Of a left-out point's miss. With the point the gaps are half as wide, which at a corner halves the miss.
_MISS_SHARE = 0.5


def _rounded(values: Floats, digits: Any) -> Floats:
    return np.array([float(f"{value:.{kept}g}") for value, kept in np.broadcast(values, digits)])


def _digits(lam: Floats, slope: Floats) -> Integers:
    """Returns how many digits each λ needs. Near the end of a bounded density's overlap its last ones set the error."""
    needed = np.log10(np.maximum(5 * lam / np.maximum(_ROUNDING * slope, 1e-300), 1))
    return np.ceil(needed).clip(_DIGITS, 17).astype(int)


def _stderrs(k: int, points: Measurements, rtol: float) -> Floats:
    """Returns each point's standard error, or the likely error of interpolation around it if that is larger.

    A miss can vanish by luck, so its neighbours' count too. The points were chosen to hold interpolation to `rtol`.
    """
    misses = np.pad(left_out_misses(k, points.error, points.lam), 1)
    nearby = np.max([misses[:-2], misses[1:-1], misses[2:]], axis=0)
    return np.maximum(points.stderr, np.minimum(_MISS_SHARE * nearby, rtol / 2) * points.error)


def rows_of(k: int, points: Measurements, errors: Floats, most: float, least: float, rtol: float) -> Floats:
    """Returns one k's columns at its ends, at the errors asked for, and at the measured points between those."""
    asked = errors[(errors <= most * (1 + 1e-12)) & (errors >= least * (1 - 1e-12))]
    chosen = asked[asked < (1 - 1e-9) * checks.chance(k, None)]
    measured = points.error[(points.error < most) & (points.error > least)]
    for more, apart in (([most, least], 1e-9), (measured, 1e-3)):
        near = (np.abs(np.log(np.divide.outer(more, chosen))) < apart).any(1)
        chosen = np.append(chosen, np.array(more)[~near])
    error = np.sort(chosen)[::-1]
    at_chance = surplus(error, k) == 0
    # Chance is rounded up, so that it stays chance.
    error = np.where(np.isin(error, asked), _rounded(error, 15), _rounded(error + 5e-9 * at_chance, _DIGITS))
    distinct = np.append(True, np.diff(error) != 0)
    error, at_chance = error[distinct], at_chance[distinct]
    line = Line(k, points.error, points.lam, _stderrs(k, points, rtol))
    inside = np.where(at_chance, least, error)
    lam, spread = line.lam(inside) * ~at_chance, line.spread(inside) * ~at_chance
    slope = line.slope(inside)
    stderrs = _rounded(spread * error, 3), _rounded(spread * slope, 3)
    return np.stack([np.full(error.size, float(k)), error, _rounded(lam, _digits(lam, slope)), *stderrs])
