"""Labels for a tree's points under which a given number of its edges join different classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Integers
from jaxwgks.base.random.host_random import HostRandom

Flags = NDArray[np.bool_]

LABELINGS = ("uniform", "leaves-first")


def roots(parent: Any) -> Any:
    """Returns the root that following `parent` leads to from each entry. A root is its own parent."""
    while not np.array_equal(above := parent[parent], parent):
        parent = above
    return parent


class RootedTree:
    """A tree hung from its centre, with its nodes renumbered so that every subtree is a range.

    Node 0 is the root, and any other node also names the edge to its parent. The numbering does not depend on
    the order in which the edges are given.
    """

    def __init__(self, edges: Integers) -> None:
        n = self.n = len(edges) + 1
        ends = edges.ravel()
        degrees = np.bincount(ends, minlength=n)
        # Each node keeps the xor of its remaining neighbours, which is its parent once it has become a leaf.
        neighbors = np.zeros(n, np.int64)
        np.bitwise_xor.at(neighbors, ends, edges[:, ::-1].ravel())
        degree, parent, queue = degrees.tolist(), neighbors.tolist(), np.flatnonzero(degrees == 1).tolist()
        size, layer, offset = [1] * n, [0] * n, [0] * n
        for peeled in range(n - 1):
            leaf = queue[peeled]
            above = parent[leaf]
            parent[above] ^= leaf
            offset[leaf] = size[above]
            size[above] += size[leaf]
            degree[above] -= 1
            if degree[above] == 1:
                layer[above] = layer[leaf] + 1
                queue.append(above)
        parent[queue[-1]] = queue[-1]
        for leaf in reversed(queue):
            offset[leaf] += offset[parent[leaf]]

        self.node_of_row = np.array(offset)
        row = np.empty(n, np.int64)
        row[self.node_of_row] = np.arange(n)
        self.parent = self.node_of_row[np.array(parent)[row]]
        self.end = np.arange(n) + np.array(size)[row]
        self.layer = np.array(layer)[row]  # This round of peeling the leaves removes the edge.

    def path_sums(self, nodes: Integers, values: Integers | int) -> Integers:
        """Returns, for every node, the total of the `values` that `nodes` hold on its path from the root."""
        steps = np.zeros(self.n + 1, np.int64)
        steps[nodes] = values
        np.subtract.at(steps, self.end[nodes], values)
        return np.cumsum(steps[:-1])

    def tops(self, cut: Flags) -> Integers:
        """Returns, for every node, the highest node of its piece once the `cut` edges are gone."""
        return roots(np.where(cut, np.arange(self.n), self.parent))


def label(tree: RootedTree, cuts: int, k: int, labeling: str, random: HostRandom) -> Integers:
    """Returns a class for each node, with exactly `cuts` cross edges. Every class occurs if there are enough cuts."""
    keys = random.keys(tree.n - 1)
    if labeling == "leaves-first" and cuts:
        layer = tree.layer[1:]
        last = np.partition(layer, cuts - 1)[cuts - 1]
        keys[layer < last] = -1
        keys[layer > last] = np.iinfo(np.int64).max
    cut = 1 + np.sort(np.argpartition(keys, cuts - 1)[:cuts])
    # A step of 1 to k - 1 classes across each cut makes every valid colouring of the pieces equally likely.
    labels = (random.one_below(k) + tree.path_sums(cut, 1 + random.below(k - 1, cuts))) % k
    return _with_every_class(tree, labels, np.append(0, cut), k, random) if k > 2 else labels


def _with_every_class(
    tree: RootedTree, labels: Integers, pieces: Integers, k: int, random: HostRandom
) -> Integers:
    """Gives each absent class a piece that another can spare, which changes no edge."""
    absent = np.flatnonzero(np.bincount(labels[pieces], minlength=k) == 0)
    if not len(absent):
        return labels
    pieces = pieces[random.permutation(len(pieces))]
    spare = np.delete(pieces, np.unique(labels[pieces], return_index=True)[1])
    tops = tree.tops(labels != labels[tree.parent])
    labels[spare[: len(absent)]] = absent[random.permutation(len(absent))]
    return labels[tops]
