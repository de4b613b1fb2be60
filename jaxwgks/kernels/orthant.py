"""The method `orthant` as kernels, for white Gaussians."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base import plans
from jaxwgks.base.compiled import compiled
from jaxwgks.base.fusion import stored
from jaxwgks.base.random.bits import Rows, as_sobol, block_key, rows_from, stream_of, threefry
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, Sampling, count_errors, over_cells, sampling
from jaxwgks.montecarlo.methods.orthant import (
    LONGEST_BLOCK,
    RIVALS,
    add_rivals,
    lowest_in_blocks,
    margin,
    no_rivals,
    own_draws,
)
from jaxwgks.montecarlo.sampling.scoring import MAX_COORDINATES


def sample_orthant(
    key: Array,
    lam: ArrayLike,
    k: ArrayLike,
    n_samples: int,
    *,
    k_max: int | None = None,
    points: str = "sobol",
) -> Array:
    """Samples with mean λ and covariance 2·(I + 11ᵀ). A row with a negative entry is an error.

    Args:
        key: a JAX key. The rows are those that `orthant_error` counts for it.
        lam, k: scalars.
        n_samples: static.
        k_max: the largest k, which is needed when `k` is traced.
        points: with "sobol" the rows spread more evenly than independent ones, which "random" gives.

    Returns:
        An array of shape (n_samples, k_max - 1), padded with +inf.
    """
    width = _static_classes(k, k_max) - 1
    lam, k = as_floats(lam, k)
    if lam.ndim or k.ndim:
        raise ValueError("sample_orthant takes a scalar lam and k; use jax.vmap for more")
    return _sample_orthant(sampling(n_samples, points), width, key, lam, k)


def orthant_error(
    key: Array,
    lam: ArrayLike,
    k: ArrayLike,
    n_samples: int,
    *,
    k_max: int | None = None,
    points: str = "sobol",
) -> ErrorEstimate:
    """The share of `sample_orthant`'s rows that are errors, without storing them.

    Args:
        key: a JAX key.
        lam: the edge length, at least 0. The derivatives in it are unbiased.
        k: the number of classes, which broadcasts against `lam`.
        n_samples: static.
        k_max: the largest k, which is needed when `k` is traced; a larger `k` gives NaN.
        points: "sobol" or "random", as in `estimate_error`; static.

    Returns:
        The error and its standard error, in the broadcast shape.
    """
    return _orthant_error(sampling(n_samples, points), _static_classes(k, k_max), key, *as_floats(lam, k))


def _static_classes(k: ArrayLike, k_max: int | None) -> int:
    if k_max is None:
        if isinstance(k, jax.core.Tracer):
            raise ValueError("k is traced, so pass k_max: the largest k, as a Python integer")
        k_max = int(np.nanmax(np.append(np.asarray(k, float), 2)))
    if not 2 <= k_max <= MAX_COORDINATES:
        raise ValueError(
            f"k_max must lie in [2, {MAX_COORDINATES:.0e}], not {k_max}; extreme_error takes any k"
        )
    return int(k_max)


@compiled(2)
def _sample_orthant(drawn: Sampling, width: int, key: Array, lam: Array, k: Array) -> Array:
    rows = rows_from(block_key(stream_of(key), 0), 0, drawn.n)
    own, fraction = own_draws(as_sobol(rows, drawn.groups) if drawn.sobol else rows, lam.dtype)
    rival = lax.iota(jnp.uint32, width)[None, :]
    words = jnp.where(rival % 2 == 0, *threefry(rows.key, rows.index[:, None], RIVALS + rival // 2))
    u = lam - margin(stored(words), own[:, None], fraction[:, None])
    u = jnp.where(rival.astype(k.dtype) < k - 1, u, jnp.inf)
    return nan_unless(valid_cell(lam, k) & (k <= width + 1), u)


@compiled(2)
def _orthant_error(drawn: Sampling, k_max: int, key: Array, lam: Array, k: Array) -> ErrorEstimate:
    plan, length = plans.current(), min(k_max // 2, LONGEST_BLOCK)
    blocks = -(-(k_max // 2) // length)
    width = max(k.size, 1) * (blocks if plan.wide else 1)
    if plan.wide and (plan.on_cpu or k.size > 1):  # the words are then stored
        width = max(width, blocks * length)

    def lowest(rows: Rows, rivals: Array) -> Array:
        if not plan.wide:
            return add_rivals(rows, no_rivals(rows), 0, rivals)
        slots = lax.iota(jnp.uint32, blocks * length).reshape(blocks, length)
        return lowest_in_blocks(rows, slots, rivals.astype(jnp.uint32)[None]).min(0)

    def cell(lam: Array, k: Array) -> ErrorEstimate:
        rivals = jnp.where((k >= 2) & (k <= k_max), k - 1, 0)

        def draw(rows: Rows) -> tuple[Array, Array]:
            own, fraction = own_draws(rows, lam.dtype)
            return own, stored(margin(lowest(rows, rivals), own, fraction))

        return count_errors(draw, key, drawn, lam, valid_cell(lam, k) & (k <= k_max), width)

    return over_cells(cell, lam, k)
