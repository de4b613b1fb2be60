"""Which class and cluster a row has, and its noise around the centre."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.frozen.bits import RowKeys, Rows, uniform
from jaxwgks.frozen.geometry import vertices

_LABEL, _NOISE, _CLUSTER = 0, 1, 2**31  # slots; `dataset` has those in between

Stacks = tuple[tuple[Any, Any], ...]


def noise(density: Any, rows: Rows, dim: int, dtype: Any) -> Array:
    """(n, dim) samples of the density. Each row has a key of its own, so no batch size shows in the values."""

    def one(words: Array) -> Array:
        return density.sample(jax.random.wrap_key_data(words, impl="threefry2x32"), (1, dim))[0]

    return jax.vmap(one, in_axes=1)(lax.optimization_barrier(jnp.stack(rows.words(_NOISE)))).astype(dtype)


def noise_in_numpy(densities: Sequence[Any], rows: Rows, labels: Any, dim: int) -> Any:
    """The values of `noise` or `noise_by_class`, for NumPy rows and densities that run in NumPy."""
    high, low = (word[:, None] for word in rows.words(_NOISE))
    if len(densities) == 1:
        return densities[0].sample(RowKeys(high, low), (len(labels), dim))
    x = np.empty((len(labels), dim))
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        x[own] = densities[label].sample(RowKeys(high[own], low[own]), (len(own), dim))
    return x


def stacked(densities: Sequence[Any]) -> Stacks:
    """For the densities of each form, their positions and their stacked parameters: one loop serves them."""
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
    """As `noise`, with each row from the density of its label."""

    def add(x: Array, member: tuple[Array, Any]) -> tuple[Array, None]:
        own = (labels == member[0].astype(labels.dtype))[:, None]
        return jnp.where(own, noise(member[1], rows, dim, dtype), x), None

    x = jnp.zeros((len(labels), dim), dtype)
    for stack in stacks:
        x = lax.scan(add, x, stack)[0]
    return x


def draw_labels(rows: Rows, k: int, priors: Any, dtype: Any) -> Array:
    u = uniform(rows.words(_LABEL), dtype)
    xp = namespace(u)
    how = {} if xp is np else {"method": "scan_unrolled"}
    label = u * k if priors is None else xp.searchsorted(xp.cumsum(priors), u, **how)
    return xp.minimum(label.astype(np.int32), k - 1)


def draw_clusters(rows: Rows, labels: Array, m: int, dtype: Any) -> Array:
    """Cluster i of class c has the number c·m + i."""
    if m == 1:
        return labels
    u = uniform(rows.words(_CLUSTER), dtype)
    return labels * m + namespace(u).minimum((u * m).astype(labels.dtype), m - 1)


def unit_centers(centers: Any, k: int, clusters: Any, dtype: Any) -> Any:
    """Of these clusters at λ = 1, on a last axis of features. `centers` is (k, m, d), or None for the simplex."""
    if centers is None:
        return vertices(clusters, k, dtype)
    return namespace(clusters).asarray(centers, dtype).reshape(-1, centers.shape[-1])[clusters]
