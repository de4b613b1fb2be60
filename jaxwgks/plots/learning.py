"""Excess error against the size of the training set."""

from typing import Any

import numpy as np

from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, literal, new_figure


def plot_learning_curve(curve: Any, path: PathLike | None = None) -> Any:
    """Each model's mean excess error with its 95% interval, in log scale. A mean of 0 lies on the lower edge.

    Args:
        curve: the result of `learning_curve`.
        path: a file to save the figure in, ending in .png, .pdf or .svg.

    Returns:
        The Matplotlib figure.
    """
    if not hasattr(curve, "runs"):
        raise ValueError(f"this plot needs the result of learning_curve; got {curve!r:.60}")
    figure = new_figure(6.4, 3.8)
    axes, found = figure.subplots(), curve.excess_error
    # The means set the range: an interval from few repeats can span many decades.
    means = np.concatenate([np.where(m.value > 0, m.value, m.stderr / 10) for m in found.values()])
    floor, ceiling, lines = means.min() / 3, min(3 * means.max(), 1), []
    for excess, color in zip(found.values(), colors(len(found)), strict=True):
        value, low, high = np.maximum([excess.value, excess.low, excess.high], floor)
        axes.fill_between(curve.sizes, low, high, color=color, alpha=0.12, linewidth=0)
        axes.vlines(curve.sizes, low, high, color=color, alpha=0.5, linewidth=1)
        lines += axes.plot(curve.sizes, value, marker="o", markersize=4, color=color, clip_on=False)
    axes.set(xscale="log", yscale="log", ylim=(floor, ceiling))
    axes.set(xlabel="training rows", ylabel="error above the Bayes error")
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    figure.legend(lines, [literal(name) for name in found], loc="outside right upper", frameon=False)
    return finish(figure, path)
