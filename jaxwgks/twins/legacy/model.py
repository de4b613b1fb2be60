"""A stored twin with real values in its leaves, as a `TableModel`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.twins.columns import Column
from jaxwgks.twins.legacy.features import Levels, PooledTree, Ranks, Tree, draw_levels
from jaxwgks.twins.legacy.scores import Booster, Design, Scores
from jaxwgks.twins.model import TableModel
from jaxwgks.twins.packing import unpacked


def _ranks(fields: dict[str, str]) -> Ranks:
    return {int(column): unpacked(own) for column, own in fields.items()}


def _tree(fields: dict[str, Any]) -> PooledTree:
    arrays: dict[str, Any] = {name: unpacked(value) for name, value in fields.items() if name != "ranks"}
    pool, starts = arrays.pop("pool"), arrays.pop("starts")
    return PooledTree(Tree(**arrays, ranks=_ranks(fields["ranks"])), pool, starts)


def _scores(fields: dict[str, Any]) -> Scores:
    standardised = tuple(None if own is None else unpacked(own) for own in fields["standardised"])
    return Scores(
        Design(standardised, unpacked(fields["widths"])),
        unpacked(fields["coefficients"]),
        _ranks(fields["ranks"]),
        tuple(Booster(unpacked(own["splits"]), unpacked(own["leaf_values"])) for own in fields["boosters"]),
    )


def _levels(values: Floats, cells: Floats) -> Levels:
    """Returns each cell's level. A number that never occurred counts as the nearest one that did."""
    if not values.size:
        return np.zeros(len(cells), np.int32)
    above = np.searchsorted(values, cells).clip(max=len(values) - 1)
    below = (above - 1).clip(0)
    nearest = np.where(values[above] - cells < cells - values[below], above, below)
    return np.where(np.isnan(cells), 0, nearest + 1).astype(np.int32)


class LegacyModel(TableModel):
    """It keeps the `fields` that it was read from, and is stored as those again."""

    def __init__(self, fields: dict[str, Any], columns: tuple[Column, ...]) -> None:
        self.fields = fields
        self._features = tuple(tuple(map(_tree, model)) for model in fields["column_models"])
        self._scores = _scores(fields["scores"])
        self._values = [
            (np.arange(len(column.categories)) if own is None else unpacked(own)).astype(float)
            for column, own in zip(columns, fields["values"], strict=True)
        ]
        self._varies = np.array([len(v) + c.has_gaps > 1 for v, c in zip(self._values, columns, strict=True)])

    @property
    def k(self) -> int:
        return self._scores.k

    @property
    def n_uniforms(self) -> int:
        return len(self._features)

    def draw(self, uniforms: Floats) -> tuple[Floats, Floats]:
        levels = draw_levels(self._features, uniforms)
        cells = [np.append(np.nan, values)[own] for values, own in zip(self._values, levels, strict=True)]
        return np.array(cells), self._scores(levels)

    def scores(self, cells: Floats) -> Floats:
        return self._scores(np.array([_levels(*pair) for pair in zip(self._values, cells, strict=True)]))

    def columns_scored(self) -> NDArray[np.bool_]:
        return np.asarray(self._scores.columns_read() & self._varies)

    def links(self) -> list[tuple[int, int]]:
        return [
            (column, source)
            for column, model in enumerate(self._features)
            for pooled in model
            for source in pooled.tree.columns_read()
            if self._varies[source]
        ]
