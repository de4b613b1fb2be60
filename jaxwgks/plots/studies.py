"""The figures of the two papers, from the results of `study_nn` and `study_boundary`."""

import math
from typing import Any

import numpy as np

from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, literal, new_figure

_TITLES = {
    "same_tree": "26 × 5 points, one tree",
    "new_tree": "1,001 × 10 points, a new tree each time",
    "twins": "Real data and their twins",
}


def _check(study: Any, name: str) -> None:
    if getattr(study, "name", None) != name:
        raise ValueError(f"this plot needs the result of study_{name}; got {study!r:.60}")


def _where(table: Any, **values: Any) -> dict[str, Any]:
    chosen = np.all([table[name] == value for name, value in values.items()], axis=0)
    return {name: column[chosen] for name, column in table.items()}


def _in_order(column: Any) -> list[Any]:
    return list(dict.fromkeys(column.tolist()))


def plot_nn_study(study: Any, path: PathLike | None = None, *, k: int | None = None) -> Any:
    """Mean error ± one standard deviation between both asymptotic bounds of 1-NN.

    Args:
        study: the result of `study_nn`.
        path: a file to save the figure in, ending in .png, .pdf or .svg.
        k: the one number of classes to show; by default a panel for each.

    Returns:
        The Matplotlib figure.
    """
    _check(study, "nn")
    classes, sizes = (np.unique(study.summary[name]).tolist() for name in ("k", "n_per_class"))
    if k is not None and k not in classes:
        raise ValueError(f"k must be one of the study's, {classes}; got {k!r}")
    classes = classes if k is None else [k]
    across = math.ceil(math.sqrt(len(classes)))
    down = math.ceil(len(classes) / across)
    figure = new_figure(1 + 3.6 * across, 0.8 + 3.1 * down)
    palette = dict(zip(sizes, colors(len(sizes)), strict=True))
    for i, c in enumerate(classes):
        axes = figure.add_subplot(down, across, i + 1)
        panel, chance = _where(study.summary, k=c), (c - 1) / c
        e = np.linspace(0, chance, 200)
        axes.fill_between(e, e, e * (2 - e / chance), color="0.93")
        axes.plot(e, e * (2 - e / chance), "--", color="0.3", linewidth=1, label="1-NN's bound as n → ∞")
        axes.plot(e, e, color="0.3", linewidth=1, label="Bayes error")
        for n in _in_order(panel["n_per_class"]):
            curve = _where(panel, n_per_class=n)
            style = {"marker": "o", "markersize": 2.5, "linewidth": 1, "capsize": 1.5, "color": palette[n]}
            axes.errorbar(
                curve["bayes_error"], curve["mean"], curve["sd"], label=f"{n:,} rows a class", **style
            )
        name = literal(study.parameters["classifier"])
        axes.set(
            xlabel="Bayes error", ylabel=f"error of {name}", title=f"k = {c}", xlim=(0, None), ylim=(0, None)
        )
        axes.legend(loc="lower right", frameon=False, fontsize="small")
    return finish(figure, path)


def _boxes(axes: Any, groups: list[Any], positions: Any, width: float, color: Any) -> Any:
    return axes.boxplot(
        groups,
        positions=positions,
        widths=width,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": color, "alpha": 0.6, "linewidth": 0.6},
        medianprops={"color": "black"},
        whiskerprops={"linewidth": 0.6},
        capprops={"linewidth": 0.6},
        flierprops={"markersize": 2, "markeredgewidth": 0.5},
    )["boxes"][0]


def _by_length(axes: Any, rows: Any) -> dict[str, Any]:
    lengths, labelings = np.unique(rows["boundary_length"]), _in_order(rows["labeling"])
    width, legend = 0.75 * np.diff(lengths).min() / len(labelings), {}
    for i, (labeling, color) in enumerate(zip(labelings, colors(len(labelings)), strict=True)):
        groups = [_where(rows, labeling=labeling, boundary_length=b) for b in lengths]
        places = lengths + (i - (len(labelings) - 1) / 2) * width
        boxes = _boxes(axes, [group["accuracy"] for group in groups], places, 0.9 * width, color)
        legend[f"{labeling} labelling"] = boxes
        (line,) = axes.plot(places, [group["majority"].mean() for group in groups], ":", color=color)
        legend[f"largest class, {labeling}"] = line
    axes.set(xlabel="boundary length", xlim=(lengths[0] - 1.5 * width, lengths[-1] + 1.5 * width))
    return legend


def _by_dataset(axes: Any, rows: Any) -> dict[str, Any]:
    names = _in_order(rows["dataset"])
    places, real = np.arange(len(names)), _where(rows, labeling="real")
    twins = [_where(rows, dataset=name, labeling="uniform")["accuracy"] for name in names]
    legend = {"twins": _boxes(axes, twins, places, 0.5, colors(1)[0])}
    legend["real data"] = axes.scatter(places, real["accuracy"], color="tab:red", marker="D", zorder=3)
    legend["largest class"] = axes.hlines(real["majority"], places - 0.4, places + 0.4, "0.3", ":")
    labels = [f"{literal(name)}\nb = {b:.3f}" for name, b in zip(names, real["boundary_length"], strict=True)]
    axes.set_xticks(places, labels, fontsize="small", rotation=90 if len(names) > 3 else 0)
    axes.set_xlim(-0.6, len(names) - 0.4)
    return legend


def plot_boundary_study(study: Any, path: PathLike | None = None, *, experiment: str | None = None) -> Any:
    """Box plots of accuracy, a panel for each classifier.

    Args:
        study: the result of `study_boundary`.
        path: a file to save the figure in, ending in .png, .pdf or .svg.
        experiment: the one to show; by default the study's first.

    Returns:
        The Matplotlib figure.
    """
    _check(study, "boundary")
    experiments = _in_order(study.rows["experiment"])
    experiment = experiments[0] if experiment is None else experiment
    if experiment not in experiments:
        raise ValueError(f"experiment must be one of the study's, {experiments}; got {experiment!r}")
    rows = _where(study.rows, experiment=experiment)
    classifiers = _in_order(rows["classifier"])
    figure = new_figure(9.6, 3.8)
    panels = figure.subplots(1, len(classifiers), sharey=True)
    for axes, name in zip(panels, classifiers, strict=True):
        legend = (_by_dataset if experiment == "twins" else _by_length)(axes, _where(rows, classifier=name))
        axes.set_title(name.replace("_", " ").replace("bayes", "Bayes"), fontsize="medium")
    panels[0].set_ylabel("accuracy, 10-fold")
    figure.suptitle(_TITLES[experiment])
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend), frameon=False)
    return finish(figure, path)
