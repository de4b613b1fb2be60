"""The held-out rows by which either model is judged. Both get the same ones, so they can be compared row by row."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Integers
from jaxwgks.twins.rows import places_in_class

_FOLDS = 5  # Each fit then sees most of the rows, and a class of five has a row in every fold.
_ENOUGH_HELD_OUT = 4000  # This many real rows give an error to 0.008 or better, so further folds are skipped.
_MOST_ROWS = 100_000  # More rows would cost time and memory, and barely move a Bayes error.


class Folds(NamedTuple):
    """A split for cross-validation, even within each class.

    Attributes:
        rows: those that take part, in their order.
        labels: of those rows.
        held_out: for each fold, which of those rows it holds out.
    """

    rows: Integers
    labels: Integers
    held_out: list[Any]

    @classmethod
    def of(cls, labels: Integers) -> "Folds":
        """Splits rows that are in random order. Every class must have at least five."""
        places, quota = places_in_class(labels), np.bincount(labels) * (_MOST_ROWS / len(labels))
        rows = np.flatnonzero(places < np.maximum(quota, _FOLDS)[labels])
        count = min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(rows)))
        return cls(rows, labels[rows], [places[rows] % _FOLDS == fold for fold in range(count)])

    @property
    def truth(self) -> Integers:
        """The labels of each fold's held-out rows in turn."""
        return np.concatenate([self.labels[fold] for fold in self.held_out])
