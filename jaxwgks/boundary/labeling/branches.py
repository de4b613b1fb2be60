"""Labellings built to given class sizes branch by branch, for when the cuts are too few to choose blindly."""

import numpy as np

from jaxwgks.base.checks import Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.labeling.labelings import RootedTree

# Seeded labels rest on these, so they must not change.
_CUTS_A_CLASS = 10  # With more cuts for each class, the search has enough moves without this start.
_MAX_WORK = 10**8  # One try costs cuts × rows, and is skipped if that is more.
_WORK_ON_TRIES = 2 * 10**6  # Small trees are tried again until this much work is spent,
_MAX_TRIES = 24  # or this many tries.


def by_branches(tree: RootedTree, cuts: int, target: Integers, random: HostRandom) -> Integers | None:
    """Returns the best of a few tries, or None if the cuts are too many or the tree too large."""
    k, work = len(target), cuts * tree.n
    if not k - 1 <= cuts <= _CUTS_A_CLASS * k or work > _MAX_WORK:
        return None
    tries = (
        _deal_branches(tree, cuts, target, random) for _ in range(min(_MAX_TRIES, 1 + _WORK_ON_TRIES // work))
    )
    return min(
        (labels for labels in tries if labels is not None),
        key=lambda labels: np.square(np.bincount(labels, minlength=k) - target).sum(),
        default=None,
    )


def _deal_branches(tree: RootedTree, cuts: int, target: Integers, random: HostRandom) -> Integers | None:
    """One class starts with the whole tree, and each cut gives the best-fitting branch of it to another."""
    trunk = int(np.searchsorted(np.cumsum(target), random.one_below(tree.n), side="right"))
    labels, need = np.full(tree.n, trunk), target.copy()
    need[trunk] = -tree.n
    waiting = [int(c) for c in random.permutation(len(target)) if c != trunk]
    for left in range(cuts, 0, -1):
        taker = waiting.pop() if waiting else int(need.argmax())
        free = labels == trunk
        size = _subtree_sums(tree, free)
        # A branch that already touches the class would lose a cut on joining it.
        touches = _subtree_sums(tree, (labels == taker) & free[tree.parent]) > 0
        branches = np.flatnonzero(free & ~touches)
        branches = branches[branches > 0]
        if not len(branches):
            return None
        # A class that is short can be topped up by a later cut, but one that is over stays over.
        gap = size[branches] - need[taker]
        spare = left - 1 - len(waiting)
        if spare == 0:  # Share out what earlier classes lack, or it all stays with the trunk.
            owed = free.sum() - target[trunk] - need[taker] - target[waiting].sum()
            gap -= owed // (len(waiting) + 2)
        cost = np.where(gap > 0, gap * (1 + min(spare, random.one_below(8))), -gap)
        best = branches[cost == cost.min()]
        node = best[random.one_below(len(best))]
        span = slice(node, tree.end[node])
        labels[span][free[span]] = taker
        need[taker] -= size[node]
    return labels


def _subtree_sums(tree: RootedTree, values: np.ndarray) -> Integers:
    totals = np.append(0, np.cumsum(values))
    return totals[tree.end] - totals[:-1]
