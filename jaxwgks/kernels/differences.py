"""Derivatives by central differences, which count the mass that crosses a jump of the density.

Nothing is known of a parameter's units, so each step is found by trial. It is as long as it can be while it moves the
result, and the density itself, by only a small share of their own scales.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_MOST_TRIALS = 16  # which reach units of 1e-15 or 1e25; two are usual
_LONGEST_LEAP = 64.0  # by which a step grows after one that changed next to nothing

# From a vector of inputs to the result, and to whatever else shows how far they have moved.
Evaluate = Callable[[Array], tuple[Array, Any]]


class _Trial(NamedTuple):
    place: Array  # among the entries; -1 until the vector itself has been evaluated
    count: Array  # of trials for this entry
    step: Array
    ceiling: Array  # which no later step may pass
    centre: Any  # what `Evaluate` gave for the vector itself
    slopes: Array


def differences(
    evaluate: Evaluate,
    distance: Callable[[Any, Any], Array],
    vector: Array,
    entries: Any,
    *,
    longest: Array,
    least: Array,
    needed: Any = True,
) -> tuple[Any, Array]:
    """Returns what `evaluate` gives at the vector, and the result's derivatives in some of its entries.

    It is one loop, so `evaluate` is compiled once, and it costs nothing unless `needed`, even under `vmap`.

    Args:
        evaluate: gives a result of NaN for invalid inputs.
        distance: between two of its answers, in units of the largest change that is still small.
        vector, entries: the inputs, and the places in them.
        longest, least: for each entry, its longest step and its least valid value.
        needed: whether to do anything.
    """
    entries, dtype = jnp.asarray(entries, jnp.int32), vector.dtype

    def first_step(place: Array) -> Array:
        size = jnp.abs(vector[entries[place]])
        guess = jnp.where((size > 0) & (size < jnp.inf), size, 1) / 16
        return jnp.where(longest[place] < jnp.inf, longest[place], guess)

    def trial(now: _Trial) -> _Trial:
        place, opening = jnp.maximum(now.place, 0), now.place < 0
        is_entry, here = jnp.arange(len(vector)) == entries[place], vector[entries[place]]
        # Next to the least valid value both steps go forwards, and give the slope from the right.
        ends = here + now.step * jnp.where(
            here - now.step < least[place], jnp.array([1, 2]), jnp.array([-1, 1])
        )

        def add_side(side: Array, found: Any) -> Any:
            answer = evaluate(jnp.where(is_entry & ~opening, ends[side], vector))
            return jax.tree.map(
                lambda both, one: jnp.where(_is_side(side, both), one[None], both), found, answer
            )

        both = jax.tree.map(lambda part: jnp.stack([part, part]), now.centre)
        both = lax.fori_loop(opening.astype(jnp.int32), 2, add_side, both)
        size = jax.vmap(distance, (None, 0))(now.centre, both).max().astype(dtype)
        (a, b), (rise_a, rise_b) = ends - here, both[0] - now.centre[0]
        slope = (b / a * rise_a - a / b * rise_b) / (b - a)  # of the parabola through the three points
        slope = jnp.where(jnp.isinf(here), 0, slope).astype(dtype)

        is_valid = ~jnp.isnan(size + rise_a + rise_b)
        too_long = ~is_valid | (size > 1.5)
        ceiling = jnp.where(too_long, now.step / 1.5, now.ceiling)
        step = jnp.minimum(
            now.step * jnp.where(is_valid, jnp.minimum(1 / size, _LONGEST_LEAP), 0.25), ceiling
        )
        done = opening | (~too_long & (step < 2 * now.step)) | (now.count == _MOST_TRIALS)
        following = jnp.minimum(now.place + 1, len(entries) - 1)
        return _Trial(
            now.place + done,
            jnp.where(done, 0, now.count + 1),
            jnp.where(done, first_step(following), step),
            jnp.where(done, longest[following], ceiling),
            jax.tree.map(lambda old, new: jnp.where(opening, new[1], old), now.centre, both),
            jnp.where(jnp.arange(len(entries)) == now.place, slope, now.slopes),
        )

    evaluate = jax.jit(evaluate)  # traced once, for its shapes and for the loop
    blank = jax.tree.map(lambda part: jnp.zeros(part.shape, part.dtype), evaluate.eval_shape(vector))
    one = jnp.ones((), dtype)
    start = _Trial(jnp.int32(-1), jnp.int32(0), one, one, blank, jnp.zeros(len(entries), dtype))
    end = lax.while_loop(lambda now: needed & (now.place < len(entries)), trial, start)
    return end.centre, end.slopes


def _is_side(side: Array, both: Array) -> Array:
    return lax.broadcasted_iota(side.dtype, both.shape, 0) == side


def spread_of(samples: Array) -> Array:
    """Returns the usual gap between two of the (d, n) samples, for each feature. Heavy tails do not sway it."""
    gaps = jnp.abs(samples[:, 1:] - samples[:, :-1])
    return jnp.exp(jnp.log(jnp.where(gaps > 0, gaps, gaps.max(1, keepdims=True))).mean(1))


def displacement(before: Array, after: Array) -> Array:
    """Returns by how many spreads the (d, n) samples have moved on average, along the feature that moved most."""
    moves = jnp.abs(after - before) / (spread_of(before)[:, None] + jnp.abs(before - before[:, :1]) / 8)
    return jnp.minimum(moves, 2).mean(1).max()  # One that jumps to another component counts like any other.
