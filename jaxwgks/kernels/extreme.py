"""The method `extreme` as a kernel."""

from jax import Array
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.base.fusion import stored
from jaxwgks.base.random.bits import Rows
from jaxwgks.kernels.domain import as_floats, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, Sampling, count_errors, over_cells, sampling
from jaxwgks.montecarlo.methods.extreme import draws, margin


def extreme_error(
    key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int, *, points: str = "sobol"
) -> ErrorEstimate:
    """The share of errors among draws of the true class's score and of its best rival, for white Gaussians.

    Args:
        key: a JAX key.
        lam: the edge length, at least 0. The derivatives in it are unbiased.
        k: the number of classes, which broadcasts against `lam` and may be traced.
        n_samples: static.
        points: "sobol" or "random", as in `estimate_error`; static.

    Returns:
        The error and its standard error, in the broadcast shape.
    """
    return _extreme_error(sampling(n_samples, points), key, *as_floats(lam, k))


@compiled(1)
def _extreme_error(drawn: Sampling, key: Array, lam: Array, k: Array) -> ErrorEstimate:
    k_cells = max(k.size, 1)

    def cell(lam: Array, k: Array) -> ErrorEstimate:
        def draw(rows: Rows) -> tuple[Array, Array]:
            own, exponential = draws(rows, lam.dtype)
            return own, stored(margin(own, exponential, k))

        return count_errors(draw, key, drawn, lam, valid_cell(lam, k), k_cells)

    return over_cells(cell, lam, k)
