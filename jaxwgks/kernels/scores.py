"""Samples of a density whose gradients are right whether or not a parameter moves them smoothly.

A mixture's weights change which samples are drawn but move none, and a sampler that makes a discrete choice moves
them in jumps. Such a parameter is differentiated by the score ∂ log f at fixed samples, and any other along them.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxwgks.base.random.bits import Rows, rows_from
from jaxwgks.base.traces import RANDOM, follow
from jaxwgks.densities.density import Density, log_density
from jaxwgks.densities.noise import noise, stacked


def scored_noise(densities: tuple[Density, ...], rows: Rows, labels: Array, dim: int, dtype: Any) -> Any:
    """Returns (dim, n) noise for these labels, and (n,) zeros that carry the scores."""
    if len(densities) == 1:
        return _scored(dim, dtype, densities[0], rows)

    def add(found: Any, member: tuple[Array, Density]) -> tuple[Any, None]:
        own, (x, score) = labels == member[0].astype(labels.dtype), _scored(dim, dtype, member[1], rows)
        return (jnp.where(own[None], x, found[0]), jnp.where(own, score, found[1])), None

    found = jnp.zeros((dim, len(labels)), dtype), jnp.zeros(len(labels), dtype)
    for stack in stacked(densities):
        found = lax.scan(add, found, stack)[0]
    return found


def _scored(dim: int, dtype: Any, density: Density, rows: Rows) -> tuple[Array, Array]:
    """The rule below gets flat leaves, as Distrax would file a symbolic zero among its static fields."""
    leaves, structure = jax.tree.flatten(density)
    return _drawn(dim, dtype, structure, leaves, rows)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _drawn(dim: int, dtype: Any, structure: Any, leaves: list[Array], rows: Rows) -> tuple[Array, Array]:
    return noise(jax.tree.unflatten(structure, leaves), rows, dim, dtype).T, jnp.zeros(len(rows.index), dtype)


@partial(_drawn.defjvp, symbolic_zeros=True)
def _drawn_jvp(dim: int, dtype: Any, structure: Any, primals: tuple[list[Array], Rows], tangents: Any) -> Any:
    (leaves, rows), tangents = primals, tangents[0]

    def changed(which: list[int], *values: Array) -> Density:
        given = dict(zip(which, values, strict=True))
        return jax.tree.unflatten(structure, [given.get(i, leaf) for i, leaf in enumerate(leaves)])

    def along(f: Any, which: list[int]) -> Any:
        values, changes = [leaves[i] for i in which], [tangents[i] for i in which]
        return jax.jvp(lambda *values: f(changed(which, *values)), values, changes)

    def one(density: Density, key: Array) -> Array:
        return noise(density, rows_from(key, 0, 1), dim, dtype)

    def one_from_leaves(leaves: list[Array], key: Array) -> Array:
        return one(jax.tree.unflatten(structure, leaves), key)

    choosing: set[int] = set()
    sources = [*({i} for i in range(len(leaves))), {RANDOM}]
    (read,) = follow(jax.make_jaxpr(one_from_leaves)(leaves, rows.key).jaxpr, sources, choosing)
    live = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
    smooth = [
        i
        for i in live
        if i not in choosing and _moves(lambda v, i=i: one(changed([i], v), rows.key), leaves[i])
    ]
    # A distribution may store one parameter twice, such as a mixture's weights for its sampler and their logarithms
    # for log_prob. The score of the first alone would then be 0, so in that case every leaf goes by its score.
    scored = [i for i in live if i in read and i not in smooth]
    if scored and not read.issuperset(live):
        smooth, scored = [], live
    x, change = along(lambda density: noise(density, rows, dim, dtype).T, smooth)
    score = along(lambda density: log_density(density, x), scored)[1]
    return (x, jnp.zeros_like(score)), (change, score)


def _moves(draw: Any, leaf: Array) -> bool:
    """Tells whether any differentiable path leads from the leaf to the samples: JAX calls a rule only if so."""
    reached = []

    @jax.custom_jvp
    def probe(samples: Array) -> Array:
        return samples

    @probe.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        reached.append(True)
        return primals[0], tangents[0]

    jax.eval_shape(lambda leaf: jax.jvp(lambda leaf: probe(draw(leaf)), (leaf,), (leaf,)), leaf)
    return bool(reached)
