"""The distribution of one column of numbers, in a form that holds no rare value.

Its knots are the values that enough rows share, and the means of blocks of the other rows. A value's *normal score* is
the standard normal quantile of its rank, and is linear between the knots.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.twins.disclosure import BLOCK_ROWS, LEAST_ROWS, fills_a_block, inner_range
from jaxwgks.twins.trees.grid import Grid
from jaxwgks.twins.trees.pieces import Pieces

_MOST_BLOCKS = 128  # Beyond these, more knots would only follow noise.
_LEAST_END = 0.25  # A tail that stays on one side of 0 keeps at least this share of its last block's mean.


def normal_quantile(shares: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(shares))


def _block_sizes(n: int) -> Floats:
    """Splits n sorted rows into blocks, which are small at both ends so that they can follow the tails."""
    count = max(1, min(n // BLOCK_ROWS, _MOST_BLOCKS))
    widths = np.sin(np.pi * (np.arange(count) + 0.5) / count) ** 2
    spare = np.rint(np.cumsum(widths) / widths.sum() * (n - count * BLOCK_ROWS))
    return np.asarray(BLOCK_ROWS + np.diff(spare, prepend=0))


def _block_knots(values: Floats, grid: Grid) -> tuple[Floats, Floats]:
    """Returns knots for some sorted rare values, with a tail at each end, and how many values lie below each."""
    sizes = _block_sizes(len(values))
    starts = np.cumsum(sizes) - sizes
    means = np.add.reduceat(values / np.repeat(sizes, sizes.astype(int)), starts.astype(int))
    below = starts + sizes / 2
    if len(means) == 1:
        # This is exact for evenly spread values. A mean distance would be linear in them, and could single one out.
        lower = upper = math.hypot(*(values - means[0])) * math.sqrt(3 / len(values))
    else:  # Each tail goes on as a normal one would, up to where the last row is expected.
        z = normal_quantile(np.array([0.5, *below[:2]]) / len(values))
        lower, upper = np.diff(means)[[0, -1]] * (z[1] - z[0]) / (z[2] - z[1])
    low, high = means[0] - lower, means[-1] + upper
    low = max(low, _LEAST_END * means[0]) if values[0] >= 0 else low
    high = min(high, _LEAST_END * means[-1]) if values[-1] <= 0 else high
    return grid.halfway(np.array([low, *means, high])), np.array([0, *below, len(values)])


@dataclass(frozen=True, eq=False)
class Marginal:
    """A distribution of shared values, with evenly rising scores between them.

    Attributes:
        knots: rising values.
        shares: (knots, 2), the share of the rows below each knot, and up to and including it.
    """

    knots: Floats
    shares: Floats

    @classmethod
    def of(cls, values: Floats, grid: Grid) -> "Marginal | None":
        """Returns the distribution of some values on the grid, or None if they are too few to be described."""
        if (n := len(values)) < LEAST_ROWS:
            return None
        distinct, counts = np.unique(values, return_counts=True)
        # The outermost rows are drawn in, since one far value would show in the mean of its block.
        values = np.sort(values)
        values = values.clip(*inner_range(values))
        is_shared = np.isin(values, distinct[counts >= LEAST_ROWS])
        knots, held = np.unique(values[is_shared], return_counts=True)
        rare_below = np.zeros(len(knots))
        if (
            rare := values[~is_shared]
        ).size:  # A far value may also lie inside a shared code, such as 9999999.
            rare = rare.clip(*inner_range(rare))
        if fills_a_block(rare):
            blocks, counted = _block_knots(rare, grid)
            # A shared value at either end is a bound, such as 0 or 100%.
            low, high = (values[end] if is_shared[end] else blocks[end] for end in (0, -1))
            shared, knots = knots, np.union1d(knots, blocks.clip(low, high))
            rare_below = np.interp(knots, blocks, counted)
            rare_below[[0, -1]] = counted[[0, -1]]
            held = np.bincount(np.searchsorted(knots, shared), held, len(knots))
        if not knots.size:
            return None
        up_to = rare_below + np.cumsum(held)
        shares = np.column_stack([rare_below + (np.cumsum(held) - held), up_to]) / up_to[-1]
        return cls(knots, shares.clip(0.5 / n, 1 - 0.5 / n))

    @property
    def masses(self) -> Floats:
        """The share of the rows that hold exactly each knot."""
        return self.shares[:, 1] - self.shares[:, 0]

    def without(self, is_dropped: NDArray[np.bool_]) -> "Marginal | None":
        """Returns the distribution of the rows that hold none of these knots, or None if there are no such rows.

        A second fit to those rows would have other blocks, and the difference of two means could be one row's value.
        """
        rises = np.diff(self.shares.ravel(), prepend=self.shares[0, 0]).reshape(-1, 2)
        rises[is_dropped, 1] = 0
        is_kept = rises.any(1) | np.append(rises[1:, 0] > 0, False)
        if not is_kept.any():
            return None
        margin = self.shares[0, 0]  # The shares stay this far from 0 and 1.
        shares = np.cumsum(rises[is_kept]).reshape(-1, 2) + margin
        return Marginal(self.knots[is_kept], shares / (shares[-1, 1] + margin))

    @cached_property
    def _pieces(self) -> tuple[Floats, Pieces]:
        """The score at each knot, and those between the knots."""
        edges = normal_quantile(self.shares)
        return normal_quantile(self.shares.mean(1)), Pieces(self.knots, edges[:, 1], edges[1:, 0])

    def scores(self, x: Floats) -> Floats:
        """Returns the normal scores, with 0 for a gap. A shared value gets that of the middle of its rows."""
        at_knots, between = self._pieces
        places, parts = between.locate(x)
        scores, exact = between.at(places, parts), np.flatnonzero(parts == 0)
        scores[exact] = at_knots.take(places.take(exact))
        scores[np.isnan(x)] = 0
        return scores

    @cached_property
    def _moments(self) -> tuple[float, float]:
        """The mean and the standard deviation, as shares of the range, which keeps their squares in range."""
        ends = np.repeat(self._in_range(self.knots), 2)
        middles, weights = (ends[1:] + ends[:-1]) / 2, np.diff(self.shares.ravel())
        mean = np.average(middles, weights=weights)
        return mean, np.sqrt(np.average((middles - mean) ** 2 + np.diff(ends) ** 2 / 12, weights=weights))

    def _in_range(self, x: Floats) -> Floats:
        return np.asarray((x - self.knots[0]) / (self.knots[-1] - self.knots[0]))

    def standardised(self, x: Floats) -> Floats:
        """Returns x in standard deviations from the mean, with 0 for a gap. It stops half a range past either end."""
        mean, spread = self._moments
        result = (self._in_range(x).clip(-0.5, 1.5) - mean) / spread
        result[np.isnan(x)] = 0
        return np.asarray(result)
