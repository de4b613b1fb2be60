"""The method `tilted` as a kernel."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, Sampling, Tiles, mean_and_stderr, over_cells, sampling
from jaxwgks.montecarlo.methods.tilted import draws, tilt, weights
from jaxwgks.montecarlo.sampling.moments import sums


def tilted_error(
    key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int, *, points: str = "sobol"
) -> ErrorEstimate:
    """The error of white Gaussians, with a relative standard error under about 1/√n_samples however rare it is.

    Args:
        key: a JAX key.
        lam: the edge length, at least 0. The gradient in it is unbiased.
        k: the number of classes, which broadcasts against `lam` and may be traced.
        n_samples: static.
        points: "sobol" or "random", as in `estimate_error`; static.

    Returns:
        The error and its standard error, in the broadcast shape.
    """
    return _tilted_error(sampling(n_samples, points), key, *as_floats(lam, k))


@compiled(1)
def _tilted_error(drawn: Sampling, key: Array, lam: Array, k: Array) -> ErrorEstimate:
    cells = jnp.broadcast_arrays(lam, k)[0].size

    def cell(lam: Array, k: Array) -> ErrorEstimate:
        t = tilt(lam, k)

        def moments(rows: Rows, live: Array) -> Array:
            return sums(weights(draws(rows, lam.dtype), t), live)

        mean, stderr = mean_and_stderr(
            Tiles.of(drawn, drawn.groups, max(cells, 1)).total(moments, key), drawn.n
        )
        scale = nan_unless(valid_cell(lam, k), jnp.exp(t.log_scale))
        error = jnp.where(t.near_chance, 1 - scale * mean, scale * mean)
        return ErrorEstimate(error, scale * stderr)

    return over_cells(cell, lam, k)
