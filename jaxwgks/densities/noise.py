"""The noise of each row around its centre, drawn from a density with a key that belongs to the row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.base.random.bits import RowKeys, Rows, as_sobol, rows_from
from jaxwgks.base.random.keys import SobolKey
from jaxwgks.base.random.streams import named_stream
from jaxwgks.densities.density import require_unchanged, takes_sobol

_NOISE = 1  # the slot of a row's random words that its noise uses; `models.clusters` lists the others

Stacks = tuple[tuple[Any, Any], ...]


def noise(density: Any, rows: Rows, dim: int, dtype: Any, dimension: Any = 1) -> Array:
    """Returns (n, dim) samples of the density. Each row has its own key, so no batch size shows in the values.

    Of Sobol points they take the dimensions from `dimension` on. The class has dimension 0.
    """
    return noise_from_keys(density, row_keys(rows), dim, dtype, rows.point, dimension)


def fixed_samples(density: Any, n: int, dim: int, dtype: Any) -> Array:
    """Returns (n, dim) samples that depend on no key, for a kernel to learn the density's shape from.

    Sobol points show that shape better, and compile in a third of the time that JAX's own generator takes.
    """
    rows = rows_from(jnp.asarray(named_stream(0, "audit")), 0, n)
    return noise(density, as_sobol(rows, 1) if takes_sobol(density, dim) else rows, dim, dtype)


def row_keys(rows: Rows) -> Array:
    """Returns the (2, n) words of the keys from which the rows' noise is drawn."""
    return lax.optimization_barrier(jnp.stack(rows.words(_NOISE)))


def noise_from_keys(density: Any, keys: Array, dim: int, dtype: Any, points: Any, dimension: Any) -> Array:
    def one(words: Array, point: Any) -> Array:
        if point is not None:
            return density.sample(SobolKey(words, point, dimension), (1, dim))[0]
        return density.sample(jax.random.wrap_key_data(words, impl="threefry2x32"), (1, dim))[0]

    require_unchanged(density)
    with jax.default_matmul_precision("highest"):  # a GPU would give a user's float32 products three digits
        return jax.vmap(one, in_axes=(1, 0))(keys, points).astype(dtype)


def noise_in_numpy(densities: Sequence[Any], rows: Rows, labels: Any, dim: int) -> Any:
    """Returns the values of `noise` or `noise_by_class`, for NumPy rows and densities that run in NumPy."""
    high, low = (word[:, None] for word in rows.words(_NOISE))
    if len(densities) == 1:
        return densities[0].sample(RowKeys(high, low), (len(labels), dim))
    x = np.empty((len(labels), dim))
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        x[own] = densities[label].sample(RowKeys(high[own], low[own]), (len(own), dim))
    return x


def stacked(densities: Sequence[Any]) -> Stacks:
    """Returns the positions and stacked parameters of the densities of each form, so that one loop serves them."""
    forms: dict[Any, list[int]] = {}
    for i, density in enumerate(densities):
        leaves, structure = jax.tree.flatten(density)
        forms.setdefault((structure, *map(np.shape, leaves)), []).append(i)
    return tuple(
        (
            np.array(members, np.int32),
            jax.tree.map(lambda *leaves: namespace(*leaves).stack(leaves), *(densities[i] for i in members)),
        )
        for members in forms.values()
    )


def noise_by_class(stacks: Stacks, rows: Rows, labels: Array, dim: int, dtype: Any) -> Array:
    """Draws as `noise` does, but each row from the density of its label."""

    def add(x: Array, member: tuple[Array, Any]) -> tuple[Array, None]:
        own = (labels == member[0].astype(labels.dtype))[:, None]
        return jnp.where(own, noise(member[1], rows, dim, dtype), x), None

    x = jnp.zeros((len(labels), dim), dtype)
    for stack in stacks:
        x = lax.scan(add, x, stack)[0]
    return x
