"""Grows a `Tree` with scikit-learn."""

from typing import Any

import numpy as np

from jaxwgks.base.extras import import_extra
from jaxwgks.twins.trees.tree import Ticks, Tree

LEAF = Tree(np.array([[-1, 0]]))


def grown(ticks: Ticks, targets: Any, random: np.random.RandomState, **options: Any) -> Tree:
    """Returns a tree on (inputs, rows) ticks, for (outputs, rows) numbers or for one whole number a row.

    `options` are those of scikit-learn's trees.
    """
    if not len(ticks):
        return LEAF
    trees = import_extra("sklearn.tree", "study")
    kind = trees.DecisionTreeClassifier if targets.ndim == 1 else trees.DecisionTreeRegressor
    # The checks of the arguments would take longer than growing a small tree does.
    with import_extra("sklearn", "study").config_context(skip_parameter_validation=True):
        model = kind(random_state=random, **options)
        found = model.fit(ticks.astype(np.float32).T, targets.T, check_input=False).tree_
    left, right, order, waiting = found.children_left.tolist(), found.children_right.tolist(), [], [0]
    while waiting:
        order.append(node := waiting.pop())
        if left[node] >= 0:
            waiting += [right[node], left[node]]
    return Tree(np.column_stack([found.feature.clip(-1), np.floor(found.threshold)]).astype(np.int64)[order])
