"""Boosted trees for p(y | x). One tree serves all the classes, which keeps many classes cheap to fit and to draw."""

import math
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.twins.disclosure import LEAST_ROWS
from jaxwgks.twins.model import log_softmax
from jaxwgks.twins.trees.growing import grown
from jaxwgks.twins.trees.model import Booster
from jaxwgks.twins.trees.tree import Ticks, Tree

_MOST_ROUNDS, _RATE = 100, 0.2  # Twice the usual step does the work of twice the rounds.
_PATIENCE = 6  # Boosting ends once this many rounds have not lowered the held-out loss.
_LEAVES = 16
_ROWS_A_LEAF = 2 * LEAST_ROWS
_LEAF_PENALTY = 1.0  # Without it the leaves of a rare class diverge.
# A tree is grown on this share of the rows at most, and each split tries inputs that hold about this many cells.
_ROW_SHARE, _MOST_ROWS, _MOST_CELLS = 0.8, 5000, 25_000


class _Run:
    """Boosts on some of the rows, and keeps the logits of all of them."""

    def __init__(self, ticks: Ticks, labels: Integers, priors: Floats, rows: Integers, seed: int) -> None:
        self._ticks, self._rows, self._random = ticks, rows, np.random.RandomState(seed)
        self.logits = np.repeat(np.log(priors)[:, None], len(labels), axis=1)
        self._moved = slice(1 if len(priors) == 2 else 0, None)  # Two classes need only one score.
        self._outcomes = (labels[rows] == np.arange(len(priors))[:, None])[self._moved]

    def advance(self) -> tuple[Tree, Floats]:
        """Adds a tree with Newton's step in each leaf, and returns it with its (leaves, classes) values."""
        n, p = len(self._rows), np.exp(log_softmax(self.logits.take(self._rows, axis=1)))[self._moved]
        residuals = self._outcomes - p
        some = self._random.permutation(n)[: min(math.ceil(_ROW_SHARE * n), _MOST_ROWS)]
        tried = max(_MOST_CELLS // len(some), math.isqrt(len(self._ticks)))
        tree = grown(
            self._ticks.take(self._rows[some], axis=1),
            residuals[:, some],
            self._random,
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=min(_ROWS_A_LEAF, max(LEAST_ROWS, n // 20)),
            max_features=min(tried, len(self._ticks)),
        )
        leaves = tree.leaves(self._ticks).astype(np.int64)
        slopes, curvatures = (
            np.array([np.bincount(leaves[self._rows], own, _LEAVES) for own in each])
            for each in (residuals, p * (1 - p))
        )
        # The step is bounded, since a class that is nearly ruled out has next to no curvature.
        values = (_RATE * slopes / (curvatures + _LEAF_PENALTY)).clip(-1, 1)
        self.logits[self._moved] += values.take(leaves, axis=1)
        return tree, values.T


def held_out_logits(
    ticks: Ticks, labels: Integers, priors: Floats, folds: list[Any], seed: int
) -> tuple[int, Floats]:
    """Returns the best number of rounds, and after those the (k, rows) logits of each fold's rows in turn."""
    runs = [_Run(ticks, labels, priors, np.flatnonzero(~fold), seed) for fold in folds]
    truth = np.concatenate([labels[fold] for fold in folds])
    least, best = math.inf, (0, np.zeros(0))
    for rounds in range(_MOST_ROUNDS + 1):
        logits = np.hstack([run.logits[:, fold] for run, fold in zip(runs, folds, strict=True)])
        if (loss := -log_softmax(logits)[truth, np.arange(len(truth))].mean()) < least:
            least, best = loss, (rounds, logits)
        if rounds in (best[0] + _PATIENCE, _MOST_ROUNDS):
            break
        for run in runs:
            run.advance()
    return best


def fit_booster(
    ticks: Ticks, labels: Integers, priors: Floats, rounds: int, weight: float, seed: int
) -> Booster:
    """Returns `weight` times what this many rounds on all the rows add to the log priors."""
    run = _Run(ticks, labels, priors, np.arange(len(labels)), seed)
    found = [run.advance() for _ in range(rounds if weight else 0)]
    values = np.reshape(
        [own for _, own in found], (len(found), _LEAVES, 1 if len(priors) == 2 else len(priors))
    )
    return Booster(tuple(tree for tree, _ in found), weight * values)
