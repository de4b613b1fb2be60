"""Loops and branches for formulas, in NumPy and under both plans.

A GPU waits for the host at every branch, and at every step of a loop whose length is not fixed. So the GPU plan
takes all the branches and all the steps, and discards what it does not need.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxwgks.base import plans
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.spellings import Operation

Body = Callable[[Any, Any], Any]  # from the step's number and the state to the next state


@Operation
def loop(steps: int, body: Body, state: Any) -> Any:
    for step in range(steps):
        state = body(step, state)
    return state


loop.in_jax(lambda steps, body, state: lax.fori_loop(0, steps, body, state))


@Operation
def loop_over_used(used: Any, slots: int, body: Body, state: Any) -> Any:
    """Runs `body` over the first `used` of the padded `slots`. It must be harmless on the padding too."""
    return loop(used, body, state)


loop_over_used.in_gpu_plan(lambda used, slots, body, state: loop(slots, body, state))


@Operation
def loop_while(going: Callable[[Any], Any], most: int, body: Body, state: Any) -> Any:
    """Runs `body` while `going(state)` holds anywhere, at most `most` times. It must leave what is done as it is."""
    for step in range(most):
        if not going(state).any():
            break
        state = body(step, state)
    return state


def waiting_loop(going: Callable[[Any], Array], most: int, body: Body, state: Any) -> Any:
    """Stops early under the GPU plan too, for steps that each cost far more than a wait for the host."""
    return lax.while_loop(
        lambda carry: going(carry[1]).any() & (carry[0] < most),
        lambda carry: (carry[0] + 1, body(*carry)),
        (jnp.int32(0), state),
    )[1]


loop_while.in_jax(waiting_loop)
loop_while.in_gpu_plan(lambda going, most, body, state: loop(most, body, state))


@Operation
def branch(chosen: Any, branches: Sequence[Callable[[], Any]]) -> Any:
    """Returns the result of the branch with this number."""
    return branches[chosen]()


branch.in_jax(lambda chosen, branches: lax.switch(chosen, branches))


@branch.in_gpu_plan
def _(chosen: Array, branches: Sequence[Callable[[], Any]]) -> Any:
    return jax.tree.map(lambda *parts: lax.select_n(jnp.int32(chosen), *parts), *(f() for f in branches))


@Operation
def map_in_batches(f: Callable[[Any], Any], xs: Any, batch: int) -> Any:
    """Applies `f` to each of `xs`, `batch` at a time. It must broadcast over a leading axis."""
    return np.concatenate([f(xs[first : first + batch]) for first in range(0, len(xs), batch)])


map_in_batches.in_jax(lambda f, xs, batch: lax.map(f, xs, batch_size=batch))


def map_in_turn(f: Callable[[Any], Any], xs: Any, at_once: int) -> Any:
    """Applies `f` in JAX to each of `xs`: one by one on a CPU, and `at_once` in the GPU plan, to hide its launches."""
    return lax.map(f, xs, batch_size=at_once if plans.current().wide and at_once > 1 else None)


@Operation
def table_of(f: Callable[[Any], Any], xs: Any) -> Callable[[Any], Any]:
    """Returns a function from i to f(xs[i]). JAX works out all of them at once, so that `f` is compiled only once."""
    return lambda i: f(xs[i])


table_of.in_jax(lambda f, xs: lax.map(f, xs).__getitem__)
