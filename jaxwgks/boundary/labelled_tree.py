"""The cross edges of labelled rows, under each way of breaking ties between equal distances."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.labeling.labelings import Flags
from jaxwgks.boundary.tree import find_sites, site_tree

TIES = ("random", "fewest")


class Crossings(NamedTuple):
    """One minimum spanning tree of labelled rows.

    Attributes:
        edges: pairs of row numbers. The tree with the fewest cross edges leaves out the edges between copies of a row.
        crosses: whether each of them joins different classes.
        cross_edges: how many do in the whole tree.
        rows: how many rows lie on one.
    """

    edges: Integers
    crosses: Flags
    cross_edges: int
    rows: int


class LabelledTree:
    """The minimum spanning trees of labelled rows, with equal rows gathered into one site."""

    def __init__(self, X: Floats, codes: Integers, bar: Any, coded: int = 0) -> None:
        """The last `coded` columns of X are codes of categories."""
        self.sites, self._codes, self._bar = find_sites(X, coded), codes, bar
        self._holds = csr_array((np.ones(len(X), bool), (self.sites.of_row, codes)))
        self.class_counts = np.diff(self._holds.indptr)
        self.distinct_rows = int(self._holds.nnz)
        self._a_class = codes[self.sites.first_row]
        self._edges, self._tied = site_tree(self.sites, bar, self._must_cross)

    def _mixed(self, first: Integers, second: Integers) -> Flags:
        return (self.class_counts[first] > 1) | (self.class_counts[second] > 1)

    def _may_cross(self, first: Integers, second: Integers) -> Flags:
        return (self._a_class[first] != self._a_class[second]) | self._mixed(first, second)

    def _must_cross(self, first: Integers, second: Integers) -> Flags:
        crosses = self._a_class[first] != self._a_class[second]
        if (mixed := self._mixed(first, second)).any():
            crosses[mixed] = self._holds[first[mixed]].multiply(self._holds[second[mixed]]).sum(axis=1) == 0
        return crosses

    def max_cross_edges(self) -> int:
        edges = self._edges
        if self._tied:
            edges = site_tree(self.sites, self._bar, lambda a, b: ~self._may_cross(a, b)).edges
        copies = np.bincount(self.sites.of_row) - 1
        return int(self._may_cross(*edges.T).sum() + copies[self.class_counts > 1].sum())

    def fewest(self) -> Crossings:
        """Returns the tree with the fewest cross edges.

        Of the copies of a row in one class, one carries all their outer edges.
        """
        crosses, touched = self._must_cross(*self._edges.T), self.class_counts > 1
        touched[self._edges[crosses]] = True
        count, rows = crosses.sum() + (self.class_counts - 1).sum(), self.class_counts[touched].sum()
        return Crossings(self.sites.first_row[self._edges], crosses, int(count), int(rows))

    def at_random(self, seed: int) -> Crossings:
        """Returns the tree that takes equally long edges in a random order, which the labels do not sway."""
        random, copies = HostRandom(seed, "boundary ties"), np.bincount(self.sites.of_row)
        edges, keys = self._edges, random.keys(len(copies)).view(np.uint64)

        def place(first: Integers, second: Integers) -> Integers:
            # Two sites are joined by an edge for each pair of their rows, and the earliest of those counts.
            wait = -np.log(_uniform(keys[first] + keys[second])) / (copies[first] * copies[second])
            return wait.view(np.int64)  # The bits of positive floats are in the same order.

        if self._tied:
            edges = site_tree(self.sites, self._bar, place).edges
        has_copies = len(copies) < len(self._codes)
        edges = self._with_copies(edges, copies, random) if has_copies else self.sites.first_row[edges]
        crosses = self._codes[edges[:, 0]] != self._codes[edges[:, 1]]
        return Crossings(edges, crosses, int(crosses.sum()), len(np.unique(edges[crosses])))

    def _class_ranks(self) -> Integers:
        """Ranks the classes by where their rows lie, so that the order does not depend on their names."""
        by_class = self.sites.of_row[np.lexsort((self.sites.of_row, self._codes))].astype(">i8")
        places = [part.tobytes() for part in np.split(by_class, np.cumsum(np.bincount(self._codes))[:-1])]
        return np.argsort(sorted(range(len(places)), key=places.__getitem__))

    def _with_copies(self, edges: Integers, copies: Integers, random: HostRandom) -> Integers:
        """Turns a tree on the sites into a random one on the rows."""
        # The rows of a site are shuffled uniformly. They are sorted first only so that a seed gives the same
        # counts for any order of the rows.
        rows = np.lexsort((self._class_ranks()[self._codes], self.sites.of_row))
        site = self.sites.of_row[rows]
        rows, start = rows[np.lexsort((random.keys(len(rows)), site))], np.cumsum(copies) - copies

        def any_copy(sites: Integers) -> Integers:
            return start[sites] + random.keys(sites.shape) % copies[sites]

        # Aldous's construction gives a uniformly random tree on the copies of each row.
        later = np.flatnonzero(np.arange(len(rows)) > start[site])
        among = np.column_stack([later, np.minimum(any_copy(site[later]), later - 1)])
        return rows[np.concatenate([any_copy(edges), among])]


def _uniform(words: NDArray[np.uint64]) -> Floats:
    """Hashes each word to (0, 1), by SplitMix64's finaliser. The edges are too many to draw a value each."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return ((words >> np.uint64(12)) + 0.5) * 2.0**-52
