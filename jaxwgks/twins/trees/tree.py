"""A small decision tree whose thresholds lie on a fixed grid, and so tell of no real value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

Ticks = NDArray[np.int8]

# A tree sees terms rounded to this many steps a standard deviation. One step holds at most 1.3% of the rows, and the
# 127 that a byte has on either side reach past all but one row in 10,000.
_TICKS = 32


def ticks_of(terms: Floats) -> Ticks:
    return np.asarray(np.rint(terms * _TICKS).clip(-127, 127), np.int8)


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree of at most 255 leaves, which are numbered from the left.

    Attributes:
        nodes: (nodes, 2), each before its left and then its right subtree: the input that it compares, or -1 at a
            leaf, and the most ticks that go left.
    """

    nodes: Integers

    @property
    def inputs(self) -> Integers:
        return np.asarray(self.nodes[self.nodes[:, 0] >= 0, 0])

    @cached_property
    def _from_the_end(self) -> list[tuple[int, np.int8]]:
        return [(source, np.int8(threshold)) for source, threshold in self.nodes[::-1].tolist()]

    def leaves(self, ticks: Any) -> NDArray[np.uint8]:
        """Returns each row's leaf, from (inputs, rows) ticks.

        It sends all the rows through every subtree, from the bottom up. On bytes that is faster than walking down.
        """
        subtrees: list[tuple[Any, int]] = []  # Each has its rows' leaves, or None for a leaf, and its size.
        for source, threshold in self._from_the_end:
            if source < 0:
                subtrees.append((None, 1))
                continue
            (left, on_left), (right, on_right) = subtrees.pop(), subtrees.pop()
            leaves = (ticks[source] > threshold).view(np.uint8)
            if on_left + on_right > 2:
                leaves *= on_left if right is None else right + on_left
            if left is not None:  # Any leaf on the right has a higher number than those on the left.
                np.maximum(leaves, left, out=leaves)
            subtrees.append((leaves, on_left + on_right))
        return np.zeros(len(ticks[0]), np.uint8) if len(self.nodes) == 1 else subtrees[0][0]
