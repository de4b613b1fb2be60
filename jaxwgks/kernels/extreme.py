"""Draws the best rival directly, at a cost that does not depend on k.

For the maximum M of m normal values, -m·log Φ(M) is a standard exponential value E.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxwgks.frozen.bits import Rows, normal, uniform
from jaxwgks.kernels.domain import as_floats, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, count_errors, over_cells, sample_count
from jaxwgks.maths.normal import SQRT2, log_cdf, max_quantile


def draws(rows: Rows, dtype: DTypeLike) -> tuple[Array, Array]:
    """z_0 and E. The small values of E make the errors, so that is where its precision goes."""
    return normal(rows.words(0), dtype), -jnp.log1p(-uniform(rows.words(1), dtype))


def margin(own: Array, exponential: Array, k: Array) -> Array:
    """The λ below which each sample is an error."""
    return SQRT2 * (max_quantile(exponential, k - 1) - own)


def rivals_withstood(own: Array, exponential: Array, lam: Array) -> Array:
    """The k - 1 above which each sample is an error: `margin` with the roles of λ and k swapped."""
    return exponential / -log_cdf(own + lam / SQRT2)


def extreme_error(key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int) -> ErrorEstimate:
    """The share of errors among `n_samples` draws of the true class's score and of its best rival."""
    return _extreme_error(key, *as_floats(lam, k), sample_count(n_samples))


@partial(jax.jit, static_argnums=3)
def _extreme_error(key: Array, lam: Array, k: Array, n: int) -> ErrorEstimate:
    def cell(lam: Array, k: Array) -> ErrorEstimate:
        def is_error(rows: Rows) -> Array:
            return margin(*draws(rows, lam.dtype), k) > lam

        return count_errors(is_error, key, n, valid_cell(lam, k), lam.dtype)

    return over_cells(cell, lam, k)
