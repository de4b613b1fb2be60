"""Fits a twin with trees, and measures it on held-out rows."""

from dataclasses import replace

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.data.difficulty import BAYES
from jaxwgks.data.noise import transition_matrix
from jaxwgks.data.source import Definition, Labels
from jaxwgks.twins.calibration import (
    LabelModel,
    Reference,
    calibrate,
    calibrate_to,
    estimated,
    factor_towards,
)
from jaxwgks.twins.report import MADE_ROWS, FitReport, copied_share, likeness
from jaxwgks.twins.request import Options, RealRows
from jaxwgks.twins.source import TableSource
from jaxwgks.twins.table import TableSchema
from jaxwgks.twins.trees.feature_fit import fit_features
from jaxwgks.twins.trees.model import TreeModel
from jaxwgks.twins.trees.reading import terms_of
from jaxwgks.twins.trees.score_fit import fit_scores


class TreeFit:
    """It fits p(y | x) at once, so that its `held_out` posteriors can be compared before the rest is paid for."""

    def __init__(self, table: TableSchema, real: RealRows, options: Options) -> None:
        self._table, self._real, self._options = table, real, options
        self._terms, self._related = terms_of(table, real.cells)
        n, k, width = len(real.folds.rows), len(real.priors), sum(own.width for own in self._terms)
        checks.fits_memory(
            f"a fit of {n:,} rows in {k:,} classes", 64 * n * (width + 2 * k), "pass fewer rows"
        )
        cells = real.cells.take(real.folds.rows, axis=1)
        with progress_bar(3, "fitting the label", options.progress, "stages") as bar:
            self._scores, self.held_out = fit_scores(
                self._terms, cells, real.folds, real.described, options.random_state, bar.update
            )

    @property
    def has_signal(self) -> bool:
        return bool(self._scores.terms_read().size)

    def definition(self) -> Definition:
        table, real, options, priors = self._table, self._real, self._options, self._real.priors
        state, random = options.random_state, HostRandom(options.seed, "fit report")
        with progress_bar(2 * len(real.cells), "fitting the features", options.progress, "columns") as bar:

            def made_from(cells: Floats, labels: Integers, n: int) -> Floats:
                terms, related = terms_of(table, cells)
                features = fit_features(table, terms, related, cells, labels, state, bar.update)
                rows, places = features.draw(terms, random.uniform((features.n_uniforms, n)))
                return rows.cells.take(places, axis=1)

            features = fit_features(
                table, self._terms, self._related, real.cells, real.labels, state, bar.update
            )
            auc, closest = likeness(real.cells, real.labels, table.is_category, made_from, state)

        model, held_out_error = (
            TreeModel(len(priors), self._terms, features, self._scores),
            real.error_of(self.held_out),
        )
        reference = Reference(model, options.progress)
        factor = factor_towards(reference, priors, held_out_error)
        model = replace(model, evidence=self._scores.scaled(factor))
        reference = reference.scaled(model, factor)
        clean = LabelModel(calibrate(reference, 1.0, priors), priors, np.eye(len(priors)))
        fitted_error = estimated(reference, clean.error)
        copied = copied_share(real.cells, model.draw(random.uniform((model.n_uniforms, MADE_ROWS)))[0])

        label_model = clean._replace(transitions=transition_matrix(options.label_noise, len(priors)))
        error = None if np.any(options.label_noise) else fitted_error
        if options.bayes_error is not None:
            label_model, error = calibrate_to(reference, options.bayes_error, label_model)
        return Definition(
            TableSource(table, model, label_model.calibration, reference),
            Labels(priors, options.label_noise),
            known={} if error is None else {BAYES: error},
            fit_report=FitReport("trees", *held_out_error, *fitted_error, *auc, *copied, *closest),
        )
