"""Signs in the data that a measure of their difficulty would reflect something other than the problem."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.inputs import Features, as_classes, as_features, checked_names
from jaxwgks.boundary.scaling import Points
from jaxwgks.boundary.tree import find_sites

_FEW_ROWS = 20  # A smaller table is a toy, in which repeats and small classes are meant.
_FREE_ROWS = 8  # A variance within the classes needs this many rows beyond one for each class.
_DOMINANT_SHARE = 0.95  # The other columns together then move a distance by under 3%.
_REPEATED_SHARE = 0.05  # Repeats shorten the boundary by about their share, and less than this is noise.
_ROWS_A_VALUE = 4  # With fewer rows for each value, a column fixes the label as any measurement would.
_BY_CHANCE = 1e-4  # The chance that random labels draw a warning of a leak.
_SCREENED_ROWS = 1000  # Sorting this many rules out nearly every column, at a small cost.
_CELLS_AT_ONCE = 2**22  # A block of 32 MB.
_SHOWN = 3  # A warning names this many columns at most.


def described(names: Any, d: int) -> list[str]:
    """Returns what a warning calls each of the d columns."""
    if names is None:
        return [f"column {j} (counting from 0)" for j in range(d)]
    return [f"column {str(name)!r}" for name in checked_names(names, d)]


def table_doubts(X: Any, y: Any, feature_names: Sequence[str] | None = None) -> list[str]:
    """Returns `doubts` for a user's array or data frame, which may have categories and gaps. It builds no tree."""
    features = as_features(X, "mean", for_tree=False)
    n, d = features.values.shape
    codes = as_classes(y, n)[1]
    distinct = len(np.unique(find_sites(features.values).of_row * (codes.max() + 1) + codes))
    names = described(getattr(X, "columns", None) if feature_names is None else feature_names, d)
    return list(doubts(features, codes, names, distinct))


def doubts(features: Features, codes: Integers, names: Sequence[str], distinct: int) -> Iterator[str]:
    """Yields warnings of labels that are no classes, repeated rows, IDs and columns that leak the label.

    `names` describe the columns, and `distinct` counts the rows that differ in a feature or the label.
    """
    X, n, k = features.values, len(codes), int(codes.max()) + 1
    if n >= _FEW_ROWS and 2 * k > n:
        yield f"the labels make {k:,} classes of {n:,} rows; check that they are not a measurement or an ID"
        return
    if n >= _FEW_ROWS and n - distinct > _REPEATED_SHARE * n:
        yield (
            f"{n - distinct:,} of {n:,} rows repeat an earlier row and its label, which makes the classes look "
            "easier to tell apart; remove the repeats unless they are separate observations"
        )
    for j in np.flatnonzero(features.categorical).tolist():
        if 2 * (count := int(X[:, j].max()) + 1) > n >= _FEW_ROWS:
            yield f"{names[j]} has {count:,} categories in {n:,} rows; leave it out if it is an ID"
    varying = np.flatnonzero(X.min(axis=0) < X.max(axis=0))
    if (
        len(varying) >= 2
        and n - k >= _FREE_ROWS
        and (telling := _telling(features, codes, varying, distinct))
    ):
        yield (
            f"{' or '.join(names[j] for j in telling[:_SHOWN])} alone gives the label away; leave it out if "
            "it is a copy of the label, or if one was derived from the other"
        )


def feature_spreads(points: Points, codes: Integers) -> Floats | None:
    """Returns each feature's share of the variance within the classes, or None if the rows cannot tell."""
    X, n, k = points.coordinates, len(codes), int(codes.max()) + 1
    varying = np.unique(points.feature[X.min(axis=0) < X.max(axis=0)])
    if len(varying) < 2 or n - k < _FREE_ROWS or 2 * k > n >= _FEW_ROWS:
        return None
    numbers, coded = np.hsplit(X, [X.shape[1] - points.coded])
    # The distance of 1 between two codes is measured in the same unit as the numbers.
    exponent = int(np.frexp(max(numbers.max(initial=min(points.coded, 1)), -numbers.min(initial=0)))[1])
    of_codes = [math.ldexp(_spread_of_codes(column, codes), -2 * exponent) for column in coded.T]
    spreads = np.bincount(points.feature, [*_spreads(numbers, codes, exponent), *of_codes])
    return spreads / spreads.sum() if spreads.any() else None


def dominance(shares: Floats | None, names: Sequence[str], scaled: bool) -> Iterator[str]:
    """Yields a warning if one feature's share of the variance all but decides the distances."""
    if shares is not None and shares.max() > _DOMINANT_SHARE:
        remedy = "" if scaled else ', or else use scale="minmax"'
        yield (
            f"{names[int(shares.argmax())]} holds {shares.max():.1%} of the variance within the classes, so it all "
            f"but decides the distances; leave it out if it is an ID{remedy}"
        )


def _spread_of_codes(column: Floats, codes: Integers) -> float:
    """Returns the sum of squares within the classes that a category would have as the corners of a simplex."""
    pairs, counts = np.unique(codes * len(codes) + column.astype(np.int64), return_counts=True)
    return float(len(codes) - (counts**2 / np.bincount(codes)[pairs // len(codes)]).sum()) / 2


def _spreads(X: Floats, codes: Integers, exponent: int) -> Floats:
    """Returns each column's squares within the classes, over 4**exponent. Distance between classes is no fault."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    spreads, step = np.empty(X.shape[1]), max(1, _CELLS_AT_ONCE // len(X))
    for start in range(0, X.shape[1], step):
        block = np.ldexp(X[order, start : start + step], -exponent)
        starts = np.cumsum(sizes) - sizes
        block -= np.repeat(block[starts], sizes, axis=0)  # A constant then leaves no rounding.
        block -= np.repeat(np.add.reduceat(block, starts) / sizes[:, None], sizes, axis=0)
        spreads[start : start + step] = np.einsum("ij,ij->j", block, block)
    return spreads


def _telling(features: Features, codes: Integers, columns: Integers, distinct: int) -> list[int]:
    """Returns any column that is the label under other names, or else the only one that fixes the label.

    Where several measurements each fix it, the problem is merely easy.
    """
    X, sizes = features.values, np.bincount(codes)
    k, few = len(sizes), slice(None, None, 1 + len(X) // _SCREENED_ROWS)
    if k < 2:
        return []
    log_agreement = math.log(np.square(sizes / len(X)).sum())
    found = {}
    for j in columns.tolist():
        screened = _runs(X[few, j], codes[few])
        hopeful = screened and (screened[0] <= k or screened[1] < len(codes[few]))
        if hopeful and (counts := _runs(X[:, j], codes)):
            runs, values = counts
            groups = k if runs == k and not features.categorical[j] else values
            # Every other distinct row agrees with its group, which random labels would seldom allow.
            log_chance = (distinct - groups) * log_agreement + math.log(len(columns))
            if _ROWS_A_VALUE * groups <= distinct and log_chance < math.log(_BY_CHANCE):
                found[j] = values
    return [j for j, values in found.items() if values == k or len(found) == 1]


def _runs(column: Floats, codes: Integers) -> tuple[int, int] | None:
    """Counts the runs of one class along the sorted column, and its values. Returns None if classes share one."""
    order = np.argsort(column)
    new_value, new_class = (part[order][1:] != part[order][:-1] for part in (column, codes))
    return None if (new_class & ~new_value).any() else (1 + int(new_class.sum()), 1 + int(new_value.sum()))
