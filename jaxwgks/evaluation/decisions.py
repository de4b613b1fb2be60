"""Scores of a model's decisions against the true posteriors p, gathered batch by batch.

Each is the expectation of the usual score over the label of a row, so the labels' own noise is gone. A prediction
of -1 is wrong for every class.
"""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.evaluation.metrics import ALPHA, Loss, Metric, bounded, divided, exactly, max_influence, metric
from jaxwgks.evaluation.rows import ScoredRows, Truth


def _of_prediction(values: Floats, predicted: Integers, otherwise: Any = 0.0) -> Floats:
    """Picks each row's value for its predicted class from (n, k) values, or `otherwise` for a prediction of -1."""
    return np.where(predicted < 0, otherwise, values[np.arange(len(values)), predicted])


class Errors:
    """Accumulates the error, the Bayes error and the excess error."""

    def __init__(self, rows: ScoredRows) -> None:
        self._loss, self._exact = Loss("error", rows.max_weight.max()), rows.bayes_error

    def add(self, truth: Truth, predicted: Integers) -> None:
        _, p, weights = truth
        # A sum over the other classes keeps the digits that 1 - p would lose.
        floor = p.sum(1, where=np.arange(p.shape[1]) != p.argmax(1)[:, None])
        self._loss.add(floor, p.max(1) - _of_prediction(p, predicted), weights)

    def results(self) -> dict[str, Metric]:
        """Returns the three metrics. An exact Bayes error leaves the error only the noise of the excess."""
        results = self._loss.results()
        if self._exact is None:
            return results
        excess = results["excess_error"]
        value, low, high = np.minimum(self._exact + np.array([excess.value, excess.low, excess.high]), 1)
        error = metric(value, excess.stderr, low, high)
        return results | {"error": error, "bayes_error": exactly(self._exact)}


class Costs:
    """Accumulates the expected costs. `matrix[c, j]` is the cost of predicting j for class c.

    A prediction of -1 costs as much as the worst prediction.
    """

    def __init__(self, rows: ScoredRows, matrix: Floats) -> None:
        self._matrix, self._loss = matrix, Loss("cost", rows.max_weight.max(), matrix.max(), matrix.min())

    def add(self, truth: Truth, predicted: Integers) -> None:
        risks = truth.p @ self._matrix
        floor = risks.min(1)
        self._loss.add(floor, _of_prediction(risks, predicted, risks.max(1)) - floor, truth.weights)

    def results(self) -> dict[str, Metric]:
        return self._loss.results()


class ClassMass:
    """Accumulates each class's mass, of which a row has weight × p_c. `shares` are the expected proportions."""

    def __init__(self, rows: ScoredRows, shares: Floats) -> None:
        self.n, self.mass, self.squares = 0, np.zeros(len(shares)), np.zeros(len(shares))
        self.max_weight = rows.max_weight.copy()
        self.balancing = divided(1 / len(shares), shares)  # These factors give all classes the same mass.
        self.has_priors = rows.priors is not None and self.balancing.all()

    def add(self, truth: Truth) -> Floats:
        """Adds a batch, and returns the (n, k) mass of each class in each row."""
        row_mass = truth.weights[:, None] * truth.p
        self.n += len(row_mass)
        self.mass += row_mass.sum(0)
        self.squares += np.einsum("ij,ij->j", row_mass, row_mass)
        # Label noise moves weight between classes.
        self.max_weight = np.maximum(self.max_weight, row_mass.max(0))
        return row_mass

    @property
    def max_influence(self) -> Floats:
        """The most that one row can move each class's error."""
        return max_influence(self.max_weight, self.mass)


class ClassErrors:
    """Accumulates one rule's error within each class. Each batch must be added to `class_mass` first."""

    def __init__(self, class_mass: ClassMass) -> None:
        self._class_mass = class_mass
        # These sum the mass that is classified correctly, and its square, for each class.
        self._correct, self._correct_squares = np.zeros((2, len(class_mass.mass)))
        # These sum the wrong and the correct mass over all classes, weighted as if the classes were equally common.
        self._balanced_sums, self._balanced_squares = np.zeros((2, 2))
        self._residual_squares = 0.0

    def add(self, row_mass: Floats, predicted: Integers) -> None:
        balancing, classes = self._class_mass.balancing, predicted.clip(0)
        correct = _of_prediction(row_mass, predicted)
        self._correct += np.bincount(classes, correct, len(balancing))
        self._correct_squares += np.bincount(classes, correct * correct, len(balancing))
        balanced = correct * balancing[classes]
        parts = np.array([row_mass @ balancing - balanced, balanced])
        self._balanced_sums += parts.sum(1)
        self._balanced_squares += (parts * parts).sum(1)
        # This is the delta method for a mean of ratios, expanded around the ratios so far.
        self._residual_squares += ((row_mass @ (balancing * (1 - self._ratios())) - balanced) ** 2).sum()

    def _ratios(self) -> Floats:
        """Returns each class's error so far. Dividing by the mass seen gives a class that is never predicted
        exactly 1.
        """
        return (1 - divided(self._correct, self._class_mass.mass, 0.5)).clip(0, 1)

    def each(self) -> Metric:
        """Returns the error of each class."""
        class_mass, ratios = self._class_mass, self._ratios()
        wrong = np.maximum(class_mass.squares - self._correct_squares, 0)
        variance = divided((1 - ratios) ** 2 * wrong + ratios**2 * self._correct_squares, class_mass.mass**2)
        return bounded(ratios, variance, class_mass.max_influence, class_mass.n)

    def mean(self) -> Metric:
        """Returns the balanced error, which is the mean of the class errors."""
        class_mass, value, n = self._class_mass, self._ratios().mean(), self._class_mass.n
        if not class_mass.has_priors:
            influence = class_mass.max_influence
            step, bias = max(influence.max() / len(influence), 1 / n), influence.mean()
            found = bounded(value, self._residual_squares / n**2, step, n)
            # A ratio is biased by up to one row's worth, and the mean over classes does not shrink that.
            return metric(value, found.stderr, max(found.low - bias, 0), min(found.high + bias, 1))
        # With known priors the wrong and the correct share are plain means that sum to 1, so both bound the error.
        step = (class_mass.max_weight * class_mass.balancing).max() / n
        wrong, correct = (
            bounded(total / n, max(squares - total * total / n, 0) / n**2, step, n, ALPHA / 2)
            if step < 1
            else metric(0.5, 0.5, 0, 1)
            for total, squares in zip(self._balanced_sums, self._balanced_squares, strict=True)
        )
        stderr = min(max(self._residual_squares**0.5 / n, step), 0.5)
        return metric(value, stderr, max(wrong.low, 1 - correct.high), min(wrong.high, 1 - correct.low))
