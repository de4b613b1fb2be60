"""What a kernel finds out about a density as it runs, when the parameters are not known beforehand."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.densities.density import Density, log_density
from jaxwgks.densities.families import family, is_mixture
from jaxwgks.densities.noise import fixed_samples

LINES = 256  # They find an edge that one line in fifty meets.
_FAR = 1e3  # times the distance between two samples, where any density has fallen
_HALVINGS = 14  # leave a smooth density's chord off by 1e-8 of its height, and one with a kink by 1e-4
# Of the density's height. A jump leaves half of itself, and an edge like t^0.6 this much. From t^0.5 down, a gradient
# along the samples has no finite variance.
_ROUGH = 5e-4


class Inspection(NamedTuple):
    is_valid: Array  # whether its parameters describe a density at all
    is_rough: Array  # whether it has a jump or a steep edge


def may_be_rough(density: Density) -> bool:
    if is_mixture(density):
        return any(map(may_be_rough, density.params["components"]))
    return family(density) in (None, "uniform")


def has_valid_parameters(density: Density, dtype: Any) -> Array:
    """Checks what is built in of a density, and leaves any parts of the user's to `inspected`."""
    params, name = density.params, family(density)
    if is_mixture(density):
        checks = [has_valid_parameters(part, dtype) for part in params["components"]]
        checks += [jnp.all(params["weights"] >= 0), params["weights"].sum() > 0]
    elif name:
        positive = [
            params["high"] - params["low"] if name == "uniform" else params["scale"],
            params.get("df", 1),
        ]
        if params.get("cov") is not None:
            positive.append(jnp.diag(jnp.linalg.cholesky(jnp.asarray(params["cov"], dtype))))
        checks = [jnp.all(each > 0) for each in positive] + [
            jnp.isfinite(x).all() for x in jax.tree.leaves(params)
        ]
    return jnp.stack(checks).all() if name or is_mixture(density) else jnp.array(True)


def inspected(
    density: Density, dim: int, dtype: Any, edges: bool, samples: Array | None = None
) -> Inspection:
    """Judges a built-in density by its parameters, and any other by its values along lines through its samples.

    It looks for jumps only if `edges` are asked for. It draws `LINES` samples, unless it is given (dim, n) ones.
    """
    density = lax.stop_gradient(density)
    valid = has_valid_parameters(density, dtype)
    if family(density):
        return Inspection(valid, jnp.array(may_be_rough(density)))
    if samples is None:
        samples = fixed_samples(density, LINES, dim, dtype).T
    found = _along_lines(density, samples, edges)
    return found._replace(is_valid=valid & found.is_valid)


def _along_lines(density: Density, x: Array, edges: bool) -> Inspection:
    """Each line starts at a sample, and is halved towards the half in which the density is further from its chord."""
    (dim, count), dtype = x.shape, x.dtype
    # Two gaps between samples mostly reach the end of a bounded density. In many dimensions they would leave the
    # bulk at once, so the lengths vary.
    lengths = 2 * np.geomspace(1, max(dim, 4) ** -0.5, count)
    direction = (jnp.roll(x, 1, 1) - jnp.roll(x, 2, 1)) * lengths.astype(dtype)[None]

    def look(state: Any, turn: Array) -> tuple[Any, Array]:
        """The state is where a stretch of each line starts, and the heights at its start, middle and end."""
        start, heights, top = state
        width = 0.5 ** jnp.maximum(turn - 2, 0).astype(dtype)
        opening = jnp.where(turn == 0, jnp.array([[0], [_FAR]], dtype), jnp.array([[0.5], [1]], dtype))
        along = jnp.where(turn < 2, opening, start[None] + width * jnp.array([[0.25], [0.75]], dtype))
        log_f = log_density(
            density, (x[:, None] + along[None] * direction[:, None]).reshape(dim, -1)
        ).reshape(2, -1)
        top = jnp.where(turn == 0, log_f[0], top)
        first, second = jnp.exp(jnp.minimum(log_f - top[None], 5))
        left, middle, right = heights
        earlier = jnp.abs(left + middle - 2 * first) > jnp.abs(middle + right - 2 * second)
        # Every second line makes for the end of the support, however low the density is there.
        earlier = jnp.where((right == 0) & (np.arange(count) % 2 == 0), middle == 0, earlier)
        halves = jnp.where(
            earlier[None], jnp.stack([left, first, middle]), jnp.stack([middle, second, right])
        )
        heights = jnp.where(turn < 2, jnp.stack([jnp.ones_like(first), first, second]), halves)
        return (start + jnp.where(earlier | (turn < 2), 0, width / 2), heights, top), log_f

    zeros = jnp.zeros(count, dtype)
    (_, (left, middle, right), top), seen = lax.scan(
        look, (zeros, jnp.stack([zeros] * 3), zeros), lax.iota(jnp.int32, 2 + _HALVINGS if edges else 1)
    )
    # A library's log_prob may give -inf for a negative scale, and a user's may rise without end.
    is_valid = (jnp.isfinite(top) & ~(seen[0, 1] > top)).mean() > 0.75
    rounding = 16 * float(jnp.finfo(dtype).eps) * (jnp.abs(top) + dim)
    bend = jnp.abs(left + right - 2 * middle) / 2 / jnp.maximum(1, middle)
    return Inspection(is_valid & ~jnp.isnan(x).any(), edges & (bend > _ROUGH + rounding).any())
