"""The rule that keeps single rows out of a twin, and what follows from it for classes and categories."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

# Nothing that is stored may describe fewer real rows than this. It is a common rule for official statistics.
LEAST_ROWS = 5
# Rarer values are described only in blocks of this many rows, each of which then holds several of them.
BLOCK_ROWS = 2 * LEAST_ROWS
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
