"""A labelled data set at a glance."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, literal, new_figure

MOST_ROWS = 5000  # More points would only hide each other.
_MOST_IN_LEGEND = 12  # The colours of more classes cannot be told apart.


def plot_data(X: ArrayLike, y: ArrayLike, path: PathLike | None = None) -> Any:
    """A scatter plot of up to 5,000 rows. More than two features are shown where the class means spread most.

    Args:
        X: the points, (rows, features).
        y: a label for each row.
        path: a file to save the figure in, ending in .png, .pdf or .svg.

    Returns:
        The Matplotlib figure.
    """
    x, labels = checks.points("X", X), np.asarray(y)
    if labels.shape != x.shape[:1] or not labels.size:
        raise ValueError(f"y must have one label for each of X's {len(x)} rows; got shape {labels.shape}")
    step = -(-len(x) // MOST_ROWS)
    title = f"{len(x[::step]):,} rows of {x.shape[1]:,} feature{'s' * (x.shape[1] > 1)}"
    x, (names, classes) = x[::step], np.unique(labels[::step], return_inverse=True)
    titles = ["x0", "x1"]
    if x.shape[1] == 1:
        x, titles[1] = np.column_stack([x, np.arange(len(x))]), "row"
    elif x.shape[1] > 2:
        x = x - np.median(x, axis=0)
        # Medians stand up to heavy tails. A little of the rows supplies a second axis for two classes.
        middles = np.array([np.median(x[classes == c], axis=0) for c in range(names.size)])
        directions = np.linalg.svd(
            np.vstack([middles - middles.mean(0), 1e-6 * x[:200]]), full_matrices=False
        )[2]
        x = x @ np.resize(directions, (2, x.shape[1])).T
        titles = ["first axis of the class centres", "second axis"]
    figure = new_figure(7, 5.6)
    axes = figure.subplots()
    palette = np.array(colors(names.size))
    axes.scatter(*x.T, c=palette[classes], s=max(4, min(25, 12_000 / len(x))), alpha=0.7, linewidths=0)
    for values, limit in zip(x.T, (axes.set_xlim, axes.set_ylim), strict=True):
        low, high = np.quantile(values, [0.02, 0.98])
        if np.ptp(values) > 4 * (high - low) > 0:
            limit(1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low)
            title = title.removesuffix(", far tails cut") + ", far tails cut"
    if names.size <= _MOST_IN_LEGEND:
        # Left to find its own entries, a legend would skip the names that start with an underscore.
        markers = [axes.plot([], [], "o", color=color)[0] for color in palette]
        figure.legend(
            markers, [literal(str(name)) for name in names], loc="outside right upper", title="class"
        )
    axes.set(xlabel=titles[0], ylabel=titles[1], title=title)
    return finish(figure, path)
