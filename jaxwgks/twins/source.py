"""The source of a twin with trees, whose rows have a real table's columns, dtypes and gaps."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array, is_traced
from jaxwgks.base.results import warn
from jaxwgks.curves.answers import tolerance_for
from jaxwgks.data.noise import transition_matrix
from jaxwgks.data.rows import Share
from jaxwgks.data.source import Batch, Labels, Measurement, Request, Source
from jaxwgks.twins.calibration import (
    Calibration,
    LabelModel,
    Reference,
    estimated,
)
from jaxwgks.twins.model import TableModel, log_softmax
from jaxwgks.twins.rows import BLOCK_ROWS, MadeRows, TableDraw
from jaxwgks.twins.table import TableSchema
from jaxwgks.twins.times import KINDS as TIME_KINDS


def _batch(rows: MadeRows) -> Batch:
    return Batch(rows, rows.labels, rows.clean_labels)


@dataclass(frozen=True, eq=False)
class TableSource(Source):
    """Rows come from the `model`, and their classes from its calibrated scores. A batch's rows are `MadeRows`."""

    table: TableSchema
    model: TableModel
    calibration: Calibration
    reference: Reference

    @property
    def k(self) -> int:
        return self.model.k

    @property
    def n_features(self) -> int:
        return len(self.table.columns)

    @property
    def edge_length(self) -> float:
        """The factor on the fitted scores: 0 is chance, 1 is the fit, and more is easier."""
        return self.calibration.lam

    def label_model(self, labels: Labels) -> LabelModel:
        priors = np.full(self.k, 1 / self.k) if labels.priors is None else labels.priors
        return LabelModel(self.calibration, priors, transition_matrix(labels.noise, self.k))

    def priors_stderr(self, labels: Labels) -> Floats:
        priors = self.label_model(labels).priors
        own = priors * self.calibration.priors_stderr / self.calibration.priors
        return np.asarray((1 - priors) * own + priors * (own.sum() - own))

    def error(self, labels: Labels, known: Mapping[str, Measurement]) -> Measurement:
        return estimated(self.reference, self.label_model(labels).error)

    def information(self, labels: Labels) -> Measurement:
        return estimated(self.reference, self.label_model(labels).information)

    def feature_roles(self) -> list[str]:
        read = self.model.columns_scored() & (self.edge_length > 0)
        related, links = read.copy(), self.model.links()
        for column, source in reversed(links):  # Informative columns are drawn from these.
            related[source] |= related[column]
        for column, source in links:  # These are drawn from any related column.
            related[column] |= related[source]
        return list(np.select([read, related], ["informative", "redundant"], "noise").tolist())

    def _too_coarse(self, labels: Labels, narrowed: list[int]) -> int | None:
        """Returns one of these columns that float32 would spoil, if there is any.

        The score reads the order of a column's values too, so even a tiny rounding matters if it makes them equal.
        """
        if not narrowed:
            return None
        as_fitted = self.label_model(labels._replace(priors=self.calibration.priors))
        rows = TableDraw(self.model, as_fitted, Request(None, 0, False)).rows(0, BLOCK_ROWS)
        with np.errstate(over="ignore"):
            single = rows.cells.astype(np.float32)
        if overflowing := [j for j in narrowed if np.isinf(single[j]).any()]:
            return overflowing[0]
        exact = np.exp(self._log_posterior_of(labels, rows.scores))
        weights = self.label_model(labels).weights[rows.clean_labels]

        def change(columns: Any) -> float:
            """Returns the mean total variation of the posteriors when these columns are rounded."""
            cells = rows.cells.copy()
            cells[columns] = single[columns]
            rounded = np.exp(self._log_posterior_of(labels, self.model.scores(cells)))
            return float(np.average(np.abs(rounded - exact).sum(1), weights=weights)) / 2

        if change(narrowed) <= tolerance_for(float(np.average(1 - exact.max(1), weights=weights))):
            return None
        return max(narrowed, key=lambda j: change([j]))

    def _warn_of_float32(self, labels: Labels, narrowed: list[int]) -> None:
        if (j := self._too_coarse(labels, narrowed)) is not None:
            warn(
                f"float32 is too coarse for column {self.table.names[j]!r}, and rounding may change the Bayes "
                "error; use float64"
            )

    def row_bytes(self, dtype: np.dtype[Any]) -> int:
        return 24 * self.n_features + 32 * self.k + 32  # Cells, entries and scores each get copied.

    def _draw(self, labels: Labels, request: Request) -> TableDraw:
        if request.dtype == np.float32:
            self._warn_of_float32(
                labels, [j for j, column in enumerate(self.table.columns) if column.narrows]
            )
        return TableDraw(self.model, self.label_model(labels), request)

    def whole(self, labels: Labels, request: Request) -> Batch:
        self.check_rows(request.n or 0, request.dtype)
        return _batch(self._draw(labels, request).rows(0, request.n or 0))

    def batches(self, labels: Labels, request: Request, share: Share) -> Iterator[Batch]:
        draw, end = self._draw(labels, request), request.n or math.inf
        firsts = itertools.takewhile(lambda first: first < end, itertools.count(share.first, share.stride))
        return (_batch(draw.rows(first, first + share.length)) for first in firsts)

    def on_device(self, labels: Labels, request: Request, integer: Any) -> tuple[Array, Array]:
        for column in self.table.columns:
            if column.kind in ("category", *TIME_KINDS):
                held = "categories" if column.kind == "category" else f"{column.kind}s"
                raise ValueError(f"a JAX array cannot hold the {held} of column {column.name!r}; use sample")
        if request.dtype == np.float32:  # Here whole numbers become floats too.
            self._warn_of_float32(
                labels, [j for j, column in enumerate(self.table.columns) if not column.narrows]
            )
        return super().on_device(labels, request, integer)

    def _log_posterior_of(self, labels: Labels, scores: Floats) -> Floats:
        """Returns the (rows, k) log posteriors of the delivered labels, from (k, rows) scores."""
        label_model = self.label_model(labels)
        log_p = log_softmax(self.calibration.logits(scores) + np.log(label_model.weights)[:, None])
        if np.any(labels.noise):
            with np.errstate(divide="ignore"):
                log_transitions = np.log(label_model.transitions)
            log_p = np.array([np.logaddexp.reduce(log_p + into[:, None]) for into in log_transitions.T])
        return np.ascontiguousarray(log_p.T)

    def posterior_of(self, labels: Labels, rows: MadeRows) -> Floats:
        return np.exp(self._log_posterior_of(labels, rows.scores))

    def over_rows(
        self, labels: Labels, X: Any, names: list[str], width: int, finish: Callable[[Any], Any]
    ) -> Any:
        if not isinstance(X, list | tuple) and is_traced(X):
            raise ValueError(
                'a problem with model="trees" has no posterior under jit, vmap or grad: it is computed in '
                'NumPy; for that, fit with model="gaussian"'
            )
        frame = self.table.in_order(X, names)
        size = len(frame) * (8 * self.n_features + 16 * self.k)
        checks.fits_memory(f"the posteriors of {len(frame):,} rows", size, "pass fewer rows at a time")
        cells, log_p = self.table.cells_of(frame), np.empty((len(frame), self.k))
        for first in range(0, len(frame), BLOCK_ROWS):
            part = slice(first, first + BLOCK_ROWS)
            log_p[part] = self._log_posterior_of(labels, self.model.scores(cells[:, part]))
        return finish(log_p)

    def read_rows(self, X: Any, names: list[str]) -> tuple[Any, list[Any] | None]:
        frame = self.table.in_order(X, names)
        if hasattr(X, "columns"):
            return frame, list(frame.columns)
        if self.table.array_dtype is None:
            return frame.set_axis(self.table.names, axis=1).infer_objects(), self.table.names
        return frame.to_numpy(), None

    @property
    def frame_columns(self) -> list[Any] | None:
        return self.table.names if self.table.array_dtype is None else None

    def for_user(self, rows: MadeRows, dtype: np.dtype[Any]) -> Any:
        return self.table.rows_at(rows.cells, dtype)

    def for_file(self, rows: MadeRows, dtype: np.dtype[Any], names: list[str]) -> Any:
        return self.table.for_file().frame_at(rows.cells, dtype).set_axis(names, axis=1)

    def as_numbers(self, rows: MadeRows) -> Floats:
        return np.ascontiguousarray(rows.cells.T)
