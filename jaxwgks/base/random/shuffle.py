"""Labels with exact class counts in a random order, each found from its index alone.

A Feistel network permutes a rectangle that has a cell for every card. A card that lands past the last one goes
through it again. Those cells are few, so where each one ends up is worked out beforehand, and a row needs no loop.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import namespace
from jaxwgks.base.loops import loop
from jaxwgks.base.operations import searchsorted
from jaxwgks.base.random.bits import threefry
from jaxwgks.base.spellings import Operation

_ROUNDS = 5  # in pairs
_LEAST_SIDE = 16  # a smaller rectangle is mixed poorly
_MOST_TABULATED = 2**12  # a table of more would take longer to fill than to compute entry by entry


class Deck(NamedTuple):
    """Class c holds the cards below ends[c], and the last end is the number of rows."""

    key: Any
    ends: Any
    sides: Any
    landings: Any  # for each cell past the last card, the card that it leads to; any more entries are padding


def class_counts(priors: Floats, n: int) -> Integers:
    """n·priors, rounded by largest remainder. A tie goes to the lower class."""
    exact = n * priors
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: n - counts.sum()]] += 1
    return counts


def new_deck(key: Any, counts: Integers) -> Deck:
    n = int(counts.sum())
    height = max(_LEAST_SIDE, math.isqrt(n))
    sides = np.array([height, max(_LEAST_SIDE, -(-n // height))])
    landings = _permuted(key, sides, np.arange(n, sides.prod() + 1))
    for _ in range(len(landings).bit_length()):  # each pass doubles the steps taken
        past = np.flatnonzero(landings[:-1] >= n)
        landings[past] = landings[landings[past] - n]
    return Deck(key, np.cumsum(counts), sides, landings)


def _ciphered_words(key: Any, sides: Any, cards: Any) -> Callable[[Any, Any], Any]:
    return lambda line, step: threefry(key, line, step)[0]


@Operation
def _words(key: Any, sides: Any, cards: Any) -> Callable[[Any, Any], Any]:
    """Returns a function that gives a random word for each line of the rectangle and each step.

    In NumPy one call of the cipher fills a table for all the steps.
    """
    if sides.max() > _MOST_TABULATED:
        return _ciphered_words(key, sides, cards)
    table = threefry(key, np.arange(sides.max() + 2), np.arange(2 * _ROUNDS)[:, None])[0]
    return lambda line, step: table[step][line]


_words.in_jax(_ciphered_words)


def _two_rounds(words: Any, sides: Any, i: Any, cell: tuple[Any, Any]) -> tuple[Any, Any]:
    def push(value: Any, other: Any, side: Any, step: Any) -> Any:
        value = value + ((words(other, step).astype(np.int64) * side) >> 32)
        return namespace(value).where(value >= side, value - side, value)

    row = push(cell[0], cell[1], sides[0], 2 * i)
    return row, push(cell[1], row, sides[1], 2 * i + 1)


def _permuted(key: Any, sides: Any, cards: Any) -> Any:
    rounds = partial(_two_rounds, _words(key, sides, cards), sides)
    row, column = loop(_ROUNDS, rounds, (cards // sides[1], cards % sides[1]))
    return row * sides[1] + column


def dealt(deck: Deck, index: Any) -> Any:
    """Returns the classes of the rows with these indices. An index past the last row is taken for the last."""
    xp, n = namespace(index), deck.ends[-1]
    cards = _permuted(deck.key, deck.sides, xp.minimum(index, n - 1))
    cards = xp.where(cards < n, cards, deck.landings[xp.maximum(cards - n, 0)])
    return searchsorted(deck.ends, cards, side="right").astype(int)
