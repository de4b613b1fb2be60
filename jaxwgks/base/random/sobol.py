"""Sobol's points under Owen's scrambling.

The first 2^m points of the sequence fill the unit cube far more evenly than independent ones. Scrambling keeps that,
and makes each single point uniform, so a mean over any number of them is unbiased. A hash stands in for Owen's
random permutations (Burley 2020), so a coordinate is a pure function of a seed, a point's number and a dimension.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import Array, jnp, lax

# Joe and Kuo's (2008) first direction numbers for each primitive polynomial up to degree 7, as SciPy has them.
# Later dimensions would gain little over independent values.
_STARTS = {
    3: (1,), 7: (1, 3), 11: (1, 3, 1), 13: (1, 1, 1), 19: (1, 1, 3, 3), 25: (1, 3, 5, 13),
    37: (1, 1, 5, 5, 17), 41: (1, 1, 5, 5, 5), 47: (1, 1, 7, 11, 19), 55: (1, 1, 5, 1, 1),
    59: (1, 1, 1, 3, 11), 61: (1, 3, 5, 5, 31), 67: (1, 3, 3, 9, 7, 49), 91: (1, 1, 1, 15, 21, 21),
    97: (1, 3, 1, 13, 27, 49), 103: (1, 1, 1, 15, 7, 5), 109: (1, 3, 1, 15, 13, 25),
    115: (1, 1, 5, 5, 19, 61), 131: (1, 3, 7, 11, 23, 15, 103), 137: (1, 3, 7, 13, 13, 15, 69),
    143: (1, 1, 3, 13, 7, 35, 63), 145: (1, 3, 5, 9, 1, 25, 53), 157: (1, 3, 1, 13, 9, 35, 107),
    167: (1, 3, 1, 5, 27, 61, 31), 171: (1, 1, 5, 11, 19, 41, 61), 185: (1, 3, 5, 3, 3, 13, 69),
    191: (1, 1, 7, 13, 1, 19, 1), 193: (1, 3, 7, 5, 13, 19, 59), 203: (1, 1, 3, 9, 25, 29, 41),
    211: (1, 3, 5, 13, 23, 1, 55), 213: (1, 3, 7, 3, 13, 59, 17), 229: (1, 3, 1, 3, 5, 53, 69),
    239: (1, 1, 5, 5, 23, 33, 13), 241: (1, 1, 7, 7, 1, 61, 123), 247: (1, 1, 7, 9, 13, 61, 49),
    253: (1, 3, 3, 5, 3, 55, 33),
}  # fmt: skip
DIMENSIONS = 1 + len(_STARTS)

Seed = tuple[Array, Array]


class Point(NamedTuple):
    """A point of one scrambled sequence, or an array of them."""

    seed: Seed  # two random words, which fix the scrambling
    number: Array


def direction_numbers() -> Any:
    """Returns the (dimensions, 32) words of which a point is the exclusive or, one for each bit of its number."""
    rows = [[1] * 32]
    for polynomial, start in _STARTS.items():
        degree, m = len(start), list(start)
        while len(m) < 32:
            new = m[-degree]
            for back in range(1, degree + 1):
                new ^= (polynomial >> (degree - back) & 1) * m[-back] << back
            m.append(new)
        rows.append(m)
    return np.array([[m << (31 - bit) for bit, m in enumerate(row)] for row in rows], np.uint32)


def _reversed(word: Any) -> Any:
    """Reverses the order of 32 bits."""
    for width, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0x0000FFFF)):
        word = (word >> np.uint32(width)) & np.uint32(mask) | (word & np.uint32(mask)) << np.uint32(width)
    return word


@cache
def _by_byte() -> Any:
    """Returns a flat (dimensions, 4, 256) table of what each byte of a number adds to a coordinate, reversed."""
    is_set = np.arange(256)[:, None] >> np.arange(8) & 1
    directions = _reversed(direction_numbers()).reshape(DIMENSIONS, 4, 1, 8)
    return np.bitwise_xor.reduce(directions * is_set.astype(np.uint32), axis=3).ravel()


def _mixed(word: Array) -> Array:
    """Lets every bit of a word change every other, by the last step of MurmurHash3."""
    word = (word ^ word >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return word ^ word >> np.uint32(16)


def branched(seed: Any, branch: Any) -> Seed:
    """Returns an unrelated seed for each `branch`."""
    low, high, branch = jnp.broadcast_arrays(seed[0], seed[1], jnp.asarray(branch, jnp.uint32))
    first = _mixed(low + _mixed(high + _mixed(branch)))
    return first, _mixed(high + first)


def coordinates(point: Point, dimension: Any, otherwise: Array) -> Array:
    """Returns a point's coordinates as 32-bit words, and past the last dimension the independent words `otherwise`."""
    dimension = jnp.asarray(dimension, jnp.uint32)
    number, dimension, *seed = (
        jnp.broadcast_to(part, otherwise.shape) for part in (point.number, dimension, *point.seed)
    )
    start, word = jnp.minimum(dimension, np.uint32(DIMENSIONS - 1)) << np.uint32(10), jnp.zeros_like(number)
    for byte in range(4):
        place = start + np.uint32(256 * byte) + (number >> np.uint32(8 * byte) & np.uint32(255))
        word ^= jnp.asarray(_by_byte()).at[place].get(mode="promise_in_bounds", wrap_negative_indices=False)
    # Owen's scrambling flips each digit by a coin that depends on the digits before it. With the digits reversed,
    # sums and products do that, since they only carry upwards. The constants are Vegdahl's (2021).
    shift, factor = branched(seed, dimension)
    word ^= word * np.uint32(0x3D20ADEA)
    word = (word + shift) * (factor | np.uint32(1))
    word ^= word * np.uint32(0x05526C56)
    word ^= word * np.uint32(0x53A22864)
    return lax.select(dimension < np.uint32(DIMENSIONS), _reversed(word), otherwise)
