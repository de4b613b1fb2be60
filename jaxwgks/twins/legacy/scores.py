"""The score of each class: a linear term plus boosted trees. The posterior is softmax(λ·score + intercept)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.legacy.features import Levels, Ranks, ranked

MOST_LEAVES = 16  # A set of a boosted tree's leaves then fits the bits of a uint16.
_ROWS_AT_ONCE = 2048  # The leaf sets of this many rows in 100 trees stay in a core's cache.


@dataclass(frozen=True, eq=False)
class Design:
    """The inputs of the linear term: an indicator for each gap and each category, and each number standardised.

    Attributes:
        standardised: for each column of numbers, the input that each of its distinct values gives; else None.
        widths: each column's number of inputs, of which the first is its gap indicator.
    """

    standardised: tuple[Floats | None, ...]
    widths: Integers

    def matrix(self, levels: Levels) -> Any:
        """Returns the sparse (rows, inputs) matrix, in which each column of the table fills one entry a row."""
        from scipy.sparse import csr_matrix

        d, n = levels.shape
        entries, places = np.ones((d, n)), levels.copy()
        for j, values in enumerate(self.standardised):
            if values is not None:
                places[j] = present = levels[j] > 0
                entries[j, present] = values[levels[j, present] - 1]
        places += (np.cumsum(self.widths) - self.widths).astype(np.int32)[:, None]
        parts = entries.T.ravel(), places.T.ravel(), d * np.arange(n + 1)
        return csr_matrix(parts, shape=(n, int(self.widths.sum())))


@dataclass(frozen=True, eq=False)
class Booster:
    """A sum of small trees, evaluated without walking down any of them.

    Each tree's leaves are numbered from the left. A split that sends a row to the right rules out the leaves on its
    left, whether or not the row reaches that split, and the row ends in the first leaf that no split rules out.

    Attributes:
        splits: (splits, 4): the tree, the column, the highest rank that goes left, and the left leaves as bits.
        leaf_values: (trees, MOST_LEAVES).
    """

    splits: Integers
    leaf_values: Floats

    @cached_property
    def _lookups(self) -> list[tuple[int, Integers, NDArray[np.uint16]]]:
        """For each column that is read: its thresholds, and each tree's remaining leaves between any two."""
        lookups = []
        for column in np.unique(self.splits[:, 1]).tolist():
            tree, _, threshold, left_leaves = self.splits[self.splits[:, 1] == column].T
            thresholds, place = np.unique(threshold, return_inverse=True)
            ruled_out = np.zeros((len(thresholds) + 1, len(self.leaf_values)), np.uint16)
            np.bitwise_or.at(ruled_out, (place + 1, tree), left_leaves.astype(np.uint16))
            lookups.append((column, thresholds, ~np.bitwise_or.accumulate(ruled_out)))
        return lookups

    def __call__(self, ranks: Levels) -> Floats:
        """Returns the sum over the trees for each row of (columns, rows) ranks."""
        trees = len(self.leaf_values)
        remaining = np.full((ranks.shape[1], trees), 2**MOST_LEAVES - 1, np.uint16)
        for column, thresholds, leaves in self._lookups:
            remaining &= leaves.take(np.searchsorted(thresholds, ranks[column]), axis=0)
        first = np.bitwise_count(~remaining & (remaining - np.uint16(1)))  # This counts the trailing zeros.
        return np.asarray(self.leaf_values.ravel().take(first + MOST_LEAVES * np.arange(trees)).sum(1))


@dataclass(frozen=True, eq=False)
class Scores:
    """The whole score, with the weights of its two parts already multiplied in.

    Attributes:
        design: makes the inputs of the linear term.
        coefficients: (inputs, k).
        ranks: by which the boosted trees compare categories.
        boosters: those of the last classes. With two classes one is enough, and a useless part has none.
    """

    design: Design
    coefficients: Floats
    ranks: Ranks
    boosters: tuple[Booster, ...]

    @property
    def k(self) -> int:
        return int(self.coefficients.shape[1])

    def __call__(self, levels: Levels) -> Floats:
        """Returns the (k, rows) scores of (columns, rows) levels."""
        scores = np.ascontiguousarray((self.design.matrix(levels) @ self.coefficients).T)
        ranks = ranked(levels, np.arange(len(levels)), self.ranks)
        for c, booster in enumerate(self.boosters, self.k - len(self.boosters)):
            for first in range(0, levels.shape[1], _ROWS_AT_ONCE):
                part = slice(first, first + _ROWS_AT_ONCE)
                scores[c, part] += booster(ranks[:, part])
        return scores

    def columns_read(self) -> NDArray[np.bool_]:
        """Tells for each column whether it has any part in the score."""
        starts = np.cumsum(self.design.widths) - self.design.widths
        read = np.logical_or.reduceat(self.coefficients.any(1), starts)
        for booster in self.boosters:
            read[booster.splits[:, 1]] = True
        return read
