"""Scores of a model's decisions against the true posteriors p, gathered batch by batch.

Each is the expectation of the usual score over the label of a row, so the labels' own noise is gone. A prediction
of -1 is wrong for every class.
"""

from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.evaluation.metrics import ALPHA, Loss, Metric, bounded, divided, exactly, metric, one_row
from jaxwgks.evaluation.rows import Rows, Truth


def _of_prediction(values: Floats, predicted: Integers, otherwise: Any = 0.0) -> Floats:
    return np.where(predicted < 0, otherwise, values[np.arange(len(values)), predicted])


class Errors:
    def __init__(self, rows: Rows) -> None:
        self._loss, self._exact = Loss("error", rows.heaviest.max()), rows.bayes_error

    def add(self, truth: Truth, predicted: Integers) -> None:
        _, p, weights = truth
        # A sum over the other classes keeps the digits that 1 - p would lose.
        floor = p.sum(1, where=np.arange(p.shape[1]) != p.argmax(1)[:, None])
        self._loss.add(floor, p.max(1) - _of_prediction(p, predicted), weights)

    def results(self) -> dict[str, Metric]:
        """With an exact Bayes error, the error is that plus the excess, and has no other noise."""
        results = self._loss.results()
        if self._exact is None:
            return results
        excess = results["excess_error"]
        value, low, high = np.minimum(self._exact + np.array([excess.value, excess.low, excess.high]), 1)
        error = metric(value, excess.stderr, low, high)
        return results | {"error": error, "bayes_error": exactly(self._exact)}


def checked_cost(cost: Any, k: int) -> Floats:
    matrix = checks.numbers("cost", cost, copy=False)
    if matrix.shape != (k, k):
        raise ValueError(
            f"cost must have shape ({k}, {k}), a row for each true class and a column for each prediction; "
            f"got {matrix.shape}"
        )
    checks.require("cost", matrix, np.abs(matrix) < 1e100, "finite, and under 1e100 in size")
    return matrix


class Costs:
    """`matrix[c, j]` is the cost of predicting j for class c. No prediction costs as much as the worst."""

    def __init__(self, rows: Rows, matrix: Floats) -> None:
        self._matrix, self._loss = matrix, Loss("cost", rows.heaviest.max(), matrix.max(), matrix.min())

    def add(self, truth: Truth, predicted: Integers) -> None:
        risks = truth.p @ self._matrix
        floor = risks.min(1)
        self._loss.add(floor, _of_prediction(risks, predicted, risks.max(1)) - floor, truth.weights)

    def results(self) -> dict[str, Metric]:
        return self._loss.results()


class Labels:
    """How much of each class the rows hold. A row holds weight × p_c of class c, and `shares` are expected."""

    def __init__(self, rows: Rows, shares: Floats) -> None:
        self.n, self.mass, self.squares = 0, np.zeros(len(shares)), np.zeros(len(shares))
        self.heaviest = rows.heaviest.copy()
        self.evening = divided(1 / len(shares), shares)  # the factors that give all classes the same mass
        self.has_priors = rows.priors is not None and self.evening.all()

    def add(self, truth: Truth) -> Floats:
        """Returns what each row holds of each class."""
        held = truth.weights[:, None] * truth.p
        self.n += len(held)
        self.mass += held.sum(0)
        self.squares += np.einsum("ij,ij->j", held, held)
        self.heaviest = np.maximum(self.heaviest, held.max(0))  # label noise moves weight between classes
        return held

    @property
    def steps(self) -> Floats:
        return one_row(self.heaviest, self.mass)


class ClassErrors:
    """Of one rule, for each class and as their mean. `labels` must have each batch first."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._caught = np.zeros((2, len(labels.mass)))  # the sum and the sum of squares
        self._evened = np.zeros((2, 2))  # the same over all classes, evened: of the missed, and of the caught
        self._residual_squares = 0.0

    def add(self, held: Floats, predicted: Integers) -> None:
        evening, caught, classes = self._labels.evening, _of_prediction(held, predicted), predicted.clip(0)
        self._caught += [np.bincount(classes, terms, len(evening)) for terms in (caught, caught * caught)]
        evened = caught * evening[classes]
        parts = np.array([held @ evening - evened, evened])
        self._evened += np.column_stack([parts.sum(1), (parts * parts).sum(1)])
        # The delta method for a mean of ratios, around the ratios so far.
        self._residual_squares += ((held @ (evening * (1 - self._ratios())) - evened) ** 2).sum()

    def _ratios(self) -> Floats:
        """Over the mass seen and not the prior: then a class that is never predicted has an error of just 1."""
        return (1 - divided(self._caught[0], self._labels.mass, 0.5)).clip(0, 1)

    def each(self) -> Metric:
        labels, ratios = self._labels, self._ratios()
        missed = np.maximum(labels.squares - self._caught[1], 0)
        variance = divided((1 - ratios) ** 2 * missed + ratios**2 * self._caught[1], labels.mass**2)
        return bounded(ratios, variance, labels.steps, labels.n)

    def mean(self) -> Metric:
        labels, value, n = self._labels, self._ratios().mean(), self._labels.n
        if not labels.has_priors:
            step, bias = max(labels.steps.max() / len(labels.steps), 1 / n), labels.steps.mean()
            found = bounded(value, self._residual_squares / n**2, step, n)
            # A ratio is biased by up to one row's worth, and the mean over classes does not shrink that.
            return metric(value, found.stderr, max(found.low - bias, 0), min(found.high + bias, 1))
        # With known priors the missed and the caught are plain means that add up to 1. The smaller is better known.
        step = (labels.heaviest * labels.evening).max() / n
        missed, caught = (
            bounded(total / n, max(squares - total * total / n, 0) / n**2, step, n, ALPHA / 2)
            if step < 1
            else metric(0.5, 0.5, 0, 1)
            for total, squares in self._evened
        )
        stderr = min(max(self._residual_squares**0.5 / n, step), 0.5)
        return metric(value, stderr, max(missed.low, 1 - caught.high), min(missed.high, 1 - caught.low))
