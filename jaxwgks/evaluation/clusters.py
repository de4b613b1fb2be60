"""Reads a clustering as a classification."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.evaluation import predictors
from jaxwgks.evaluation.predictors import Prediction, Predictor
from jaxwgks.evaluation.rows import ScoredRows


class Matched(NamedTuple):
    """A clustering of all the rows, read as classes.

    Attributes:
        best: under the assignment with the least error on these rows. Where several are almost equally good,
            that one is best by luck, and its error is too low.
        assignment: the class that it gives to each cluster that has one.
        held_out: with each half of the rows under the other half's assignment, whose error can only be too high.
            It is None where the halves agree.
    """

    best: Prediction
    assignment: dict[Any, int]
    held_out: Prediction | None


def _assigned(mass: Floats) -> Integers:
    """Returns each cluster's class, or -1, given the (clusters, k) mass of each class in each."""
    from scipy.optimize import linear_sum_assignment

    chosen, classes = linear_sum_assignment(mass, maximize=True)
    class_of = np.full(len(mass), -1)
    class_of[chosen] = classes
    return class_of


def matched(predictor: Predictor, rows: ScoredRows, advance: Callable[[int], Any]) -> Matched:
    """Finds the one-to-one assignment of clusters to classes with the least error.

    All the rows go in one call, since a function that clusters its input names its clusters anew in each.
    """
    k, remedy = rows.problem.k, "score fewer rows"
    width = 2 * rows.problem.n_features + 4 + 2 * k * predictor.has_probabilities
    checks.fits_memory(f"matching labels on {rows.n:,} rows", 8 * rows.n * width, remedy)
    X = rows.whole()
    output = predictor.ask(X)
    clusters, of_row, of_column = predictors.as_clusters(output)
    checks.fits_memory(
        f"matching {len(clusters):,} clusters to {k:,} classes", 48 * len(clusters) * k, remedy
    )
    mass, half = np.zeros((2, len(clusters), k)), np.arange(rows.n) % 2
    for part in rows.parts():
        truth = rows.truth(X[part])
        np.add.at(mass, (half[part], of_row[part]), truth.weights[:, None] * truth.p)
        advance(len(truth.p))
    class_of, by_half = _assigned(mass.sum(0)), np.array([_assigned(each) for each in mass])
    # Probabilities for a cluster without a class are no distribution over the classes.
    q = output.probabilities if (class_of[of_column] >= 0).all() else None
    return Matched(
        Prediction(class_of[of_row], q, class_of[of_column]),
        dict(zip(clusters[class_of >= 0].tolist(), class_of[class_of >= 0].tolist(), strict=True)),
        None if (by_half == class_of).all() else Prediction(by_half[1 - half, of_row], None, None),
    )
