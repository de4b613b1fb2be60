"""The cross edges of labelled rows, under each way of breaking ties between equal distances."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.labeling.labelings import Flags
from jaxwgks.boundary.tree import find_sites, site_tree


class LabelledTree:
    """The minimum spanning tree with the fewest cross edges, with equal rows gathered into one site."""

    def __init__(self, X: Floats, codes: Integers, bar: Any) -> None:
        self.sites, self._codes, self._bar = find_sites(X), codes, bar
        self._holds = csr_array((np.ones(len(X), bool), (self.sites.of_row, codes)))
        self.class_counts = np.diff(self._holds.indptr)
        self.distinct_rows = int(self._holds.nnz)
        self._a_class = codes[self.sites.first_row]
        self.edges, self.tied = site_tree(self.sites, bar, self._must_cross)
        self.crosses = self._must_cross(*self.edges.T)

    def _mixed(self, first: Integers, second: Integers) -> Flags:
        return (self.class_counts[first] > 1) | (self.class_counts[second] > 1)

    def _may_cross(self, first: Integers, second: Integers) -> Flags:
        return (self._a_class[first] != self._a_class[second]) | self._mixed(first, second)

    def _must_cross(self, first: Integers, second: Integers) -> Flags:
        crosses = self._a_class[first] != self._a_class[second]
        if (mixed := self._mixed(first, second)).any():
            crosses[mixed] = self._holds[first[mixed]].multiply(self._holds[second[mixed]]).sum(axis=1) == 0
        return crosses

    def cross_edges(self) -> int:
        return int(self.crosses.sum() + (self.class_counts - 1).sum())

    def max_cross_edges(self) -> int:
        edges = self.edges
        if self.tied:
            edges = site_tree(self.sites, self._bar, lambda a, b: ~self._may_cross(a, b)).edges
        copies = np.bincount(self.sites.of_row) - 1
        return int(self._may_cross(*edges.T).sum() + copies[self.class_counts > 1].sum())

    def boundary_rows(self) -> int:
        """Counts the rows on a cross edge. Of the copies of a row in one class, one carries all their outer edges."""
        touched = self.class_counts > 1
        touched[self.edges[self.crosses]] = True
        return int(self.class_counts[touched].sum())

    def at_random(self, seed: int) -> tuple[int, int]:
        """Counts the cross edges, and the rows on them, when equally long edges come in a random order."""
        random, copies = HostRandom(seed, "boundary ties"), np.bincount(self.sites.of_row)
        edges, keys = self.edges, random.keys(len(copies)).view(np.uint64)

        def place(first: Integers, second: Integers) -> Integers:
            # Two sites are joined by an edge for each pair of their rows, and the earliest of those counts.
            wait = -np.log(_uniform(keys[first] + keys[second])) / (copies[first] * copies[second])
            return wait.view(np.int64)  # The bits of positive floats are in the same order.

        if self.tied:
            edges = site_tree(self.sites, self._bar, place).edges
        # Sort the rows by site, and within a site in a random order that ignores the order given.
        rows = np.lexsort((self._codes, self.sites.of_row))
        site = self.sites.of_row[rows]
        rows, start = rows[np.lexsort((random.keys(len(rows)), site))], np.cumsum(copies) - copies

        def any_copy(sites: Integers) -> Integers:
            return start[sites] + random.keys(sites.shape) % copies[sites]

        # Aldous's construction gives a uniformly random tree on the copies of each row.
        later = np.flatnonzero(np.arange(len(rows)) > start[site])
        among = np.column_stack([later, np.minimum(any_copy(site[later]), later - 1)])
        ends = rows[np.concatenate([any_copy(edges), among])]
        cross = ends[self._codes[ends[:, 0]] != self._codes[ends[:, 1]]]
        return len(cross), len(np.unique(cross))


def _uniform(words: NDArray[np.uint64]) -> Floats:
    """Hashes each word to (0, 1), by SplitMix64's finaliser. The edges are too many to draw a value each."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    return ((words >> np.uint64(12)) + 0.5) * 2.0**-52
