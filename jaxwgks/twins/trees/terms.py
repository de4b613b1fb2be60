"""What the regressions and the trees read of a row: its *terms*.

A column of numbers gives its normal score, whether it is a gap, and what its relation to other columns leaves of it. A
column of categories gives an indicator for each category. So no unit or origin can affect a model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.trees.grid import Grid
from jaxwgks.twins.trees.marginal import Marginal


@dataclass(frozen=True, eq=False)
class Relation:
    """A column as a weighted sum of its `parents` plus a rest, as an end is a start plus a duration.

    Attributes:
        parents, weights: the columns in the sum, and their factors.
        grid: of the rest.
        code: a value of the column that is no such sum and has no rest, as 9999-12-31 stands for "no end yet".
    """

    parents: Integers
    weights: Floats
    grid: Grid
    code: float | None = None

    def base(self, cells: Floats) -> Floats:
        """Returns the sum. It adds in a fixed order, so that every machine finds the same rest."""
        return np.asarray(sum(w * cells[j] for j, w in zip(self.parents, self.weights, strict=True)))

    def rest(self, own: Floats, cells: Floats) -> Floats:
        rest = self.grid.nearest(own - self.base(cells))
        return rest if self.code is None else np.where(own == self.code, np.nan, rest)


@dataclass(frozen=True, eq=False)
class NumberTerms:
    """The terms of a column of numbers.

    Attributes:
        grid: the values that it can hold.
        marginal: its distribution, or None if it does not vary.
        shows_gaps: whether enough rows have a gap for that to be a term.
        relation, rest: its relation to other columns, and the distribution of the rest if that varies.
    """

    grid: Grid
    marginal: Marginal | None
    shows_gaps: bool
    relation: Relation | None = None
    rest: Marginal | None = None

    @property
    def width(self) -> int:
        return (self.marginal is not None) + (self.rest is not None) + self.shows_gaps

    def numbers(self, column: int, cells: Floats) -> list[tuple[Marginal, Floats]]:
        """Returns the numbers behind the column's first terms, each with its distribution."""
        own = self.grid.nearest(cells[column])
        parts = [] if self.marginal is None else [(self.marginal, own)]
        if self.relation and self.rest:
            parts.append((self.rest, self.relation.rest(own, cells)))
        return parts

    def fill(self, column: int, cells: Floats, terms: Floats) -> None:
        """Writes the column's (width, rows) terms."""
        for place, (marginal, x) in enumerate(self.numbers(column, cells)):
            terms[place] = marginal.scores(x)
        if self.shows_gaps:
            terms[-1] = np.isnan(cells[column])


@dataclass(frozen=True, eq=False)
class CategoryTerms:
    """The terms of a column of categories: an indicator for each of the `shown` cells, among which -1 is a gap."""

    shown: Integers

    @property
    def width(self) -> int:
        return len(self.shown)

    def numbers(self, column: int, cells: Floats) -> list[tuple[Marginal, Floats]]:
        return []

    def fill(self, column: int, cells: Floats, terms: Floats) -> None:
        terms[:] = np.fmax(cells[column], -1) == self.shown[:, None]


Terms = tuple[NumberTerms | CategoryTerms, ...]


def places_of(terms: Terms) -> list[slice]:
    """Returns where each column's terms lie among all of them."""
    ends = np.cumsum([0] + [own.width for own in terms]).tolist()
    return [*map(slice, ends[:-1], ends[1:])]


def columns_behind(terms: Terms, used: Any) -> list[int]:
    """Returns the columns that these terms read. Places past the last term are ignored."""
    found = set()
    for column, (own, place) in enumerate(zip(terms, places_of(terms), strict=True)):
        if ((used >= place.start) & (used < place.stop)).any():
            found.add(column)
        if isinstance(own, NumberTerms) and own.relation and own.rest and place.start + 1 in used:
            found.update(own.relation.parents.tolist())
    return sorted(found)


def read_terms(terms: Terms, cells: Floats) -> Floats:
    """Returns all the (terms, rows)."""
    places = places_of(terms)
    result = np.empty((places[-1].stop, cells.shape[1]))
    for column, (own, place) in enumerate(zip(terms, places, strict=True)):
        own.fill(column, cells, result[place])
    return result


def standardised_numbers(terms: Terms, cells: Floats) -> Iterator[tuple[int, Floats]]:
    """Yields the place of each term that is a normal score, and its number in standard deviations from the mean."""
    for column, (own, place) in enumerate(zip(terms, places_of(terms), strict=True)):
        for offset, (marginal, x) in enumerate(own.numbers(column, cells)):
            yield place.start + offset, marginal.standardised(x)
