"""Roots of increasing functions: of one value in JAX, and of each entry of an array in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jaxwgks.base import plans
from jaxwgks.base.lazy import Array, jax, lax, namespace
from jaxwgks.special.arrays import quiet

Function = Callable[[Array], Array]
State = tuple[Any, ...]  # x, the bracket's two ends, and |f| before the last step

_MOST_STEPS = 100  # more than bisection alone needs to reach rounding


def bisect(f: Function, low: Array, high: Array, steps: int) -> Array:
    """Returns the root in [low, high], or the nearer end. It has no gradient."""
    xp = namespace(low, high)

    def halve(_: Any, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        below = f(middle) < 0
        return xp.where(below, middle, ends[0]), xp.where(below, ends[1], middle)

    if xp is np:
        for step in range(steps):
            low, high = halve(step, (low, high))
        return (low + high) / 2
    low, high = lax.fori_loop(0, steps, halve, (low, high))
    return lax.stop_gradient((low + high) / 2)


@quiet
def newton(f: Function, start: Array, high: Array, tolerance: Array, enough: int) -> Array:
    """Returns the root in [0, high], by Newton steps kept inside a bracket, differentiated implicitly.

    It stops one step after |f| falls under `tolerance`. The GPU plan loops `enough` times whatever happens, since
    asking whether to go on would wait for the host.
    """
    xp = namespace(start, high, tolerance)

    def first(start: Array) -> State:
        return start, xp.zeros_like(start), high, xp.full_like(start, np.inf)

    def step(state: State, value: Array, slope: Array) -> State:
        x, low, high, _ = state
        low, high = xp.where(value < 0, x, low), xp.where(value < 0, high, x)
        proposal = x - value / slope
        fallback = xp.where(xp.abs(value) <= tolerance, x, (low + high) / 2)
        return xp.where((proposal >= low) & (proposal <= high), proposal, fallback), low, high, xp.abs(value)

    if xp is np:
        state = first(start)
        for _ in range(_MOST_STEPS):
            if not (moving := state[3] > tolerance).any():
                break
            # The slope only steers, so a difference is as good as a derivative.
            value, gap = f(state[0]), 1e-6 * state[0] + 1e-11
            after = step(state, value, (f(state[0] + gap) - value) / gap)
            state = tuple(np.where(moving, new, old) for new, old in zip(after, state, strict=True))
        return state[0]

    def solve(f: Function, start: Array) -> Array:
        def body(carry: tuple[State, Array]) -> tuple[State, Array]:
            state, count = carry
            return step(state, *jax.jvp(f, (state[0],), (xp.ones_like(state[0]),))), count + 1

        def unsettled(carry: tuple[State, Array]) -> Array:
            return (carry[0][3] > tolerance) & (carry[1] < _MOST_STEPS)

        def if_unsettled(_: Any, carry: tuple[State, Array]) -> Any:
            return jax.tree.map(partial(xp.where, unsettled(carry)), body(carry), carry)

        carry = first(start), xp.int32(0)
        if plans.current().wide:
            return lax.fori_loop(0, enough, if_unsettled, carry)[0][0]
        return lax.while_loop(unsettled, body, carry)[0][0]

    return lax.custom_root(f, start, solve, lambda linear, y: y / linear(xp.ones_like(y)))
