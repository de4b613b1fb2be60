"""The area under the ROC curve, for rows that each hold some of both classes."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.evaluation.metrics import Metric, bounded, divided


class Ranking:
    """Rows are compared within blocks of about `block`, which bounds the memory. Ties count half."""

    def __init__(self, block: int) -> None:
        self._block = block
        self._waiting: list[tuple[Floats, Floats]] = []
        self._n, self._total, self._squares = 0, 0.0, 0.0

    def add(self, scores: Floats, held: Floats) -> None:
        """Higher `scores` (n,) speak for class 1, and `held` (n, 2) is each row's mass of each class."""
        self._waiting.append((scores, held))
        if len(self._waiting) * len(self._waiting[0][0]) >= self._block:
            self._close_block()

    def _close_block(self) -> None:
        scores, held = map(np.concatenate, zip(*self._waiting, strict=True))
        self._waiting = []
        shares, level = divided(held, held.sum(0)).T, np.unique(scores, return_inverse=True)[1]
        negatives, positives = (np.bincount(level, share) for share in shares)
        beaten, beating = negatives.cumsum() - negatives / 2, 1 - positives.cumsum() + positives / 2
        area = positives @ beaten if shares.any(1).all() else 0.5
        influence = shares[1] * (beaten[level] - area) + shares[0] * (beating[level] - area)  # DeLong's
        self._n += len(scores)
        self._total += len(scores) * area
        self._squares += len(scores) ** 2 * (influence @ influence)

    def result(self, step: float) -> Metric:
        """`step` is the largest share of a class that one row can hold."""
        if self._waiting:
            self._close_block()
        return bounded(self._total / self._n, self._squares / self._n**2, step, self._n)
