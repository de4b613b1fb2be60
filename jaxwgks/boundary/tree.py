"""The exact Euclidean minimum spanning tree, in memory linear in the number of rows."""

from typing import NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.boundary.forest import Avoid, Forest
from jaxwgks.boundary.neighbors import TREE_FEATURES, kd_tree

# Coordinates are brought to this power of two, where squares neither overflow nor soon underflow.
_EXPONENT = 400
# A cell is held as given, scaled, sorted, in the forest and in its index, with room for one more copy.
_BYTES_A_ROW, _BYTES_A_CELL = 400, 48


class Sites(NamedTuple):
    """The distinct rows in lexicographic order, which does not depend on the order of the rows."""

    points: Floats  # (m, d)
    first_row: Integers  # (m,)
    of_row: Integers  # (n,)


class Tree(NamedTuple):
    edges: Integers  # (n - 1, 2)
    tied: bool  # if not, no other tree is as short


def check_memory(n: int, d: int, remedy: str) -> None:
    size = n * (_BYTES_A_ROW + _BYTES_A_CELL * d)
    checks.fits_memory(f"a tree on {n:,} rows of {d:,} features", size, remedy)


def find_sites(X: Floats) -> Sites:
    order = np.argsort(X[:, 0])
    new = np.ones(len(X), bool)
    leading = X[order, 0]
    if (leading[1:] == leading[:-1]).any():
        order = np.lexsort(X.T[::-1])
        rows = X[order]
        new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    of_row = np.empty(len(X), np.int64)
    of_row[order] = np.cumsum(new) - 1
    return Sites(X[order[new]], order[new], of_row)


def site_tree(sites: Sites, avoid: Avoid | None = None, progress: bool | None = False) -> Tree:
    """The tree on the sites. Among equal edges it takes those not to `avoid`, then those of lower sites."""
    n = len(sites.points)
    with progress_bar(n, "spanning tree", progress, "rows") as bar:
        low, high = sites.points.min(axis=0), sites.points.max(axis=0)
        varying = np.flatnonzero(low < high)
        if len(varying) <= 1:
            return Tree(np.column_stack([np.arange(n - 1), np.arange(1, n)]), False)
        # Stored by columns, which the forest then need not copy.
        points = np.asfortranarray(sites.points[:, varying])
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


def spanning_tree(X: Floats, progress: bool | None = False) -> tuple[Integers, bool]:
    """The tree's edges (n - 1, 2) as row numbers, and whether it is the only minimum spanning tree."""
    sites = find_sites(X)
    edges, tied = site_tree(sites, progress=progress)
    first = sites.first_row[sites.of_row]
    copies = np.flatnonzero(first != np.arange(len(X)))
    unique = len(copies) == 0 or len(X) == 2
    if unique and tied:
        # A tree that is chosen even when its edges lose every tie has no rival.
        taken = _codes(*edges.T)
        rival = site_tree(sites, lambda a, b: np.isin(_codes(a, b), taken), progress)
        unique = bool(np.isin(_codes(*rival.edges.T), taken).all())
    return np.concatenate([sites.first_row[edges], np.column_stack([first[copies], copies])]), unique


def _codes(first: Integers, second: Integers) -> Integers:
    return np.minimum(first, second) << 32 | np.maximum(first, second)
