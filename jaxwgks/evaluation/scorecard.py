"""Hands each batch to every score that applies to it."""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.evaluation.decisions import ClassErrors, ClassMass, Costs, Errors
from jaxwgks.evaluation.predictors import Prediction
from jaxwgks.evaluation.probabilities import Probabilities
from jaxwgks.evaluation.ranking import Ranking
from jaxwgks.evaluation.rows import DrawnRows, ScoredRows, Truth

_RANKED_AT_ONCE = 2**20  # The AUC sorts this many rows at a time, which bounds its memory.


class Scorecard:
    """All the scores of one evaluation. `shares` holds each delivered label's share of the population."""

    def __init__(self, rows: ScoredRows, shares: Floats, cost: Floats | None, clip: float | None) -> None:
        self._decisions: list[Errors | Costs] = [Errors(rows), *([] if cost is None else [Costs(rows, cost)])]
        self._class_mass = ClassMass(rows, shares)
        self._classes, self._best_classes = ClassErrors(self._class_mass), ClassErrors(self._class_mass)
        self._probabilities, self._has_probabilities = Probabilities(rows, clip), False
        # The caller's rows may be sorted, so that a block of them would not stand for the rest.
        self._block = _RANKED_AT_ONCE if isinstance(rows, DrawnRows) else rows.n
        self._rankings: dict[str, Ranking] = {}

    def add(self, truth: Truth, prediction: Prediction) -> None:
        predicted, given, columns, margins = prediction
        for score in self._decisions:
            score.add(truth, predicted)
        row_mass = self._class_mass.add(truth)
        self._classes.add(row_mass, predicted)
        self._best_classes.add(row_mass, (truth.p * self._class_mass.balancing).argmax(1))
        q = None
        if given is not None and columns is not None:
            q, self._has_probabilities = self._probabilities.add(truth, given, columns), True
        if row_mass.shape[1] > 2:
            return
        if q is not None:
            with np.errstate(divide="ignore"):
                margins = np.log(q[:, 1]) - np.log(q[:, 0])  # Log odds keep the digits of the smaller one.
        for name, scores in (("auc", margins), ("bayes_auc", truth.log_p[:, 1] - truth.log_p[:, 0])):
            if scores is not None:
                self._rankings.setdefault(name, Ranking(self._block)).add(scores, row_mass)

    def results(self) -> dict[str, Any]:
        """Returns the fields of an `Evaluation`."""
        fields: dict[str, Any] = {
            "class_errors": self._classes.each(),
            "balanced_error": self._classes.mean(),
            "bayes_balanced_error": self._best_classes.mean(),
            **{
                name: ranking.result(self._class_mass.max_influence.max())
                for name, ranking in self._rankings.items()
            },
        }
        for score in self._decisions:
            fields |= score.results()
        return fields | (self._probabilities.results() if self._has_probabilities else {})
