"""Rare errors of Gaussians with one covariance, any centres and any priors (Owen, Maximov and Chertkov 2019).

A sample can be an error only in a half-space where a cluster of another class rivals its own. Each sample is
drawn inside one of those, chosen by its probability, and divided by the number S that it lies in. That leaves a
value in [0, 1] times the union bound, so with one cluster a class the relative variance is under k/4 at any error.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.models import ClassModel
from jaxwgks.models.gaussians import matmul
from jaxwgks.models.model import CLASS_COST, COORDINATE_COST, DRAW_COST, Points, log_total
from jaxwgks.random.bits import Rows, normal, threefry, uniform
from jaxwgks.random.quantile import upper_quantile
from jaxwgks.sampling.intervals import BoundedMean
from jaxwgks.sampling.method import Method, Sampler, rounded_up
from jaxwgks.sampling.moments import averaging
from jaxwgks.special.arrays import logsumexp, quiet
from jaxwgks.special.normal import log_cdf

MOST_CLUSTERS = 1024
_MOST_PAIRS = 2**25  # in the tables of all the cells
_PAIR, _DEPTH, _NOISE = 0, 1, 2  # slots; each feature has one from _NOISE on
_FARTHEST = 1e6  # from the middle, in standard deviations


class Union(NamedTuple):
    """For K clusters whose noise is white."""

    means: Any  # (K, d)
    log_weights: Any  # (K,)
    shares: Any  # (K·K,): the half-spaces' running share of the bound
    log_bound: Any


class Draws(NamedTuple):
    cluster: Array
    noise: Array  # (d, n)
    winner: Array
    value: Array  # in [0, 1]


def _slack(m: int) -> float:
    """A class has at most m times the density of its best cluster. The rest covers rounding."""
    return math.log(m) + 1e-3


@quiet
def _depth(distance: Any, lead: Any) -> Any:
    """How far out a rival at this distance overcomes a lead in log weight."""
    xp = namespace(distance, lead)
    return xp.clip(distance / 2 + lead / xp.maximum(distance, 1e-30), -40, 1e15)


@quiet
def union_at(model: ClassModel, lam: Any) -> Union:
    whitened, m = model.halfspaces(), model.m
    means = whitened.base + lam * whitened.direction
    xp = namespace(means, model.priors)
    means = means - means.mean(0, keepdims=True)
    log_weights = xp.repeat(xp.log(xp.asarray(model.class_priors, means.dtype) / m), m)
    fixed, weights = (means, log_weights) if xp is np else lax.stop_gradient((means, log_weights))
    if xp is np:
        from scipy.spatial.distance import cdist

        distances = cdist(fixed, fixed)
    else:
        distances = jnp.linalg.norm(fixed[:, None] - fixed[None], axis=2)
    depths, label = (
        _depth(distances, weights[:, None] - weights[None] - _slack(m)),
        np.arange(len(means)) // m,
    )
    chances = xp.where(label[:, None] == label[None], -np.inf, weights[:, None] + log_cdf(-depths)).ravel()
    log_bound = logsumexp(chances)
    shares = xp.cumsum(xp.exp(chances - log_bound))
    return Union(means, log_weights, shares / shares[-1], log_bound)


def _quantile_of_log(log_tail: Array) -> Array:
    """The z that a normal value exceeds with probability exp(log_tail), however small that is."""
    deep = log_tail < 0.8 * math.log(jnp.finfo(log_tail.dtype).tiny)
    square = twice = -2 * jnp.minimum(log_tail, -60)
    for _ in range(3):
        square = twice - jnp.log(2 * math.pi * square) - (2 - 5 / square) / square
    tail = jnp.minimum(jnp.exp(jnp.where(deep, -1, log_tail)), 1 - jnp.finfo(log_tail.dtype).eps)
    return jnp.where(deep, jnp.sqrt(square), upper_quantile(tail))


def raw_draws(rows: Rows, dim: int, dtype: Any) -> tuple[Array, Array, Array]:
    """What no λ alters."""
    slots = _NOISE + lax.iota(jnp.uint32, dim)
    pair, depth, noise = stored(
        (rows.words(_PAIR), rows.words(_DEPTH), threefry(rows.key, rows.index[None], slots[:, None]))
    )
    return stored((uniform(pair, dtype), jnp.log(uniform(depth, dtype)), normal(noise, dtype)))


def log_scores(union: Union, point: Array) -> Array:
    """(K, n), less half the points' squared lengths."""
    return matmul(union.means, point) + (union.log_weights - (union.means**2).sum(1) / 2)[:, None]


def draw(union: Union, m: int, pick: Array, log_uniform: Array, noise: Array) -> Draws:
    size = len(union.means)
    pair = stored(jnp.minimum(jnp.searchsorted(union.shares, pick, method="scan_unrolled"), size * size - 1))
    own, rival = pair // size, pair % size
    gap = union.means.T[:, rival] - union.means.T[:, own]
    distance = jnp.linalg.norm(gap, axis=0)
    depth = _depth(distance, union.log_weights[own] - union.log_weights[rival] - _slack(m))
    along = stored(_quantile_of_log(stored(log_cdf(-depth) + log_uniform)))
    axis = gap / jnp.maximum(distance, 1e-30)[None]
    noise = stored(noise + axis * (along - (axis * noise).sum(0))[None])

    scores, cluster = log_scores(union, union.means.T[:, own] + noise), lax.iota(own.dtype, size)[:, None]
    bar = jnp.where(cluster == own[None], scores, 0).sum(0, keepdims=True) - _slack(m)
    inside = (((scores >= bar) & (cluster // m != own[None] // m)) | (cluster == rival[None])).sum(0)
    winner = (scores if m == 1 else log_total(scores.reshape(-1, m, len(own)), 1)).argmax(0).astype(own.dtype)
    return Draws(own, noise, winner, jnp.where(winner != own // m, 1 / inside.astype(noise.dtype), 0))


def _values(rows: Rows, shape: Array) -> Any:
    k, m, dim = shape.shape[:3]
    raw = raw_draws(rows, dim, float)

    def one(union: Union) -> tuple[Array, Array]:
        found = draw(union, m, *raw)
        mine = lax.iota(found.cluster.dtype, k)[:, None] == found.cluster[None] // m
        return found.value, jnp.where(mine, found.value[None], 0)

    return jax.vmap(one)


def _cost(model: ClassModel, lam: Floats, k: Floats) -> float:
    size, cells = model.k * model.m, np.unique(lam).size
    if cells * size * size > _MOST_PAIRS:
        return math.inf
    return COORDINATE_COST * model.dim + cells * (3 * DRAW_COST + size * (CLASS_COST + model.dim / 8))


def _capped(model: ClassModel, lam: Any) -> Any:
    """Further out the scores would round, and the error has long been at its floor."""
    return np.minimum(lam, _FARTHEST / max(np.abs(model.halfspaces().direction).max(), 1e-300))


def _sampler(model: ClassModel, lam: Floats, k: Floats, by_class: bool) -> Sampler:
    if _cost(model, lam, k) == math.inf:
        most = _MOST_PAIRS // (model.k * model.m) ** 2
        raise ValueError(
            f"halfspace takes at most {most:,} values of lam for this many centres; run them in slices"
        )
    lam, place = np.unique(_capped(model, lam), return_inverse=True)
    unions = Union(*map(np.stack, zip(*(union_at(model, each) for each in lam), strict=True)))
    bound, priors = np.exp(unions.log_bound)[place], model.class_priors
    classes = model.k, partial(BoundedMean, scale=bound[:, None] / priors)
    return averaging(
        _values,
        unions,
        place,
        np.empty((model.k, model.m, model.dim, 0)),
        partial(BoundedMean, scale=bound),
        draw_cost=COORDINATE_COST * model.dim,
        cell_cost=_cost(model, lam[:1], k),
        held=2 * rounded_up(max(model.k * model.m, model.dim)),
        classes=classes if by_class and not model.symmetric else None,
    )


def _weighted_points(rows: Rows, grid: Any) -> tuple[Points, Array]:
    model, union, color, loc = grid
    found = draw(union, model.m, *raw_draws(rows, model.dim, float))
    offset = matmul(color, found.noise) + loc.T[:, found.cluster // model.m % len(loc)]
    return model.points(found.cluster, offset), found.value


def _weighted(model: ClassModel, lam: float) -> tuple[Any, Any]:
    *_, whiten, loc = model.halfspaces()
    color = np.linalg.inv(whiten) if whiten.ndim == 2 else np.diag(1 / whiten)
    return _weighted_points, (model, union_at(model, lam), color, loc)


def supports(model: ClassModel) -> bool:
    return model.k * model.m <= MOST_CLUSTERS and model.halfspaces() is not None


METHOD = Method(
    "halfspace",
    f"Gaussians with one covariance and at most {MOST_CLUSTERS} centres",
    supports,
    _cost,
    _sampler,
    samples=lambda error: 20.0,
    weighted=_weighted,
    any_k=False,
)
