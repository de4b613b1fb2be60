"""How like the real data a fitted problem is."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.results import measured
from jaxwgks.data.source import Measurement
from jaxwgks.twins.disclosure import common_categories

MADE_ROWS = 4096  # The report measures this many made rows, which gives a share to 0.008 or better.
_LEAST_HELD_OUT = 10  # With fewer rows than this, the AUC and the closest share are left at 0.5 ± 0.5.
_MOST_HELD_OUT = 2500  # This many real rows give either to about 0.01.
_ROWS_AT_ONCE = 512  # The distances from this many made rows take a few megabytes.
_AUC_FOLDS = 3  # More folds would cost more fits, and change the AUC little.
_AUC_COLUMNS = 64  # Each split tries no more columns, so that a wide table does not take long.
_MOST_CATEGORIES = 255  # scikit-learn's boosted trees take no more categories in one column.


@dataclass(frozen=True)
class FitReport:
    """How like the real data a fit is. It describes the fit itself: λ = 1, the real priors, and no label noise.

    Attributes:
        model: "gaussian" or "trees".
        held_out_error, held_out_error_stderr: the error of the fitted Bayes rule on real rows that it was not
            fitted to.
        fitted_bayes_error, fitted_bayes_error_stderr: the error of that rule on made rows. Where the two errors
            differ, the made rows are easier or harder than the real ones.
        auc, auc_stderr: how well boosted trees tell held-out real rows from made ones, by their features. At 0.5
            they cannot, and at 1 they always can.
        copied_share, copied_share_stderr: the share of made rows whose features all equal a real row's.
        closest_share, closest_share_stderr: the share of made rows that lie nearer to the fitted rows than to as
            many held-out ones. At 0.5 the fit has no memory of its rows, and at 1 it copies them. They are None in
            a file from before they were measured.
    """

    model: str
    held_out_error: float
    held_out_error_stderr: float
    fitted_bayes_error: float
    fitted_bayes_error_stderr: float
    auc: float
    auc_stderr: float
    copied_share: float
    copied_share_stderr: float
    closest_share: float | None
    closest_share_stderr: float | None

    def __repr__(self) -> str:
        fields = vars(self)
        shown = (
            f"{name}={measured(fields[name], stderr)} ± {stderr:.2g}"
            for name in fields
            if (stderr := fields.get(f"{name}_stderr")) is not None
        )
        return f"FitReport(model={self.model!r}, {', '.join(shown)})"


def share_of(hits: Any) -> Measurement:
    """Returns the share of true values. Its standard error adds one of each outcome, so that it is never 0."""
    smoothed = (np.sum(hits) + 1) / (len(hits) + 2)
    return Measurement(float(np.mean(hits)), math.sqrt(smoothed * (1 - smoothed) / len(hits)))


def row_keys(cells: Floats) -> Any:
    """Returns one value for each of some (columns, rows), which is equal only for equal rows."""
    # Adding 0 turns -0.0 into 0.0.
    rows = np.ascontiguousarray(np.where(np.isnan(cells), np.inf, cells + 0).T)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def copied_share(real: Floats, made: Floats) -> Measurement:
    return share_of(np.isin(row_keys(made), row_keys(real)))


def _closest_share(real: Floats, made: Floats, is_category: Any) -> Measurement:
    """Returns the share of made rows whose nearest real row is in the first half. Equally near rows share it.

    Numbers count in standard deviations. Another category, or a gap against a value, adds 1 to the squared distance.
    """
    n, both = real.shape[1], np.hstack([real, made])
    numbers, gaps = both[~is_category], np.isnan(both[~is_category])
    numbers = np.where(gaps, 0, numbers)
    numbers /= np.abs(numbers).max(1, keepdims=True).clip(np.finfo(float).tiny)  # The squares stay in range.
    counts = (~gaps[:, :n]).sum(1, keepdims=True).clip(1)
    numbers = (numbers - numbers[:, :n].sum(1, keepdims=True) / counts) * ~gaps
    spreads = np.sqrt((numbers[:, :n] ** 2).sum(1, keepdims=True) / counts)
    points = np.vstack([numbers / np.where(spreads > 0, spreads, 1), gaps[gaps.any(1)]])
    codes, lengths, nearest = np.fmax(both[is_category], -1).astype(np.int32), (points**2).sum(0), np.zeros(n)
    for first in range(n, both.shape[1], _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        distances = lengths[:n] - 2 * points[:, part].T @ points[:, :n]
        for own in codes:
            distances += own[part, None] != own[:n]
        is_nearest = distances <= distances.min(1, keepdims=True) + 1e-12 * (1 + lengths[part, None])
        nearest += (1 / is_nearest.sum(1)) @ is_nearest / made.shape[1]
    # Without memory, each real row is in either half by the toss of a coin, with all the made rows next to it.
    return Measurement(float(nearest[: n // 2].sum()), float(np.linalg.norm(nearest)) / 2)


def likeness(
    cells: Floats,
    labels: Integers,
    is_category: Any,
    made_from: Callable[[Floats, Integers, int], Floats],
    random_state: int,
) -> tuple[Measurement, Measurement]:
    """Returns the AUC and the closest share of a second fit, to half of the rows, which must be in random order.

    `made_from(cells, labels, n)` fits the model to some rows and returns n made ones.
    """
    if (n := min(len(labels) // 2, _MOST_HELD_OUT)) < _LEAST_HELD_OUT:
        return Measurement(0.5, 0.5), Measurement(0.5, 0.5)
    cells = cells[:, : 2 * n].copy()
    for own in (
        cells[j] for j in np.flatnonzero(is_category)
    ):  # Half of the rows leave more categories rare.
        codes, counts = np.unique(own[:n][~np.isnan(own[:n])], return_counts=True)
        own[~np.isin(own, codes[common_categories(counts)]) & ~np.isnan(own)] = codes.max(initial=0) + 1
    made = made_from(cells[:, :n].copy(), labels[:n], MADE_ROWS)
    auc = _real_or_made_auc(cells[:, n:].T, made[:, :n].T, is_category, random_state)
    return auc, _closest_share(cells, made, is_category)


def _real_or_made_auc(real: Any, made: Any, is_category: Any, random_state: int) -> Measurement:
    """Returns the cross-validated AUC of boosted trees on equally many real and made rows, with DeLong's standard
    error.
    """
    from scipy.stats import rankdata

    n, x = len(real), np.nan_to_num(np.vstack([real, made]), nan=-np.inf)
    x, is_real = rankdata(x, "dense", axis=0) - 1.0, np.arange(2 * n) < n
    model = import_extra("sklearn.ensemble", "study").HistGradientBoostingClassifier(
        learning_rate=0.2,  # Twice the usual step for half the usual rounds halves the time.
        max_iter=50,
        max_leaf_nodes=16,
        max_features=min(1.0, _AUC_COLUMNS / x.shape[1]),
        min_samples_leaf=min(20, n // 5),
        categorical_features=is_category & (x.max(0) < _MOST_CATEGORIES),
        early_stopping=False,
        random_state=random_state,
    )
    selection = import_extra("sklearn.model_selection", "study")
    scores = selection.cross_val_predict(model, x, is_real, cv=_AUC_FOLDS, method="decision_function")
    # For each row, the share of the other kind's rows that score lower.
    below = [(rankdata(scores)[kind] - rankdata(scores[kind])) / n for kind in (is_real, ~is_real)]
    # Each fold both trains on the others and is scored by them, which up to doubles the variance.
    stderr = math.sqrt(2 * sum(own.var(ddof=1) for own in below) / n)
    return Measurement(float(below[0].mean()), max(stderr, 1 / n))
