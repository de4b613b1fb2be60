"""The state of Borůvka's algorithm on points: components, and the known edges between them.

Only a few edges of each point are ever listed. What makes the tree exact is each point's `floor`, a lower bound
on the squared length of any unlisted edge from it to another component. A component is settled once its
shortest listed edge lies below the floors of all its points, for that edge is then its shortest of all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.clusters import Clusters
from jaxwgks.boundary.labeling.labelings import Flags, roots
from jaxwgks.boundary.neighbors import Index, rounded, squared_lengths

# A function from the two ends of some edges, in either order, to a flag or number for each. The higher loses a tie.
Avoid = Callable[[Integers, Integers], Any]

# These six affect only the time and the memory, never the tree.
_NEIGHBORS = 8  # The first search lists this many for each point, which hold most of the tree's edges.
_WIDER = 4  # Each further search asks for this many times as many neighbours.
_PAIRS_AT_ONCE = 2**17  # The arrays for this many candidate edges take a few megabytes.
_SCOUT_EVERY = 64  # One row in this many searches first, to find short edges that let the others stop early.
_MAX_CLUSTERS = 2048  # The bounds between clusters take memory in the square of their number.
_SMALL_COMPONENT = 512  # Up to this size, asking for more neighbours than a component has points is cheap.
_RANK_BITS = 31  # The ranks of an edge's two ends fit in one int64.


class Forest:
    """Distinct points (n, d), each at first its own component. `rank` numbers them for breaking ties.

    The progress `bar` counts the rows searched from, and each search adds to its total.
    """

    def __init__(self, points: Floats, rank: Integers, bar: Any) -> None:
        n, d = points.shape
        self.points, self.columns, self.rank = points, np.ascontiguousarray(points.T), rank
        self.bar = bar
        bar.total += n
        self.clusters: Clusters | None = None
        self.index = Index(points)
        self.component, self.count = np.arange(n, dtype=np.int32), n
        self.floor = np.empty(n)
        self.shortest = np.full(n, np.inf)  # Each component's shortest listed edge.
        self.tied = False
        self.edges: list[tuple[Any, Any, Floats]] = []
        self._list_neighbors()
        # A wider search of all the points would reach about this far.
        self.horizon = self.floor * 1.5 * _WIDER ** (2 / d)

    def _list_neighbors(self) -> None:
        step = min(_PAIRS_AT_ONCE // _NEIGHBORS, self.index.batch)
        for start in range(0, len(self.points), step):
            rows = slice(start, start + step)
            found, self.floor[rows] = self.index.nearest(self.points[rows], _NEIGHBORS)
            own = np.arange(start, start + len(found))[:, None]
            lengths = squared_lengths(self.columns, own, found)
            # An edge under the floor of an earlier point was listed by that point.
            new = (found > own) | ((found < own) & (lengths >= self.floor[found]))
            first = np.broadcast_to(own, found.shape)[new]
            self._add(first, found[new], lengths[new])
            self.bar.update(len(found))

    def _add(self, first: Integers, second: Integers, lengths: Floats) -> None:
        self.edges.append((first.astype(np.int32), second.astype(np.int32), lengths))
        for end in (first, second):
            np.minimum.at(self.shortest, self.component[end], lengths)

    def _bound(self, rows: Any) -> Floats:
        return self.shortest[self.component[rows]]

    def settle(self) -> Flags:
        """Searches until a good share of the components know their shortest edge, and says which do."""
        largest = np.bincount(self.component).argmax()
        unsettled = np.flatnonzero(self.floor <= self._bound(slice(None)))
        settled = np.ones(self.count, bool)
        # The largest component would cost the most to settle, and need not be, as the others will join it.
        in_largest = self.component[unsettled] == largest
        settled[largest] = not in_largest.any()
        unsettled = unsettled[~in_largest]

        near = unsettled[self._bound(unsettled) < self.horizon[unsettled]]
        wider = self._search(self.index, None, near, _WIDER * _NEIGHBORS)
        self.floor[near] = np.maximum(self.floor[near], wider)
        unsettled = unsettled[self.floor[unsettled] <= self._bound(unsettled)]
        waiting = np.unique(self.component[unsettled])
        if 4 * (settled.sum() - len(waiting)) >= self.count:
            settled[waiting] = False
        elif len(rest := self._search_past_own(self._search_clusters(unsettled))):
            self._search_others(rest)
        return settled

    def _search_clusters(self, rows: Integers) -> Integers:
        """Settles the components that hold many of the unsettled `rows`, and returns the other rows."""
        owner = self.component[rows]
        large = np.bincount(owner) >= max(_NEIGHBORS, len(self.points) // _MAX_CLUSTERS)
        if self.count > _MAX_CLUSTERS or not large.any():
            return rows
        # Later components are unions of these, and far less round: their own centres would give poor bounds.
        clusters = self.clusters = self.clusters or Clusters(self.points, self.component.astype(np.int64))
        home = self.component[[members[0] for members in clusters.members]]
        for own in np.flatnonzero(large).tolist():
            asking, others = rows[owner == own], np.flatnonzero(home != own)
            within = clusters.of_point[asking]
            parts = np.unique(within)
            for part in parts[np.argsort(clusters.gaps[np.ix_(parts, others)].min(axis=1))].tolist():
                self._search_cluster(clusters, part, asking[within == part], others)
        return rows[~large[owner]]

    def _search_cluster(self, clusters: Clusters, own: int, rows: Integers, others: Integers) -> None:
        """Raises the floors of one cluster's `rows`, given the clusters outside their component."""
        gaps = clusters.gaps[own, others]
        if gaps.min() <= self._reach(rows)[1]:
            nearest = others[[gaps.argmin()]]
            targets, inward = clusters.facing(own, nearest)
            front = targets[np.argsort(inward)[:_NEIGHBORS]]
            scouts = rows[np.argsort(clusters.floors(own, rows, nearest))[:_NEIGHBORS]]
            self._search(Index(self.points[front]), front, scouts, _NEIGHBORS)
        beyond, reach = self._reach(rows)
        self.floor[rows] = beyond
        if len(others := others[gaps <= reach]):
            targets, inward = clusters.facing(own, others)
            near = rows[clusters.floors(own, rows, others) <= reach]
            self.floor[near] = np.minimum(beyond, self._search_among(targets[inward <= reach], near))

    def _reach(self, rows: Integers) -> tuple[float, float]:
        """Returns a squared length and a distance beyond the component's shortest edge, even once rounded."""
        beyond = rounded(self._bound(rows[:1]) * (1 + 1e-6) + np.finfo(float).tiny)[0]
        return beyond, np.sqrt(beyond) * (1 + 1e-6)

    def _search_past_own(self, rows: Integers) -> Integers:
        """Asks for more neighbours than a small component has points, and returns the rows still unsettled."""
        sizes = np.bincount(self.component)[self.component[rows]]
        wanted = (sizes // _NEIGHBORS + 2) * _NEIGHBORS
        for k in np.unique(wanted[sizes <= _SMALL_COMPONENT]).tolist():
            asking = rows[wanted == k]
            self.floor[asking] = np.maximum(self.floor[asking], self._search(self.index, None, asking, k))
        return rows[self.floor[rows] <= self._bound(rows)]

    def _search_others(self, rows: Integers) -> None:
        """Settles the components whose unsettled points are `rows`, however many and isolated they are."""
        waiting = np.unique(self.component[rows])
        number = np.full(self.count, -1)
        number[waiting] = np.arange(len(waiting))
        number = number[self.component]
        floor = self._search_among(np.flatnonzero(number < 0), rows)
        # Two components' numbers differ in some bit, so splitting by each bit puts every pair on opposite sides once.
        for bit in range((len(waiting) - 1).bit_length()):
            side = np.where(number < 0, -1, number >> bit & 1)
            for own in (0, 1):
                asking = side[rows] == own
                found = self._search_among(np.flatnonzero(side == 1 - own), rows[asking])
                floor[asking] = np.minimum(floor[asking], found)
        self.floor[rows] = floor

    def _search_among(self, targets: Integers, rows: Integers) -> Floats:
        """Returns the floors of `rows` towards `targets`, raised above their components' shortest edges."""
        index = Index(self.points[targets])
        # A few scouts shorten the bounds, which lets most of the other searches stop at once.
        self._search(index, targets, rows[::_SCOUT_EVERY], 2)
        floor = np.empty(len(rows))
        todo, k = np.argsort(self._bound(rows), kind="stable"), 2
        while len(todo):
            floor[todo] = self._search(index, targets, rows[todo], k)
            todo = todo[(floor[todo] <= self._bound(rows[todo])) & (floor[todo] < np.inf)]
            k *= _WIDER
        return floor

    def _search(self, index: Index, targets: Integers | None, rows: Integers, k: int) -> Floats:
        """Lists the edges to each row's k nearest targets that may be shortest, and returns the floors."""
        floor = np.empty(len(rows))
        step = max(1, min(_PAIRS_AT_ONCE // (_WIDER * k), index.batch))
        self.bar.total += len(rows)
        for start in range(0, len(rows), step):
            own = rows[start : start + step]
            found, below = index.nearest(self.points[own], k, self._bound(own).max())
            place, slot = np.nonzero(found >= 0)
            second = found[place, slot] if targets is None else targets[found[place, slot]]
            foreign = self.component[own[place]] != self.component[second]
            place, first, second = place[foreign], own[place[foreign]], second[foreign]
            lengths = squared_lengths(self.columns, first, second)
            np.minimum.at(self.shortest, self.component[first], lengths)
            keep = lengths <= self._bound(first)
            self._add(first[keep], second[keep], lengths[keep])
            np.minimum.at(below, place[~keep], lengths[~keep])
            floor[start : start + step] = below
            self.bar.update(len(own))
        return floor

    def merge(self, settled: Flags, avoid: Avoid | None) -> Integers:
        """Joins each settled component along its shortest edge, and returns those edges (m, 2) as ranks."""
        wanted = np.where(settled, self.shortest, -1)[self.component]
        picks = []
        for first, second, lengths in self.edges:
            for own, other in ((first, second), (second, first)):
                best = np.flatnonzero(lengths == wanted.take(own))
                picks.append((own[best], other[best]))
        own, other = (np.concatenate(part) for part in zip(*picks, strict=True))
        source, ends = self.component[own], (self.rank[own], self.rank[other])

        # All components break ties by one order of the edges, or they could close a cycle.
        code = np.minimum(*ends) << _RANK_BITS | np.maximum(*ends)
        lowest = self._lowest(source, code)
        if (code != lowest[source]).any():
            self.tied = True
            if avoid is not None:
                penalty = avoid(*ends).astype(np.int64)
                code[penalty > self._lowest(source, penalty)[source]] = np.iinfo(np.int64).max
                lowest = self._lowest(source, code)
        won = code == lowest[source]
        itself = np.arange(self.count, dtype=np.int32)
        leader = itself.copy()
        leader[source[won]] = self.component[other[won]]
        leader = np.where((leader[leader] == itself) & (itself < leader), itself, leader)
        joined = lowest[leader != itself]
        self._relabel(roots(leader))
        return np.column_stack([joined >> _RANK_BITS, joined]) & (2**_RANK_BITS - 1)

    def _lowest(self, source: Any, code: Integers) -> Integers:
        lowest = np.full(self.count, np.iinfo(np.int64).max)
        np.minimum.at(lowest, source, code)
        return lowest

    def _relabel(self, root: Any) -> None:
        number = np.cumsum(root == np.arange(self.count), dtype=np.int32) - 1
        self.component, self.count = number[root][self.component], int(number[-1]) + 1
        self.shortest = np.full(self.count, np.inf)
        listed, self.edges = self.edges, []
        while listed:
            first, second, lengths = listed.pop()
            live = np.flatnonzero(self.component.take(first) != self.component.take(second))
            if len(live):
                self._add(first[live], second[live], lengths[live])
