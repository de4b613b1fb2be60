"""Roots of increasing scalar functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

Function = Callable[[Array], Array]


def bisect(f: Function, low: Array, high: Array, steps: int) -> Array:
    """The root in [low, high], or the nearer end. It has no gradient."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        below = f(middle) < 0
        return jnp.where(below, middle, ends[0]), jnp.where(below, ends[1], middle)

    low, high = lax.fori_loop(0, steps, halve, (low, high))
    return lax.stop_gradient((low + high) / 2)


def newton(f: Function, start: Array, high: Array, tolerance: Array) -> Array:
    """The root in [0, high], by Newton steps kept inside a bracket, differentiated implicitly.

    It stops one step after |f| falls under `tolerance`.
    """

    def solve(f: Function, start: Array) -> Array:
        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            x, low, high, _, count = state
            value, slope = jax.jvp(f, (x,), (jnp.ones_like(x),))
            low, high = jnp.where(value < 0, x, low), jnp.where(value < 0, high, x)
            proposal = x - value / slope
            fallback = jnp.where(jnp.abs(value) <= tolerance, x, (low + high) / 2)
            x = jnp.where((proposal >= low) & (proposal <= high), proposal, fallback)
            return x, low, high, jnp.abs(value), count + 1

        state: tuple[Array, ...] = (
            start,
            jnp.zeros_like(start),
            high,
            jnp.full_like(start, jnp.inf),
            jnp.int32(0),
        )
        return lax.while_loop(lambda s: (s[3] > tolerance) & (s[4] < 100), step, state)[0]

    return lax.custom_root(f, start, solve, lambda linear, y: y / linear(jnp.ones_like(y)))
