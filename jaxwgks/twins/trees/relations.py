"""Finds the rules that tie columns together in their own units, which normal scores would blur.

A total is the sum of its parts, an end follows its start, and a one-hot code has a single 1. Of the columns in a rule,
the one with the most spread is made from the others.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.disclosure import LEAST_ROWS, far_out, varies_in_enough_rows
from jaxwgks.twins.trees.grid import Grid
from jaxwgks.twins.trees.marginal import normal_quantile
from jaxwgks.twins.trees.terms import Relation

_MOST_LEFT = 0.005  # Other columns determine one if they leave less than this share of its variance.
# A sum that leaves more than this share counts only if it is short, and fits twice as well as the normal scores do.
_SURELY, _SHORT = 1e-4, 3
_JITTER = 1e-10  # This keeps correlations positive definite where a column is a copy of another.
_EXACT = 1e-13  # Correlations cannot resolve a smaller share than this.
_SIGMAS = 4  # A weight within this many standard errors of 0, or of a round number, is taken for it.
_ROWS_A_PARENT = 4  # With fewer rows for each parent, chance alone would explain much of a column.
_LEAST_ROWS = 20  # Fewer complete rows show no rule.
_LEAST_COMPLETE = 0.1  # Columns whose gaps would leave a smaller share of complete rows take no part.
_MOST_DISORDER = 0.005  # One column follows another if it does so in all but this share of the rows.
_LEAST_DISORDER = (
    10  # That is a rule only if shuffled rows would break it this many times, and 4 times as often.
)
_MOST_TIED = 0.1  # A column with more rows at one value would lose that value as a sum.
_SCREENED_ROWS = 64  # This many rows rule out nearly every pair, at a small cost.
_ORDER_FIRST = (
    4  # An order is kept in preference to a sum, unless the sum leaves this many times less variance.
)


def _complete(cells: Floats, columns: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Returns the columns that take part, and the rows that have no gap in any of them."""
    present, rows, kept = ~np.isnan(cells), np.ones(cells.shape[1], bool), []
    for j in columns[np.argsort(-present[columns].sum(1), kind="stable")]:
        if (rows & present[j]).sum() >= max(_LEAST_ROWS, _LEAST_COMPLETE * len(rows)):
            rows &= present[j]
            kept.append(j)
    return np.sort(np.array(kept, np.int64)), rows


def _ordinary(x: Floats) -> NDArray[np.bool_]:
    """Tells which of some (columns, rows) may have a say in the rules.

    One far row would make a rule of its own, whose weight is the ratio of its values, and one slip of the pen would
    hide a rule that all other rows keep. Either has a direction to itself, which gives it a high leverage.
    """
    x = x[[len(np.unique(own)) >= _LEAST_ROWS for own in x]]  # In a code, rare rows are part of the rule.
    rows = np.asarray(~far_out(x.T).any(1))
    for _ in range(LEAST_ROWS - 1):
        if rows.sum() < _LEAST_ROWS or not (own := x[:, rows][np.ptp(x[:, rows], axis=1) > 0]).size:
            break
        z = (own - own[:, :1]) / np.ptp(own, axis=1, keepdims=True)
        z -= z.mean(1, keepdims=True)
        z /= np.linalg.norm(z, axis=1, keepdims=True)
        leverages = (z * np.linalg.solve(z @ z.T + _JITTER * np.eye(len(z)), z)).sum(0)
        if not (is_lone := leverages > 1 / LEAST_ROWS + 2 * len(z) / z.shape[1]).any():
            break
        rows[rows] = ~is_lone
    return np.asarray(rows)


def _left_by_scores(own: Floats, parents: Floats) -> float:
    """Returns the share of the variance of a column's normal scores that those of its parents leave."""
    from scipy.stats import rankdata

    scores = normal_quantile((rankdata(np.vstack([own, parents]), axis=1) - 0.5) / len(own))
    scores -= scores.mean(1, keepdims=True)
    slopes = np.linalg.lstsq(scores[1:].T, scores[0], rcond=None)[0]
    return float((scores[0] - slopes @ scores[1:]).var() / scores[0].var())


def _explaining(correlation: Floats, column: int, most: int) -> list[int]:
    """Returns earlier columns that determine this one, each time adding the one that explains the most."""
    left, shared = np.ones(column + 1), correlation[column, : column + 1].copy()
    factors, chosen = np.zeros((min(most, column), column + 1)), []
    for i in range(len(factors)):
        gains = np.where(left > _EXACT, shared**2 / left.clip(_EXACT), 0)[:-1]
        if left[-1] < _EXACT or not gains.any():
            break
        chosen.append(best := int(gains.argmax()))
        factors[i] = (correlation[best, : column + 1] - factors[:i, best] @ factors[:i]) / np.sqrt(left[best])
        left, shared = left - factors[i] ** 2, shared - factors[i] * factors[i, -1]
        left[best] = 0
    return chosen if left[-1] < _MOST_LEFT else []


def _rounded(weight: float, margin: float) -> float:
    """Returns the number with the fewest digits that lies within the margin of the weight."""
    return next(
        each for digits in range(17) if abs((each := float(f"{weight:.{digits}e}")) - weight) <= margin
    )


def _weights(z: Floats, spreads: Floats, column: int, parents: list[int]) -> dict[int, float]:
    """Returns the weight of each parent that matters, in the columns' own units, from standardised rows."""
    while parents:
        inverse = np.linalg.pinv(z[parents].T)
        slopes = inverse @ z[column]
        left = max((z[column] - slopes @ z[parents]).var(), _EXACT**2)
        margins = _SIGMAS * np.sqrt(left * (inverse**2).sum(1) * z.shape[1] / (z.shape[1] - len(parents) - 1))
        if left > _MOST_LEFT:
            break
        if (strengths := np.abs(slopes) / margins).min() > 1:
            units = spreads[column] / spreads[parents]
            rounded = np.array([*map(_rounded, slopes * units, margins * units)])
            # Round numbers that each suit alone may not suit together, where the parents are much alike.
            added = ((rounded / units - slopes) @ z[parents]).var() * z.shape[1]
            suits = added <= _SIGMAS**2 * len(parents) * left
            return dict(zip(parents, rounded if suits else slopes * units, strict=True))
        # Two weak parents may stand in for each other, so only the weaker half of them goes at once.
        weak = np.argsort(strengths)[: max(1, (strengths <= 1).sum() // 2)]
        parents = np.delete(parents, weak).tolist()
    return {}


def _is_ordered(first: Floats, second: Floats) -> bool:
    """Tells whether `second` is at least `first` in nearly every row, and not merely because it is larger."""
    broken, by_chance = (second < first).sum(), np.searchsorted(np.sort(second), first).mean()
    return bool(broken <= _MOST_DISORDER * len(first) and by_chance >= max(_LEAST_DISORDER, 4 * broken))


def followed_by(x: Floats, others: Floats) -> list[int]:
    """Returns the places of those of some (columns, rows) that x follows, in the rows where both have a value."""
    found = []
    for j in np.flatnonzero((x[:_SCREENED_ROWS] < others[:, :_SCREENED_ROWS]).sum(1) <= 2).tolist():
        rows = ~np.isnan(x) & ~np.isnan(others[j])
        if rows.sum() >= _LEAST_ROWS and _is_ordered(others[j, rows], x[rows]):
            found.append(j)
    return found


def _code_of(x: Floats) -> float | None:
    """Returns a shared value at one end of a column that is further from all the others than they spread."""
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    for own, count in ((values, counts), (values[::-1], counts[::-1])) if len(values) > _LEAST_ROWS else ():
        if count[0] >= LEAST_ROWS and abs(own[0] - own[1]) > abs(own[1] - own[-1]):
            return float(own[0])
    return None


def _with_grid(found: Relation, column: int, cells: Floats, roundings: Floats) -> Relation:
    rest = found.rest(cells[column], cells)
    rounding = roundings[column] + np.abs(found.weights) @ roundings[found.parents]
    return replace(found, grid=Grid.of(rest[~np.isnan(rest)], rounding, or_finest=True))


def _in_order_with(x: Floats, column: int) -> list[int]:
    """Returns the earlier columns that this one always follows, or always precedes."""
    if np.unique(x[column], return_counts=True)[1].max() > _MOST_TIED * x.shape[1]:
        return []
    signs = np.sign(x[column, :_SCREENED_ROWS] - x[:column, :_SCREENED_ROWS])
    hopeful = np.flatnonzero(np.minimum((signs < 0).sum(1), (signs > 0).sum(1)) <= 2).tolist()
    return [j for j in hopeful if _is_ordered(x[j], x[column]) or _is_ordered(x[column], x[j])]


def find_relations(cells: Floats, columns: Integers, roundings: Floats) -> dict[int, Relation]:
    """Returns the relations among these columns of numbers, in an order that puts parents first.

    `roundings` bounds the rounding error of each column's cells.
    """
    relations = _sums_and_orders(cells, columns, roundings)
    codes = {j: code for j in columns.tolist() if (code := _code_of(cells[j])) is not None}
    plain = np.setdiff1d(columns, list(codes)).astype(np.int64)
    for j, code in codes.items():  # An end may follow its start in all the rows that do not hold its code.
        is_part = any(j in each.parents for each in relations.values())
        is_sum = j in relations and (len(relations[j].parents) > 1 or relations[j].parents[0] in codes)
        own = np.where(cells[j] == code, np.nan, cells[j])
        near = plain[followed_by(own, cells[plain]) + followed_by(-own, -cells[plain])]
        if near.size and not is_part and not is_sum:
            gaps = own - cells[near]
            exponent = np.frexp(np.nanmax(np.abs(gaps)))[1]  # Scaling by this keeps the squares in range.
            parent = near[np.nanstd(np.ldexp(gaps, -exponent), axis=1).argmin()]
            relations.pop(j, None)
            relations[j] = _with_grid(
                Relation(np.array([parent]), np.ones(1), Grid(), code), j, cells, roundings
            )
    return relations


def _sums_and_orders(cells: Floats, columns: Integers, roundings: Floats) -> dict[int, Relation]:
    columns, rows = _complete(cells, columns)
    if len(columns) < 2:
        return {}
    rows[rows] = _ordinary(cells[columns][:, rows])
    columns = np.array([j for j in columns if len(np.unique(cells[j, rows])) > 1], np.int64)
    if len(columns) < 2:
        return {}
    x = cells[columns][:, rows]
    ranges = np.ptp(x, axis=1)  # Dividing by these first keeps the squares in range.
    z = (x - x.mean(1, keepdims=True)) / ranges[:, None]
    order = np.argsort(spreads := z.std(1) * ranges, kind="stable")
    x, z, spreads, columns = x[order], (z / z.std(1, keepdims=True))[order], spreads[order], columns[order]
    correlation, is_common = z @ z.T / z.shape[1], varies_in_enough_rows(x)
    # The diagonal of the Cholesky factor holds what all the earlier columns leave of each.
    left = np.diag(np.linalg.cholesky(correlation + _JITTER * np.eye(len(z)))) ** 2

    def spread_left(j: int, weights: dict[int, float]) -> float:
        return float(((x[j] - sum(w * x[i] for i, w in weights.items())) / spreads[j]).var())

    def sum_for(j: int) -> dict[int, float]:
        if left[j] >= _MOST_LEFT:
            return {}
        parents = _explaining(correlation, j, z.shape[1] // _ROWS_A_PARENT if left[j] < _SURELY else _SHORT)
        weights = _weights(z, spreads, j, parents)
        if (share := spread_left(j, weights)) >= _SURELY and (
            not 0 < len(weights) <= _SHORT or 2 * share > _left_by_scores(x[j], x[list(weights)])
        ):
            return {}
        # The weight of a column that varies in only a few rows would tell of those, unless it is a plain part.
        return {i: w for i, w in weights.items() if is_common[i] or abs(w) == 1}

    relations = {}
    for j in np.flatnonzero(is_common).tolist():
        weights = sum_for(j)
        if pairs := [{i: 1.0} for i in _in_order_with(x, j) if is_common[i]]:
            pair = min(pairs, key=lambda each: spread_left(j, each))
            if not weights or spread_left(j, pair) < _ORDER_FIRST * spread_left(j, weights):
                weights = pair
        if weights:
            found = Relation(columns[list(weights)], np.array(list(weights.values())), Grid())
            relations[int(columns[j])] = _with_grid(found, columns[j], cells, roundings)
    return relations


def find_rivals(cells: Floats, columns: Integers, relations: dict[int, Relation]) -> NDArray[np.bool_]:
    """Tells for each pair of columns whether both hold 0 and 1, and never a 1 in the same row by some rule."""
    ones, rivals = cells == 1, np.zeros((len(cells), len(cells)), bool)
    flags = columns[(ones | (cells == 0) | np.isnan(cells))[columns].all(1)]
    together = ones[flags].astype(float) @ ones[flags].T
    rivals[np.ix_(flags, flags)] = (
        np.outer(np.diag(together), np.diag(together)) >= LEAST_ROWS * ones.shape[1]
    )
    for relation in relations.values():  # Two rare columns of one code would seldom meet even by chance.
        if (relation.weights == -1).all():
            members = np.intersect1d(relation.parents, flags)
            rivals[np.ix_(members, members)] = True
    rivals[np.ix_(flags, flags)] &= together == 0
    return rivals
