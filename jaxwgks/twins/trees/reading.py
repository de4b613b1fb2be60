"""Decides what terms each column of a table gives."""

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.twins.disclosure import LEAST_ROWS
from jaxwgks.twins.table import TableSchema
from jaxwgks.twins.trees.grid import Grid
from jaxwgks.twins.trees.marginal import Marginal
from jaxwgks.twins.trees.relations import find_relations
from jaxwgks.twins.trees.terms import CategoryTerms, NumberTerms, Relation, Terms

# All columns of categories share this many indicators, which bounds the memory of a row. Each gets at least the second.
_MOST_INDICATORS, _LEAST_INDICATORS = 1024, 16
_RELATION_ROWS = 10_000  # This many rows show any relation that matters.
_ULPS = 2  # A cell may be off by this many roundings, from the arithmetic that made it.


def present(x: Floats) -> Floats:
    return np.asarray(x[~np.isnan(x)])


def _varying(x: Floats, grid: Grid) -> Marginal | None:
    marginal = Marginal.of(present(x), grid)
    return marginal if marginal and len(marginal.knots) > 1 else None


def _category_terms(own: Floats, most: int) -> CategoryTerms:
    values, counts = np.unique(np.fmax(own, -1).astype(np.int64), return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[:most])
    is_shown = np.minimum(counts, len(own) - counts) >= LEAST_ROWS
    return CategoryTerms(values[commonest[is_shown[commonest]]])


def _number_terms(cells: Floats, column: int, grid: Grid, relation: Relation | None) -> NumberTerms:
    own, gaps = cells[column], int(np.isnan(cells[column]).sum())
    marginal, shows_gaps = _varying(own, grid), min(gaps, len(own) - gaps) >= LEAST_ROWS
    if marginal is None or relation is None:
        return NumberTerms(grid, marginal, shows_gaps)
    return NumberTerms(
        grid, marginal, shows_gaps, relation, _varying(relation.rest(own, cells), relation.grid)
    )


def terms_of(table: TableSchema, cells: Floats) -> tuple[Terms, list[int]]:
    """Returns the terms of each column, and the columns that have a relation, with parents first.

    It rids the cells, which must be in random order, of their rounding errors.
    """
    numbers, grids, roundings = np.flatnonzero(~table.is_category), {}, np.zeros(len(cells))
    for j in numbers.tolist():
        own, kind = present(cells[j]), table.columns[j].number_type
        precision = np.finfo(kind if kind.kind == "f" else float)
        roundings[j] = _ULPS * float(precision.eps) * np.abs(own).max(initial=0)
        grids[j] = Grid.of(own, roundings[j], precision.bits)
        if not grids[j].step and (decimals := table.columns[j].decimals) is not None:
            grids[j] = Grid(decimals, 1)  # A score must not read digits that the made entry cannot hold.
        # A rare value off the grid stays there, or it could make up the five rows of a value that fewer hold.
        moved = grids[j].nearest(cells[j])
        cells[j] = np.where(np.abs(moved - cells[j]) <= 2 * roundings[j], moved, cells[j])
    relations = find_relations(cells[:, :_RELATION_ROWS], numbers, roundings)
    most = max(_LEAST_INDICATORS, _MOST_INDICATORS // max(1, table.is_category.sum()))
    terms = tuple(
        _number_terms(cells, j, grids[j], relations.get(j)) if j in grids else _category_terms(cells[j], most)
        for j in range(len(cells))
    )
    return terms, [j for j in relations if getattr(terms[j], "relation", None)]
