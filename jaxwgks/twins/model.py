"""What the source of a twin needs of a fitted table: rows of p(x), and scores for p(y | x).

The two are modelled apart, so the posterior is exact for any kind of column, and a poor p(x) cannot invent signal.
"""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats


class TableModel(ABC):
    """It works on (columns, rows) arrays of cells, which `twins.columns` describes."""

    @property
    @abstractmethod
    def k(self) -> int: ...

    @property
    @abstractmethod
    def n_uniforms(self) -> int:
        """How many random values a row takes."""

    @abstractmethod
    def draw(self, uniforms: Floats) -> tuple[Floats, Floats]:
        """Returns rows of p(x) and their scores, from (n_uniforms, rows) values in [0, 1)."""

    @abstractmethod
    def scores(self, cells: Floats) -> Floats:
        """Returns the (k, rows) scores. The posterior is softmax(λ·score + intercepts)."""

    @abstractmethod
    def columns_scored(self) -> NDArray[np.bool_]:
        """Tells for each column whether it has any part in the scores."""

    @abstractmethod
    def links(self) -> list[tuple[int, int]]:
        """Returns pairs of a column and one that it is drawn from, in the order of drawing."""


def log_softmax(logits: Floats) -> Floats:
    """Normalises (k, rows) logits."""
    shifted = logits - logits.max(0)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(0)))
