"""Reads real data, fits one of the two models to them, and warns where the fit misleads."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.base.results import warn
from jaxwgks.base.threads import one_thread
from jaxwgks.data.columns import Names, column_names
from jaxwgks.data.noise import checked_noise
from jaxwgks.data.source import Definition
from jaxwgks.twins import choice
from jaxwgks.twins.disclosure import LEAST_ROWS, in_common_group
from jaxwgks.twins.folds import Folds
from jaxwgks.twins.gaussian.fit import GaussianFit
from jaxwgks.twins.request import Options, RealRows
from jaxwgks.twins.table import TableSchema, as_data_frame
from jaxwgks.twins.trees.fit import TreeFit

_FAR_APART, _SIGMAS = 0.03, 3  # Two errors draw a warning if they differ by more than both of these.
_CLEARLY = 2  # A held-out error shows a signal if it is this many standard errors below chance.
_LOOSE_PRIOR = 0.05  # A posterior that is off by a smaller share of itself decides few rows.


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warn(message)


def _error_warnings(report: Any, chance: float) -> Iterator[str]:
    """Yields a warning if the fit is much easier or harder than the real data, or may have invented its signal."""
    distance = abs(report.held_out_error - report.fitted_bayes_error)
    noise = math.hypot(report.held_out_error_stderr, report.fitted_bayes_error_stderr)
    errors = (
        f"the fit has a Bayes error of {report.fitted_bayes_error:.3f}, but its rule errs on "
        f"{report.held_out_error:.3f} of held-out real rows"
    )
    if distance > max(_FAR_APART, _SIGMAS * noise):
        remedy = '; try model="trees"' if report.model == "gaussian" else ""
        yield f"{errors}, so its difficulty is not the real data's{remedy}"
    elif (
        report.model == "gaussian"  # Trees keep no score unless held-out rows bear it out.
        and min(chance, report.held_out_error) - report.fitted_bayes_error > _FAR_APART
        and chance - report.held_out_error < min(distance, _CLEARLY * report.held_out_error_stderr)
    ):
        yield (
            f"{errors}, which is not clearly below chance, {chance:.3f}, so it may have fitted noise; try "
            'model="trees"'
        )


def _prior_warnings(twin: Definition, classes: list[Any]) -> Iterator[str]:
    """Yields a warning if a class is too rare for the reference sample to fix its share."""
    relative = twin.source.priors_stderr(twin.labels) / np.asarray(twin.labels.priors)
    if relative.max() > _LOOSE_PRIOR:
        yield (
            f"the prior of class {classes[relative.argmax()]!r} is met only to {relative.max():.0%} of "
            "itself, and so is its posterior on rows with exact class counts; draw rows with stratify=False"
        )


def _real_rows(cells: Floats, labels: Integers, seed: int) -> RealRows:
    """Shuffles the rows, and leaves out those of the classes that are too small to be described."""
    order = HostRandom(seed, "fit order").permutation(len(labels))
    order = order[in_common_group(labels)[order]]
    described, own = np.unique(labels[order], return_inverse=True)
    return RealRows(
        cells.take(order, axis=1), own, described, np.bincount(labels) / len(labels), Folds.of(own)
    )


def _check_sizes(labels: Integers, n_components: int) -> None:
    described = int(in_common_group(labels).sum())
    if described < 2 * LEAST_ROWS:
        raise ValueError(
            f"a fit describes no class of fewer than {LEAST_ROWS} rows, and needs {2 * LEAST_ROWS} rows in larger "
            f"ones; y has {described}"
        )
    if n_components > (most := np.bincount(labels).max() // LEAST_ROWS):
        raise ValueError(
            f"n_components must be at most {most:,} for these data, since a component needs {LEAST_ROWS} rows of "
            f"one class; got {n_components:,}"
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
    from jaxwgks.twins import inputs  # It loads SciPy, which a `Problem` that is not fitted may never need.

    import_extra("sklearn.ensemble", "study")  # This loads every library whose threads are limited below.
    target = None if bayes_error is None else checks.scalar("bayes_error", bayes_error)
    model, count = checks.choice("model", model, choice.MODELS), checks.count("n_components", n_components)
    X = inputs.dense(X)
    column_names(X)  # This refuses repeated names.
    rows = inputs.gaussian_rows(X) if model == "gaussian" else as_data_frame(X)
    classes, labels = inputs.read_labels(y, len(rows))
    _check_sizes(labels, count)
    options = Options(
        target, count, checked_noise(label_noise, len(classes)), seeds.as_integer(seed), progress
    )
    table = None if model == "gaussian" else TableSchema.of(X, in_common_group(labels))
    cells = rows.T if table is None else table.cells_of(rows)
    from_file, names = names is not None, names or inputs.names_of(X, y, classes)
    inputs.check_magnitudes(cells, names.features)
    model = choice.narrowed(model, table, cells, options)
    if not from_file:
        _warn(inputs.id_warnings(table, cells, names.features))
    _warn(inputs.content_warnings(table, cells, labels, names.features))

    real = _real_rows(cells, labels, options.seed)
    with one_thread():
        fit: GaussianFit | TreeFit = GaussianFit(real, options)
        if table is not None and model != "gaussian":
            trees = TreeFit(table, real, options)
            fit = fit if model == "auto" and choice.gaussians_suit(fit, trees, real) else trees
        problem = replace(fit.definition(), names=names)
    if isinstance(fit, GaussianFit):
        _warn(fit.range_warnings(names.of_features(len(cells))))
    _warn(_prior_warnings(problem, classes))
    _warn(_error_warnings(problem.fit_report, 1 - real.priors.max()))
    return problem
