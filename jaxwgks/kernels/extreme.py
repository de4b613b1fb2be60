"""The method `extreme` as a kernel."""

from jax import Array
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.fusion import stored
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.domain import as_floats, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, count_errors, over_cells, sample_count
from jaxwgks.montecarlo.methods.extreme import draws, margin


def extreme_error(key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int) -> ErrorEstimate:
    """The share of errors among draws of the true class's score and of its best rival, for white Gaussians.

    Args:
        key: a JAX key.
        lam: the edge length, at least 0.
        k: the number of classes, which broadcasts against `lam` and may be traced.
        n_samples: static.

    Returns:
        The error and its standard error, in the broadcast shape.
    """
    return _extreme_error(sample_count(n_samples), key, *as_floats(lam, k))


@compiled(1)
def _extreme_error(n: int, key: Array, lam: Array, k: Array) -> ErrorEstimate:
    k_cells = max(k.size, 1)

    def cell(lam: Array, k: Array) -> ErrorEstimate:
        def is_error(rows: Rows) -> Array:
            return stored(margin(*draws(rows, lam.dtype), k)) > lam

        return count_errors(is_error, key, n, valid_cell(lam, k), lam.dtype, k_cells)

    return over_cells(cell, lam, k)
