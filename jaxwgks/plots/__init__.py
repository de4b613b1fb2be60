"""Figures. Each function returns a Matplotlib figure, and saves it when given a path."""

from jaxwgks.plots.curves import plot_sweep, plot_table
from jaxwgks.plots.fit import plot_fit
from jaxwgks.plots.learning import plot_learning_curve
from jaxwgks.plots.lookup import plot_curves
from jaxwgks.plots.reliability import plot_reliability
from jaxwgks.plots.scatter import plot_data
from jaxwgks.plots.search import plot_search
from jaxwgks.plots.studies import plot_boundary_study, plot_nn_study
from jaxwgks.plots.tree import plot_tree

__all__ = [
    "plot_boundary_study",
    "plot_curves",
    "plot_data",
    "plot_fit",
    "plot_learning_curve",
    "plot_nn_study",
    "plot_reliability",
    "plot_search",
    "plot_sweep",
    "plot_table",
    "plot_tree",
]
