"""Methods A and B of Frasch et al. (2011, section 3.1) for white Gaussians, for many cells at once.

A sample is x = a·e_c + z for a random class c, and class j's log-likelihood is a·x_j plus a constant. The
coordinates stream past once, shared by all the cells, so memory does not grow with k.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxwgks.frozen.bits import Rows, normal, uniform
from jaxwgks.maths.normal import SQRT2

_SEPARATED = 1e3  # an edge length past which no sample is in doubt, and before any score overflows


def _scores(rows: Rows, lam: Array, k: Array) -> tuple[Array, Array, Array]:
    """For cells (c,) and n rows, three (c, n) arrays: the true class, the likeliest, and the others' odds."""
    a, k = jnp.minimum(lam, _SEPARATED)[:, None] / SQRT2, k[:, None]
    label = jnp.minimum(jnp.floor(uniform(rows.words(0), a.dtype)[None, :] * k), k - 1)

    def noise(j: Array) -> Array:
        return normal(rows.words(j + 1), a.dtype)[None, :]

    # The next class's noise rides in the loop's state. Drawn in line, XLA would draw it again for each cell.
    def add_class(j: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        z, best, winner, odds = state
        index = j.astype(a.dtype)
        score = jnp.where(index < k, a * (z + jnp.where(label == index, a, 0)), -jnp.inf)
        wins, ratio = score > best, jnp.exp(-jnp.abs(score - best))
        odds = jnp.where(wins, (odds + 1) * ratio, odds + ratio)
        return noise(j + 1), jnp.maximum(score, best), jnp.where(wins, index, winner), odds

    first = jnp.uint32(0)
    start = (noise(first), jnp.full_like(label, -jnp.inf), jnp.zeros_like(label), jnp.zeros_like(label))
    *_, winner, odds = lax.fori_loop(first, k.max().astype(jnp.uint32), add_class, start)
    return label, winner, odds


def confusion(rows: Rows, lam: Array, k: Array) -> Array:
    """Method A: 1 where the likeliest class is not the true one."""
    label, winner, _ = _scores(rows, lam, k)
    return (winner != label).astype(lam.dtype)


def posterior(rows: Rows, lam: Array, k: Array) -> Array:
    """Method B: 1 minus the largest posterior, without the cancellation."""
    odds = _scores(rows, lam, k)[2]
    return odds / (1 + odds)
