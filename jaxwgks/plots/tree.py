"""The labelled minimum spanning tree of data with two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxwgks.base import checks, seeds
from jaxwgks.base.extras import import_extra
from jaxwgks.boundary.scaling import scaled
from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import check_plot_path, colors, finish, literal, new_figure

_CLASSES_IN_LEGEND = 10  # More classes get a gradient, whose colours cannot be told apart.
_RASTER_FROM = 20_000  # As vectors, this many points make a PDF or SVG file slow to open.


def check_two_features(n_features: int) -> None:
    if n_features != 2:
        raise ValueError(f"a plot of the tree needs 2 features, not {n_features}; keep two, or make no plot")


def plot_tree(
    X: Any,
    y: Any,
    path: PathLike | None = None,
    *,
    scale: str | None = None,
    ties: str = "random",
    seed: seeds.Seed = 0,
    feature_names: Sequence[str] | None = None,
) -> Any:
    """The points coloured by their labels, on the tree that `measure_boundary` counts.

    Args:
        X: an array or data frame (n, 2).
        y: n labels of any type.
        path: where to save the figure, as .png, .pdf or .svg.
        scale: None, "minmax" or "standard", applied before the tree is built.
        ties, seed: as in `measure_boundary`.
        feature_names: the titles of the two axes; by default a data frame's columns.

    Returns:
        The Matplotlib figure.
    """
    from jaxwgks.boundary.inputs import as_classes, tree_points
    from jaxwgks.boundary.labelled_tree import TIES, LabelledTree
    from jaxwgks.boundary.tree import tree_bar

    ties, seed = checks.choice("ties", ties, TIES), seeds.as_integer(seed)
    if path is not None:
        check_plot_path(path)
    points = scaled(tree_points(X), scale)
    n = len(points)
    check_two_features(points.shape[1])
    classes, codes = as_classes(y, n)
    figure = new_figure(7.6, 6)
    axes = figure.subplots()
    with tree_bar(False) as bar:
        trees = LabelledTree(points, codes, bar)
        tree = trees.at_random(seed) if ties == "random" else trees.fewest()
    segments = points[tree.edges]
    size, raster = float(np.clip(6000 / n, 0.3, 28)), n >= _RASTER_FROM

    lines = import_extra("matplotlib.collections", "plot").LineCollection
    width = np.sqrt(size) / 5
    handles = [
        axes.add_collection(lines(segments[chosen], color=color, linewidth=line, zorder=1, rasterized=raster))
        for chosen, color, line in ((~tree.crosses, "0.75", width), (tree.crosses, "black", 1.5 * width))
    ]
    entries = ["within a class", "between classes"]
    palette = np.array(colors(len(classes)))
    axes.scatter(*points.T, s=size, c=palette[codes], linewidths=0, zorder=2, rasterized=raster)
    if len(classes) <= _CLASSES_IN_LEGEND:
        handles += [axes.scatter([], [], s=28, color=color) for color in palette]
        entries += [literal(f"class {name}") for name in classes]
    figure.legend(handles, entries, loc="outside right upper", frameon=False)

    names = feature_names if feature_names is not None else getattr(X, "columns", ("x0", "x1"))
    across, up = (literal(f"{name} ({scale})" if scale else str(name)) for name in names)
    title = f"Boundary length {tree.cross_edges / (n - 1):.3g}: {tree.cross_edges:,} of {n - 1:,} edges"
    axes.set(xlabel=across, ylabel=up, title=title)
    axes.set_aspect("equal", "datalim")  # Otherwise the tree would not look minimal.
    return finish(figure, path)
