"""Copies of one density at the classes' centres: their samples and their posteriors.

Arrays hold the samples on their last axis, which is the one that a CPU vectorises and a GPU coalesces.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxwgks.base.fusion import unfused
from jaxwgks.densities import foreign
from jaxwgks.frozen.bits import Rows, uniform
from jaxwgks.frozen.geometry import vertices

_LABEL, _NOISE = 0, 1  # slots


def noise(density: Any, rows: Rows, dim: int, dtype: DTypeLike) -> Array:
    """(n, dim) samples of the density. Each row has a key of its own, so no batch size shows in the values."""

    def one(words: Array) -> Array:
        key = jax.random.wrap_key_data(words, impl="threefry2x32")
        if foreign.is_distribution(density):
            return foreign.sample(key, (1, dim), distribution=density)[0]
        return density.sample(key, (1, dim))[0]

    return jax.vmap(one, in_axes=1)(lax.optimization_barrier(jnp.stack(rows.words(_NOISE)))).astype(dtype)


def log_density(density: Any, x: Array) -> Array:
    """Of the columns of x."""

    def one(point: Array) -> Array:
        if foreign.is_distribution(density):
            return foreign.log_prob(point[None], distribution=density)[0]
        return density.log_prob(point[None])[0]

    return jax.vmap(one, in_axes=1)(x).astype(x.dtype)


def draw_labels(rows: Rows, k: int, priors: Array | None, dtype: DTypeLike) -> Array:
    u = uniform(rows.words(_LABEL), dtype)
    label = u * k if priors is None else jnp.searchsorted(jnp.cumsum(priors), u)
    return jnp.minimum(label.astype(jnp.int32), k - 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Classes:
    """Class c has the density f(x - λ·center(c))."""

    density: Any
    centers: Any  # (k, dim), or None for the simplex
    priors: Any  # (k,), or None for equal ones
    k: int = field(metadata={"static": True})

    @property
    def dim(self) -> int:
        return self.k - 1 if self.centers is None else self.centers.shape[1]

    def center(self, c: Array, dtype: DTypeLike) -> Array:
        if self.centers is not None:
            return jnp.asarray(self.centers, dtype)[c]
        with jax.numpy_rank_promotion("allow"):
            return vertices(c, self.k, dtype)

    def draw(self, rows: Rows, dtype: DTypeLike) -> tuple[Array, Array]:
        """Labels (n,) and their noise (dim, n)."""
        return draw_labels(rows, self.k, self.priors, dtype), noise(self.density, rows, self.dim, dtype).T

    def scores(self, lam: Array, own: Array, offset: Array, *, guarded: bool = False) -> Array:
        """(k, n) log posteriors, up to a constant, of the points λ·own + offset.

        The two stay apart so that a sample's own class sees its noise unrounded. A point outside every
        support gets the priors. `guarded` keeps reverse-mode gradients finite there, at twice the cost.
        """
        largest = float(jnp.finfo(offset.dtype).max) / 4

        def score(center: Array) -> Array:
            x = offset + lam * (own - center[:, None])
            if guarded:
                outside = jnp.isneginf(log_density(*lax.stop_gradient((self.density, x))))
                value = log_density(self.density, jnp.where(outside[None, :], offset, x))
            else:
                value = log_density(self.density, x)
                outside = jnp.isneginf(value)
            return jnp.where(outside, -jnp.inf, jnp.minimum(value, largest))

        def score_of(c: Array) -> Array:
            center = self.center(c, offset.dtype)
            return jax.checkpoint(score)(center) if guarded else unfused(score, c, center)

        scores = lax.map(score_of, jnp.arange(self.k, dtype=jnp.int32))
        scores = jnp.where(jnp.isneginf(scores.max(0, keepdims=True)), 0, scores)
        return scores if self.priors is None else scores + jnp.log(self.priors)[:, None]


def doubt(scores: Array) -> Array:
    """Method B's value: 1 minus the largest posterior."""
    return 1 - 1 / jnp.exp(scores - scores.max(0, keepdims=True)).sum(0)


def misses(scores: Array, labels: Array) -> Array:
    """Method A's value: 1 where the Bayes rule, which gives a tie to the lower class, is wrong."""
    wrong = (scores.argmax(0).astype(labels.dtype) != labels).astype(scores.dtype)
    return jnp.where(jnp.isnan(scores.max(0)), jnp.nan, wrong)


def doubt_by_class(scores: Array) -> Array:
    """(k, n) shares of `doubt`. Class c's error is the mean of its row over π_c."""
    winner = scores.argmax(0)
    return jnp.where(jnp.arange(len(scores))[:, None] == winner[None, :], 0, jax.nn.softmax(scores, axis=0))


def misses_by_class(scores: Array, labels: Array) -> Array:
    """(k, n) shares of `misses`."""
    return jnp.where(jnp.arange(len(scores))[:, None] == labels[None, :], misses(scores, labels)[None, :], 0)
