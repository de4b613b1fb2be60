"""How the excess error of several classifiers falls as their training sets grow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import frozen
from jaxwgks.evaluation import columns
from jaxwgks.evaluation.decisions import Errors
from jaxwgks.evaluation.evaluate import check_problem
from jaxwgks.evaluation.metrics import ALPHA, Metric, metric
from jaxwgks.evaluation.predictors import Predictor
from jaxwgks.evaluation.rows import DrawnRows, seed_for
from jaxwgks.montecarlo.sampling.intervals import student_reach
from jaxwgks.problems.problem import Problem
from jaxwgks.studies import estimators

_MAX_REPEATS = 10**4  # More would take days, and is likely a typing error.


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """The excess error that each model has on average over training sets.

    Attributes:
        sizes: the numbers of training rows, in rising order.
        excess_error: for each model's name, `value`, `stderr`, `low` and `high`, with an entry for each size.
        runs: for each name, the (repeats, sizes) excess errors of the single fits. All models had the same rows,
            so these can be compared in pairs.
    """

    sizes: Integers
    excess_error: dict[str, Metric]
    runs: dict[str, Floats]

    def __repr__(self) -> str:
        last = ", ".join(
            f"{name}: {m.value[-1]:.3g} ± {m.stderr[-1]:.2g}" for name, m in self.excess_error.items()
        )
        return f"LearningCurve({len(self.sizes)} sizes; excess error at {self.sizes[-1]:,} rows, {last})"


def _checked_models(models: Any) -> dict[str, Any]:
    if not (isinstance(models, Mapping) and models and all(isinstance(name, str) for name in models)):
        raise ValueError(
            f"models must be a dict from names to classifiers, such as {{'tree': DecisionTreeClassifier()}}; "
            f"got {models!r:.60}"
        )
    return {name: estimators.checked(model) for name, model in models.items()}


def over_repeats(values: Floats, stderrs: Floats) -> Metric:
    """Averages over the repeats, with a skewed interval in log scale, since a few bad runs make much of the mean.

    `stderrs` holds each run's standard error from its test rows. The spread between the runs includes that
    noise, but can be smaller by luck.
    """
    repeats, mean = len(values), values.mean(0)
    stderr = np.sqrt(np.maximum(values.var(0, ddof=1), (stderrs**2).mean(0)) / repeats)
    scale = np.maximum(mean, stderr)  # A mean of 0 still has an interval.
    below, above = (reach * stderr / scale for reach in student_reach(repeats, ALPHA))
    return metric(mean, stderr, mean * np.exp(-below), np.minimum(mean + scale * np.expm1(above), 1))


def _excess_error(model: Any, rows: DrawnRows, names: list[str], frame: list[Any] | None) -> Metric:
    errors, prepare = Errors(rows), columns.model_input(model, names, frame)
    predictor = Predictor(model.predict, prepare, rows.problem.class_names)
    for X in rows.batches():
        errors.add(rows.truth(X), predictor.classify(X).classes)
    return errors.results()["excess_error"]


def learning_curve(
    models: Mapping[str, Any],
    problem: Problem,
    sizes: ArrayLike,
    *,
    repeats: int = 5,
    seed: seeds.Seed = 0,
    n_test: float = 20_000,
    as_frame: bool = False,
    progress: bool | None = None,
) -> LearningCurve:
    """Fits each model on training sets of each size, and scores its excess error as `evaluate` does.

    Args:
        models: a dict from names to scikit-learn classifiers. Copies of them are fitted.
        problem: gives the rows, with its classes in exact proportions, and the truth.
        sizes: the numbers of training rows, over all classes.
        repeats: the independent training sets of each size, at least 2.
        seed: fixes the rows, and every `random_state` in a model that is None.
        n_test: the test rows of each repeat.
        as_frame: the models get DataFrames with the columns `problem.feature_names`, and not arrays. A problem
            whose `sample` gives DataFrames always passes those on.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        A `LearningCurve`, which `plots.plot_learning_curve` draws.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> curve = learning_curve({"bayes": GaussianNB()}, Problem(3, bayes_error=0.1), [15, 1500])
    >>> few, many = curve.excess_error["bayes"].value
    >>> bool(few > 10 * many)
    True
    """
    check_problem(problem)
    models, seed, names = _checked_models(models), seeds.as_integer(seed), problem.feature_names
    counts = [checks.count("sizes", size, problem.k) for size in checks.distinct("sizes", sizes)]
    repeats, n_test = checks.count("repeats", repeats, 2, _MAX_REPEATS), checks.count("n_test", n_test, 2)
    frame = names if checks.flag("as_frame", as_frame) else problem.definition.source.frame_columns
    checks.fits_memory(f"training on {counts[-1]:,} rows", 16 * counts[-1] * (len(names) + 1), "lower sizes")

    runs = {name: np.empty((repeats, len(counts))) for name in models}
    stderrs = {name: np.empty((repeats, len(counts))) for name in models}
    with progress_bar(repeats * len(counts) * len(models), "learning curve", progress, "fits") as bar:
        # Repeats come first, so that the bar moves evenly and a model that fails at some size fails early.
        for repeat in range(repeats):
            own = seed_for(seed, f"learning curve {repeat}")
            rows = DrawnRows(problem, n_test, own, favor_rare=True)
            for i, size in enumerate(counts):
                X, y = problem.sample(size, seed=own)
                for name, model in models.items():
                    fitted = estimators.seeded_copy(model, own, f"fit {size}")
                    try:
                        fitted.fit(X.copy() if frame is None else columns.as_frame(X, frame), y.copy())
                        excess = _excess_error(fitted, rows, names, frame)
                    except Exception as error:
                        given = "" if frame else ", as an array (see as_frame)"
                        error.add_note(f"from the model {name!r} on {size:,} training rows{given}")
                        raise
                    runs[name][repeat, i], stderrs[name][repeat, i] = excess.value, excess.stderr
                    bar.update()
    return LearningCurve(
        frozen(np.array(counts, np.int64)),
        {name: over_repeats(runs[name], stderrs[name]) for name in models},
        {name: frozen(runs[name]) for name in models},
    )
