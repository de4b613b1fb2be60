"""The rule that keeps single rows out of a twin, and what follows from it for classes and categories."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

# Nothing that is stored may describe fewer real rows than this. It is a common rule for official statistics.
LEAST_ROWS = 5
# Rarer values are described only in blocks of this many rows, each of which then holds several of them.
BLOCK_ROWS = 2 * LEAST_ROWS
# A block is described by two numbers at most, which could be solved for fewer different values than this.
_LEAST_VALUES = 3
_FAR_QUARTILES = 3  # This many interquartile ranges are Tukey's margin for a value that is far out.
# Where the average category is rare, as names are, some reach LEAST_ROWS by chance. None reaches this many.
_LEAST_ROWS_AMONG_NAMES = 5 * LEAST_ROWS
_MANY_CATEGORIES = 20  # Fewer categories than this are no list of names, however small the table is.


def common_categories(counts: Integers) -> NDArray[np.bool_]:
    """Tells which categories may be stored, from the number of rows that hold each."""
    are_names = len(counts) >= _MANY_CATEGORIES and counts.mean() < LEAST_ROWS
    return counts >= (_LEAST_ROWS_AMONG_NAMES if are_names else LEAST_ROWS)


def in_common_group(codes: Integers) -> NDArray[np.bool_]:
    """Tells for each row whether enough rows share its code, such as its class, for them to be described."""
    return np.bincount(codes)[codes] >= LEAST_ROWS


def values_in_bulk(values: Floats) -> Floats:
    """Returns the distinct values, without the rare ones if those are too few to fill a block."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct if counts[counts < LEAST_ROWS].sum() >= BLOCK_ROWS else distinct[counts >= LEAST_ROWS]


def fills_a_block(values: Floats) -> bool:
    """Tells whether some rare values are enough to hide each other in a mean and a spread."""
    return len(values) >= BLOCK_ROWS and len(np.unique(values)) >= _LEAST_VALUES


def inner_range(ordered: Floats) -> tuple[Floats, Floats]:
    """Returns the ends of sorted rows without the outermost four on each side, or a quarter if that is fewer."""
    outer = min(LEAST_ROWS - 1, (len(ordered) - 1) // 4)
    return ordered[outer], ordered[-1 - outer]


def far_out(x: Floats) -> NDArray[np.bool_]:
    """Tells which cells of (rows, columns) lie so far beyond the rest that a mean or a slope would show them."""
    low, high = inner_range(ordered := np.sort(x, axis=0))
    margin = np.maximum(high - low, _FAR_QUARTILES * (ordered[-1 - len(x) // 4] - ordered[len(x) // 4]))
    return np.asarray((x < low - margin) | (x > high + margin))


def without_outliers(x: Floats, labels: Integers) -> Floats:
    """Returns (rows, columns) in which each row with a far value is drawn in towards the middle of its class.

    The whole row moves, until that value is back in the inner range, so it keeps any sum that ties its columns.
    """
    result, is_far = x.copy(), far_out(x)
    moves, inside = is_far.any(1), x.clip(*inner_range(np.sort(x, axis=0)))
    for label in np.unique(labels[moves]):
        rows, staying = moves & (labels == label), ~moves & (labels == label)
        others = x[staying] if staying.sum() >= LEAST_ROWS else inside[labels == label]
        middle = others[0] + (others - others[0]).mean(0)  # This is exact for a constant.
        offsets = x[rows] - middle
        shares = np.divide(inside[rows] - middle, offsets, out=np.ones(offsets.shape), where=is_far[rows])
        result[rows] = middle + shares.min(1, keepdims=True).clip(0) * offsets
    return result


def varies_in_enough_rows(columns: Any) -> NDArray[np.bool_]:
    """Tells for each of some (columns, rows) whether enough rows differ from its commonest value.

    If only one row does, then a slope on that column, or a covariance with it, is that row's own value.
    """
    # A value that all but a few rows hold is the median of any rows that are over twice as many as those few.
    usual = np.median(columns[:, : 2 * LEAST_ROWS - 1], axis=1, keepdims=True)
    return np.asarray((columns != usual).sum(1) >= LEAST_ROWS)


def without_exceptions(x: Floats, labels: Integers) -> Floats:
    """Returns (rows, columns) in which the few rows that break a constant of their class are given that constant."""
    result = x.copy()
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        own = x[rows]
        medians = np.median(own, axis=0)
        for j in np.flatnonzero(~varies_in_enough_rows(own.T)):
            if (x[:, j] == medians[j]).sum() >= LEAST_ROWS:
                result[rows, j] = medians[j]
    return result
