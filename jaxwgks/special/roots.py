"""The first crossing of a curve without noise: of each entry of an array in NumPy, and of one value under `jit`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import Array, jnp, lax, namespace
from jaxwgks.base.loops import loop, loop_while, waiting_loop
from jaxwgks.base.operations import quiet, stop_gradient
from jaxwgks.base.spellings import Operation

# How far a curve lies above its target at some x ≥ 0, so that it is positive before the crossing.
Gap = Callable[[Any], Any]

# A curve that may rise again is scanned this densely, so only a dip narrower than 4.4% of x can be missed.
POINTS_AN_OCTAVE = 16
MOST_STEPS = 100  # more than bisection alone needs to reach rounding
_NUDGE = 0.02  # of x: the first step, which gives the first slope, and is far above float32's rounding


class _Search(NamedTuple):
    x: Any  # where to look next, or the root once `done`
    low: Any  # the crossing lies between these two
    high: Any
    last_x: Any  # the latest point, and the gap there
    last_gap: Any
    last_step: Any  # the lengths of the latest two steps
    step_before: Any
    done: Any


@quiet
def first_crossing(
    gap: Gap,
    start: Any,
    tolerance: Any,
    *,
    high: Any = np.inf,
    gap_at_zero: Any = np.nan,
    further: Callable[[Any], Any] = lambda x: 4 * x,
    most_steps: int = MOST_STEPS,
    costly: bool = False,
) -> Any:
    """Returns the x at which `gap` falls to 0, by secant steps that are kept inside a bracket, as in Brent's method.

    Args:
        gap: the curve less its target.
        start: the first x. If the curve may rise again, it must lie before any second crossing.
        tolerance: the search ends one step after |gap| is this small, or when the bracket is down to rounding.
        high: an x that is known to lie past the crossing.
        gap_at_zero: saves a step where it is known.
        further: how far beyond x the search may look until it has passed the crossing. Short steps miss no dip.
        most_steps: after these the latest x is returned, so the caller must check the curve there.
        costly: whether `gap` takes long enough under `jit` for a GPU to ask the host after each step. If not, the
            GPU plan takes all the steps.
    """
    xp = namespace(start, tolerance, high)
    eps, zero = float(np.finfo(start.dtype).eps), xp.zeros_like(start)

    def step(_: Any, now: _Search) -> _Search:
        x, here = now.x, gap(now.x)
        low, high = xp.where(here > 0, x, now.low), xp.where(here > 0, now.high, x)
        bracketed = xp.isfinite(high)
        limit = xp.where(bracketed, high, further(x))
        nudged = x + xp.sign(here) * _NUDGE * xp.where(x > 0, x, _NUDGE * limit)
        secant = x - here * ((x - now.last_x) / (here - now.last_gap))
        proposal = xp.where(xp.isnan(now.last_gap), nudged, secant)
        inside = (proposal >= low) & (proposal <= limit)

        # A secant step must be under half as long as the one before last, or else the bracket is halved.
        quick = inside & (xp.abs(proposal - x) < now.step_before / 2)
        middle = xp.where((high > 4 * low) & (low > 0), xp.sqrt(low) * xp.sqrt(high), (low + high) / 2)
        following = xp.where(quick, proposal, xp.where(bracketed, middle, limit))
        length = xp.where(xp.isnan(now.last_gap), np.inf, xp.abs(following - x))

        done = ~(xp.abs(here) > tolerance) | (low >= (1 - 4 * eps) * high)
        following = xp.where(done, xp.where(inside & ~xp.isnan(now.last_gap), proposal, x), following)
        after = _Search(following, low, high, x, here, length, xp.where(quick, now.last_step, length), done)
        return _Search(*(xp.where(now.done, old, new) for old, new in zip(now, after, strict=True)))

    endless = zero + np.inf
    first = _Search(start, zero, zero + high, zero, zero + gap_at_zero, endless, endless, zero > 0)
    return (waiting_loop if costly else loop_while)(lambda now: ~now.done, most_steps, step, first).x


@Operation
def differentiable_crossing(gap: Gap, start: Any, tolerance: Any, **options: Any) -> Any:
    """Returns `first_crossing`, with derivatives in all that `gap` reads, by the implicit function theorem."""
    return first_crossing(gap, start, tolerance, **options)


@differentiable_crossing.in_jax
def _(gap: Gap, start: Array, tolerance: Array, **options: Any) -> Array:
    def solve(gap: Gap, start: Array) -> Array:
        return first_crossing(gap, start, tolerance, **options)

    return lax.custom_root(gap, start, solve, lambda linear, y: y / linear(jnp.ones_like(y)))


def bisect(f: Callable[[Array], Array], low: Array, high: Array, steps: int) -> Array:
    """Roughly places the root of a rising function in [low, high], in a fixed number of steps and with no gradient."""
    xp = namespace(low, high)

    def halve(_: Any, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        below = f(middle) < 0
        return xp.where(below, middle, ends[0]), xp.where(below, ends[1], middle)

    low, high = loop(steps, halve, (low, high))
    return stop_gradient((low + high) / 2)
