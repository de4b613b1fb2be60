"""How far a classifier is from the best possible one."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import warn
from jaxwgks.evaluation import clusters, columns, predictors
from jaxwgks.evaluation.alignment import index_of, may_be_in_order, require_no_better_order
from jaxwgks.evaluation.metrics import Metric, widened
from jaxwgks.evaluation.predictors import Prediction, Predictor
from jaxwgks.evaluation.probabilities import Reliability, checked_clip
from jaxwgks.evaluation.rows import DrawnRows, GivenRows, ScoredRows
from jaxwgks.evaluation.scorecard import Scorecard
from jaxwgks.problems.problem import Problem

_ROWS = 100_000  # This many fresh rows resolve an excess error of 1e-4, in about a second.
_FEW_ROWS = 10  # With fewer expected rows than this, a class's error is little better than a guess.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's scores beside the best possible. Each score has `value`, `stderr`, `low` and `high`.

    A `bayes_` field is the best that any model could score, and an `excess_` field the model's distance from it.
    A score that does not apply is None.

    Attributes:
        error, bayes_error, excess_error: the chance of a wrong label.
        class_errors: the chance of a wrong label within each class, in arrays of k.
        balanced_error, bayes_balanced_error: the mean of the class errors.
        n_samples: the number of rows scored.
        matching: with `match_labels`, the label of each cluster that has one.
        log_loss, bayes_log_loss, excess_log_loss: in nats; the excess is a Kullback-Leibler divergence. These
            and the next three entries need a model with probabilities.
        brier, bayes_brier, excess_brier: the Brier score summed over the classes, so from 0 to 2.
        posterior_distance: the mean total variation distance to the true posteriors.
        reliability, ece: the model's largest probability against the truth in 20 bins, and their mean gap.
        cost, bayes_cost, excess_cost: the mean cost of the predictions, with `cost`.
        auc, bayes_auc: the area under the ROC curve, for two classes. The model's needs probabilities or a
            `decision_function`.
    """

    error: Metric
    bayes_error: Metric
    excess_error: Metric
    class_errors: Metric
    balanced_error: Metric
    n_samples: int
    matching: dict[Any, Any] | None = None
    log_loss: Metric | None = None
    bayes_log_loss: Metric | None = None
    excess_log_loss: Metric | None = None
    brier: Metric | None = None
    bayes_brier: Metric | None = None
    excess_brier: Metric | None = None
    posterior_distance: Metric | None = None
    reliability: Reliability | None = None
    ece: Metric | None = None
    bayes_balanced_error: Metric | None = None
    cost: Metric | None = None
    bayes_cost: Metric | None = None
    excess_cost: Metric | None = None
    auc: Metric | None = None
    bayes_auc: Metric | None = None

    def __repr__(self) -> str:
        return f"Evaluation(error={self.error}, excess_error={self.excess_error}, n_samples={self.n_samples})"


def check_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise ValueError(f"problem, the second argument, must be a jaxwgks.Problem; got {problem!r:.60}")


def _warn_of_rare_class(rows: ScoredRows, shares: Floats) -> None:
    counts = rows.n * shares / rows.max_weight
    if (fewest := counts.min()) < _FEW_ROWS:
        name = rows.problem.class_names[counts.argmin()]
        drawn = isinstance(rows, DrawnRows) and fewest > 0
        remedy = (
            f"raise n_samples above {_FEW_ROWS * rows.n / fewest:.3g}" if drawn else "score more rows of it"
        )
        warn(
            f"{rows.n:,} rows hold about {fewest:.2g} of class {name!r}, too few for its error and the "
            f"balanced error; go by their intervals, or {remedy}"
        )


def evaluate(
    model: Any,
    problem: Problem,
    *,
    X: Any = None,
    cost: ArrayLike | None = None,
    clip: float | None = None,
    n_samples: float | None = None,
    match_labels: bool = False,
    seed: seeds.Seed = 0,
    progress: bool | None = None,
) -> Evaluation:
    """Scores a model against the problem's true posteriors p, on fresh rows or on the caller's.

    The excess error is the mean of max p - p[prediction], so it is never negative, and a row on which the
    model agrees with the Bayes rule adds no noise. Rare classes are drawn more often, and weighted back.

    Args:
        model: a fitted classifier with `predict`, and optionally `predict_proba` and `classes_`; a function of
            the rows (n, d); or, with `X`, stored predictions as an array, a Series or a DataFrame. A prediction
            is one of `problem.class_names`, a probability for each class, or with two classes that of the
            second. Named columns are matched to the classes by name, and rows to those of `X` by index. A
            model that was fitted on a DataFrame gets DataFrames with its columns.
        problem: the distribution whose true posteriors the model is scored against.
        X: rows to score in place of fresh ones, from any distribution: an (n, d) array, or a DataFrame whose
            columns are matched to `problem.feature_names`.
        cost: a (k, k) matrix, whose entry [c, j] is the cost of predicting j for a row of class c.
        clip: for the log loss alone, probabilities are moved into [clip, 1 - clip] and scaled to sum to 1.
        n_samples: the number of fresh rows, 100,000 by default.
        match_labels: the labels are clusters, scored under their best one-to-one assignment to the classes.
        seed: fixes the fresh rows, which are unrelated to those of `sample`.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        An `Evaluation`.

    >>> problem = Problem(3, bayes_error=0.1)
    >>> report = evaluate(problem.predict, problem, n_samples=1000)
    >>> report.error.value, report.excess_error.value
    (0.1, 0.0)
    """
    check_problem(problem)
    predictors.check_model(model)
    if X is None and predictors.is_stored(model):
        raise ValueError("stored predictions need the rows that they are for; pass those as X")
    k, match_labels, seed = problem.k, checks.flag("match_labels", match_labels), seeds.as_integer(seed)
    matrix = None if cost is None else checks.cost_matrix(cost, k)
    clip = None if clip is None else checked_clip(clip, k)
    if X is not None and n_samples is not None:
        raise ValueError("give X or n_samples, not both; every row of X is scored")
    source = problem.definition.source
    given, frame = (None, source.frame_columns) if X is None else source.read_rows(X, problem.feature_names)
    if given is None:
        n = checks.count("n_samples", _ROWS if n_samples is None else n_samples, 2)
    else:
        n = checks.count("the number of rows in X", len(given), 2)
    prepare = columns.model_input(model, problem.feature_names, frame)
    predictor = Predictor(model, prepare, problem.class_names, index_of(X))

    with progress_bar(n, "evaluating", progress, "rows") as bar:
        # A function may cluster the rows that it is given, and must then see the true proportions.
        favor_rare = not match_labels or hasattr(model, "predict")
        rows = DrawnRows(problem, n, seed, favor_rare) if given is None else GivenRows(problem, given)
        bar.total = n * (1 + match_labels + (rows.priors is None))
        shares = rows.shares(bar.update) if rows.priors is None else rows.priors
        _warn_of_rare_class(rows, shares)

        def scores(whole: Prediction | None) -> dict[str, Any]:
            """Scores a prediction for all the rows, or else asks the model batch by batch."""
            card = Scorecard(rows, shares, matrix, clip)
            for x, part in zip(rows.batches(), rows.parts(), strict=True):
                card.add(rows.truth(x), predictor.classify(x, part) if whole is None else whole.of_rows(part))
                bar.update(len(x))
            return card.results()

        if not match_labels:
            fields = scores(predictor.classify(given) if predictor.is_stored else None)
            if may_be_in_order(model, index_of(X)):
                in_order = Predictor(model.set_axis(X.index), prepare, problem.class_names, X.index)
                require_no_better_order(
                    fields["excess_error"], scores(in_order.classify(given))["excess_error"]
                )
            return Evaluation(**fields, n_samples=n)
        best, matching, held_out = clusters.matched(predictor, rows, bar.update)
        fields = scores(best)
        if held_out is not None:
            bar.total += n
            fields |= {name: widened(fields[name], other) for name, other in scores(held_out).items()}
        labels = problem.class_names
        return Evaluation(
            **fields, n_samples=n, matching={cluster: labels[c] for cluster, c in matching.items()}
        )
