"""The exact Euclidean minimum spanning tree, in memory linear in the number of rows."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.boundary.forest import Avoid, Forest
from jaxwgks.boundary.neighbors import TREE_FEATURES, kd_tree
from jaxwgks.boundary.prim import grown_tree

# Coordinates are brought to this power of two, where squares neither overflow nor soon underflow.
_EXPONENT = 400
_CELLS_AT_ONCE = 2**18  # A block of 2 MB.
# A cell is held as given, scaled, sorted, in the forest and in its index, with room for one more copy.
_BYTES_A_ROW, _BYTES_A_CELL = 400, 48
_MAX_SCRATCH = 2**26  # The blocks of a search take no more bytes than this.


class Sites(NamedTuple):
    """The m distinct rows, called sites, in lexicographic order, which does not depend on the order of the rows.

    Attributes:
        X: all the rows (n, d).
        first_row: for each site, the first row that has its values (m,).
        of_row: the site of each row (n,).
        coded: how many of the last columns are codes of categories, whose mismatch counts as a distance of 1.
    """

    X: Floats
    first_row: Integers
    of_row: Integers
    coded: int


class Tree(NamedTuple):
    """The edges (m - 1, 2) between m sites, and whether a tie was broken. If none was, no other tree is as short."""

    edges: Integers
    tied: bool


def check_memory(n: int, d: int, remedy: str) -> None:
    size = n * (_BYTES_A_ROW + _BYTES_A_CELL * d)
    size += min(size // 4, _MAX_SCRATCH)
    checks.fits_memory(f"a tree on {n:,} rows of {d:,} features", size, remedy)


def tree_bar(progress: bool | None) -> Any:
    """Returns one bar for all the trees of a call, each of which adds to its total. It shows in a log too."""
    return progress_bar(0, "spanning tree", progress is None or progress, "rows")


def find_sites(X: Floats, coded: int = 0) -> Sites:
    order, new = np.arange(len(X)), np.zeros(len(X), bool)
    new[0] = True
    # Each column sorts only the rows that the earlier ones left equal, so one or two columns mostly do.
    open_places = order.copy()
    for column in X.T:
        rows = order[open_places]
        order[open_places] = rows = rows[np.lexsort((column[rows], np.cumsum(new[open_places])))]
        new[open_places[1:]] |= column[rows[1:]] != column[rows[:-1]]
        open_places = np.flatnonzero(~(new & np.append(new[1:], True)))
        if not len(open_places):
            break
    of_row = np.empty(len(X), np.int64)
    of_row[order] = np.cumsum(new) - 1
    return Sites(X, order[new], of_row, coded)


def site_tree(sites: Sites, bar: Any, avoid: Avoid | None = None) -> Tree:
    """Returns the tree on the sites. Among equal edges it takes those not to `avoid`, then those of lower sites."""
    X, n = sites.X, len(sites.first_row)
    if sites.coded:
        numbers, codes = np.vsplit(np.ascontiguousarray(X[sites.first_row].T), [X.shape[1] - sites.coded])
        numbers = numbers[numbers.min(axis=1) < numbers.max(axis=1)]
        shift = _EXPONENT - np.frexp(np.abs(numbers).max(initial=1))[1]
        step = np.ldexp(1.0, 2 * shift)
        return Tree(*grown_tree(np.ldexp(numbers, shift), codes.astype(np.int32), step, bar, avoid))
    low, high = X.min(axis=0), X.max(axis=0)
    varying = np.flatnonzero(low < high)
    if len(varying) <= 1:
        return Tree(np.column_stack([np.arange(n - 1), np.arange(1, n)]), False)
    # The points are stored by columns, which the forest then need not copy.
    points = np.empty((n, len(varying)), order="F")
    step = max(1, _CELLS_AT_ONCE // X.shape[1])
    for start in range(0, n, step):
        points[start : start + step] = X[sites.first_row[start : start + step]][:, varying]
    np.ldexp(points, _EXPONENT - np.frexp(np.maximum(-low, high)[varying].max())[1], out=points)
    order = np.arange(n)
    if len(varying) <= TREE_FEATURES:
        # In a k-d tree's order, neighbours in space are neighbours in memory.
        order = kd_tree(points).indices.astype(np.int64)
        points = np.ascontiguousarray(points[order])
    forest = Forest(points, order, bar)
    edges = []
    while forest.count > 1:
        edges.append(forest.merge(forest.settle(), avoid))
    return Tree(np.concatenate(edges), forest.tied)


def spanning_tree(X: Floats, progress: bool | None = False) -> Integers:
    """Returns the tree's edges (n - 1, 2) as row numbers. Ties go by the coordinates, as stored recipes need."""
    with tree_bar(progress) as bar:
        sites = find_sites(X)
        edges = site_tree(sites, bar).edges
    first = sites.first_row[sites.of_row]
    copies = np.flatnonzero(first != np.arange(len(X)))
    return np.concatenate([sites.first_row[edges], np.column_stack([first[copies], copies])])
