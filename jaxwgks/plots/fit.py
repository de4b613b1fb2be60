"""Real and made columns, side by side."""

import math
from typing import Any

import numpy as np

from jaxwgks.io.atomic import PathLike
from jaxwgks.plots.figure import colors, finish, literal, new_figure
from jaxwgks.problems.problem import Problem
from jaxwgks.twins import times
from jaxwgks.twins.columns import Column
from jaxwgks.twins.inputs import dense
from jaxwgks.twins.source import TableSource
from jaxwgks.twins.table import as_data_frame

_MADE_ROWS = 20_000  # The made bars then show no noise of their own.
_MOST_PANELS, _PANELS_A_ROW = 36, 4  # More would not fit a page.
_MOST_BARS = 10  # A column with no more values than this gets a pair of bars for each.
_BINS = 24
_DAY = 86_400  # Matplotlib counts dates in days since 1970.
_LABEL_LENGTH = 14  # Longer names of categories would overlap.


def _draw_bars(axes: Any, real: Any, made: Any, in_order: bool) -> None:
    shares = [cells.astype(object).value_counts() / len(cells) for cells in (real, made)]
    values = sorted(shares[0].index) if in_order else shares[0].index[:_MOST_BARS].tolist()
    places = np.arange(len(values))
    for offset, own, color in zip((-0.2, 0.2), shares, colors(2), strict=True):
        axes.bar(places + offset, own.reindex(values, fill_value=0), 0.4, color=color)
    texts = [literal(f"{value:g}" if in_order else str(value)[:_LABEL_LENGTH]) for value in values]
    is_long = sum(map(len, texts)) > 2 * _LABEL_LENGTH
    axes.set_xticks(places, texts, **({"rotation": 40, "ha": "right"} if is_long else {}))


def _draw_histograms(axes: Any, real: Any, made: Any) -> None:
    both = [cells.dropna().to_numpy(float) for cells in (real, made)]
    ends = np.array([np.quantile(values, [0.002, 0.998]) for values in both if values.size])
    low, high = ends[:, 0].min(), ends[:, 1].max()
    edges = np.histogram_bin_edges([low, high], _BINS)
    if all((values % 1 == 0).all() for values in both):  # Each bin then holds equally many whole numbers.
        width = math.ceil((high - low + 1) / _BINS)
        edges = math.floor(low) - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1)
    weights = [np.full(len(values), 1 / len(cells)) for values, cells in zip(both, (real, made), strict=True)]
    axes.hist(
        [values.clip(low, high) for values in both], edges, weights=weights, color=colors(2), rwidth=0.9
    )


def _as_shown(column: Column, entries: Any) -> Any:
    """Returns a twin's column with rare categories pooled, and with dates and durations in days."""
    if column.kind in times.KINDS:
        return as_data_frame(column.cells_of(entries)[:, None] / _DAY)[0]
    if column.kind != "category":
        return entries
    names = np.array([*map(str, column.categories), "(unseen)", None], object)
    return as_data_frame(names[np.fmax(column.cells_of(entries), -1).astype(int), None])[0]


def _draw_column(axes: Any, name: str, column: Column | None, real: Any, made: Any) -> None:
    kind = column.kind if column else "number"
    if column:
        real, made = _as_shown(column, real), _as_shown(column, made)
    if kind in ("category", "boolean"):
        _draw_bars(axes, real, made, in_order=False)
    elif max(real.nunique(), made.nunique()) <= _MOST_BARS and kind not in ("date", "time"):
        _draw_bars(axes, real.astype(float), made.astype(float), in_order=True)
    else:
        _draw_histograms(axes, real, made)
        axes.locator_params(axis="x", nbins=4)  # Long numbers would overlap.
    if kind in ("date", "time"):
        from matplotlib import dates

        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    name += ", in days" if kind == "duration" else ""
    gaps = real.isna().mean(), made.isna().mean()
    note = f"\ngaps: {gaps[0]:.1%} real, {gaps[1]:.1%} made" if any(gaps) else ""
    axes.set_title(literal(name) + note, fontsize=9)
    axes.tick_params(labelsize=7)


def plot_fit(problem: Problem, X: Any, path: PathLike | None = None) -> Any:
    """The share of real and of made rows at each value, for each of the first 36 columns. It needs pandas.

    Args:
        problem: a fitted problem, which makes the rows.
        X: the real features, as `Problem.fit` took them.
        path: a file to save the figure in, ending in .png, .pdf or .svg.

    Returns:
        The Matplotlib figure.
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"plot_fit takes a Problem first, and then the real X; got {problem!r:.60}")
    X = dense(X)
    X = X.astype(float) if getattr(X, "dtype", None) == np.dtype(bool) else X
    real = as_data_frame(problem.definition.source.read_rows(X, problem.feature_names)[0])
    made = as_data_frame(problem.sample(_MADE_ROWS, seed=0, stratify=False)[0])
    names = problem.feature_names[:_MOST_PANELS]
    across = min(len(names), _PANELS_A_ROW)
    down = math.ceil(len(names) / across)
    figure = new_figure(max(2.9 * across, 5.5), 2.2 * down + 0.7)
    source = problem.definition.source
    for j, name in enumerate(names):
        column = source.table.columns[j] if isinstance(source, TableSource) else None
        _draw_column(figure.add_subplot(down, across, j + 1), name, column, real.iloc[:, j], made.iloc[:, j])
    labels = f"{len(real):,} real rows", f"{_MADE_ROWS:,} made rows"
    keys = [figure.axes[0].fill([], [], color=color)[0] for color in colors(2)]
    cut = (
        f"the first {len(names)} of {problem.n_features:,} columns"
        if len(names) < problem.n_features
        else None
    )
    figure.legend(keys, labels, loc="outside upper center", ncols=2, title=cut)
    figure.supylabel("share of rows", fontsize=9)
    return finish(figure, path)
