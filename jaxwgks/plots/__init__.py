"""Figures. Each function returns a Matplotlib figure, and saves it when given a path."""

from jaxwgks.plots.curves import plot_sweep, plot_table
from jaxwgks.plots.scatter import plot_data
from jaxwgks.plots.search import plot_search
from jaxwgks.plots.tree import plot_tree

__all__ = ["plot_data", "plot_search", "plot_sweep", "plot_table", "plot_tree"]
