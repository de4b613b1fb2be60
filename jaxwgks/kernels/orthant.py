"""The transformed-orthant sampler (Frasch et al. 2011, section 3.2 and appendix B.2).

The transform maps a class's decision region onto the positive orthant. A sample's coordinates are then
u_j = λ + √2·(z_0 - z_j) for independent standard normal z, so it is an error exactly when the margin
√2·(max z_j - z_0) exceeds λ. A normal value falls as its random word rises: the maximum is taken on the
words, and only the winner is converted.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxwgks.frozen.bits import Rows, block_key, normal, rows_from, stream_of, threefry
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_cell
from jaxwgks.kernels.reduce import ErrorEstimate, count_errors, over_cells, sample_count
from jaxwgks.maths.normal import SQRT2

MAX_COORDINATES = 10**7  # far enough under 2**32 that two rivals rarely share the lowest word

_OWN, _FRACTION, _RIVALS = 0, 1, 2  # slots; each one from _RIVALS on holds two rivals
_NO_RIVAL = np.uint32(2**32 - 1)
_STRIDE = 8  # rivals a loop step


def no_rivals(rows: Rows) -> Array:
    return jnp.full_like(rows.index, _NO_RIVAL)


def add_rivals(rows: Rows, lowest: Array, start: ArrayLike, stop: ArrayLike) -> Array:
    """`lowest`, lowered by the words of rivals `start` to `stop` - 1. Earlier ones may be seen again."""
    start, stop = jnp.asarray(start, jnp.uint32), jnp.asarray(stop, jnp.uint32)

    def step(i: Array, lowest: Array) -> Array:
        for j in range(0, _STRIDE, 2):
            rival = i * _STRIDE + j
            for side, word in enumerate(rows.words(_RIVALS + rival // 2)):
                lowest = jnp.minimum(lowest, word | jnp.where(rival + side < stop, np.uint32(0), _NO_RIVAL))
        return lowest

    return lax.fori_loop(start // _STRIDE, (stop + _STRIDE - 1) // _STRIDE, step, lowest)


def own_draws(rows: Rows, dtype: DTypeLike) -> tuple[Array, Array]:
    """z_0, and a second word that extends the winning rival's to 64 bits."""
    return normal(rows.words(_OWN), dtype), rows.words(_FRACTION)[0]


def margin(lowest: Array, own: Array, fraction: Array) -> Array:
    """The λ below which each sample is an error."""
    return SQRT2 * (normal((lowest, fraction), own.dtype) - own)


def sample_orthant(
    key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int, *, k_max: int | None = None
) -> Array:
    """Samples of shape (n_samples, k_max - 1), with mean λ and covariance 2·(I + 11ᵀ), padded with +inf.

    A row with a negative entry is an error, and the rows are those that `orthant_error` counts for the
    same key. `lam` and `k` are scalars; `k_max` is needed when `k` is traced.
    """
    width = _static_classes(k, k_max) - 1
    lam, k = as_floats(lam, k)
    if lam.ndim or k.ndim:
        raise ValueError("sample_orthant takes a scalar lam and k; use jax.vmap for more")
    return _sample_orthant(key, lam, k, sample_count(n_samples), width)


def orthant_error(
    key: Array, lam: ArrayLike, k: ArrayLike, n_samples: int, *, k_max: int | None = None
) -> ErrorEstimate:
    """The share of `sample_orthant`'s rows that are errors, without storing them.

    `k_max` is needed when `k` is traced; a larger `k` gives NaN.
    """
    return _orthant_error(key, *as_floats(lam, k), sample_count(n_samples), _static_classes(k, k_max))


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


@partial(jax.jit, static_argnums=(3, 4))
def _sample_orthant(key: Array, lam: Array, k: Array, n: int, width: int) -> Array:
    rows = rows_from(block_key(stream_of(key), 0), 0, n)
    own, fraction = own_draws(rows, lam.dtype)
    rival = lax.iota(jnp.uint32, width)[None, :]
    words = jnp.where(rival % 2 == 0, *threefry(rows.key, rows.index[:, None], _RIVALS + rival // 2))
    u = lam - margin(words, own[:, None], fraction[:, None])
    u = jnp.where(rival.astype(k.dtype) < k - 1, u, jnp.inf)
    return nan_unless(valid_cell(lam, k) & (k <= width + 1), u)


@partial(jax.jit, static_argnums=(3, 4))
def _orthant_error(key: Array, lam: Array, k: Array, n: int, k_max: int) -> ErrorEstimate:
    def cell(lam: Array, k: Array) -> ErrorEstimate:
        rivals = jnp.where((k >= 2) & (k <= k_max), k - 1, 0)

        def is_error(rows: Rows) -> Array:
            return margin(add_rivals(rows, no_rivals(rows), 0, rivals), *own_draws(rows, lam.dtype)) > lam

        return count_errors(is_error, key, n, valid_cell(lam, k) & (k <= k_max), lam.dtype)

    return over_cells(cell, lam, k)
