"""Running sums over the first axis, which make all k scores on the simplex cost O(k)."""

from typing import Any

import numpy as np

from jaxwgks.base import plans
from jaxwgks.base.lazy import jnp, lax, namespace
from jaxwgks.models.geometry import simplex_steps

_STEPS = 32  # in a block; more would make each too narrow to vectorise


def running_sum(terms: Any, *, reverse: bool = False) -> Any:
    """Returns d + 1 sums of (d, n) terms: of those before each row, or with `reverse` of those from it on."""
    if namespace(terms) is np:
        flip = slice(None, None, -1 if reverse else 1)
        return np.pad(np.cumsum(terms[flip], axis=0), ((1, 0), (0, 0)))[flip]
    d, n = terms.shape
    if plans.current().wide:
        return jnp.pad(lax.cumsum(terms, 0, reverse), ((0, 1) if reverse else (1, 0), (0, 0)))

    # XLA's own cumulative sum is slow on a CPU. A few long steps do the most of it, block by block.
    def add(total: Any, term: Any) -> tuple[Any, Any]:
        return total + term, total + term if reverse else total

    steps = min(d + 1, _STEPS)
    blocks = jnp.pad(terms, ((0, 1 + -(d + 1) % steps), (0, 0))).reshape(-1, steps, n).swapaxes(0, 1)
    totals, sums = lax.scan(add, jnp.zeros_like(blocks[0]), blocks, reverse=reverse)
    if len(totals) > 1:
        sums += running_sum(totals, reverse=reverse)[None, slice(1, None) if reverse else slice(-1)]
    return sums.swapaxes(0, 1).reshape(-1, n)[: d + 1]


def chosen(chances: Any, fraction: Any) -> Any:
    """Picks a row of each column, with a probability in proportion to its entry, by a fraction in (0, 1]."""
    before = running_sum(chances)
    return (before[1:-1] < (fraction * before[-1])[None]).sum(0, dtype=jnp.int32)


def along_vertices(x: Any) -> Any:
    """Returns the (k, n) products of the columns of x with every vertex of the simplex."""
    xp, k = namespace(x), len(x) + 1
    steps = x * xp.asarray(simplex_steps(k), x.dtype)[:, None]
    own = steps * xp.arange(1, k, dtype=x.dtype)[:, None]
    return running_sum(steps, reverse=True) - xp.pad(own, ((1, 0), (0, 0)))
