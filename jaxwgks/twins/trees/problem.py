"""The `Problem` that `Problem.fit` gives with model="trees"."""

import copy
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxwgks.base import checks, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array, is_traced, jax
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.data.columns import Names
from jaxwgks.data.noise import warn_of_empty_class
from jaxwgks.data.rows import MAX_ROWS, checked_share
from jaxwgks.problems.problem import Problem
from jaxwgks.twins.report import Measurement
from jaxwgks.twins.trees.calibration import LabelModel, Reference, estimated, log_softmax, tolerance_for
from jaxwgks.twins.trees.features import ColumnModel
from jaxwgks.twins.trees.rows import BLOCK_ROWS, MadeRows, TableDraw
from jaxwgks.twins.trees.scores import Scores
from jaxwgks.twins.trees.table import TableSchema


def transition_matrix(label_noise: Any, k: int) -> Floats:
    """Returns the chance that class c gets the label j, for a checked rate or matrix."""
    if callable(label_noise):
        raise ValueError(
            'with model="trees" label_noise must be a rate or a matrix; a JAX function cannot read a table\'s '
            "categories and gaps"
        )
    if np.ndim(label_noise):
        return np.asarray(label_noise)
    return np.where(np.eye(k, dtype=bool), 1 - label_noise, label_noise / (k - 1))


def _refuse(what: str, why: str = "") -> NoReturn:
    why = why or "its rows come from decision trees, and not from densities around centres"
    raise ValueError(f'a problem with model="trees" {what}: {why}; for that, fit with model="gaussian"')


class TreeProblem(Problem):
    """A twin of a real table, whose rows have that table's columns, dtypes, values and gaps.

    `Problem.fit` and `Problem.from_json` make one. It takes the arguments that any problem does, and its methods
    are documented there.
    """

    def __init__(
        self,
        table: TableSchema,
        features: tuple[ColumnModel, ...],
        scores: Scores,
        label_model: LabelModel,
        label_noise: Any,
        names: Names,
        reference: Reference,
        error: Measurement | None = None,
    ) -> None:
        self._table, self._features, self._scores, self._label_model = table, features, scores, label_model
        self._label_noise, self._names, self._reference = label_noise, names, reference
        self._estimates = {} if error is None else {"error": error}

    @property
    def k(self) -> int:
        return self._scores.k

    @property
    def n_features(self) -> int:
        return len(self._features)

    @property
    def lam(self) -> float:
        """The factor on the fitted scores: 0 is chance, 1 is the fit, and more is easier."""
        return self._label_model.calibration.lam

    @property
    def priors(self) -> Floats:
        return self._label_model.priors.copy()

    @property
    def priors_stderr(self) -> Floats:
        """A bound on the standard errors of `priors`, which the intercepts meet by Monte Carlo."""
        calibration, priors = self._label_model.calibration, self._label_model.priors
        own = priors * calibration.priors_stderr / calibration.priors
        return np.asarray((1 - priors) * own + priors * (own.sum() - own))

    @property
    def density(self) -> NoReturn:
        _refuse("has no density")

    @property
    def centers(self) -> NoReturn:  # type: ignore[override]
        _refuse("has no centres")

    @property
    def transforms(self) -> NoReturn:
        _refuse("has no transforms")

    def select(self, columns: Any) -> NoReturn:
        _refuse("cannot select columns", "the posterior given only some of them has no exact form")

    @property
    def feature_roles(self) -> list[str]:
        varies = np.array([len(c.values) + c.has_gaps > 1 for c in self._table.columns])
        read = self._scores.columns_read() & varies & (self.lam > 0)
        related = read.copy()
        links = [
            (column, source)
            for column, model in enumerate(self._features)
            for pooled in model
            for source in pooled.tree.columns_read()
            if varies[source]
        ]
        for column, source in reversed(links):  # Informative columns are drawn from these.
            related[source] |= related[column]
        for column, source in links:  # These are drawn from any related column.
            related[column] |= related[source]
        return list(np.select([read, related], ["informative", "redundant"], "noise").tolist())

    def _estimate(self, statistic: str) -> Measurement:
        if statistic not in self._estimates:
            self._estimates[statistic] = estimated(self._reference, getattr(self._label_model, statistic))
        return self._estimates[statistic]

    @property
    def bayes_error(self) -> float:
        return self._estimate("error").value

    @property
    def bayes_error_stderr(self) -> float:
        return self._estimate("error").stderr

    @property
    def mutual_information(self) -> float:
        """I(X; Y) in nats, of the labels as delivered."""
        return self._estimate("information").value

    @property
    def mutual_information_stderr(self) -> float:
        return self._estimate("information").stderr

    def __repr__(self) -> str:
        error = f"bayes_error={self.bayes_error:.4g}, " if "error" in self._estimates else ""
        return f'Problem(k={self.k}, model="trees", {error}lam={self.lam:.6g}, n_features={self.n_features})'

    def _relabelled(self, **changes: Any) -> "TreeProblem":
        other = copy.copy(self)
        other._label_model, other._estimates = self._label_model._replace(**changes), {}
        return other

    def with_priors(self, priors: ArrayLike | None) -> "TreeProblem":
        shares = checks.priors(priors, self.k)
        return self._relabelled(priors=np.full(self.k, 1 / self.k) if shares is None else shares)

    def without_noise(self) -> "TreeProblem":
        if not np.any(self._label_noise):
            return copy.copy(self)
        other = self._relabelled(transitions=np.eye(self.k))
        other._label_noise = 0.0
        return other

    def _too_coarse(self, narrowed: list[int]) -> int | None:
        """Returns one of these columns that float32 would spoil, if there is any.

        The score reads the order of a column's values too, so even a tiny rounding matters if it makes them equal.
        """
        moves = {}
        for j in narrowed:
            if (places := self._table.columns[j].places_in_float32()) is None:
                return j
            if (places != np.arange(len(places))).any():
                moves[j] = np.append(0, places + 1)
        if not moves:
            return None
        as_fitted = self._label_model._replace(priors=self._label_model.calibration.priors)
        rows = TableDraw(self._features, self._scores, as_fitted, None, 0, False).rows(0, BLOCK_ROWS)
        exact = np.exp(self._log_posterior_of(rows.scores))
        weights = self._label_model.weights[rows.clean_labels]

        def change(columns: Any) -> float:
            """Returns the mean total variation of the posteriors when these columns are rounded."""
            levels = rows.levels.copy()
            for j in columns:
                levels[j] = moves[j][levels[j]]
            rounded = np.exp(self._log_posterior_of(self._scores(levels)))
            return float(np.average(np.abs(rounded - exact).sum(1), weights=weights)) / 2

        if change(moves) <= tolerance_for(float(np.average(1 - exact.max(1), weights=weights))):
            return None
        return max(moves, key=lambda j: change([j]))

    def _warn_of_float32(self, narrowed: list[int]) -> None:
        if (j := self._too_coarse(narrowed)) is not None:
            message = (
                f"float32 is too coarse for column {self._table.names[j]!r}, and rounding may change the"
            )
            warnings.warn(f"{message} Bayes error; use float64", AccuracyWarning, stacklevel=5)

    def _draw_table(
        self, n: int | None, seed: seeds.Seed, stratify: bool, dtype: np.dtype[Any], as_floats: bool = False
    ) -> TableDraw:
        """`as_floats` says that every column will get the dtype, and not just those of fractional numbers."""
        if is_traced(seed):
            raise ValueError("seed is traced, and rows cannot be drawn inside jit or vmap; draw them outside")
        if dtype == np.float32:
            columns = enumerate(self._table.columns)
            self._warn_of_float32([j for j, column in columns if as_floats or column.narrows])
        return TableDraw(self._features, self._scores, self._label_model, n, seed, stratify)

    def _check_table(self, rows: int) -> None:
        size = rows * (24 * self.n_features + 32 * self.k + 32)  # Levels, cells and scores each get copied.
        checks.fits_memory(
            f"{rows:,} rows of {self.n_features:,} features", size, "stream them in small batches"
        )

    def _whole(
        self,
        n_samples: float,
        seed: seeds.Seed,
        stratify: bool,
        dtype: np.dtype[Any],
        as_floats: bool = False,
    ) -> MadeRows:
        self._check_table(n := checks.count("n_samples", n_samples, most=MAX_ROWS))
        return self._draw_table(n, seed, stratify, dtype, as_floats).rows(0, n)

    def sample(
        self,
        n_samples: float,
        *,
        seed: seeds.Seed = 0,
        stratify: bool = True,
        dtype: DTypeLike = np.float64,
        clean_labels: bool = False,
    ) -> tuple[Any, ...]:
        dtype, with_clean = checks.float_dtype(dtype), checks.flag("clean_labels", clean_labels)
        rows = self._whole(n_samples, seed, stratify, dtype)
        warn_of_empty_class(rows.clean_labels, rows.labels, self.k)
        return self._table.rows_at(rows.levels, dtype), rows.labels, *[rows.clean_labels] * with_clean

    def sample_jax(
        self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True, dtype: DTypeLike | None = None
    ) -> tuple[Array, Array]:
        if names := [column.name for column in self._table.columns if not column.is_number]:
            raise ValueError(f"a JAX array cannot hold the categories of column {names[0]!r}; use sample")
        native, integer = (jax.dtypes.canonicalize_dtype(kind) for kind in (float, int))
        dtype = checks.float_dtype(native if dtype is None else dtype)
        if dtype.itemsize > native.itemsize:
            raise ValueError(
                "JAX would truncate float64 arrays at their first use; enable x64, or use float32"
            )
        rows = self._whole(n_samples, seed, stratify, dtype, as_floats=True)
        X = self._table.numbers_at(rows.levels).astype(dtype)
        return jax.device_put(X), jax.device_put(rows.labels.astype(integer))

    def clean_labels(self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True) -> Integers:
        return self._whole(n_samples, seed, stratify, np.dtype(float)).clean_labels

    def batches(
        self,
        n_samples: float | None,
        batch_size: float,
        *,
        seed: seeds.Seed = 0,
        stratify: bool = True,
        dtype: DTypeLike = np.float64,
        start: int = 0,
        shard: tuple[int, int] = (0, 1),
        posteriors: bool = False,
        clean_labels: bool = False,
    ) -> Iterator[tuple[Any, ...]]:
        n = None if n_samples is None else checks.count("n_samples", n_samples, most=MAX_ROWS)
        float_type, size = checks.float_dtype(dtype), checks.count("batch_size", batch_size)
        posteriors, clean = checks.flag("posteriors", posteriors), checks.flag("clean_labels", clean_labels)
        self._check_table(size := min(size, n or size))
        share, draw = checked_share(size, start, shard), self._draw_table(n, seed, stratify, float_type)

        def batch(first: int) -> tuple[Any, ...]:
            rows = draw.rows(first, first + size)
            truth = [np.exp(self._log_posterior_of(rows.scores)).astype(float_type)] if posteriors else []
            return (
                self._table.rows_at(rows.levels, float_type),
                rows.labels,
                *truth,
                *[rows.clean_labels] * clean,
            )

        firsts = itertools.count(share.first, share.stride)
        return map(batch, itertools.takewhile(lambda first: first < (n or math.inf), firsts))

    def _log_posterior_of(self, scores: Floats) -> Floats:
        """Returns the (rows, k) log posteriors of the delivered labels, from (k, rows) scores."""
        label_model = self._label_model
        log_p = log_softmax(label_model.calibration.logits(scores) + np.log(label_model.weights)[:, None])
        if np.any(self._label_noise):
            with np.errstate(divide="ignore"):
                log_transitions = np.log(label_model.transitions)
            log_p = np.array([np.logaddexp.reduce(log_p + into[:, None]) for into in log_transitions.T])
        return np.ascontiguousarray(log_p.T)

    def _read_rows(self, X: Any) -> tuple[Any, list[Any] | None]:
        frame = self._table.in_order(X, self.feature_names)
        if hasattr(X, "columns"):
            return frame, list(frame.columns)
        if self._table.array_dtype is None:
            return frame.set_axis(self._table.names, axis=1).infer_objects(), self._table.names
        return frame.to_numpy(), None

    @property
    def _frame_columns(self) -> list[Any] | None:
        return self._table.names if self._table.array_dtype is None else None

    def log_posterior(self, X: ArrayLike) -> Floats:
        if not isinstance(X, list | tuple) and is_traced(X):
            _refuse("has no posterior under jit, vmap or grad", "it is a step function, computed in NumPy")
        frame = self._table.in_order(X, self.feature_names)
        size = len(frame) * (8 * self.n_features + 16 * self.k)
        checks.fits_memory(f"the posteriors of {len(frame):,} rows", size, "pass fewer rows at a time")
        levels, log_p = self._table.levels_of(frame), np.empty((len(frame), self.k))
        for first in range(0, len(frame), BLOCK_ROWS):
            part = slice(first, first + BLOCK_ROWS)
            log_p[part] = self._log_posterior_of(self._scores(levels[:, part]))
        return log_p

    def posterior(self, X: ArrayLike) -> Floats:
        return np.exp(self.log_posterior(X))

    def predict(self, X: ArrayLike) -> Integers:
        return self.log_posterior(X).argmax(1)
