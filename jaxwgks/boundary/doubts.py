"""Signs in the values that a boundary length would measure something other than the problem."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxwgks.base.checks import Floats, Integers

_FEW_ROWS = 20
_FREE_ROWS = 8  # beyond one a class, for a spread to mean anything
_DOMINANT_SHARE = 0.95
_REPEATED_SHARE = 0.05
_ROWS_A_VALUE = 4
_BY_CHANCE = 1e-4
_SCREENED_ROWS = 1000
_CELLS_AT_ONCE = 2**22
_SHOWN = 3


def doubts(X: Floats, codes: Integers, names: Sequence[str], distinct: int, scaled: bool) -> Iterator[str]:
    """`names` describe the columns, and `distinct` counts the rows that differ in a feature or the label."""
    n, k = len(X), int(codes.max()) + 1
    if n >= _FEW_ROWS and 2 * k > n:
        yield f"the labels make {k:,} classes of {n:,} rows; check that they are not a measurement or an ID"
        return
    if n >= _FEW_ROWS and n - distinct > _REPEATED_SHARE * n:
        yield (
            f"{n - distinct:,} of {n:,} rows repeat an earlier row and its label, which shortens the boundary; "
            "remove the repeats unless they are separate observations"
        )
    varying = np.flatnonzero(X.min(axis=0) < X.max(axis=0))
    if len(varying) < 2 or n - k < _FREE_ROWS:
        return
    spreads = _spreads(X, codes)
    if (share := spreads.max() / (spreads.sum() or 1)) > _DOMINANT_SHARE:
        remedy = "" if scaled else ', or else use scale="minmax"'
        yield (
            f"{names[int(spreads.argmax())]} holds {share:.1%} of the variance within the classes, so it all but "
            f"decides the distances; leave it out if it is an ID{remedy}"
        )
    if telling := _telling(X, codes, varying, distinct):
        yield (
            f"{' or '.join(names[j] for j in telling[:_SHOWN])} alone gives the label away; leave it out if "
            "it is a copy of the label, or if one was derived from the other"
        )


def _spreads(X: Floats, codes: Integers) -> Floats:
    """Each column's variance within the classes, up to a factor. Distance between classes is no fault."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    exponent = np.frexp(max(X.max(), -X.min()))[1]
    spreads, step = np.empty(X.shape[1]), max(1, _CELLS_AT_ONCE // len(X))
    for start in range(0, X.shape[1], step):
        block = np.ldexp(X[order, start : start + step], -exponent)
        starts = np.cumsum(sizes) - sizes
        block -= np.repeat(block[starts], sizes, axis=0)  # so that a constant leaves no rounding
        block -= np.repeat(np.add.reduceat(block, starts) / sizes[:, None], sizes, axis=0)
        spreads[start : start + step] = np.einsum("ij,ij->j", block, block)
    return spreads


def _telling(X: Floats, codes: Integers, columns: Integers, distinct: int) -> list[int]:
    """Any column that is the label under other names, or else the only one that fixes the label.

    Where several measurements each fix it, the problem is merely easy.
    """
    sizes = np.bincount(codes)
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
            groups = k if runs == k else values
            # Every other distinct row agrees with its group, which random labels would seldom allow.
            log_chance = (distinct - groups) * log_agreement + math.log(len(columns))
            if _ROWS_A_VALUE * groups <= distinct and log_chance < math.log(_BY_CHANCE):
                found[j] = values
    return [j for j, values in found.items() if values == k or len(found) == 1]


def _runs(column: Floats, codes: Integers) -> tuple[int, int] | None:
    """The runs of one class along the sorted column, and its distinct values. None if classes share a value."""
    order = np.argsort(column)
    new_value, new_class = (part[order][1:] != part[order][:-1] for part in (column, codes))
    return None if (new_class & ~new_value).any() else (1 + int(new_class.sum()), 1 + int(new_value.sum()))
