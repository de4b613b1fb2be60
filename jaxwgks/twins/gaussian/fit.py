"""Fits a twin with Gaussians, and measures it on held-out rows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.data.classes import define
from jaxwgks.data.difficulty import BAYES
from jaxwgks.data.source import Definition, Measurement, Request
from jaxwgks.twins.disclosure import without_exceptions, without_outliers
from jaxwgks.twins.gaussian.moments import fit_gaussians
from jaxwgks.twins.report import MADE_ROWS, FitReport, copied_share, likeness
from jaxwgks.twins.request import Options, RealRows

_OUTSIDE_SHARE = 0.05  # A column draws a warning if more of its made values leave its real range.
_BY_CHANCE = 1e-3  # Truly Gaussian data draw that warning no more often than this.
_SHOWN = 3  # A warning names this many columns, so that it stays one line.


def _drawn_in(cells: Floats, labels: Integers) -> Floats:
    return without_outliers(without_exceptions(cells.T, labels), labels).T


class GaussianFit:
    """Each part is worked out on first use, so that a poor fit can be dropped early."""

    def __init__(self, real: RealRows, options: Options) -> None:
        self._real, self._options = real, options

    def _keywords(self, cells: Floats, labels: Integers) -> dict[str, Any]:
        real, options = self._real, self._options
        with progress_bar(None, "fitting", options.progress, "classes") as bar:
            return fit_gaussians(
                cells.T,
                real.described[labels],
                real.priors,
                options.n_components,
                options.random_state,
                bar.update,
            )

    def _made_by(self, fit: Definition, n: int) -> Floats:
        return fit.source.whole(fit.labels, Request(n, self._options.seed, stratify=False)).rows

    @cached_property
    def _cells(self) -> Floats:
        """The cells to fit. Outliers are found among all the rows, since a fold may hold only four of a far class."""
        return _drawn_in(self._real.cells, self._real.labels)

    @cached_property
    def held_out(self) -> Floats:
        """The (described, rows) posteriors of each fold's rows, from a fit without them."""
        folds, parts = self._real.folds, []
        cells = self._real.cells[:, folds.rows]
        for fold in folds.held_out:
            fit = define("lam", 1.0, **self._keywords(self._cells[:, folds.rows[~fold]], folds.labels[~fold]))
            parts.append(fit.source.posterior_of(fit.labels, cells[:, fold].T))
        return np.vstack(parts).T[self._real.described]

    @cached_property
    def _fitted(self) -> dict[str, Any]:
        return self._keywords(self._cells, self._real.labels)

    @cached_property
    def _made(self) -> tuple[Floats, Floats]:
        """Made rows of the fit itself, and the chance that the Bayes rule misses each."""
        fit = define("lam", 1.0, **self._fitted)
        made = self._made_by(fit, MADE_ROWS)
        return made, 1 - fit.source.posterior_of(fit.labels, made).max(1)

    @cached_property
    def report(self) -> FitReport:
        real, (made, missed) = self._real, self._made

        def made_from(cells: Floats, labels: Integers, n: int) -> Floats:
            return self._made_by(define("lam", 1.0, **self._keywords(_drawn_in(cells, labels), labels)), n).T

        is_category = np.zeros(len(real.cells), bool)
        auc, closest = likeness(real.cells, real.labels, is_category, made_from, self._options.random_state)
        error = Measurement(
            float(missed.mean()), max(float(missed.std()) / math.sqrt(len(made)), 0.5 / len(made))
        )
        copied = copied_share(real.cells, made.T)
        return FitReport("gaussian", *real.error_of(self.held_out), *error, *auc, *copied, *closest)

    def definition(self) -> Definition:
        options = self._options
        target = ("lam", 1.0) if options.bayes_error is None else (BAYES, options.bayes_error)
        problem = define(*target, **self._fitted, label_noise=options.label_noise, progress=options.progress)
        return replace(problem, fit_report=self.report)

    def range_warnings(self, names: list[str]) -> Iterator[str]:
        """Yields a warning if made values leave a column's real range too often.

        Even a perfect fit leaves the range of n rows, with a chance that has the distribution Beta(2, n - 1).
        """
        from scipy.special import betainccinv

        x, made = self._real.cells.T, self._made[0]
        outside = ((made < x.min(0)) | (made > x.max(0))).mean(0) * (np.ptp(x, axis=0) > 0)
        allowed = max(_OUTSIDE_SHARE, betainccinv(2, len(x) - 1, _BY_CHANCE / x.shape[1]))
        if columns := [j for j in np.argsort(-outside, kind="stable").tolist() if outside[j] > allowed]:
            shown = ", ".join(f"{outside[j]:.0%} of {names[j]!r}" for j in columns[:_SHOWN])
            more = f", and {len(columns) - _SHOWN} more columns" if len(columns) > _SHOWN else ""
            yield (
                f"the fit makes values outside the range of the real ones: {shown}{more}; use "
                'model="trees" to stay near it'
            )
