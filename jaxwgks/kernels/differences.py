"""Derivatives by central differences, which count the mass that crosses a jump of the density.

Nothing is known of a parameter's units, so each step is found by trial. It is as long as it can be while it moves the
result, and the density itself, by only a small share of their own scales.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_MOST_TRIALS = 16  # which reach units of 1e-15 or 1e25; two are usual
_LONGEST_LEAP = 64.0  # by which a step grows after one that changed next to nothing
# A bend shortens a step at most this much. Noise looks like one too, and so does a level result.
_MOST_SHORTENED = 4.0

_FEWEST_MOVING = 4  # samples, which tell their own spread to a factor of two

# From a vector of inputs to the result, and to whatever else shows how far they have moved.
Answer = tuple[Array, Any]


class _Trial(NamedTuple):
    place: Array  # among the entries; -1 until the vector itself has been evaluated
    taken: Array  # evaluations for this entry, two to a step
    step: Array
    ceiling: Array  # which no later step may pass
    earlier: Answer  # for the step's first side
    centre: Answer  # for the vector itself
    slopes: Array


def differences(
    evaluate: Callable[[Array], Answer],
    distance: Callable[[Answer, Answer, Answer], Array],
    longest: Callable[[Answer], Array],
    vector: Array,
    entries: Any,
    *,
    share: float,
    non_negative: Any,
    needed: Callable[[Answer], Any] = lambda centre: True,
) -> tuple[Answer, Array]:
    """Returns what `evaluate` gives at the vector, and the result's derivatives in some of its entries.

    It is one loop, so `evaluate` is compiled once. Unless the differences are `needed`, it ends after one evaluation,
    even under `vmap`.

    Args:
        evaluate: gives a result of NaN for invalid inputs.
        distance: from its answer at the vector to those on a step's two sides, as a share of their scale.
        longest: gives a bound on the step for each place in the vector, which may be infinite.
        vector, entries: the inputs, and the places in them that are wanted.
        share: the distance that a step aims at.
        non_negative: the places whose values must not fall below 0.
        needed: tells whether the derivatives are wanted at all.
    """
    bounded, entries, dtype = np.isin(entries, non_negative), jnp.asarray(entries, jnp.int32), vector.dtype

    def trial(now: _Trial) -> _Trial:
        opening, place, is_second = now.place < 0, jnp.maximum(now.place, 0), now.taken % 2 == 1
        here = vector[entries[place]]
        # Next to 0 both sides lie ahead, and give the slope from the right.
        is_ahead = jnp.asarray(bounded)[place] & (here < now.step)
        ends = here + now.step * jnp.where(is_ahead, jnp.array([1, 2]), jnp.array([-1, 1]))
        is_moved = (jnp.arange(len(vector)) == entries[place]) & ~opening
        answer = evaluate(jnp.where(is_moved, jnp.where(is_second, ends[1], ends[0]), vector))
        centre = jax.tree.map(lambda new, old: jnp.where(opening, new, old), answer, now.centre)
        rises = (jnp.stack([now.earlier[0], answer[0]]) - centre[0]).astype(dtype)

        # The slope and the bend of the parabola through the three points.
        (a, b), (chord_a, chord_b) = ends - here, rises / (ends - here)
        slope, bend = (b * chord_a - a * chord_b) / (b - a), (chord_b - chord_a) / (b - a)
        size = distance(centre, now.earlier, answer).astype(dtype)
        size = (
            jnp.clip(jnp.nan_to_num(jnp.abs(2 * bend * now.step / slope)), size, _MOST_SHORTENED * size)
            / share
        )
        is_valid = ~jnp.isnan(slope + size)
        too_long = ~is_valid | (size > 1.5)
        ceiling = jnp.where(too_long, now.step / 1.5, now.ceiling)
        step = jnp.minimum(
            now.step * jnp.where(is_valid, jnp.minimum(1 / size, _LONGEST_LEAP), 0.25), ceiling
        )
        is_good = (~too_long & (step < 2 * now.step)) | (now.taken > 2 * _MOST_TRIALS)
        done = opening | (is_second & is_good) | jnp.isinf(here)

        following = entries[jnp.minimum(now.place + 1, len(entries) - 1)]
        bound, size = longest(centre)[following].astype(dtype), jnp.abs(vector[following])
        first_step = jnp.where(bound < jnp.inf, bound, share * jnp.where(size > 0, size, 1) / 2)
        return _Trial(
            now.place + done,
            jnp.where(done, 0, now.taken + 1),
            jnp.where(done, first_step, jnp.where(is_second, step, now.step)),
            jnp.where(done, bound, jnp.where(is_second, ceiling, now.ceiling)),
            answer,
            centre,
            jnp.where((jnp.arange(len(entries)) == now.place) & jnp.isfinite(here), slope, now.slopes),
        )

    evaluate = jax.jit(evaluate)  # traced once, for its shapes and for the loop
    one, blank = jnp.ones((), dtype), blank_like(evaluate, vector)
    start = _Trial(jnp.int32(-1), jnp.int32(0), one, one, blank, blank, jnp.zeros(len(entries), dtype))
    end = lax.while_loop(
        lambda now: (now.place < 0) | (needed(now.centre) & (now.place < len(entries))), trial, start
    )
    return end.centre, end.slopes


def blank_like(function: Any, *arguments: Any) -> Any:
    """Returns zeros in the form of a jitted function's result, with which a loop can start."""
    return jax.tree.map(lambda part: jnp.zeros(part.shape, part.dtype), function.eval_shape(*arguments))


def spread_of(samples: Array, among: Array | None = None) -> Array:
    """Returns the usual gap between two of the (d, n) samples, for each feature. Heavy tails do not sway it."""
    if among is None:
        gaps, pairs = jnp.abs(samples[:, 1:] - samples[:, :-1]), jnp.ones(samples.shape[1] - 1, bool)
    else:  # Each of these samples is paired with the one before it.
        before = lax.cummax(jnp.where(among, jnp.arange(len(among)), -1))[:-1]
        gaps, pairs = jnp.abs(samples[:, 1:] - samples[:, before]), among[1:] & (before >= 0)
    return jnp.exp(jnp.log(jnp.where(gaps > 0, gaps, gaps.max(1, keepdims=True))).mean(1, where=pairs[None]))


def displacement(here: Array, *sides: Array) -> Array:
    """Returns by how many spreads the (d, n) samples have moved on average, along the feature that moved most.

    A parameter may move only the samples of one class or one component, so those are also judged by themselves. They
    are the ones that move on both sides, unlike a sample that jumps to another component.
    """
    moves = jnp.stack([jnp.abs(side - here) for side in sides])

    def among(rows: Array) -> Array:
        scale = spread_of(here, rows)[:, None] + jnp.abs(here - here[:, rows.argmax(), None]) / 8
        return jnp.minimum(moves / scale[None], 2).mean(2, where=rows[None, None]).max()

    moving = (moves > 0).any(1).all(0)
    of_all, of_moving = jax.vmap(among)(jnp.stack([jnp.ones_like(moving), moving]))
    return jnp.maximum(of_all, jnp.where(moving.sum() >= _FEWEST_MOVING, of_moving, 0))
