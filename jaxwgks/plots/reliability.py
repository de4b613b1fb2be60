"""A classifier's confidence against the true chance that it is right."""

from typing import Any

from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, new_figure


def plot_reliability(report: Any, path: PathLike | None = None) -> Any:
    """The reliability diagram with 95% intervals, over the share of rows in each bin.

    Args:
        report: the result of `evaluate`, for a model that gives probabilities.
        path: a file to save the figure in, ending in .png, .pdf or .svg.

    Returns:
        The Matplotlib figure.
    """
    bins = getattr(report, "reliability", None)
    if bins is None:
        raise ValueError("this plot needs the result of evaluate for a model that gives probabilities")
    figure = new_figure(4.6, 5.2)
    upper, lower = figure.subplots(2, 1, sharex=True, height_ratios=(4, 1))
    accuracy, color = bins.accuracy, colors(1)[0]
    upper.plot([0, 1], [0, 1], "--", color="0.4", linewidth=1, label="calibrated")
    reach = [accuracy.value - accuracy.low, accuracy.high - accuracy.value]
    upper.errorbar(
        bins.confidence, accuracy.value, reach, marker="o", markersize=4, color=color, label="model"
    )
    upper.set(ylabel="true chance that it is right", ylim=(0, 1.02), title="Reliability")
    upper.legend(loc="lower right", frameon=False)
    lower.vlines(bins.confidence, 0, bins.share, color=color, linewidth=5)
    lower.set(xlabel="the model's probability for its likeliest class", ylabel="share of rows")
    lower.set(xlim=(0, 1.02), ylim=(0, None))
    return finish(figure, path)
