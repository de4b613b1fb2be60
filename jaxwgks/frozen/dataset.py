"""The rows of a data set, each a pure function of its index. It needs 64-bit types."""

from typing import Any, NamedTuple

from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.frozen.bits import Rows, block_key, draw_array, normal, rows_from, threefry, uniform
from jaxwgks.frozen.classes import draw_labels, noise, unit_centers
from jaxwgks.frozen.maps import Map

_FLIP, _FLIP_TO, _FEATURES = 2, 3, 4  # slots after those of `classes`; each map has one from _FEATURES on
_ROUNDS = 5  # of the shuffle, in pairs


class Model(NamedTuple):
    classes: Any  # only the fields of a class model are read, and none of its methods
    lam: Any
    maps: tuple[Map, ...]
    label_noise: Any


class Deck(NamedTuple):
    """Exact class counts: class c holds the cards below ends[c], and the last end is the number of rows."""

    key: Any
    ends: Any
    sides: Any  # of a rectangle with a cell for every card


def _shuffled(deck: Deck, index: Array) -> Array:
    """A random permutation of the cards, at each index on its own, so that no row needs another.

    A Feistel network permutes the rectangle; a card that lands past the last one goes through it again.
    """
    height, width = deck.sides

    def push(value: Array, other: Array, side: Array, step: Array) -> Array:
        value += (threefry(deck.key, other, step)[0].astype(jnp.int64) * side) >> 32
        return jnp.where(value >= side, value - side, value)

    def two_rounds(i: Array, cell: tuple[Array, Array]) -> tuple[Array, Array]:
        row = push(cell[0], cell[1], height, 2 * i)
        return row, push(cell[1], row, width, 2 * i + 1)

    def walk(state: tuple[Array, Array]) -> tuple[Array, Array]:
        card, moving = state
        row, column = lax.fori_loop(0, _ROUNDS, two_rounds, (card // width, card % width))
        card = jnp.where(moving, row * width + column, card)
        return card, moving & (card >= deck.ends[-1])

    return lax.while_loop(lambda state: state[1].any(), walk, (index, index < deck.ends[-1]))[0]


def labels(
    model: Model, deck: Deck | None, stream: Array, first: Array, size: int
) -> tuple[Rows, Array, Array]:
    """The rows from `first` on, which lie in one random block, and their labels before and after noise."""
    rows, k = rows_from(block_key(stream, first >> 32), first & 0xFFFFFFFF, size), model.classes.k
    if deck is None:
        clean = draw_labels(rows, k, model.classes.priors, float).astype(int)
    else:
        cards = _shuffled(deck, first + jnp.arange(size))
        clean = jnp.minimum(jnp.searchsorted(deck.ends, cards, side="right"), k - 1).astype(int)
    if model.label_noise is None:
        return rows, clean, clean
    other = 1 + jnp.minimum((uniform(rows.words(_FLIP_TO), float) * (k - 1)).astype(int), k - 2)
    flipped = uniform(rows.words(_FLIP), float) < model.label_noise
    return rows, clean, jnp.where(flipped, (clean + other) % k, clean)


def features(model: Model, rows: Rows, clean: Array) -> Array:
    classes = model.classes
    x = noise(classes.densities[0], rows, classes.dim, float)
    x += model.lam * unit_centers(classes.centers, classes.k, clean, float)
    for i, step in enumerate(model.maps):
        extra = None
        if step.n_noise:
            key = lax.optimization_barrier(jnp.stack(rows.words(_FEATURES + i)))
            column = lax.iota(jnp.uint32, step.n_noise)
            extra = jax.vmap(lambda key, column=column: draw_array(normal, key, column, 0), 1)(key)
        x = step.apply(x, extra)
    return x
