"""A density's table of curves."""

import textwrap
from typing import Any

import numpy as np

from jaxwgks.curves.tables.density.lookup import Curves
from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, literal, new_figure

_MOST_CURVES, _LEVELS = 10, 4
_MARKS = {"marker": "o", "markersize": 2.5, "linestyle": "none", "elinewidth": 0.7}
_WIDE = 30  # λ goes on a log scale if it grows this much from the middle error to the least


def plot_curves(curves: Curves, path: PathLike | None = None) -> Any:
    """λ against the error for at most ten of a table's k, and against k for a few errors.

    Args:
        curves: from `build_curves` or `load_curves`.
        path: where to save the figure, as .png, .pdf or .svg.

    Returns:
        The Matplotlib figure. Marks are stored values with their 95% intervals, and lines are look-ups.
    """
    if not isinstance(curves, Curves):
        raise ValueError(f"plot_curves takes the result of build_curves or load_curves; got {curves!r:.60}")
    every, figure = np.unique(curves.k), new_figure(11, 4.6)
    panels = figure.subplots(1, 1 + (every.size > 1), sharey=True, squeeze=False)[0]
    _against_error(panels[0], curves, every)
    if every.size > 1:
        _against_k(panels[1], curves, every)
    if curves.lam.max() > _WIDE * (usual := curves.lam[np.abs(curves.error - 0.2).argmin()]) > 0:
        panels[0].set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)))
    panels[0].set_ylim(bottom=0)
    figure.suptitle(literal(f"Edge lengths for {textwrap.shorten(curves.density, 90)}"))
    return finish(figure, path)


def _against_error(axes: Any, curves: Curves, every: Any) -> None:
    shown = every[np.linspace(0, every.size - 1, min(every.size, _MOST_CURVES)).round().astype(int)]
    low, high = curves.error_range
    for k, color in zip(shown, colors(shown.size), strict=True):
        rows = (curves.k == k) & (curves.error >= low) & (curves.error <= high)
        axes.errorbar(
            curves.error[rows], curves.lam[rows], 1.96 * curves.lam_stderr[rows], color=color, **_MARKS
        )
        errors = np.union1d(
            np.geomspace(low, min(high, (k - 1) / k), 300), curves.error[rows].clip(0, (k - 1) / k)
        )
        axes.plot(
            errors,
            curves.read(errors, np.full(errors.size, float(k))).lam,
            color=color,
            linewidth=1,
            label=f"k = {k:.7g}",
        )
    axes.set(xscale="log", xlabel="Bayes error", ylabel="edge length λ")
    axes.legend(title=f"{shown.size} of {every.size}" if shown.size < every.size else None)


def _against_k(axes: Any, curves: Curves, every: Any) -> None:
    low, high = curves.error_range
    levels = np.geomspace(low, min(high, max(0.3, low)), _LEVELS)
    levels = np.unique(np.clip([float(f"{level:.1g}") for level in levels], low, levels[-1]))
    k = np.union1d(np.rint(np.geomspace(every[0], every[-1], 100)), every)
    for error, shade in zip(levels, np.linspace(0, 0.7, levels.size), strict=True):
        lam, slope, *doubts = curves.read(np.full(k.size, error), k)
        radius = 1.96 * slope * np.hypot(*doubts)
        axes.fill_between(k, lam - radius, lam + radius, color=str(shade), alpha=0.25, linewidth=0)
        marks = {"marker": "o", "markersize": 3, "markevery": np.isin(k, every).tolist()}
        axes.plot(k, lam, color=str(shade), linewidth=1, label=f"error {error:g}", **marks)
    axes.set(xscale="log", xlabel="number of classes k")
    axes.legend()
