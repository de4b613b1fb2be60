"""The method `tilted` as a kernel."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, over_cells, sample_count, sum_over_rows
from jaxwgks.montecarlo.methods.tilted import draws, tilt, weights
from jaxwgks.montecarlo.sampling.intervals import standard_error


def tilted_error(key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int) -> ErrorEstimate:
    """The error of white Gaussians, with a relative standard error of about 1/√n_samples however rare it is.

    Args:
        key: a JAX key.
        lam: the edge length, at least 0. The gradient in it is unbiased.
        k: the number of classes, which broadcasts against `lam` and may be traced.
        n_samples: static.

    Returns:
        The error and its standard error, in the broadcast shape.
    """
    return _tilted_error(sample_count(n_samples), key, *as_floats(lam, k))


@compiled(1)
def _tilted_error(n: int, key: Array, lam: Array, k: Array) -> ErrorEstimate:
    cells = jnp.broadcast_arrays(lam, k)[0].size

    def cell(lam: Array, k: Array) -> ErrorEstimate:
        t = tilt(lam, k)

        def moments(rows: Rows, live: Array) -> Array:
            w = jnp.where(live, weights(draws(rows, lam.dtype), t), 0)
            return jnp.stack([w.sum(), (w * w).sum()])

        mean, square = sum_over_rows(moments, key, n, max(cells, 1)) / n
        scale = nan_unless(valid_cell(lam, k), jnp.exp(t.log_scale))
        error = jnp.where(t.near_chance, 1 - scale * mean, scale * mean)
        return ErrorEstimate(error, scale * standard_error(square - mean * mean, n, jnp))

    return over_cells(cell, lam, k)
