"""The edge lengths of many target errors at many k, from errors without sampling.

One evaluation gives every k, so all the targets share one growing set of edge lengths. A rough pass finds each
first crossing. A precise one then adds points until interpolation between them is good enough for every target.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.quadrature.classes import chance
from jaxwgks.quadrature.errors import Bounded, Quadrature
from jaxwgks.special.roots import POINTS_AN_OCTAVE, first_crossing

_MOST_OCTAVES = 500  # which the heaviest tails that the densities allow stay within
_MOST_ROUNDS = 64  # enough to halve a bracket down to rounding, as the end of a bounded density needs
_ROUGH = 0.05  # the relative tolerance of the rough pass
_LEAST_MISS = 0.05  # of `rtol`; an interpolation that seems better than this has been lucky
# Where a curve's slope varies by under this factor across the stencil, its miss is under this share of the estimate.
_EVEN, _EVEN_MISS = 2.0, 0.125
_MARGIN = 0.01  # of a gap; a point there shrinks the bracket a hundredfold if the estimate was right
_STENCIL = 6  # points that interpolate. Leaving some out gauges their error
# A kink between two points can be far worse than it looks. So a target gets a point this near in depth, which is
# about 10% of its error, unless its doubt is under this share of the tolerance. A few targets always get one.
_NEAR, _SURELY_SMOOTH, _FEW = 0.1, 0.2, 16


class Roots(NamedTuple):
    """For each target."""

    lam: Floats
    spread: Floats  # the uncertainty of the error there
    slope: Floats  # de/dλ
    other_crossings: Any


class Table:
    """The (λ, k) errors found so far, in rising λ from 0."""

    def __init__(self, evaluate: Callable[[Floats], Bounded], top: Floats) -> None:
        self._evaluate = evaluate
        self.lam, self.error, self.change = np.zeros(1), top[None], np.zeros((1, top.size))

    def add(self, lam: Floats) -> bool:
        """Tells whether any of the edge lengths was new."""
        if not (lam := np.setdiff1d(lam, self.lam)).size:
            return False
        order, new = np.argsort(np.append(self.lam, lam)), (lam, *self._evaluate(lam))
        old = self.lam, self.error, self.change
        self.lam, self.error, self.change = (
            np.concatenate(pair)[order] for pair in zip(old, new, strict=True)
        )
        return True


class Estimates(NamedTuple):
    lam: Floats
    miss: Floats  # by about how much the error there is off, as a share of the target
    above: Integers  # the first point whose error is at most the target, or the number of points
    slope: Floats
    distance: Floats  # in depth, from the nearer end of the bracket


def _depth(error: Floats) -> Floats:
    """Returns minus the logit, against which λ is nearly straight at any k."""
    return np.log1p(-error) - np.log(np.maximum(error, 1e-300))


def _polynomial(x: Floats, y: Floats, taken: Any) -> Callable[[Floats], Floats]:
    """Returns the function that evaluates each row's polynomial through its `taken` points, in Newton's form."""
    order = np.argsort(~taken, axis=1, kind="stable")
    x, y, taken = (np.take_along_axis(part, order, 1).T for part in (x, y, taken))
    for degree in range(1, len(x)):
        y[degree:] = (y[degree:] - y[degree - 1 : -1]) / (x[degree:] - x[:-degree])

    def value(at: Floats) -> Floats:
        total = np.zeros(at.shape)
        for node, coefficient in zip(x[::-1], np.where(taken, y, 0)[::-1], strict=True):
            total = total * (at - node) + coefficient
        return total

    return value


@np.errstate(all="ignore")
def _estimates(lam: Floats, error: Floats, targets: Floats, corners: bool, hopeful: bool) -> Estimates:
    """Interpolates one k's first crossing of each target.

    `corners` says whether the curve may have any, and `hopeful` whether an even stretch may be taken for smooth.
    """
    above = np.searchsorted(-np.minimum.accumulate(error), -targets).clip(1)
    high = np.minimum(above, lam.size - 1)
    low, depth, wanted = high - 1, _depth(error), _depth(targets)
    # The depth grows with λ under light tails, and with its logarithm under heavy ones, whose slope has fallen off.
    # The inverse sinh of λ over a large unit is the one, and over a small unit the other.
    slopes = np.diff(depth) / np.diff(lam)
    is_heavy = slopes[low] < np.maximum.accumulate(slopes)[low] / 2
    unit = (lam[high] * np.where(is_heavy, 1 / 4, 100))[:, None]
    # The stencil is the points nearest to the bracket, on the falling stretch of the curve that holds it.
    stretch = np.append(0, np.cumsum((np.diff(depth) <= 0) | (error[1:] < 1e-4 * targets.min())))
    near = low[:, None] + np.arange(1 - _STENCIL, _STENCIL + 1)
    usable = (near >= 0) & (near < lam.size)
    near = near.clip(0, lam.size - 1)
    usable &= (stretch[near] == stretch[low][:, None]) & (stretch[low] == stretch[high])[:, None]
    x, y = np.arcsinh(lam[near] / unit), depth[near]
    start, end = x[:, _STENCIL - 1], x[:, _STENCIL]
    chord = start + (end - start) * (wanted - depth[low]) / (depth[high] - depth[low])
    away = np.abs(x - chord[:, None])
    away[:, _STENCIL - 1 : _STENCIL + 1] -= 1e3  # which puts the bracket's own ends first
    rank = np.argsort(np.argsort(np.where(usable, away, np.inf), axis=1), axis=1)
    count = np.minimum(usable.sum(1, keepdims=True), _STENCIL)
    whole = _polynomial(x, y, rank < count)
    root = (
        first_crossing(lambda at: wanted - whole(start + at), chord - start, 1e-9, high=end - start) + start
    )
    # The doubt is the larger of two differences, since one can vanish by luck: between the polynomial through all
    # the points and that without the second nearest, and between those without the farthest one and two.
    without_second, shorter, shortest = (
        _polynomial(x, y, taken)(root)
        for taken in ((rank < count) & (rank != 1), rank < count - 1, rank < np.maximum(count - 2, 1))
    )
    doubt = np.maximum(np.abs(wanted - without_second), np.abs(shorter - shortest) / 4)
    # With a corner in the bracket, extrapolation from the three points on one of its sides is right.
    for side in [slice(_STENCIL - 3, _STENCIL), slice(_STENCIL, _STENCIL + 3)] if corners else []:
        doubt = np.maximum(doubt, np.abs(wanted - _polynomial(x[:, side], y[:, side], usable[:, side])(root)))
    if hopeful:
        beside = slopes[(low[:, None] + np.arange(-2, 3)).clip(0, slopes.size - 1)]
        doubt *= np.where(beside.max(1) < _EVEN * beside.min(1), _EVEN_MISS, 1)
    best, step = unit[:, 0] * np.sinh(root), 1e-3 * (end - start)
    steepness = (whole(root + step) - whole(root - step)) / (2 * step * unit[:, 0] * np.cosh(root))
    inside = (count[:, 0] > 1) & (best >= lam[low]) & (best <= lam[high]) & (steepness > 0)
    steepness = np.where(inside, steepness, (depth[high] - depth[low]) / (lam[high] - lam[low]))
    miss = np.where(inside, doubt * (1 - targets), np.inf)

    # Where there is no such polynomial, the straight line between the bracket's ends is used. That is exact
    # where two boxes stop overlapping. In a wide bracket it is kept near the middle, so that the bracket shrinks.
    chord = (error[low] - targets) / (error[low] - error[high])
    fall = (error[low] - error[high]) / targets
    ends = np.abs(np.stack([error[low], error[high]]) / targets - 1)
    best = np.where(
        inside, best, lam[low] + np.where(fall < 0.01, chord, chord.clip(0.25, 0.5)) * (lam[high] - lam[low])
    )
    nearest = ~inside & (ends.min(0) < 1e-5)
    best = np.where(nearest, np.where(ends[0] < ends[1], lam[low], lam[high]), best)
    miss = np.where(above < lam.size, np.where(nearest, ends.min(0), np.minimum(miss, fall)), np.inf)
    slope = -targets * (1 - targets) * np.abs(steepness)
    distance = np.abs(depth[[low, high]] - wanted).min(0)
    return Estimates(np.where(above < lam.size, best, 1.05 * lam[-1]), miss, above, slope, distance)


def _refined(
    table: Table,
    targets: Floats,
    column: Integers,
    tolerance: float,
    sure: float = np.inf,
    corners: bool = False,
    hopeful: bool = False,
) -> Estimates:
    """Each round adds one point to each gap that holds a target which interpolation misses by too much.

    A point is also added where no known error is within `_NEAR` of a target whose miss is over `sure`.
    """
    order = np.argsort(column, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(column[order])) + 1)
    for rounds in range(_MOST_ROUNDS + 1):
        each = [
            _estimates(table.lam, table.error[:, column[own[0]]], targets[own], corners, hopeful)
            for own in groups
        ]
        found = Estimates(*(np.concatenate(parts)[np.argsort(order)] for parts in zip(*each, strict=True)))
        open_ = (found.miss > tolerance) | ((found.distance > _NEAR) & (found.miss > sure))
        lam, above = found.lam[open_], found.above[open_]
        if rounds == _MOST_ROUNDS or not table.add(
            np.array([_split(table, lam[above == i], i) for i in np.unique(above)])
        ):
            break
    return found


def _split(table: Table, wishes: Floats, above: int) -> float:
    """Returns the wish nearest to the middle of its gap, which helps the others most.

    It is kept off the gap's ends, where a new point would all but repeat an old one. If the points have been creeping
    up on that end, the middle itself is taken.
    """
    ends = table.lam[above - 1 : above + 1]
    wish, margin = wishes[np.abs(wishes - ends.mean()).argmin()], _MARGIN * np.ptp(ends)
    if margin and (np.abs(table.lam - wish) < 5 * margin).sum() > 2:
        return float(ends.mean())
    return float(np.clip(wish, ends[0] + margin, ends[-1] - margin) if margin else wish)


def _scanned(quadrature: Quadrature, k: Floats, least: Floats, report: Callable[[int], Any]) -> Table:
    """Follows the rough errors until each k's is under its `least` target, and until no two bumps meet."""

    def evaluate(lam: Floats) -> Bounded:
        report(lam.size)
        return Bounded(error := quadrature.at(quadrature.sizes[0], lam, k), 0 * error)

    table, (lam, span) = (
        Table(evaluate, np.broadcast_to(chance(quadrature.classes, k), k.shape)),
        quadrature.scales,
    )
    for _ in range(_MOST_OCTAVES):
        per_octave = 1 if quadrature.one_bump or lam > span else POINTS_AN_OCTAVE
        table.add(lam * 2 ** (np.arange(max(2, per_octave)) / per_octave))
        lam = table.lam[-1] * 2 ** (1 / per_octave)
        if (table.error.min(0) < (1 - _ROUGH) * least).all() and (per_octave == 1 or k.max() > 100):
            return table
    raise ValueError(
        f"an error of {least.min():g} is out of reach: at lam = {lam:.3g} it is {table.error[-1].max():.3g}"
    )


def _bottoms(table: Table, most: Floats) -> Floats:
    """Returns λ at the bottom of each dip that comes close to a k's `most` target, and so might reach it.

    A parabola places it, to an eighth of a gap, so that the dips of many k share their points.
    """
    before, here, after = table.error[:-2], table.error[1:-1], table.error[2:]
    dips = (here < np.minimum(before, after)) & (here < (1 - 1e-3) * np.maximum(before, after))
    dips &= here < 1.02 * most
    offset = (before - after)[dips] / (2 * (before - 2 * here + after)[dips])
    return np.interp(1 + np.nonzero(dips)[0] + np.rint(8 * offset) / 8, np.arange(table.lam.size), table.lam)


def edge_lengths(
    quadrature: Quadrature,
    targets: Floats,
    k: Floats,
    rtol: float,
    report: Callable[[int], Any] = lambda done: None,
    everywhere: bool = True,
) -> Roots:
    """Returns the first λ at which each target, from `RAREST` up to chance, is met within `rtol`.

    Without `everywhere` it takes far fewer points, and may miss by several times `rtol` at a sharp bend.
    """
    counts, column = np.unique(k, return_inverse=True)
    least, most = np.ones(counts.size), np.zeros(counts.size)
    np.minimum.at(least, column, targets)
    np.maximum.at(most, column, targets)
    rough = _scanned(quadrature, counts, least, report)
    known = np.array(sorted(quadrature.memory.precise if quadrature.memory else []))  # which cost nothing
    rough.add(known)
    guess = _refined(rough, targets, column, _ROUGH)
    later = np.maximum.accumulate(rough.error[::-1])[::-1]
    other_crossings = later[guess.above.clip(max=rough.lam.size - 1), column] > (1 + _ROUGH) * targets

    def evaluate(lam: Floats) -> Bounded:
        report(lam.size)
        # An error far outside its k's targets takes no part, and need not be precise.
        seen = np.stack([np.interp(lam, rough.lam, _depth(each)) for each in rough.error.T], 1)
        wanted = (seen > _depth(most) - 3) & (seen < _depth(least) + 3)
        return quadrature.errors(lam, counts, 0.8 * rtol, least, wanted)

    table = Table(evaluate, rough.error[0])
    starts = [_split(rough, guess.lam[guess.above == i], i) for i in np.unique(guess.above)]
    seeds = rough.lam[np.append(guess.above - 1, guess.above).clip(max=rough.lam.size - 1)]
    if quadrature.one_bump and len(starts) == 1:  # the nearer the first two points, the fewer follow
        step = min(float((_ROUGH * targets / -guess.slope).max()), starts[0] / 4)
        seeds = np.array([guess.lam.min() - step, guess.lam.max() + step]).clip(0)
    dips = _bottoms(rough, most)
    table.add(np.append(known if known.size else seeds, dips[dips < guess.lam.max()]))
    sure = -1 if targets.size <= _FEW else _SURELY_SMOOTH * rtol if everywhere else np.inf
    corners = everywhere and quadrature.has_corners
    found = _refined(table, targets, column, 0.5 * rtol, sure, corners, hopeful=not everywhere)
    ends = np.stack([found.above - 1, found.above]).clip(max=table.lam.size - 1)
    beside = table.error[ends, column]
    nearer = np.abs(_depth(beside) - _depth(targets)).argmin(0), np.arange(targets.size)
    change = (table.change[ends, column] / np.maximum(beside, targets))[nearer]
    return Roots(
        found.lam,
        targets * (np.hypot(change, found.miss.clip(_LEAST_MISS * rtol, 1))),
        found.slope,
        other_crossings,
    )
