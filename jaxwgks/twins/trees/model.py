"""All that a twin with trees stores of its table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.model import TableModel
from jaxwgks.twins.trees.features import Features
from jaxwgks.twins.trees.terms import NumberTerms, Terms, columns_behind, read_terms, standardised_numbers
from jaxwgks.twins.trees.tree import Ticks, Tree, ticks_of


@dataclass(frozen=True, eq=False)
class Booster:
    """A sum of `trees`. `values` is (trees, leaves, k), or has only the second class's if there are two."""

    trees: tuple[Tree, ...]
    values: Floats

    def __call__(self, ticks: Ticks) -> Floats:
        total = np.zeros((ticks.shape[1], self.values.shape[2]))
        for tree, values in zip(self.trees, self.values, strict=True):
            total += values.take(tree.leaves(ticks), axis=0)
        return total.T


@dataclass(frozen=True, eq=False)
class Scores:
    """The evidence for each class, log p(c | x) - log p(c), up to a term that all classes share.

    Attributes:
        described: the classes that have enough rows to be described. The features say nothing about the others.
        priors: of the described classes, among themselves.
        slopes: (2, described, terms): on the terms, and on the standardised numbers behind those that have one.
        intercepts: (described,).
        booster: adds to the last classes.
    """

    described: Integers
    priors: Floats
    slopes: Floats
    intercepts: Floats
    booster: Booster

    def scaled(self, factor: float) -> "Scores":
        booster = replace(self.booster, values=factor * self.booster.values)
        return replace(
            self, slopes=factor * self.slopes, intercepts=factor * self.intercepts, booster=booster
        )

    def terms_read(self) -> Integers:
        in_trees = [tree.inputs for tree in self.booster.trees]
        return np.concatenate([np.flatnonzero(self.slopes.any((0, 1))), *in_trees])

    def __call__(self, terms: Floats, ticks: Ticks, numbers: Iterator[tuple[int, Floats]], k: int) -> Floats:
        """Returns the (k, rows) scores. `numbers` are those of `standardised_numbers`."""
        own = self.slopes[0] @ terms + self.intercepts[:, None]
        for place, x in numbers if self.slopes[1].any() else ():
            own += self.slopes[1, :, place, None] * x
        own[-self.booster.values.shape[2] :] += self.booster(ticks)
        if len(own) == k:
            return np.asarray(own)
        scores = np.zeros((k, terms.shape[1]))
        if own.any():  # A score of 0 then stands for the mixture of the described classes.
            scores[self.described] = own - np.logaddexp.reduce(own + np.log(self.priors)[:, None])
        return scores


@dataclass(frozen=True, eq=False)
class TreeModel(TableModel):
    n_classes: int
    terms: Terms
    features: Features
    evidence: Scores

    @property
    def k(self) -> int:
        return self.n_classes

    @property
    def n_uniforms(self) -> int:
        return self.features.n_uniforms

    def draw(self, uniforms: Floats) -> tuple[Floats, Floats]:
        rows, places = self.features.draw(self.terms, uniforms)
        own, numbers = slice(rows.class_terms[0]), standardised_numbers(self.terms, rows.cells)
        scores = self.evidence(rows.terms[own], rows.ticks[own], numbers, self.k)
        return rows.cells.take(places, axis=1), scores.take(places, axis=1)

    def scores(self, cells: Floats) -> Floats:
        terms = read_terms(self.terms, cells)
        return self.evidence(terms, ticks_of(terms), standardised_numbers(self.terms, cells), self.k)

    def columns_scored(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.terms)), columns_behind(self.terms, self.evidence.terms_read()))

    def links(self) -> list[tuple[int, int]]:
        """Columns that read the class that is drawn first depend on each other through it."""
        links, first_class_term = [], sum(own.width for own in self.terms)
        with_class: list[int] = []
        for step in self.features.steps:
            own = self.terms[step.column]
            used = np.concatenate([np.zeros(0, int), *(each.inputs for each in step.predictors)])
            sources = columns_behind(self.terms, used) + step.rivals.tolist()
            sources += [j for bound in step.bounds for j in bound.columns.tolist()]
            if isinstance(own, NumberTerms) and own.relation:
                sources += own.relation.parents.tolist()
            if (used >= first_class_term).any():
                sources += with_class[-1:]
                with_class.append(step.column)
            links += [(step.column, source) for source in sources]
        return links
