"""Figures. Each function returns a Matplotlib figure, and saves it when given a path."""

from jaxwgks.plots.curves import plot_sweep, plot_table

__all__ = ["plot_sweep", "plot_table"]
