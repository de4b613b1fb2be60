"""Finds the floors and ceilings that earlier columns set, where a column's one relation does not keep every rule.

A day's low lies under both its opening and its close. Parts that add up to 100 must leave room for the last one.
"""

from collections.abc import Iterator

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.twins.trees.features import Bound
from jaxwgks.twins.trees.marginal import Marginal
from jaxwgks.twins.trees.reading import present
from jaxwgks.twins.trees.relations import followed_by
from jaxwgks.twins.trees.terms import NumberTerms, Relation

_MOST_ORDERS = 4  # On each side only the nearest columns count. They imply most of the others.
_MOST_PARTS = 64  # The bounds of a longer sum would take time and room, which grow with its square.


def _orders(cells: Floats, column: int, earlier: list[int]) -> Iterator[Bound]:
    for sign in (1, -1):
        found = [earlier[i] for i in followed_by(sign * cells[column], sign * cells[earlier])]
        found.sort(key=lambda j: float(np.nanmean(np.abs(cells[column] - cells[j]))))
        yield from (Bound(np.array([j]), np.ones(1), 0.0, sign > 0) for j in found[:_MOST_ORDERS])


def _room(
    relation: Relation, least: float, order: list[int], limits: dict[int, Floats]
) -> Iterator[tuple[int, Bound]]:
    """Yields for each part of a sum the bound within which the later parts can still make it `least` or more."""
    in_turn = np.argsort([order.index(j) for j in relation.parents])
    parts, weights = relation.parents[in_turn], relation.weights[in_turn]
    with np.errstate(over="ignore", invalid="ignore"):  # A part without limits gives no bound.
        ends = np.sort([w * limits[j] for j, w in zip(parts, weights, strict=True)])
        for i in range(len(parts)) if ends[:, 0].sum() < least else ():
            if np.isfinite(offset := float((least - ends[i + 1 :, 1].sum()) / weights[i])):
                yield int(parts[i]), Bound(parts[:i], -weights[:i] / weights[i], offset, bool(weights[i] > 0))


def find_bounds(
    numbers: dict[int, NumberTerms], limits: dict[int, Floats], cells: Floats, order: list[int]
) -> dict[int, list[Bound]]:
    """Returns the bounds of the columns of numbers, given their terms, their limits and the order of drawing."""
    order = [j for j in order if j in numbers]
    bounds: dict[int, list[Bound]] = {j: [] for j in order if not numbers[j].relation or numbers[j].rest}
    for place, j in enumerate(order):
        if (relation := numbers[j].relation) is None:
            continue
        if j in bounds:
            bounds[j] += _orders(cells, j, order[:place])
        elif limits[j][0] >= 0 and len(relation.parents) <= _MOST_PARTS:
            rest = Marginal.of(present(relation.rest(cells[j], cells)), relation.grid)
            for part, bound in _room(relation, limits[j][0] - rest.knots[0], order, limits) if rest else ():
                bounds.get(part, []).append(bound)  # A part that is an exact sum itself cannot move.
    return bounds
