"""The course of a search for λ."""

from typing import Any

import numpy as np

from jaxwgks.curves.search.solution import Solution
from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, new_figure

_STAGES = {"grid": ".", "descent": "x", "refine": "+", "check": "o"}


def plot_search(solution: Solution, path: PathLike | None = None) -> Any:
    """Every error that the search measured against λ, and how near each step came to its target.

    Args:
        solution: from `solve_edge_length`.
        path: a .png, .pdf or .svg file to write.

    Returns:
        The matplotlib figure.
    """
    figure = new_figure(11, 4.4)
    curve, course = figure.subplots(1, 2)
    history = [step for step in solution.history if step.lam > 0]
    targets = np.unique(solution.target)
    after_grid = np.cumsum([step.stage != "grid" for step in history])
    for (stage, marker), color in zip(_STAGES.items(), colors(len(_STAGES)), strict=True):
        steps = [(s.lam, s.error, s.stderr, after_grid[i]) for i, s in enumerate(history) if s.stage == stage]
        if not steps:
            continue
        lam, error, stderr, order = np.array(steps).T
        style = {"marker": marker, "color": color, "linestyle": "none", "markersize": 5}
        curve.errorbar(lam, error, 2 * stderr, elinewidth=0.5, label=stage, **style)
        if stage != "grid":
            course.plot(order, np.abs(error[:, None] - targets).min(1), label=stage, **style)
            course.plot(order, 2 * stderr, "_", color="gray")
    for target in targets:
        curve.axhline(target, color="black", linewidth=0.7)
    curve.plot(
        np.ravel(solution.lam), np.ravel(solution.target), "k*", markersize=10, label="answer", zorder=5
    )
    curve.set(xscale="log", xlabel="edge length λ", ylabel="Bayes error, ± 2 standard errors")
    if targets[0] < 0.02:
        curve.set(yscale="log", ylim=(targets[0] / 30, 1))
    course.plot([], [], "_", color="gray", label="2 standard errors")
    course.set(yscale="log", xlabel="measurement after the grid", ylabel="distance from the target")
    curve.legend()
    course.legend()
    verdict = "converged" if np.all(solution.converged) else "did not converge"
    figure.suptitle(f"Search for λ by {solution.solver}: {verdict}")
    return finish(figure, path)
