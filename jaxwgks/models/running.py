"""Running sums over the first axis, which make all k scores on the simplex cost O(k)."""

from typing import Any

from jaxwgks.base.lazy import jnp, namespace
from jaxwgks.base.operations import running_sum
from jaxwgks.models.geometry import simplex_steps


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
