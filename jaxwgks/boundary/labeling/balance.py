"""Moves a labelling towards given class sizes, and keeps its number of cross edges.

A round splits the tree into blocks of a random coarseness and takes every other one. No two of
those touch, so their changes of class add up independently. The changes are bundled so that each bundle adds
as many cross edges as it removes, and a bundle is kept unless it takes the sizes further from the target.
All the arithmetic is exact or correctly rounded, so a seed gives the same labels everywhere.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.labeling.branches import by_branches
from jaxwgks.boundary.labeling.labelings import Flags, RootedTree
from jaxwgks.boundary.labeling.reachable import Reachable

# These trade time against closeness to the target. Seeded labels rest on them, so they must not change.
_PATIENCE = 60  # The search ends after this many rounds without progress.
_PATIENCE_WHEN_LARGE = 16  # In a large tree each round costs more and tries more moves.
_LARGE = 50_000  # A tree is large from this many rows on.
_PROGRESS = 1e-4  # A round makes progress if it puts this share of the rows right.
_MAX_STARTS = 8  # The search starts afresh at most this often.
_RESTART_ROWS = 20_000  # The fresh starts together may cost about as much as one search of this many rows.


class _Moves(NamedTuple):
    """For each move, its block, the classes that lose and gain, the rows moved, and the change in cross edges."""

    block: Integers
    old: Integers
    new: Integers
    rows: Integers
    cuts: Integers


def class_sizes(weights: Floats, n: int) -> Integers:
    """Returns the whole numbers nearest to n·weights that sum to n, by largest remainder, and none of them 0."""
    sizes = np.floor(n * weights).astype(np.int64)
    sizes[np.argsort(sizes - n * weights, kind="stable")[: n - sizes.sum()]] += 1
    for empty in np.flatnonzero(sizes == 0):
        sizes[sizes.argmax()] -= 1
        sizes[empty] = 1
    return sizes


class Balancer:
    """Finds labellings of one tree with `cuts` cross edges and class sizes near the `target`."""

    def __init__(self, tree: RootedTree, cuts: int, target: Integers) -> None:
        self._tree, self._cuts, self._target = tree, cuts, target
        reachable = Reachable(tree, cuts)
        self._exact = reachable if len(target) == 2 and cuts and reachable.affordable else None

    def balanced(self, start: Callable[[], Integers], random: HostRandom) -> Integers:
        """Returns the best labelling found from one or more calls of `start`."""
        tree, target = self._tree, self._target
        results = []
        # Small trees have dead ends, and are cheap to try again.
        for attempt in range(min(_MAX_STARTS, 2 + _RESTART_ROWS // tree.n)):
            labels = by_branches(tree, self._cuts, target, random) if attempt else None
            if labels is None and attempt * tree.n > _RESTART_ROWS:
                break
            labels = _descend(tree, start() if labels is None else labels, target, random)
            excess = np.bincount(labels, minlength=len(target)) - target
            if not excess.any():
                return labels
            if self._exact:
                size = self._exact.nearest(target[1])
                return labels if abs(size - target[1]) == abs(excess[1]) else self._exact.sample(size, random)
            results.append((int(excess @ excess), labels))
        return min(results, key=lambda result: result[0])[1]


def _descend(tree: RootedTree, labels: Integers, target: Integers, random: HostRandom) -> Integers:
    k = len(target)
    cuts = int((labels != labels[tree.parent]).sum())
    rename = np.empty(k, np.int64)
    rename[np.argsort(np.bincount(labels, minlength=k), kind="stable")] = np.lexsort((random.keys(k), target))
    labels = rename[labels]
    if cuts == 0:
        return labels
    excess = np.bincount(labels, minlength=k) - target
    record, idle = np.abs(excess).sum(), 0
    while excess.any() and idle < (_PATIENCE if tree.n < _LARGE else _PATIENCE_WHEN_LARGE):
        # Where two classes nearly alternate, what can move is a stretch in which they do alternate.
        alternating = k == 2 and 2 * cuts > tree.n and random.one_below(3) > 0
        fences = (labels != labels[tree.parent]) ^ alternating
        coarseness = random.one_below(2) * random.one_below(
            (tree.n // max(1, int(fences.sum()))).bit_length() + 3
        )
        block_of, moves = _propose(
            tree, labels, excess, fences | (random.below(1 << coarseness, tree.n) == 0), random
        )
        chosen = _accept(moves, _bundle(moves, excess, random), excess, target)
        shift = np.zeros(tree.n, np.int64)
        shift[moves.block[chosen]] = (moves.new - moves.old)[chosen]
        labels = (labels + shift[block_of]) % k
        excess = np.bincount(labels, minlength=k) - target
        miss = np.abs(excess).sum()
        record, idle = (
            (miss, 0) if miss < record - min(_PROGRESS * tree.n, record / 20) else (record, idle + 1)
        )
    return labels


def _propose(
    tree: RootedTree, labels: Integers, excess: Integers, split: Flags, random: HostRandom
) -> tuple[Integers, _Moves]:
    """Returns each node's block, named by its top node, and a change of class for every other block."""
    n, k = tree.n, len(excess)
    split[0] = False
    block_of, lower = tree.tops(split), np.flatnonzero(split)
    moving = tree.path_sums(lower, 1) % 2 == random.one_below(2)
    # Each edge between blocks has one end that may move and one that stays.
    upper = tree.parent[lower]
    end, beside = np.where(moving[lower], lower, upper), labels[np.where(moving[lower], upper, lower)]
    mover = block_of[end]
    blocks = np.flatnonzero(moving & (block_of == np.arange(n)))
    old = labels[blocks]
    new = (old + 1 + random.below(k - 1, len(blocks))) % k
    if k > 2:
        # Among many classes a blind choice seldom helps: try those that lack rows, and the neighbours'.
        lacking = np.cumsum(np.maximum(-excess, 0))
        needy = np.searchsorted(lacking, random.below(int(lacking[-1]), len(blocks)), side="right")
        neighbor = np.zeros(n, np.int64)
        np.maximum.at(neighbor, mover, random.below(2**20, len(mover)) * k + beside)
        wish = np.choose(random.below(3, len(blocks)), [new, needy, neighbor[blocks] % k])
        new = np.where(wish == old, new, wish)
    shift = np.zeros(n, np.int64)
    shift[blocks] = new - old
    made, lost = (
        np.bincount(mover[beside == own], minlength=n)
        for own in (labels[end], (labels[end] + shift[mover]) % k)
    )
    # In a block of both classes the rows change places, and only the surplus counts.
    rows = np.bincount(block_of, np.where(labels == labels[block_of], 1, -1), n)[blocks].astype(np.int64)
    old, new = np.where(rows < 0, [new, old], [old, new])
    return block_of, _Moves(blocks, old, new, np.abs(rows), (made - lost)[blocks])


def _bundle(moves: _Moves, excess: Integers, random: HostRandom) -> Integers:
    """Returns a bundle number for each move, or -1 for none. The moves of a bundle keep the number of cross edges."""
    gain = moves.rows * (excess[moves.old] - excess[moves.new])
    order = random.permutation(len(gain))
    if random.one_below(2):
        # Near the limit of what the tree allows, only the best moves pay for each other.
        worth = (gain - moves.rows**2) / np.maximum(np.abs(moves.cuts), 1)
        order = order[np.argsort(-worth[order], kind="stable")]
    adding, removing, free = (order[np.sign(moves.cuts[order]) == sign] for sign in (1, -1, 0))
    added, removed = np.cumsum(moves.cuts[adding]), -np.cumsum(moves.cuts[removing])
    even = np.intersect1d(added, removed, assume_unique=True)
    bundle = np.empty(len(gain), np.int64)
    bundle[adding], bundle[removing] = np.searchsorted(even, added), np.searchsorted(even, removed)
    bundle[free] = len(even) + 1 + np.arange(len(free))
    hopeful = np.bincount(bundle, gain, len(even) + 1) >= 0
    hopeful[len(even)] = False  # These are the moves that found no partner.
    return np.where(hopeful[bundle], bundle, -1)


def _accept(moves: _Moves, bundle: Integers, excess: Integers, target: Integers) -> list[int]:
    """Returns the moves of each bundle, in turn, that empties no class and does not raise the sum of squared excess."""
    order = np.flatnonzero(bundle >= 0)
    order = order[np.argsort(bundle[order], kind="stable")]
    closes = np.diff(bundle[order], append=-1) != 0
    over, least = excess.tolist(), (1 - target).tolist()
    chosen: list[int] = []
    trial, rise = [], 0
    columns = (order, moves.old[order], moves.new[order], moves.rows[order], closes)
    for move, old, new, rows, last in zip(*(column.tolist() for column in columns), strict=True):
        rise += rows * (over[new] - over[old] + rows)
        over[old] -= rows
        over[new] += rows
        trial.append((move, old, new, rows))
        if last:
            if rise <= 0 and all(over[step[1]] >= least[step[1]] for step in trial):
                chosen.extend(step[0] for step in trial)
            else:
                for _, source, sink, amount in trial:
                    over[source] += amount
                    over[sink] -= amount
            trial, rise = [], 0
    return chosen
