"""Reads a clustering as a classification."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.evaluation import predictors
from jaxwgks.evaluation.predictors import Prediction, Predictor
from jaxwgks.evaluation.rows import ScoredRows


def matched(
    predictor: Predictor, rows: ScoredRows, advance: Callable[[int], Any]
) -> tuple[Iterator[tuple[Floats, Prediction]], dict[Any, int]]:
    """Finds the assignment of clusters to classes with the least error, and returns the batches and the
    assignment.

    All the rows go in one call, since a function that clusters its input names its clusters anew in each.
    """
    from scipy.optimize import linear_sum_assignment

    k, remedy = rows.problem.k, "score fewer rows"
    width = 2 * rows.problem.n_features + 4 + 2 * k * predictor.has_probabilities
    checks.fits_memory(f"matching labels on {rows.n:,} rows", 8 * rows.n * width, remedy)
    X = rows.whole()
    output = predictor.ask(X)
    clusters, of_row, of_column = predictors.as_clusters(output)
    checks.fits_memory(
        f"matching {len(clusters):,} clusters to {k:,} classes", 24 * len(clusters) * k, remedy
    )
    mass = np.zeros((len(clusters), k))
    for part in rows.parts():
        truth = rows.truth(X[part])
        np.add.at(mass, of_row[part], truth.weights[:, None] * truth.p)
        advance(len(truth.p))
    chosen, classes = linear_sum_assignment(mass, maximize=True)
    class_of = np.full(len(clusters), -1)
    class_of[chosen] = classes
    # Probabilities for a cluster without a class are no distribution over the classes.
    q = output.probabilities if (class_of[of_column] >= 0).all() else None
    whole = Prediction(class_of[of_row], q, class_of[of_column])
    batches = ((X[part], whole.of_rows(part)) for part in rows.parts())
    return batches, dict(zip(clusters[chosen].tolist(), classes.tolist(), strict=True))
