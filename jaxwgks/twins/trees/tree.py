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
    """A tree of at most 256 leaves, which are numbered from the left.

    Attributes:
        nodes: (nodes, 2), each before its left and then its right subtree: the input that it compares, or -1 at a
            leaf, and the most ticks that go left.
    """

    nodes: Integers

    @property
    def inputs(self) -> Integers:
        return np.asarray(self.nodes[self.nodes[:, 0] >= 0, 0])

    @cached_property
    def _listed(self) -> list[list[int]]:
        return list(self.nodes.tolist())

    def leaves(self, ticks: Any) -> NDArray[np.uint8]:
        """Returns each row's leaf, from (inputs, rows) ticks. Masks of all the rows are faster than walking down."""
        leaves, count = np.zeros(ticks.shape[1], np.uint8), 0
        waiting = [np.ones(ticks.shape[1], bool)]
        for source, threshold in self._listed:
            here = waiting.pop()
            if source < 0:
                leaves += here.view(np.uint8) * np.uint8(count)
                count += 1
            else:
                right = here & (ticks[source] > threshold)
                waiting += [right, here ^ right]
        return leaves
