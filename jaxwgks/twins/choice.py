"""Which model a fit gets. "auto" takes Gaussians, which can do more, only where they are as true to the data."""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.twins.disclosure import LEAST_ROWS
from jaxwgks.twins.request import Options, RealRows
from jaxwgks.twins.table import TableSchema

MODELS = ("auto", "gaussian", "trees")

_SIGMAS = 2  # A difference of more standard errors than this counts against Gaussians.
_MOST_APART = 0.02  # So does a Bayes error this far from their held-out error, however few rows there are.
_MOST_AUC = _MOST_CLOSEST = (
    0.6  # So do made rows that are this easy to spot, or this near to the fitted rows.
)
_MOST_TIED = 0.05  # Gaussians cannot make a value that more of the rows share.


def _obstacle(table: TableSchema, cells: Floats) -> str | None:
    """Describes a column for which Gaussians would make impossible values, if there is one."""
    for column, own in zip(table.columns, cells, strict=True):
        if column.kind != "number" or column.has_gaps or (own == np.floor(own)).all():
            return f"column {column.name!r} holds more than plain decimal numbers"
        if own.min() >= 0:
            return f"column {column.name!r} is never negative"
        if np.unique(own, return_counts=True)[1].max() >= max(LEAST_ROWS, _MOST_TIED * len(own)):
            return f"column {column.name!r} often repeats one value"
    return None


def narrowed(model: str, table: TableSchema | None, cells: Floats, options: Options) -> str:
    """Returns the model as far as the columns and the options fix it, and otherwise "auto"."""
    if table is None:
        return model
    obstacle = 'model="trees" has no Gaussians' if model == "trees" else _obstacle(table, cells)
    if options.n_components == 1 and not callable(options.label_noise):
        return "trees" if obstacle else "auto"
    if obstacle is None:
        return "gaussian"
    option, other = (
        ("n_components over 1", "leave it out")
        if options.n_components > 1
        else ("a label_noise function", "give a rate or a matrix")
    )
    raise ValueError(f'{option} needs Gaussians, but {obstacle}; {other}, or ask for model="gaussian"')


def gaussians_suit(gaussians: Any, trees: Any, real: RealRows) -> bool:
    """Tells whether held-out rows bear out the `GaussianFit` as well as the `TreeFit`."""
    if not trees.has_signal:  # Gaussians would make a signal of the noise in their means.
        return False
    try:
        excess = real.losses_of(gaussians.held_out) - real.losses_of(trees.held_out)
    except ValueError:  # Their covariances are beyond float64 or the memory.
        return False
    if excess.mean() > min(_MOST_APART, _SIGMAS * excess.std() / np.sqrt(len(excess))):
        return False
    report = gaussians.report
    apart = abs(report.fitted_bayes_error - report.held_out_error)
    return bool(
        apart <= min(_MOST_APART, _SIGMAS * report.held_out_error_stderr)
        and report.auc <= min(_MOST_AUC, 0.5 + _SIGMAS * report.auc_stderr)
        and report.closest_share <= _MOST_CLOSEST
    )
