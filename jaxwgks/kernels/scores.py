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

from jaxwgks.densities.density import Density, log_density
from jaxwgks.densities.noise import noise, stacked
from jaxwgks.random.bits import Rows, rows_from

_RANDOM = -1  # among the sources of a value, which are otherwise the leaves' positions
_STEPS = ("floor", "ceil", "round", "sign")


def scored_noise(densities: tuple[Density, ...], rows: Rows, labels: Array, dim: int, dtype: Any) -> Any:
    """(dim, n) noise for these labels, and (n,) zeros that carry the scores."""
    if len(densities) == 1:
        return _drawn(dim, dtype, densities[0], rows)

    def add(found: Any, member: tuple[Array, Density]) -> tuple[Any, None]:
        own, (x, score) = labels == member[0].astype(labels.dtype), _drawn(dim, dtype, member[1], rows)
        return (jnp.where(own[None], x, found[0]), jnp.where(own, score, found[1])), None

    found = jnp.zeros((dim, len(labels)), dtype), jnp.zeros(len(labels), dtype)
    for stack in stacked(densities):
        found = lax.scan(add, found, stack)[0]
    return found


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _drawn(dim: int, dtype: Any, density: Density, rows: Rows) -> tuple[Array, Array]:
    return noise(density, rows, dim, dtype).T, jnp.zeros(len(rows.index), dtype)


@partial(_drawn.defjvp, symbolic_zeros=True)
def _drawn_jvp(dim: int, dtype: Any, primals: tuple[Density, Rows], tangents: Any) -> Any:
    (density, rows), tangents = primals, jax.tree.leaves(tangents[0])
    leaves, structure = jax.tree.flatten(density)

    def changed(which: list[int], *values: Array) -> Density:
        given = dict(zip(which, values, strict=True))
        return jax.tree.unflatten(structure, [given.get(i, leaf) for i, leaf in enumerate(leaves)])

    def along(f: Any, which: list[int]) -> Any:
        values, changes = [leaves[i] for i in which], [tangents[i] for i in which]
        return jax.jvp(lambda *values: f(changed(which, *values)), values, changes)

    def one(density: Density, key: Array) -> Array:
        return noise(density, rows_from(key, 0, 1), dim, dtype)

    choosing: set[int] = set()
    sources = [*({i} for i in range(len(leaves))), {_RANDOM}]
    _follow(jax.make_jaxpr(one)(density, rows.key).jaxpr, sources, choosing)
    live = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
    smooth = [
        i
        for i in live
        if i not in choosing and _moves(lambda v, i=i: one(changed([i], v), rows.key), leaves[i])
    ]
    x, change = along(lambda density: noise(density, rows, dim, dtype).T, smooth)
    score = along(lambda density: log_density(density, x), [i for i in live if i not in smooth])[1]
    return (x, jnp.zeros_like(score)), (change, score)


def _inner(step: Any) -> list[Any]:
    """The jaxprs among a step's parameters. Importing `jax.extend` for this would void the caller's traces."""
    values = (v for p in step.params.values() for v in (p if isinstance(p, tuple) else (p,)))
    return [getattr(value, "jaxpr", value) for value in values if hasattr(value, "eqns")]


def _follow(jaxpr: Any, inputs: list[set[int]], choosing: set[int]) -> list[set[int]]:
    """The sources of the outputs. `choosing` gains the leaves that meet random numbers in a discrete choice."""
    known = dict(zip(jaxpr.invars, inputs, strict=True))

    def sources(variables: Any) -> list[set[int]]:
        return [set() if hasattr(v, "val") else known.get(v, set()) for v in variables]

    for step in jaxpr.eqns:
        given, name = sources(step.invars), step.primitive.name
        every: set[int] = set().union(*given)
        results, inner = [every] * len(step.outvars), _inner(step)
        for part in inner:
            if name in ("jit", "custom_jvp_call", "checkpoint", "remat2") and len(part.invars) == len(given):
                results = _follow(part, given, choosing)
            else:  # a loop may pass any input on to any other
                _follow(part, [every] * len(part.invars), choosing)
        floats = [jnp.issubdtype(v.aval.dtype, jnp.floating) for v in step.outvars]
        if not inner and _RANDOM in every and (name in _STEPS or not any(floats)):
            choosing |= every
        known.update(zip(step.outvars, results, strict=True))
    return sources(jaxpr.outvars)


def _moves(draw: Any, leaf: Array) -> bool:
    """Whether any differentiable path leads from the leaf to the samples: JAX calls a rule only if so."""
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
