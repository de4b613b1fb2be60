"""Fits either model to real data, measures the fit on held-out rows, and warns where it misleads."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.base.results import warn
from jaxwgks.boundary.inputs import Features
from jaxwgks.data.classes import define
from jaxwgks.data.columns import Names
from jaxwgks.data.difficulty import BAYES
from jaxwgks.data.noise import checked_noise, transition_matrix
from jaxwgks.data.source import Definition, Labels, Measurement
from jaxwgks.data.source import Request as RowRequest
from jaxwgks.twins import inputs
from jaxwgks.twins.gaussians import fit_gaussians
from jaxwgks.twins.report import FitReport, real_or_made_auc, share_of
from jaxwgks.twins.trees import training
from jaxwgks.twins.trees.calibration import LabelModel, Reference, calibrate, calibrate_to, estimated
from jaxwgks.twins.trees.features import draw_levels
from jaxwgks.twins.trees.source import TreeSource
from jaxwgks.twins.trees.table import TableSchema, as_data_frame

_MADE_ROWS = 4096  # The report measures this many made rows, which gives a share to 0.008 or better.
_ENOUGH_HELD_OUT = 2000  # This many real rows give an error or an AUC to about 0.01.
_FAR_APART, _SIGMAS = 0.03, 3  # Two errors draw a warning if they differ by more than both of these.
_CLEARLY = 2  # A held-out error shows a signal if it is this many standard errors below chance.
_OUTSIDE_SHARE = 0.05  # A column draws a warning if more of its made values leave its real range.
_BY_CHANCE = 1e-3  # Truly Gaussian data draw that warning no more often than this.
_LOOSE_PRIOR = 0.05  # A posterior that is off by a smaller share of itself decides few rows.
_SHOWN = 3  # A warning names this many columns, so that it stays one line.


class Request(NamedTuple):
    """The checked options of `Problem.fit`."""

    bayes_error: float | None
    n_components: int
    label_noise: Any
    seed: int
    progress: bool | None

    @property
    def random_state(self) -> int:
        """The seed as scikit-learn takes it."""
        return HostRandom(self.seed, "fit").one_below(2**32)

    def shuffled(self, n: int) -> Integers:
        return HostRandom(self.seed, "fit order").permutation(n)


def _held_out_for_auc(n: int) -> int:
    """Returns how many of the last rows are left out of the fit that the AUC measures."""
    return min(n // 3, _ENOUGH_HELD_OUT)


def _warn(messages: Iterator[str]) -> None:
    for message in messages:
        warn(message)


def _fit_trees(
    table: TableSchema, levels: Any, labels: Integers, names: Names, request: Request
) -> Definition:
    if callable(request.label_noise):
        raise ValueError(
            'with model="trees" label_noise must be a rate or a matrix; a JAX function cannot read a table\'s '
            "categories and gaps"
        )
    (d, n), k, state = levels.shape, len(names.classes or ()), request.random_state
    transitions, priors = transition_matrix(request.label_noise, k), np.bincount(labels) / n
    checks.fits_memory(f"a fit of {n:,} rows in {k:,} classes", 64 * n * (d + 2 * k), "pass fewer rows")
    order, kept = request.shuffled(n), n - _held_out_for_auc(n)
    levels, labels = levels[:, order], labels[order]
    with progress_bar(2 * d + training.FOLDS + 1, "fitting", request.progress, "models") as bar:
        trees = training.grow_trees(table, levels, state, bar.update)
        fitted = training.fit_scores(table, levels, labels, state, bar.update)
        saw_held_out = kept < training.MOST_TREE_ROWS
        trees_for_auc = (
            training.grow_trees(table, levels[:, :kept], state, bar.update) if saw_held_out else trees
        )
    features = training.feature_model(trees, levels)
    reference = Reference(features, fitted.scores, request.progress)
    clean = LabelModel(calibrate(reference, 1.0, priors), priors, np.eye(k))
    fitted_error = estimated(reference, clean.error)

    uniforms = HostRandom(request.seed, "fit report").uniform((d, _MADE_ROWS))
    rivals = draw_levels(training.feature_model(trees_for_auc, levels[:, :kept]), uniforms[:, : n - kept])
    is_category = np.array([not column.is_number for column in table.columns])
    auc = real_or_made_auc(levels[:, kept:].T, rivals.T, is_category, state)
    copied = np.isin(inputs.row_keys(draw_levels(features, uniforms).T), inputs.row_keys(levels.T))

    label_model = clean._replace(transitions=transitions)
    error = None if np.any(request.label_noise) else fitted_error
    if request.bayes_error is not None:
        label_model, error = calibrate_to(reference, request.bayes_error, label_model)
    return Definition(
        TreeSource(table, features, fitted.scores, label_model.calibration, reference),
        Labels(priors, request.label_noise),
        names,
        {} if error is None else {BAYES: error},
        fit_report=FitReport("trees", *share_of(fitted.mistakes), *fitted_error, *auc, *share_of(copied)),
    )


def _made_rows(fit: Definition, n: int, seed: int) -> Floats:
    return fit.source.whole(fit.labels, RowRequest(n, seed, stratify=False)).rows


def _posterior(fit: Definition, x: Floats) -> Floats:
    return fit.source.posterior_of(fit.labels, x)


def _gaussian_mistakes(x: Floats, labels: Integers, fitted: Callable[[Any], Definition]) -> Any:
    """Tells for each held-out row whether the rule that was fitted without its fold gets it wrong."""
    folds, mistakes = training.folds_of(labels), []
    for fold in np.unique(folds)[::-1]:  # Fold 0 takes the only row of a class, so it comes last.
        held_out = folds == fold
        classes = np.unique(labels[~held_out])
        predicted = (
            classes[_posterior(fitted(~held_out), x[held_out]).argmax(1)] if len(classes) > 1 else classes
        )
        mistakes.append(predicted != labels[held_out])
        if sum(map(len, mistakes)) >= _ENOUGH_HELD_OUT:
            break
    return np.concatenate(mistakes)


def _fit_gaussians(x: Floats, labels: Integers, names: Names, request: Request) -> tuple[Definition, Floats]:
    """Returns the problem, and made rows of the fit itself."""
    n, state = len(x), request.random_state
    order, kept = request.shuffled(n), n - _held_out_for_auc(n)
    x, labels = x[order], labels[order]
    with progress_bar(None, "fitting", request.progress, "classes") as bar:

        def keywords_for(rows: Any) -> dict[str, Any]:
            own = np.unique(labels[rows], return_inverse=True)[1]
            return fit_gaussians(x[rows], own, request.n_components, state, bar.update)

        def fitted(rows: Any) -> Definition:
            return define("lam", 1.0, **keywords_for(rows))

        keywords = keywords_for(slice(None))
        held_out_error, auc = share_of(_gaussian_mistakes(x, labels, fitted)), Measurement(0.5, 0.5)
        if len(np.unique(labels[:kept])) > 1:
            rivals = _made_rows(fitted(slice(kept)), n - kept, request.seed)
            auc = real_or_made_auc(x[kept:], rivals, np.zeros(x.shape[1], bool), state)
    clean = define("lam", 1.0, **keywords)
    made = _made_rows(clean, _MADE_ROWS, request.seed)
    missed = 1 - _posterior(clean, made).max(1)
    fitted_error = Measurement(
        float(missed.mean()), max(float(missed.std()) / math.sqrt(len(made)), 0.5 / len(made))
    )
    copied = share_of(np.isin(inputs.row_keys(made), inputs.row_keys(x)))

    target = ("lam", 1.0) if request.bayes_error is None else (BAYES, request.bayes_error)
    problem = define(*target, **keywords, label_noise=request.label_noise, progress=request.progress)
    report = FitReport("gaussian", *held_out_error, *fitted_error, *auc, *copied)
    return replace(problem, names=names, fit_report=report), made


def _error_warnings(report: Any, chance: float) -> Iterator[str]:
    """Yields a warning if the fit is much easier or harder than the real data, or may have invented its signal."""
    distance = abs(report.held_out_error - report.fitted_bayes_error)
    noise = math.hypot(report.held_out_error_stderr, report.fitted_bayes_error_stderr)
    if distance > max(_FAR_APART, _SIGMAS * noise):
        remedy = '; try model="trees"' if report.model == "gaussian" else ""
        yield (
            f"the fit has a Bayes error of {report.fitted_bayes_error:.3f}, but its rule errs on "
            f"{report.held_out_error:.3f} of held-out real rows, so its difficulty is not the real data's{remedy}"
        )
    elif (
        report.model == "gaussian"  # Trees keep no score unless held-out rows bear it out.
        and min(chance, report.held_out_error) - report.fitted_bayes_error > _FAR_APART
        and chance - report.held_out_error < min(distance, _CLEARLY * report.held_out_error_stderr)
    ):
        yield (
            f"the fit has a Bayes error of {report.fitted_bayes_error:.3f}, but its rule errs on "
            f"{report.held_out_error:.3f} of held-out real rows, which is not clearly below chance, {chance:.3f}, so "
            'it may have fitted noise; try model="trees"'
        )


def _prior_warnings(twin: Definition, classes: list[Any]) -> Iterator[str]:
    """Yields a warning if a class is too rare for the reference sample to fix its share."""
    relative = twin.source.priors_stderr(twin.labels) / np.asarray(twin.labels.priors)
    if relative.max() > _LOOSE_PRIOR:
        yield (
            f"the prior of class {classes[relative.argmax()]!r} is met only to {relative.max():.0%} of "
            "itself, and so is its posterior on rows with exact class counts; draw rows with stratify=False"
        )


def _range_warnings(x: Floats, made: Floats, names: list[str]) -> Iterator[str]:
    """Yields a warning if made values leave a column's real range too often.

    Even a perfect fit leaves the range of n rows, with a chance that has the distribution Beta(2, n - 1).
    """
    from scipy.special import betainccinv

    outside = ((made < x.min(0)) | (made > x.max(0))).mean(0) * (np.ptp(x, axis=0) > 0)
    allowed = max(_OUTSIDE_SHARE, betainccinv(2, len(x) - 1, _BY_CHANCE / x.shape[1]))
    if columns := [j for j in np.argsort(-outside, kind="stable").tolist() if outside[j] > allowed]:
        shown = ", ".join(f"{outside[j]:.0%} of {names[j]!r}" for j in columns[:_SHOWN])
        more = f", and {len(columns) - _SHOWN} more columns" if len(columns) > _SHOWN else ""
        yield (
            f"the fit makes values outside the range of the real ones: {shown}{more}; use "
            'model="trees" to stay inside it'
        )


def fit_problem(
    X: Any,
    y: Any,
    *,
    model: Any,
    bayes_error: Any,
    n_components: Any,
    label_noise: Any,
    seed: seeds.Seed,
    progress: bool | None,
    names: Names | None = None,
) -> Definition:
    """Does the work of `Problem.fit`. `names` come from a file, whose reader has already looked for IDs."""
    import_extra("sklearn", "study")
    target = None if bayes_error is None else checks.scalar("bayes_error", bayes_error)
    count, X = checks.count("n_components", n_components), inputs.dense(X)
    if inputs.chosen_model(X, model, count) == "trees":
        table = TableSchema.of(X)
        levels = table.levels_of(as_data_frame(X))
        is_category = np.array([not column.is_number for column in table.columns])
        features = Features((levels.T - levels.min(1)).astype(float), is_category)
        pairs = enumerate(zip(table.columns, levels, strict=True))
        numbers = {j: c.numbers_at(own[own > 0]) for j, (c, own) in pairs if c.is_number and own.any()}
    else:
        table, x = None, inputs.gaussian_rows(X)
        features, numbers = Features(x, np.zeros(x.shape[1], bool)), dict(enumerate(x.T))
    n, d = features.values.shape
    classes, labels = inputs.read_labels(y, n)
    noise = checked_noise(label_noise, len(classes))
    request = Request(target, count, noise, seeds.as_integer(seed), progress)
    if names is None:
        names = inputs.names_of(X, y, classes)
        _warn(inputs.id_warnings(numbers, names.features, d))
    _warn(inputs.leak_warnings(features, labels, names.features))

    if table is None:
        problem, made = _fit_gaussians(x, labels, names, request)
        _warn(_range_warnings(x, made, names.of_features(d)))
    else:
        problem = _fit_trees(table, levels, labels, names, request)
        _warn(_prior_warnings(problem, classes))
    _warn(_error_warnings(problem.fit_report, 1 - np.bincount(labels).max() / n))
    return problem
