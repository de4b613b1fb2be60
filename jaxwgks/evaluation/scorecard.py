"""Hands each batch to every score that applies to it."""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.evaluation.decisions import ClassErrors, Costs, Errors, Labels
from jaxwgks.evaluation.predictors import Prediction
from jaxwgks.evaluation.probabilities import Probabilities
from jaxwgks.evaluation.ranking import Ranking
from jaxwgks.evaluation.rows import DrawnRows, Rows, Truth

_RANKED_AT_ONCE = 2**20


class Scorecard:
    """`shares` are those of the labels as delivered."""

    def __init__(self, rows: Rows, shares: Floats, cost: Floats | None, clip: float | None) -> None:
        self._decisions: list[Errors | Costs] = [Errors(rows), *([] if cost is None else [Costs(rows, cost)])]
        self._labels = Labels(rows, shares)
        self._classes, self._best_classes = ClassErrors(self._labels), ClassErrors(self._labels)
        self._probabilities, self._has_probabilities = Probabilities(rows, clip), False
        # The caller's rows may be sorted, so that a block of them would not stand for the rest.
        self._block = _RANKED_AT_ONCE if isinstance(rows, DrawnRows) else rows.n
        self._rankings: dict[str, Ranking] = {}

    def add(self, truth: Truth, prediction: Prediction) -> None:
        predicted, given, columns, margins = prediction
        for score in self._decisions:
            score.add(truth, predicted)
        held = self._labels.add(truth)
        self._classes.add(held, predicted)
        self._best_classes.add(held, (truth.p * self._labels.evening).argmax(1))
        q = None
        if given is not None and columns is not None:
            q, self._has_probabilities = self._probabilities.add(truth, given, columns), True
        if held.shape[1] > 2:
            return
        if q is not None:
            with np.errstate(divide="ignore"):
                margins = np.log(q[:, 1]) - np.log(q[:, 0])  # the smaller of the two has the digits
        for name, scores in (("auc", margins), ("bayes_auc", truth.log_p[:, 1] - truth.log_p[:, 0])):
            if scores is not None:
                self._rankings.setdefault(name, Ranking(self._block)).add(scores, held)

    def results(self) -> dict[str, Any]:
        """The fields of an `Evaluation`."""
        fields: dict[str, Any] = {
            "class_errors": self._classes.each(),
            "balanced_error": self._classes.mean(),
            "bayes_balanced_error": self._best_classes.mean(),
            **{name: ranking.result(self._labels.steps.max()) for name, ranking in self._rankings.items()},
        }
        for score in self._decisions:
            fields |= score.results()
        return fields | (self._probabilities.results() if self._has_probabilities else {})
