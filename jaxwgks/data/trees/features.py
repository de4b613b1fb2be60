"""p(x), column by column: a tree on the earlier columns leads to a leaf, and the value is one of that leaf's."""

from typing import NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.data.trees.table import Levels

# For each column of categories, the rank by which a tree compares each level. Numbers are compared by level.
Ranks = dict[int, Levels]


def ranked(levels: Levels, columns: Integers, ranks: Ranks) -> Levels:
    """Returns the given columns of `levels`, with each category replaced by its rank."""
    result = levels[columns]
    for place, column in enumerate(columns.tolist()):
        if column in ranks:
            result[place] = ranks[column][result[place]]
    return result


class Tree(NamedTuple):
    """A decision tree whose root is node 0.

    Attributes:
        inputs: the columns that it reads.
        ranks: of those inputs that hold categories.
        split_input: for each node, the place in `inputs` of the column that it compares; -1 at a leaf.
        threshold: for each node, the highest rank that goes to the left.
        children: (nodes, 2), the left and the right one.
    """

    inputs: Integers
    ranks: Ranks
    split_input: Integers
    threshold: Integers
    children: Integers

    def leaves(self, levels: Levels) -> Integers:
        """Returns the node at which each row ends."""
        n = levels.shape[1]
        cells = ranked(levels, self.inputs, self.ranks).ravel()
        offsets, children = self.split_input * n, self.children.ravel()
        leaves, rows, nodes = np.zeros(n, np.int64), np.arange(n), np.zeros(n, np.int64)
        while rows.size:
            offset = offsets.take(nodes)
            if (ended := offset < 0).any():
                leaves[rows[ended]] = nodes[ended]
                going = np.flatnonzero(~ended)
                rows, nodes, offset = rows.take(going), nodes.take(going), offset.take(going)
            nodes = children.take(2 * nodes + (cells.take(offset + rows) > self.threshold.take(nodes)))
        return leaves


class ColumnModel(NamedTuple):
    """The distribution of one column, given those before it.

    Attributes:
        tree: finds a row's leaf.
        pool: the levels of the real rows, sorted by leaf and then by level, so that it keeps no row together.
        starts: node i owns `pool[starts[i]:starts[i + 1]]`.
    """

    tree: Tree
    pool: Levels
    starts: Integers

    @classmethod
    def pooled(cls, tree: Tree, levels: Levels, column: int) -> "ColumnModel":
        """Sorts the real rows into the tree's leaves. They must include those that the tree was grown on."""
        leaves, own = tree.leaves(levels), levels[column]
        sizes = np.bincount(leaves, minlength=len(tree.threshold))
        # The cast keeps the lower half, which is the level.
        pool = np.sort(leaves << 32 | own).astype(np.int32)
        return cls(tree, pool, np.append(0, np.cumsum(sizes)))


def draw_levels(models: tuple[ColumnModel, ...], uniforms: Floats) -> Levels:
    """MadeRows of p(x) as (columns, rows) levels, from uniform values in [0, 1) of the same shape."""
    levels = np.empty(uniforms.shape, np.int32)
    for column, model in enumerate(models):
        leaves = model.tree.leaves(levels)
        first, size = model.starts[leaves], model.starts[leaves + 1] - model.starts[leaves]
        levels[column] = model.pool[first + (uniforms[column] * size).astype(np.int64)]
    return levels
