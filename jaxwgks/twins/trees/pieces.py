"""A piecewise linear function that is quick to evaluate on many values in random order."""

import numpy as np

from jaxwgks.base.checks import Floats, Integers

_BUCKETS_A_KNOT, _MOST_BUCKETS = 32, 2**16  # With this many, few buckets hold two knots.


class Pieces:
    """Runs from `starts[i]` at knot i to `ends[i]` at the next knot, and is constant beyond the outer knots.

    A binary search would take most of the time of a made row. So a table of equal buckets finds the piece, and only a
    value in a bucket with several knots is searched for. The result is the same.
    """

    def __init__(self, knots: Floats, starts: Floats, ends: Floats) -> None:
        self._knots, self._starts, self._rises = knots, starts, np.append(ends - starts[:-1], 0)
        self._next = np.append(knots[1:], np.inf)
        self._widths = self._next - knots
        count = min(_BUCKETS_A_KNOT * len(knots), _MOST_BUCKETS)
        self._bucket_width = max((knots[-1] - knots[0]) / count, np.finfo(float).tiny)
        held = np.bincount(self._buckets(knots[1:]), minlength=count + 1)
        self._first, self._is_crowded = np.cumsum(held) - held, held > 1

    def _buckets(self, x: Floats) -> Integers:
        return np.asarray(((x - self._knots[0]) / self._bucket_width).astype(np.int64))

    def locate(self, x: Floats) -> tuple[Integers, Floats]:
        """Returns the last knot at or below each x, and the share of the way from there to the next. NaN is lowest."""
        x = np.fmax(np.minimum(x, self._knots[-1]), self._knots[0])
        buckets = self._buckets(x)
        places = self._first.take(buckets)
        places += x >= self._next.take(places)
        crowded = np.flatnonzero(self._is_crowded.take(buckets))
        places[crowded] = self._knots.searchsorted(x[crowded], "right") - 1
        x -= self._knots.take(places)
        x /= self._widths.take(places)
        return places, x

    def at(self, places: Integers, parts: Floats) -> Floats:
        return np.asarray(self._starts.take(places) + parts * self._rises.take(places))
