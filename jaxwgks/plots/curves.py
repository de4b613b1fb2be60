"""λ against the error and against k: figures 3 and 4 of Frasch et al. (2011)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Integers
from jaxwgks.curves.tables.build import build_table
from jaxwgks.curves.tables.table import Table
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.white_error import bayes_error, edge_length
from jaxwgks.montecarlo.engine.estimate import Estimate
from jaxwgks.plots.figure import colors, finish, new_figure

_MOST_CURVES = 10  # which the colours can still tell apart
_MOST_POINTS = 64  # of a table, which do not overlap
_MARKS = {"marker": "o", "markersize": 3, "linestyle": "none", "elinewidth": 0.7}
_BOUNDS = {"marker": "<", "markersize": 5, "linestyle": "none", "fillstyle": "none"}


def plot_sweep(
    lam: ArrayLike,
    k: ArrayLike,
    estimate: Estimate,
    path: PathLike | None = None,
    *,
    exact: Any = True,
    statistic: str = "error",
) -> Any:
    """λ against the error, on linear and log scales, for at most ten values of k.

    A cell that the samples do not resolve is an arrow from its upper bound.

    Args:
        lam, k: as given to `estimate_error`.
        estimate: its result.
        path: a .png, .pdf or .svg file to write.
        exact: whether to add the curve of equally likely white Gaussians, and its erfcinv law. Or the errors from
            `bayes_error` for any other classes, in the grid's shape.
        statistic: what the estimate is of, for the labels.

    Returns:
        The matplotlib figure.
    """
    name = "Bayes error" if statistic == "error" else statistic
    unsampled, exact = (exact, False) if np.ndim(exact) else (None, exact)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), checks.classes(k))
    if lam.shape != np.shape(estimate.error):
        raise ValueError(f"the estimate has shape {np.shape(estimate.error)}, but the grid has {lam.shape}")
    every = np.unique(k)
    shown = every[_spread(every.size, _MOST_CURVES)]
    law = build_table(shown, method="exact") if exact else None
    figure = new_figure(11, 4.6)
    panels = figure.subplots(1, 2, sharey=True)
    for classes, color in zip(shown, colors(shown.size), strict=True):
        cells = k == classes
        error, low, high = (np.asarray(v)[cells] for v in (estimate.error, estimate.low, estimate.high))
        seen = np.asarray(estimate.resolved)[cells] & (error > 0)
        for axes in panels:
            bars = np.array([error - low, high - error])[:, seen]
            axes.errorbar(error[seen], lam[cells][seen], xerr=bars, color=color, **_MARKS)
            axes.plot(high[~seen], lam[cells][~seen], color=color, **_BOUNDS)
        panels[0].plot([], [], color=color, label=f"k = {classes:.7g}")
        for axes in panels if unsampled is not None else ():
            order = np.argsort(lam[cells])
            axes.plot(np.asarray(unsampled)[cells][order], lam[cells][order], color=color, linewidth=1)
        if law is not None:
            lams = np.linspace(0, lam[cells].max(), 200)
            errors = bayes_error(lams, classes)
            lams, errors = lams[errors > 1e-300], errors[errors > 1e-300]
            for axes in panels:
                axes.plot(errors, lams, color=color, linewidth=1)
                axes.plot(errors, law.approx_edge_length(errors, classes), "--", color=color, linewidth=1)
    panels[0].set(xlabel=name, ylabel="edge length λ")
    panels[1].set(xlabel=f"{name}, log scale", xscale="log")
    figure.legend(
        loc="outside right upper", title=f"{shown.size} of {every.size}" if shown.size < every.size else None
    )
    panels[1].errorbar([], [], xerr=[], color="black", label=f"{estimate.method}, 95% interval", **_MARKS)
    if not np.all(estimate.resolved):
        panels[1].plot([], [], color="black", label="unresolved: upper bound", **_BOUNDS)
    if unsampled is not None:
        panels[1].plot([], [], color="black", linewidth=1, label="without sampling")
    if exact:
        panels[1].plot([], [], color="black", linewidth=1, label="exact")
        panels[1].plot([], [], "--", color="black", linewidth=1, label="erfcinv law")
    panels[1].legend(loc="lower left")
    figure.suptitle(f"Edge length against {name}, from {estimate.n_samples:,} samples")
    return finish(figure, path)


def plot_table(table: Table, path: PathLike | None = None) -> Any:
    """λ against k: a table's shifts, the exact curves and its erfcinv law, above the shifts' deviations.

    Args:
        table: from `build_table` or `load_table`.
        path: where to save the figure, as .png, .pdf or .svg.

    Returns:
        The Matplotlib figure.
    """
    wanted = np.geomspace(table.k[0], table.k[-1], _MOST_POINTS)
    rows = np.unique(np.searchsorted(table.k, np.rint(wanted)))
    k = table.k[rows]
    figure = new_figure(7.5, 6.5)
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(3, 1))
    errors = (1e-6, 1e-3, 0.1, 0.5)
    palette = colors(len(errors))
    for error, color in zip(errors, palette, strict=True):
        top.plot(k, edge_length(error, k), color=color, linewidth=1, label=f"error {error:g}")
        top.plot(k, table.approx_edge_length(error, k), "--", color=color, linewidth=1)
    top.plot([], [], color="black", linewidth=1, label="exact")
    top.plot([], [], "--", color="black", linewidth=1, label="erfcinv law")
    shift, bars = table.shift[rows], 1.96 * table.shift_stderr[rows]
    top.errorbar(k, shift, bars, color=palette[-1], label=f"shift, by {table.method}", **_MARKS)
    top.set(xscale="log", ylabel="edge length λ", title=f"Edge length against k, from {table.k.size:,} rows")
    figure.legend(loc="outside right upper")
    bottom.errorbar(k, shift - edge_length(0.5, k), bars, color=palette[-1], **_MARKS)
    bottom.axhline(0, color="black", linewidth=0.7)
    bottom.set(xlabel="number of classes k", ylabel="shift − exact,\n95% interval")
    return finish(figure, path)


def _spread(size: int, most: int) -> Integers:
    return np.unique(np.linspace(0, size - 1, min(size, most)).round().astype(int))
