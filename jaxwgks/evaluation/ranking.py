"""The area under the ROC curve, for rows that each hold some of both classes."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.evaluation.metrics import Metric, bounded, divided


class Ranking:
    """Accumulates the AUC. Rows are compared within blocks of about `block`, and ties count half."""

    def __init__(self, block: int) -> None:
        self._block = block
        self._waiting: list[tuple[Floats, Floats]] = []
        self._n, self._total, self._squares = 0, 0.0, 0.0

    def add(self, scores: Floats, row_mass: Floats) -> None:
        """Adds a batch. Higher (n,) `scores` speak for class 1, and `row_mass` is each row's (n, 2) mass of each
        class.
        """
        self._waiting.append((scores, row_mass))
        if len(self._waiting) * len(self._waiting[0][0]) >= self._block:
            self._close_block()

    def _close_block(self) -> None:
        scores, row_mass = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting = []
        shares, level = divided(row_mass, row_mass.sum(0)).T, np.unique(scores, return_inverse=True)[1]
        negatives, positives = (np.bincount(level, share) for share in shares)
        negatives_below, positives_above = (
            negatives.cumsum() - negatives / 2,
            1 - positives.cumsum() + positives / 2,
        )
        area = positives @ negatives_below if shares.any(1).all() else 0.5
        # Each row's influence on the area gives DeLong's variance.
        influence = shares[1] * (negatives_below[level] - area) + shares[0] * (positives_above[level] - area)
        self._n += len(scores)
        self._total += len(scores) * area
        self._squares += len(scores) ** 2 * (influence @ influence)

    def result(self, step: float) -> Metric:
        """Returns the AUC. `step` is the largest share of a class that one row can hold."""
        if self._waiting:
            self._close_block()
        return bounded(self._total / self._n, self._squares / self._n**2, step, self._n)
