"""The rows of a data set, each a pure function of its index, and their true posteriors.

Stored recipes replay through the draws in this file, so they must never change. It needs 64-bit types.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwgks.frozen.bits import Rows, block_key, draw_array, normal, rows_from, threefry, uniform
from jaxwgks.frozen.geometry import simplex_steps
from jaxwgks.frozen.maps import Map, undo_all
from jaxwgks.kernels.classes import Classes, draw_labels, noise

_FLIP, _FLIP_TO, _FEATURES = 2, 3, 4  # slots after those of `classes`; each map has one from _FEATURES on
_ROUNDS = 5  # of the shuffle, in pairs


class Model(NamedTuple):
    classes: Classes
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
    x = noise(classes.density, rows, classes.dim, float) + model.lam * classes.center(clean, float)
    for i, step in enumerate(model.maps):
        extra = None
        if step.n_noise:
            key = lax.optimization_barrier(jnp.stack(rows.words(_FEATURES + i)))
            column = lax.iota(jnp.uint32, step.n_noise)
            extra = jax.vmap(lambda key, column=column: draw_array(normal, key, column, 0), 1)(key)
        x = step.apply(x, extra)
    return x


def _along_vertices(x: Array, k: int) -> Array:
    """x·v_c for every vertex of the simplex, in O(k) a row."""
    steps = x * simplex_steps(k)
    later = jnp.pad(lax.cumsum(steps, axis=1, reverse=True), ((0, 0), (0, 1)))
    return later - jnp.pad(steps * jnp.arange(1, k), ((0, 0), (1, 0)))


def log_posterior(model: Model, x: Array, family: str | None) -> Array:
    """(n, k), of the labels after noise. `family` names a spherical `gaussian` or `student_t` on the simplex."""
    classes, k = model.classes, model.classes.k
    x = undo_all(model.maps, x)
    if family is None:
        scores = classes.scores(model.lam, jnp.zeros((classes.dim, 1)), x.T).T
    else:
        params = classes.density.params
        x, lam = x / params["scale"], model.lam / params["scale"]
        scores = lam * _along_vertices(x, k)
        if family == "student_t":
            nearest = (
                (x * x).sum(1, keepdims=True)
                + lam * lam * (k - 1) / (2 * k)
                - 2 * scores.max(1, keepdims=True)
            )
            further = 2 * (scores.max(1, keepdims=True) - scores) / (params["df"] + jnp.maximum(nearest, 0))
            scores = -(params["df"] + k - 1) / 2 * jnp.log1p(further)
        scores = scores if classes.priors is None else scores + jnp.log(classes.priors)
    clean = jax.nn.log_softmax(scores, axis=1)
    if model.label_noise is None:
        return clean
    stray = model.label_noise / (k - 1)
    return jnp.logaddexp(clean + jnp.log1p(-k * stray), jnp.log(stray))
