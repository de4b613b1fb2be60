"""How like the real data a fitted problem is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base.extras import import_extra
from jaxwgks.base.results import measured
from jaxwgks.data.source import Measurement

_LEAST_HELD_OUT = 10  # With fewer rows than this, the AUC is left at 0.5 ± 0.5.
_AUC_FOLDS = 3  # More folds would cost more fits, and change the AUC little.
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


def real_or_made_auc(real: Any, made: Any, is_category: Any, random_state: int) -> Measurement:
    """Returns the cross-validated AUC of boosted trees on equally many real and made rows, with DeLong's standard
    error.
    """
    from scipy.stats import rankdata

    n = len(real)
    if n < _LEAST_HELD_OUT:
        return Measurement(0.5, 0.5)
    x, is_real = rankdata(np.vstack([real, made]), "dense", axis=0) - 1.0, np.arange(2 * n) < n
    model = import_extra("sklearn.ensemble", "study").HistGradientBoostingClassifier(
        learning_rate=0.2,  # Twice the usual step for half the usual rounds halves the time.
        max_iter=50,
        max_leaf_nodes=16,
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
