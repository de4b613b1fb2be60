"""Every class size that a tree allows for two classes and a given number of cross edges, exactly.

A subtree's table says which pairs (counted edges, rows unlike its top) some labelling of it reaches. Joining
two subtrees convolves their tables. The counted edges are the cross edges or the others, whichever are fewer.
"""

from functools import cached_property

import numpy as np
from scipy import fft

from jaxwgks.base.checks import Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.labeling.labelings import Flags, RootedTree

_MAX_CELLS = 10**8  # Tables of more cells in all take too long, and the search then does without them.
_CELLS_A_NODE = 2000  # The fixed cost of a node equals that of about this many cells.


class Reachable:
    """The class sizes that one tree allows. `affordable` says whether its tables are small enough to build."""

    def __init__(self, tree: RootedTree, cuts: int) -> None:
        self._tree = tree
        self._counted = min(cuts, tree.n - 1 - cuts)
        self._counts_cuts = int(self._counted == cuts)
        sizes = (tree.end - np.arange(tree.n))[tree.parent]
        cells = np.minimum(sizes * np.minimum(sizes, self._counted + 1), _MAX_CELLS) + _CELLS_A_NODE
        self.affordable = bool(cells.sum() <= _MAX_CELLS)

    @cached_property
    def _tables(self) -> tuple[list[Flags], list[Flags]]:
        """Returns each node's table, and that of its parent just before the node joined it."""
        own = [np.ones((1, 1), bool)] * self._tree.n
        before = own.copy()
        for node in range(self._tree.n - 1, 0, -1):
            parent = self._tree.parent[node]
            before[node] = own[parent]
            hung = np.asarray(self._hung(own[node]).any(axis=0))
            own[parent] = _sums(own[parent], hung)[: self._counted + 1].copy()
        return own, before

    def _hung(self, table: Flags) -> Flags:
        """Returns the table as the parent sees it, first if the two share a class and then if they do not."""
        rows, size = table.shape
        hung = np.zeros((2, rows + 1, size + 1), bool)
        hung[0, 1 - self._counts_cuts :][:rows, :-1] = table
        hung[1, self._counts_cuts :][:rows, 1:] = table[:, ::-1]
        return hung

    def nearest(self, size: int) -> int:
        """Returns the reachable size of a class that is nearest to `size`."""
        unlike = np.flatnonzero(self._tables[0][0][self._counted])
        sizes = np.union1d(unlike, self._tree.n - unlike)
        return int(sizes[np.abs(sizes - size).argmin()])

    def sample(self, size: int, random: HostRandom) -> Integers:
        """Returns a random labelling in which class 1 has this reachable size."""
        tree, (own, before) = self._tree, self._tables
        labels = np.zeros(tree.n, np.int64)
        choices = [(top, m) for top, m in enumerate((size, tree.n - size)) if own[0][self._counted, m]]
        labels[0], unlike = choices[random.one_below(len(choices))]
        wanted = {0: (self._counted, unlike)}
        for node in range(1, tree.n):
            parent, rest = int(tree.parent[node]), before[node]
            options = np.argwhere(self._hung(own[node]))
            left = wanted[parent] - options[:, 1:]
            fits = np.flatnonzero(((left >= 0) & (left < rest.shape)).all(axis=1))
            fits = fits[rest[tuple(left[fits].T)]]
            pick = fits[random.one_below(len(fits))]
            differs, counted, unlike = options[pick].tolist()
            labels[node] = labels[parent] ^ differs
            wanted[parent] = tuple(left[pick])
            wanted[node] = (
                counted - (differs == self._counts_cuts),
                own[node].shape[1] - unlike if differs else unlike,
            )
        return labels


def _sums(first: Flags, second: Flags) -> Flags:
    """Marks every sum of a marked place in each table."""
    if first.size == 1:
        return second
    rows, columns = np.add(first.shape, second.shape) - 1
    padded = [fft.next_fast_len(length, real=True) for length in (rows, columns)]
    # The results are whole numbers to within far less than a half, so no rounding shows.
    product = fft.rfft2(first.astype(float), padded) * fft.rfft2(second.astype(float), padded)
    return fft.irfft2(product, padded)[:rows, :columns] > 0.5
