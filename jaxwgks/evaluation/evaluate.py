"""How far a classifier is from the best possible one."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.data.problem import Problem
from jaxwgks.data.rows import Draw, rebatched
from jaxwgks.evaluation import predictors
from jaxwgks.evaluation.metrics import Metric
from jaxwgks.evaluation.scores import ErrorScores, ProbabilityScores, Reliability

_BATCH_VALUES, _LEAST_BATCH = 2**20, 64
_FEW_ROWS = 10


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's scores beside the best possible. Each metric has `value`, `stderr`, `low` and `high`."""

    error: Metric
    bayes_error: Metric
    excess_error: Metric
    class_errors: Metric  # arrays of k
    balanced_error: Metric  # their mean
    n_samples: int
    matching: dict[Any, int] | None = None  # with match_labels: the class of each cluster that has one
    # The rest are None for a model without probabilities.
    log_loss: Metric | None = None  # in nats
    bayes_log_loss: Metric | None = None
    excess_log_loss: Metric | None = None  # the mean Kullback-Leibler divergence
    brier: Metric | None = None  # summed over the classes, so from 0 to 2
    bayes_brier: Metric | None = None
    excess_brier: Metric | None = None
    posterior_distance: Metric | None = None  # the mean total variation distance to the true posteriors
    reliability: Reliability | None = None

    def __repr__(self) -> str:
        return f"Evaluation(error={self.error}, excess_error={self.excess_error}, n_samples={self.n_samples})"


class _Batch(NamedTuple):
    X: Floats
    predicted: Integers  # classes, or -1 for none
    probabilities: NDArray[Any] | None
    columns: Integers | None  # the class of each column of the probabilities


def _classified(model: Any, problem: Problem, draw: Draw, size: int) -> Iterator[_Batch]:
    for (X,) in rebatched((tile[:1] for tile in draw.tiles()), size, draw.n):
        answer = predictors.ask(model, X)
        predicted, q = predictors.as_classes(answer.labels, problem.k), answer.probabilities
        yield _Batch(
            X, predicted, q, None if q is None else predictors.column_classes(answer, q.shape[1], problem.k)
        )


def _clustered(model: Any, problem: Problem, draw: Draw, size: int) -> tuple[list[_Batch], dict[Any, int]]:
    """All the rows go in one call, since a function that clusters its input names its clusters anew in each."""
    from scipy.optimize import linear_sum_assignment

    k, remedy = problem.k, "lower n_samples"
    width = 2 * problem.n_features + 4 + 2 * k * hasattr(model, "predict_proba")
    checks.fits_memory(f"matching labels on {draw.n:,} rows", 8 * draw.n * width, remedy)
    X = np.empty((draw.n, problem.n_features))
    draw.fill(X)
    answer = predictors.ask(model, X)
    clusters, of_row, of_column = predictors.as_clusters(answer)
    checks.fits_memory(
        f"matching {len(clusters):,} clusters to {k:,} classes", 24 * len(clusters) * k, remedy
    )
    parts = [slice(first, first + size) for first in range(0, draw.n, size)]
    mass = np.zeros((len(clusters), k))
    for part in parts:
        np.add.at(mass, of_row[part], problem.posterior(X[part]))
    matched, classes = linear_sum_assignment(mass, maximize=True)
    class_of = np.full(len(clusters), -1)
    class_of[matched] = classes
    # Probabilities for a cluster without a class are no distribution over the classes.
    q = answer.probabilities if (class_of[of_column] >= 0).all() else None
    batches = [
        _Batch(X[part], class_of[of_row[part]], None if q is None else q[part], class_of[of_column])
        for part in parts
    ]
    return batches, dict(zip(clusters[matched].tolist(), classes.tolist(), strict=True))


def _over_classes(given: NDArray[Any], columns: Integers, k: int) -> tuple[Floats, float]:
    """The probabilities in the order of the classes, and the precision that they came in."""
    q = np.zeros((len(given), k))
    q[:, columns] = given
    eps = np.finfo(given.dtype if given.dtype.kind == "f" else float).eps
    return q / q.sum(1, keepdims=True), float(eps)


def _delivered_priors(problem: Problem) -> Floats:
    stray = problem.label_noise / (problem.k - 1)
    return problem.priors * (1 - problem.k * stray) + stray


def evaluate(
    model: Any,
    problem: Problem,
    *,
    n_samples: float = 100_000,
    match_labels: bool = False,
    seed: seeds.Seed = 0,
    progress: bool | None = None,
) -> Evaluation:
    """Scores a model against the problem's true posteriors, on rows that `sample` never gives.

    Args:
        model: a fitted classifier with `predict`, and optionally `predict_proba` and `classes_`; or a
            function from X (n, d) to labels (n,) or probabilities (n, k).
        match_labels: the labels are clusters, scored under their best one-to-one assignment to the classes.
        seed: fixes the rows, which are the same for every model.

    The excess error is the mean of max p - p[prediction], so it is never negative, and a row on which the
    model agrees with the Bayes rule adds no noise.

    >>> problem = Problem(3, bayes_error=0.1)
    >>> report = evaluate(problem.predict, problem, n_samples=1000)
    >>> report.error.value, report.excess_error.value
    (0.1, 0.0)
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"problem must be a jaxwgks.Problem, after the model; got {problem!r:.60}")
    predictors.check_model(model)
    n, match_labels = checks.count("n_samples", n_samples, 2), checks.flag("match_labels", match_labels)
    draw = problem._draw(
        n, seed, False, np.dtype(float), "evaluate"
    )  # independent rows, as the intervals assume
    k, priors = problem.k, _delivered_priors(problem)
    if n * priors.min() < _FEW_ROWS:
        warnings.warn(
            f"{n:,} rows hold about {n * priors.min():.2g} of class {priors.argmin()}, too few for its error "
            f"and the balanced error; go by their intervals, or raise n_samples above {_FEW_ROWS / priors.min():.3g}",
            AccuracyWarning,
            stacklevel=2,
        )
    size = max(_LEAST_BATCH, _BATCH_VALUES // max(k, problem.n_features))
    batches, matching = (
        _clustered(model, problem, draw, size)
        if match_labels
        else (_classified(model, problem, draw, size), None)
    )
    errors, probabilities = ErrorScores(priors), None
    with progress_bar(n, "evaluating", progress, "rows") as bar:
        for X, predicted, given, columns in batches:
            log_p = problem.log_posterior(X)
            p = np.exp(log_p)
            errors.add(p, predicted)
            if given is not None and columns is not None:
                probabilities = probabilities or ProbabilityScores(lacks_class=len(columns) < k)
                probabilities.add(p, log_p, *_over_classes(given, columns, k))
            bar.update(len(X))
    fields: dict[str, Any] = errors.results(problem.bayes_error if problem._classes.is_exact else None)
    fields |= probabilities.results() if probabilities else {}
    return Evaluation(**fields, n_samples=n, matching=matching)
