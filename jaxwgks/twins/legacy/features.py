"""p(x), column by column: a tree on the earlier columns leads to a leaf, and the value is one of that leaf's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

# A level is 0 for a gap, and otherwise the place of a value among its column's distinct values, counted from 1.
Levels = NDArray[np.int32]

# For each column of categories, the rank by which a tree compares each level. Numbers are compared by level.
Ranks = dict[int, Levels]

SUM_SHIFT = 24  # The weights of a sum are fixed-point numbers with this many binary places.


def ranked(levels: Levels, columns: Integers, ranks: Ranks, rows: Integers | None = None) -> Levels:
    """Returns the given columns of all or some rows, with each category replaced by its rank."""
    result = levels[columns] if rows is None else levels.take(levels.shape[1] * columns[:, None] + rows)
    for place, column in enumerate(columns.tolist()):
        if column in ranks:
            result[place] = ranks[column][result[place]]
    return result


def with_sum(inputs: Levels, weights: Integers) -> Levels:
    """Appends the inputs' weighted sum to them. It is exact in whole numbers, so every machine finds the same leaf."""
    total = np.einsum("j,jn->n", weights, inputs) >> SUM_SHIFT
    return np.vstack([inputs, total.astype(np.int32)])


class Tree(NamedTuple):
    """A decision tree whose root is node 0.

    Attributes:
        inputs: the columns that it reads.
        ranks: of those inputs that hold categories.
        weights: whole numbers, one for each input. The weighted sum of the inputs is one more input, the last.
        split_input: for each node, the number of the input that it compares; -1 at a leaf.
        threshold: for each node, the highest rank that goes to the left.
        children: (nodes, 2), the left and the right one.
    """

    inputs: Integers
    ranks: Ranks
    weights: Integers
    split_input: Integers
    threshold: Integers
    children: Integers

    def columns_read(self) -> Integers:
        """Returns the columns that some node compares, alone or in the weighted sum."""
        compared = np.isin(np.arange(len(self.inputs) + 1), self.split_input)
        return np.asarray(self.inputs[compared[:-1] | (compared[-1] & (self.weights != 0))])

    def leaves(self, levels: Levels, chosen: Integers | None = None) -> Integers:
        """Returns the node at which each row ends, for all rows or the chosen ones."""
        inputs = with_sum(ranked(levels, self.inputs, self.ranks, chosen), self.weights)
        n, cells = inputs.shape[1], inputs.ravel()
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


class PooledTree(NamedTuple):
    """A tree whose leaves hold real values of one column, and so its distribution given the columns before it.

    Attributes:
        tree: finds a row's leaf.
        pool: the levels of the real rows, sorted by leaf and then by level, so that it keeps no row together.
        starts: node i owns `pool[starts[i]:starts[i + 1]]`.
    """

    tree: Tree
    pool: Levels
    starts: Integers


# A column's distribution is an equal mixture over some trees. Several blur the edges of each other's leaves.
ColumnModel = tuple[PooledTree, ...]


def draw_levels(models: tuple[ColumnModel, ...], uniforms: Floats) -> Levels:
    """Returns rows of p(x) as (columns, rows) levels, from uniform values in [0, 1) of the same shape."""
    levels = np.empty(uniforms.shape, np.int32)
    for column, model in enumerate(models):
        # The whole part of the scaled value picks a tree, and its fraction a value in the leaf.
        fractions, picks = np.modf(uniforms[column] * len(model))
        for pick, (tree, pool, starts) in enumerate(model):
            rows = np.flatnonzero(picks == pick)
            leaves = tree.leaves(levels, rows if len(model) > 1 else None)
            first, size = starts[leaves], starts[leaves + 1] - starts[leaves]
            levels[column, rows] = pool[first + (fractions[rows] * size).astype(np.int64)]
    return levels
