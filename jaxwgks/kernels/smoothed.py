"""A differentiable Monte Carlo error for any density."""

import operator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxwgks.densities import foreign
from jaxwgks.frozen.bits import Rows, rows_from
from jaxwgks.frozen.geometry import layout
from jaxwgks.kernels.classes import Classes, doubt, log_density, noise
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_priors
from jaxwgks.kernels.reduce import sample_count, sum_over_rows

_TILE_VALUES = 2**18


def smoothed_error(
    key: Array,
    lam: ArrayLike,
    k: int,
    density: Any,
    n_samples: int,
    *,
    temperature: ArrayLike = 0.0,
    centers: ArrayLike | str | None = None,
    priors: ArrayLike | None = None,
) -> Array:
    """The mean of 1 - Σ p·softmax(log p / temperature) over samples with posteriors p. `k` is static.

    At temperature 0 this is method B, which is unbiased; any other overstates the error. It is
    differentiable in the scalar `lam`, `centers`, `priors` and the density's parameters. That gradient is
    unbiased for a continuous density and `lam` > 0, and wrong for a density with jumps.
    """
    if isinstance(k, jax.core.Tracer):
        raise ValueError("smoothed_error needs a static k, since k fixes shapes")
    k = operator.index(k)
    if not (foreign.is_distribution(density) or hasattr(density, "spherical")):
        raise ValueError("density must be a jaxwgks.Density, or a NumPyro or Distrax distribution")
    dim = foreign.dimension(density) if foreign.is_distribution(density) else density.dim
    lam = as_floats(lam)[0]
    centers = layout(centers, k, dim) if isinstance(centers, str) else centers
    centers, priors = (None if v is None else jnp.asarray(v, lam.dtype) for v in (centers, priors))
    classes = Classes(density, centers, priors, k)
    if k < 2 or lam.ndim:
        raise ValueError(f"smoothed_error needs k ≥ 2 and a scalar lam; got k = {k} and shape {lam.shape}")
    if classes.centers is not None and (classes.centers.ndim != 2 or len(classes.centers) != k):
        raise ValueError(f"centers must have shape ({k}, d); got {classes.centers.shape}")
    if classes.priors is not None and classes.priors.shape != (k,):
        raise ValueError(f"priors must have shape ({k},); got {classes.priors.shape}")
    if dim not in (None, classes.dim):
        raise ValueError(f"the density has {dim} dimensions, but the centres have {classes.dim}")
    return _smoothed_error(key, lam, classes, jnp.asarray(temperature, lam.dtype), sample_count(n_samples))


@partial(jax.jit, static_argnums=4)
def _smoothed_error(key: Array, lam: Array, classes: Classes, temperature: Array, n: int) -> Array:
    valid = (lam >= 0) & (temperature >= 0)
    if classes.priors is not None:
        valid &= valid_priors(classes.priors)

    def totals(rows: Rows, live: Array) -> Array:
        labels, offset = classes.draw(rows, lam.dtype)
        scores = classes.scores(lam, classes.center(labels, lam.dtype).T, offset, guarded=True)
        # Each weight is 1. Its gradient is that of the sample's chance of being drawn, where no path gives it.
        log_weight = _unseen_score(classes.density, lax.stop_gradient(offset))
        if classes.priors is not None:
            log_prior = jnp.log(classes.priors)[labels]
            log_weight += log_prior - lax.stop_gradient(log_prior)
        weight = jnp.where(live, jnp.exp(log_weight), 0)
        return jnp.stack([(weight * _soft_doubt(scores, temperature)).sum(), weight.sum()])

    total, weight = sum_over_rows(totals, key, n, max(16, _TILE_VALUES // max(classes.k, classes.dim)))
    return nan_unless(valid, total / weight)


def _soft_doubt(scores: Array, temperature: Array) -> Array:
    outside = jnp.isneginf(scores)
    gaps = jnp.where(outside, 0, scores - lax.stop_gradient(scores.max(0, keepdims=True)))
    sharpened = jnp.where(outside, -jnp.inf, gaps / jnp.where(temperature > 0, temperature, 1))
    soft = 1 - (jax.nn.softmax(scores, axis=0) * jax.nn.softmax(sharpened, axis=0)).sum(0)
    return jnp.where(temperature > 0, soft, doubt(scores))


@jax.custom_jvp
def _unseen_score(density: Any, x: Array) -> Array:
    """0, with the gradient of log f(x) in the parameters that `sample` cannot be differentiated in.

    A mixture's weights change which samples are drawn but move none, so the pathwise gradient misses them.
    """
    return jnp.zeros(x.shape[1], x.dtype)


@partial(_unseen_score.defjvp, symbolic_zeros=True)
def _unseen_score_jvp(primals: tuple[Any, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    density, x = primals
    leaves, structure = jax.tree.flatten(density)
    zeros = score = jnp.zeros(x.shape[1], x.dtype)
    for i, tangent in enumerate(jax.tree.leaves(tangents[0])):

        def with_leaf(leaf: Array, i: int = i) -> Any:
            return jax.tree.unflatten(structure, [*leaves[:i], leaf, *leaves[i + 1 :]])

        if not isinstance(tangent, SymbolicZero) and not _moves_samples(with_leaf, leaves[i], x):
            score += jax.jvp(lambda leaf: log_density(with_leaf(leaf), x), (leaves[i],), (tangent,))[1]
    return zeros, score


def _moves_samples(with_leaf: Any, leaf: Array, x: Array) -> bool:
    """Whether any differentiable path leads from the leaf to the samples: JAX calls a rule only if so."""
    reached = []

    @jax.custom_jvp
    def probe(samples: Array) -> Array:
        return samples

    @probe.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        reached.append(True)
        return primals[0], tangents[0]

    def draw(leaf: Array) -> Array:
        return probe(noise(with_leaf(leaf), rows_from(jnp.zeros(2, jnp.uint32), 0, 1), len(x), x.dtype))

    jax.eval_shape(lambda leaf: jax.jvp(draw, (leaf,), (leaf,)), leaf)
    return bool(reached)
