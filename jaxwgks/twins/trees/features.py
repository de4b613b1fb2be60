"""p(x), drawn column by column.

A row first draws a class, which keeps clusters together and is thrown away afterwards. Each column then has a *step*.
It draws a *state*: a category, a gap, a value that many rows share, or "some other number". For that last state it
draws an *amount*. Both are predicted from the terms of the earlier columns by a regression and then a tree.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.trees.marginal import normal_quantile
from jaxwgks.twins.trees.pieces import Pieces
from jaxwgks.twins.trees.terms import NumberTerms, Terms, places_of
from jaxwgks.twins.trees.tree import Tree, ticks_of

MOST_CLASS_TERMS = 128  # Only this many classes get an indicator, since each takes memory in every row.


class Rows:
    """Real or made rows, sorted by class, with the terms of the columns that they have so far.

    Attributes:
        cells: (columns, rows).
        terms, ticks: (terms, rows). The indicators of the classes come after the terms of the columns.
        of_class: the rows of each class.
    """

    def __init__(self, terms: Terms, classes: Integers, k: int) -> None:
        self._terms, self.places = terms, places_of(terms)
        self.class_terms = self.places[-1].stop + np.arange(min(k, MOST_CLASS_TERMS))
        self.cells = np.empty((len(terms), len(classes)))
        self.terms = np.empty((self.class_terms[-1] + 1, len(classes)))
        self.ticks = np.empty(self.terms.shape, np.int8)
        self.terms[self.class_terms] = classes == np.arange(len(self.class_terms))[:, None]
        self.ticks[self.class_terms] = ticks_of(self.terms[self.class_terms])
        ends = np.searchsorted(classes, np.arange(k + 1)).tolist()
        self.of_class = [*map(slice, ends[:-1], ends[1:])]

    def add(self, column: int, cells: Floats) -> None:
        self.cells[column], place = cells, self.places[column]
        self._terms[column].fill(column, self.cells, self.terms[place])
        self.ticks[place] = ticks_of(self.terms[place])


@dataclass(frozen=True, eq=False)
class Predictor:
    """A linear regression, and a tree that reads the regression's outputs and then its inputs.

    Attributes:
        inputs: the terms that it reads.
        slopes: (1 + classes, outputs, inputs + 1), with the intercepts last. The first serve all rows.
        classes: those that add slopes of their own.
        tree: finds a row's leaf.
    """

    inputs: Integers
    slopes: Floats
    classes: Integers
    tree: Tree

    @cached_property
    def _shared(self) -> Any:
        """The shared slopes as a sparse matrix on the terms up to the last input, which saves a copy of the inputs."""
        from scipy.sparse import csr_matrix

        dense = np.zeros((self.slopes.shape[1], self.inputs.max(initial=0) + 1))
        dense[:, self.inputs] = self.slopes[0, :, :-1]
        return csr_matrix(dense)

    def __call__(self, rows: Rows) -> tuple[Floats, Integers]:
        """Returns the (outputs, rows) predictions, and each row's leaf."""
        predictions = self._shared @ rows.terms[: self._shared.shape[1]] + self.slopes[0, :, -1:]
        for c, own in zip(self.classes, self.slopes[1:], strict=True):
            part = rows.of_class[c]
            predictions[:, part] += own[:, :-1] @ rows.terms[self.inputs, part] + own[:, -1:]
        leaves = self.tree.leaves([*ticks_of(predictions), *(rows.ticks[i] for i in self.inputs.tolist())])
        return predictions, leaves.astype(np.int64)


@dataclass(frozen=True, eq=False)
class States:
    """Draws a column's state from the (leaves, states) `chances` of the predictor's leaf."""

    predictor: Predictor
    chances: Floats

    @cached_property
    def _edges(self) -> Pieces:
        """Where each state starts. Leaf i owns the interval from 2i to 2i + 1, so one search serves all leaves."""
        ends = np.cumsum(self.chances, axis=1)
        shares = np.pad(ends[:, :-1] / ends[:, -1:], ((0, 0), (1, 0)))
        # A last state without any chance is moved past the interval, where no rounding can reach it.
        starts: Any = (np.where(shares < 1, shares, 1.5) + 2 * np.arange(len(shares))[:, None]).ravel()
        return Pieces(starts, starts, starts[1:])

    def draw(self, rows: Rows, uniforms: Floats) -> Integers:
        places = self._edges.locate(uniforms + 2 * self.predictor(rows)[1])[0]
        return np.asarray(places % self.chances.shape[1])


@dataclass(frozen=True, eq=False)
class Amounts:
    """Draws a number by way of its normal score.

    Attributes:
        predictor: of the score.
        residuals: (2, leaves), the mean and the standard deviation of the normal residual in each leaf.
        scores, values: the points between which the number is a linear function of its score.
    """

    predictor: Predictor
    residuals: Floats
    scores: Floats
    values: Floats

    def draw_scores(self, rows: Rows, uniforms: Floats) -> Floats:
        predictions, leaves = self.predictor(rows)
        noise = normal_quantile(uniforms + 2.0**-55)  # A uniform value of 0 would give an infinite one.
        return np.asarray(
            predictions[0] + self.residuals[0].take(leaves) + self.residuals[1].take(leaves) * noise
        )

    @cached_property
    def _pieces(self) -> Pieces:
        return Pieces(self.scores, self.values, self.values[1:])

    def draw(self, rows: Rows, uniforms: Floats) -> Floats:
        return self._pieces.at(*self._pieces.locate(self.draw_scores(rows, uniforms)))


@dataclass(frozen=True, eq=False)
class Bound:
    """A floor, or a ceiling, for a column: `offset` plus the sum of the earlier `columns` times their `weights`."""

    columns: Integers
    weights: Floats
    offset: float
    is_floor: bool

    def at(self, cells: Floats) -> Floats:
        """Returns the bound in each row, or NaN where a gap hides it."""
        return np.asarray(
            self.offset + sum(w * cells[j] for j, w in zip(self.columns, self.weights, strict=True))
        )

    def beyond(self, x: Floats, cells: Floats) -> Floats:
        """Returns what must be added to each x to bring it back to the bound, which is 0 on the right side."""
        return np.asarray((np.fmax if self.is_floor else np.fmin)(self.at(cells) - x, 0))


@dataclass(frozen=True, eq=False)
class Step:
    """Draws one column, or its rest if it has a relation to others.

    Attributes:
        column: its place in the table.
        values: what each state gives. NaN is a gap, infinity stands for an amount, and minus infinity for the code of
            the relation.
        states: None if there is only one.
        amounts: None if no state needs them.
        rivals: columns of 0 and 1 in which a 1 makes this column 0, as in a one-hot code.
        limits: the least and the largest number that may result.
        bounds: those that the earlier columns set.
    """

    column: int
    values: Floats
    states: States | None
    amounts: Amounts | None
    rivals: Integers
    limits: Floats
    bounds: tuple[Bound, ...] = ()

    @property
    def predictors(self) -> list[Predictor]:
        return [part.predictor for part in (self.states, self.amounts) if part]

    def draw(self, terms: Terms, rows: Rows, numbers: Floats, uniforms: Iterator[Floats]) -> None:
        """Adds the column to the rows. `numbers` are their cells with a number behind each gap, for sums to use."""
        n, own = numbers.shape[1], terms[self.column]
        x = self.values.take(self.states.draw(rows, next(uniforms)) if self.states else np.zeros(n, int))
        if not isinstance(own, NumberTerms):
            return rows.add(self.column, x)
        gaps, is_code = np.isnan(x), np.isneginf(x)
        other: Any = (
            self.amounts.draw(rows, next(uniforms))
            if self.amounts
            else np.nan_to_num(self.values[0], neginf=0)
        )
        x = np.where(np.isfinite(x), x, other) if self.states or not self.amounts else other
        if own.relation:
            x += own.relation.base(numbers)
        for rival in self.rivals:
            x[numbers[rival] == 1] = 0
        # A number is mirrored in a bound, so that none pile up there. It stops at one only where there is no room.
        for factor, bound in itertools.product((2, 1), self.bounds):
            x += factor * bound.beyond(x, rows.cells)
        numbers[self.column] = own.grid.nearest(x.clip(*self.limits))
        if own.relation and own.relation.code is not None:
            numbers[self.column, is_code] = own.relation.code
        return rows.add(self.column, np.where(gaps, np.nan, numbers[self.column]))


def classes_at(priors: Floats, uniforms: Floats) -> Integers:
    return np.cumsum(priors)[:-1].searchsorted(uniforms, "right")


@dataclass(frozen=True, eq=False)
class Features:
    """The `priors` of the class that is drawn first, and the `steps` in their order."""

    priors: Floats
    steps: tuple[Step, ...]

    @property
    def n_uniforms(self) -> int:
        return 1 + sum(len(step.predictors) for step in self.steps)

    def draw(self, terms: Terms, uniforms: Floats) -> tuple[Rows, Integers]:
        """Returns rows from (n_uniforms, rows) values in [0, 1), and the place among them of each row asked for."""
        classes = classes_at(self.priors, uniforms[0])
        order = np.argsort(classes.astype(np.min_scalar_type(len(self.priors))), kind="stable")
        rows, in_order = (
            Rows(terms, classes[order], len(self.priors)),
            (own.take(order) for own in uniforms[1:]),
        )
        numbers = np.empty_like(rows.cells)
        for step in self.steps:
            step.draw(terms, rows, numbers, in_order)
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return rows, places
