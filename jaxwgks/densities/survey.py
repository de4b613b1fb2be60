"""Finds the bulk, tails, jumps and far bumps of a density along one coordinate.

The survey is a monitor function: a running total that grows where the density changes, so that equal steps in it
make good cells for a quadrature. It needs only `log_prob` and some samples, and assumes no scale. The same formulas
run in NumPy for checked calls, and in JAX for the kernels.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import namespace
from jaxwgks.base.loops import loop
from jaxwgks.base.operations import quiet, running_max, searchsorted_in_a_loop
from jaxwgks.base.spellings import Operation

# Tails lighter than exp(-55) are left out. Over a million classes they move an error of 1e-13 by 1e-5 of itself.
_DEPTH = 55.0
_HEIGHT = 60.0  # above the bulk, past which a pole such as x^-0.8 holds under 1e-6 of the mass
_MASS_WEIGHT = 40.0  # gives the bulk about a quarter of a Laplace density's cells
_LEAST_JUMP = 1e-3  # in the log-density; a smaller one is as harmless as a kink
_STEEPEST = 100.0  # slope of a log-density, in units of the spread, that is still taken for smooth
MOST_JUMPS = 48  # that the monitor has room for; checked calls give any others edges of their own
_ROUNDS = 10  # each narrows a jump about a hundredfold, and the last few find its two neighbouring floats
_HALVINGS = 44  # take the scan's spacing down to rounding
FEWEST_CELLS = 192  # that any resolution asks for; a jump gets more than one cell's share of them


class Survey(NamedTuple):
    points: Any  # rising
    monitor: Any  # at each point, from 0 to 1
    spread: Any  # the interquartile range
    width: Any  # of the support, which may be infinite
    one_bump: Any  # whether the density never rises again once it has fallen
    jumps: Any  # for each interval between two points, whether it holds one
    has_jumps: Any  # where they matter

    def edges(self, cells: int) -> Any:
        """Returns the edges of this many cells. Each of up to `MOST_JUMPS` jumps gets an edge."""
        xp = namespace(self.points)
        ends = 4 * float(np.finfo(self.points.dtype).eps)
        return _at_levels(
            self.points, self.monitor, xp.linspace(ends, 1 - ends, cells + 1, dtype=self.points.dtype)
        )


def _at_levels(points: Any, monitor: Any, levels: Any, snap: float = 0.0) -> Any:
    """Inverts the monitor. Within `snap` of an interval's end it gives that end itself."""
    xp = namespace(points, levels)
    i = xp.clip(searchsorted_in_a_loop(monitor, levels), 1, len(points) - 1)
    share = (levels - monitor[i - 1]) / xp.maximum(monitor[i] - monitor[i - 1], np.finfo(points.dtype).tiny)
    share = xp.clip((share - snap) / (1 - 2 * snap), 0, 1)
    return xp.minimum(points[i - 1] + share * (points[i] - points[i - 1]), points[i])


def _capped(log_prob: Callable[[Any], Any], x: Any) -> Any:
    xp, tiny = namespace(x), np.finfo(x.dtype).tiny
    step = xp.maximum(xp.abs(x) * np.finfo(x.dtype).eps, tiny)  # XLA flushes any smaller one to 0
    log_f = log_prob(xp.concatenate([x, x - step, x + step])).reshape(3, -1)
    here, below, above = xp.where(log_f < np.inf, log_f, -np.inf)
    return xp.where(log_f[0] == np.inf, xp.maximum(below, above), here)


@Operation
def _without_poles(log_prob: Callable[[Any], Any], x: Any) -> Any:
    """Returns the log-density, with -inf for a NaN, and at a pole the higher value of the two floats beside it.

    A single point holds no mass, but its infinity would hide all the rest of the density.
    """
    log_f = log_prob(x)
    return log_f if (log_f < np.inf).all() else _capped(log_prob, x)


_without_poles.in_jax(_capped)


@quiet
def has_dips(log_f: Any, seen: Any) -> Any:
    """Tells whether a log-density along a line falls and rises again, between points at which it is `seen`."""
    xp = namespace(log_f)
    heights = xp.where(seen, log_f, -np.inf)
    before, after = running_max(xp.stack([heights, heights[::-1]], 1)).T
    rim = xp.minimum(before, after[::-1])
    return (log_f < rim - np.finfo(log_f.dtype).eps ** 0.4 * (1 + xp.abs(rim))).any()


def halved(height: Callable[[Any], Any], low: Any, high: Any, times: int) -> tuple[Any, Any, Any]:
    """Halves each interval towards its larger change in height. Returns its ends, and the change that is left."""
    left, right = height(low), height(high)
    for _ in range(times):
        value = height(middle := (low + high) / 2)
        earlier = np.abs(value - left) > np.abs(right - value)
        low, left = np.where(earlier, low, middle), np.where(earlier, left, value)
        high, right = np.where(earlier, middle, high), np.where(earlier, value, right)
    return low, high, np.abs(right - left)


def _least_beside(values: Any, counts: Any) -> Any:
    """Returns for each place the lesser of the nearest values to its two sides that count, or 0 if a side has none."""
    xp = namespace(values)
    values, counts = (xp.stack([each, each[::-1]], 1) for each in (values, counts))
    last = running_max(xp.where(counts, xp.arange(1, len(values) + 1, dtype=np.int32)[:, None], 0))
    values, last = (xp.pad(each, ((1, 0), (0, 0))) for each in (values, last[:-1]))
    before, after = xp.take_along_axis(values, last, 0).T
    return xp.minimum(before, after[::-1])


@quiet
def _surveyed(x: Any, log_f: Any, middle: Any, spread: Any, hunting: Any) -> Survey:
    """Makes the monitor on rising points. While `hunting`, most of it goes to jumps and to hints of far bumps."""
    xp, info = namespace(x), np.finfo(x.dtype)
    log_f = xp.clip(log_f, -info.max / 8, info.max / 8)
    width, distance = xp.diff(x) / spread, (x - middle) / spread
    log_mass = xp.minimum(log_f[1:], log_f[:-1]) + xp.log(width)
    mass = xp.exp(log_mass - log_mass.max())
    # A heavy tail holds mass in proportion to its distance too.
    level = log_f - log_mass.max() - xp.log(mass.sum()) + xp.log1p(xp.abs(distance))
    clipped = xp.clip(level, -_DEPTH, _HEIGHT)
    change, height = xp.abs(xp.diff(clipped)), xp.maximum(clipped[1:], clipped[:-1])

    # A jump is a change that the slope on neither side accounts for.
    slope = xp.where(width > 0, change / width, 0)
    beside = _least_beside(slope, width > 0)  # Repeated points have no slope to give.
    jumps = (width > 0) & (change - 2 * width * beside > _LEAST_JUMP)
    steps = xp.minimum(change, 3) + (height > -_DEPTH) * xp.diff(xp.arcsinh(distance))
    steps = steps + _MASS_WEIGHT * mass / mass.sum()
    # The top of a narrow bump shows from afar as a rise in the depths.
    rises = xp.diff(xp.pad(level, 1, mode="edge"))
    peaks = (rises[:-1] > 0) & (rises[1:] < 0) & (level < -_DEPTH)
    # Rounding alone can make a steep, smooth stretch look like small jumps.
    jumps &= hunting | (change > _LEAST_JUMP + _STEEPEST * width)
    share = 1.5 / FEWEST_CELLS / xp.maximum(1, jumps.sum() / MOST_JUMPS).astype(x.dtype)
    steps = steps + xp.where(hunting, 5 * (jumps | peaks[1:] | peaks[:-1]), jumps * steps.sum() * share)
    monitor = xp.pad(xp.cumsum(steps), (1, 0))

    dips = has_dips(log_f, level > -_DEPTH)
    # A density that falls to 0 continuously seems to jump at the last float of its support, but from far down.
    has_jumps = (jumps & (height > 0.7 * math.log(info.eps))).any()
    # A log_prob that overflows to -inf has fallen to the depths first, and an end of the support has not.
    inside = log_f > -info.max / 8
    ends = xp.stack([inside.argmax(), len(x) - 1 - inside[::-1].argmax()])
    bounded = ~inside[0] & ~inside[-1] & (level[ends] > -700).all()
    support = xp.where(bounded, x[ends[1]] - x[ends[0]], np.inf)
    return Survey(x, monitor / monitor[-1], spread, support, ~dips, jumps, has_jumps)


@quiet
def _around_jumps(log_prob: Callable[[Any], Any], first: Survey) -> Any:
    """Returns the two floats around each jump that the scan saw, however many there are."""
    low, high = first.points[:-1][first.jumps], first.points[1:][first.jumps]
    if low.size <= MOST_JUMPS // 4:  # The rounds find so few anyway.
        return low
    return np.append(*halved(lambda x: np.nan_to_num(log_prob(x)) / 4, low, high, _HALVINGS)[:2])


def survey(log_prob: Callable[[Any], Any], samples: Any, hints: Any, size: int, scan: int = 0) -> Survey:
    """Surveys a density.

    Args:
        log_prob: the density, which takes points of shape (n,).
        samples: some of its values.
        hints: places where it may have something that no sample shows.
        size: the number of points that move to where they are needed.
        scan: the number of further points at which the first round looks for narrow bumps, on the host only.
    """
    xp, dtype, log_prob = namespace(samples), samples.dtype, partial(_without_poles, log_prob)
    samples = xp.sort(samples)
    lower, middle, upper = (samples[len(samples) * i // 4] for i in (1, 2, 3))
    spread, reach = upper - lower, float(np.finfo(dtype).max) ** 0.4
    ladder = np.sinh(np.linspace(-1, 1, size // 2) * math.asinh(reach)).astype(dtype) * spread
    # A pole or the end of a support is most often at 0, where floats can follow it much further in.
    inner = np.geomspace(1 / reach, 1, size // 16).astype(dtype) * spread
    fixed = xp.concatenate([samples, middle + ladder, inner, -inner, hints])
    levels, rounds = xp.linspace(0, 1, size, dtype=dtype), _ROUNDS - bool(scan)

    def with_points(more: Any, hunting: Any) -> Survey:
        x = xp.sort(xp.concatenate([fixed, more]))
        return _surveyed(x, log_prob(x), middle, spread, hunting)

    def refined(round_: Any, state: tuple[Any, Any]) -> tuple[Any, Survey]:
        found = with_points(state[0], round_ < rounds)
        # The ends of an interval that holds a jump are kept, so that no round can lose it.
        return _at_levels(found.points, found.monitor, levels, snap=0.05), found

    more = middle + spread * np.sinh(np.linspace(-14, 14, scan or size)).astype(dtype)
    if scan:  # A first round on so many points hands its result to rounds of the usual size.
        fixed = xp.append(fixed, _around_jumps(log_prob, first := with_points(more, True)))
        more = _at_levels(first.points, first.monitor, levels, snap=0.05)
    # The last round, which does not hunt, is part of the loop, so that XLA compiles a round only once.
    points, no = xp.zeros(len(fixed) + size, dtype), xp.zeros((), bool)
    blank = Survey(points, points, spread, spread, no, points[1:] > 0, no)
    return loop(rounds + 1, refined, (more, blank))[1]
