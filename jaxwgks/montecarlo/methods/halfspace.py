"""Rare errors of Gaussians with one covariance, any centres and any priors (Owen, Maximov and Chertkov 2019).

A sample can be an error only in a half-space where a cluster of another class rivals its own. Each sample is
drawn inside one of those, chosen by its probability, and divided by the number S that it lies in. That leaves a
value in [0, 1] times the union bound, so with one cluster a class the relative variance is under k/4 at any error.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, plans, runtime
from jaxwgks.base.compiled import compiled
from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, holds_jax, jax, jnp, lax, namespace
from jaxwgks.base.operations import logsumexp, matmul, quiet, stop_gradient
from jaxwgks.base.random.bits import Rows, normal, uniform
from jaxwgks.base.random.quantile import upper_quantile
from jaxwgks.base.spellings import Operation
from jaxwgks.models import ClassModel
from jaxwgks.models.distances import log_kernel, products_keep_digits
from jaxwgks.models.model import CLASS_COST, COORDINATE_COST, DRAW_COST, Points, log_total
from jaxwgks.models.running import chosen
from jaxwgks.montecarlo.sampling.intervals import UNLIMITED, BoundedMean
from jaxwgks.montecarlo.sampling.method import Method, Request, Sampler, any_cost_of_mistakes, rounded_up
from jaxwgks.montecarlo.sampling.moments import averaging
from jaxwgks.special.normal import log_cdf

MOST_CLUSTERS = 2**14  # each λ takes a normal tail for every pair of them, which is then about five seconds
# In a table of all the pairs for all the cells. With more, each sample works out its own cluster's row instead.
_MOST_PAIRS = 2**23
_PAIRS_IN_NUMPY = 2**18  # take less time than compiling
_TAIL_COST = 25.0  # nanoseconds on one CPU core
_PAIR, _DEPTH, _NOISE = 0, 1, 2  # slots; each feature has one from _NOISE on
_RIVAL = 2**31  # the rival's slot, clear of the features'
_DEEPEST = 1e15  # standard deviations, whose square float32 still holds


class Form(NamedTuple):
    """What fixes the program."""

    m: int  # clusters in a class
    by_products: bool  # as in `models.distances`
    tabled: bool  # whether `Union.rivals` is kept


class Union(NamedTuple):
    """The half-spaces of K clusters whose noise is white."""

    means: Any  # (K, d)
    log_weights: Any  # (K,)
    slack: Any  # by how much a rival's score may trail a sample's own, and still cause a mistake
    shares: Any = None  # (K,): the running share of the bound that each cluster's half-spaces have
    rivals: Any = None  # (K·K,): within each cluster's share, the running share of each rival
    log_bound: Any = None


class Draws(NamedTuple):
    cluster: Array
    noise: Array  # (d, n)
    log_classes: Array  # (k, n): the log posteriors, up to a constant
    weight: Array  # 1/S


@quiet
def _depth(distance: Any, lead: Any) -> Any:
    """Returns how far out a rival at this distance overcomes a lead in log weight."""
    xp = namespace(distance, lead)
    return xp.clip(distance / 2 + lead / xp.maximum(distance, 1e-30), -40, _DEEPEST)


@quiet
def _log_chances(form: Form, union: Union, own: Any) -> Any:
    """Returns the (K, n) log probabilities that a sample of each cluster in `own` lies in each rival's half-space."""
    xp, mean = namespace(union.means, own), union.means.T[:, own]
    half_squares = -log_kernel(1, union.means, mean, 0 * mean, form.by_products)
    if form.by_products:
        half_squares = xp.maximum(half_squares + (mean * mean).sum(0, keepdims=True) / 2, 0)
    lead = union.log_weights[own][None] - union.log_weights[:, None] - union.slack
    same_class = xp.arange(len(union.means))[:, None] // form.m == own[None] // form.m
    return xp.where(same_class, -np.inf, log_cdf(-_depth(xp.sqrt(2 * half_squares), lead)))


@quiet
def _rows_of_table(form: Form, union: Union, own: Any) -> tuple[Any, Any]:
    """Returns the log of each cluster's share of the bound, and its rivals' running shares if they are kept."""
    xp, log_chances = namespace(union.means, own), _log_chances(form, union, own)
    top = log_chances.max(0, keepdims=True)
    chances = xp.exp(log_chances - top)
    running = xp.cumsum(chances.T, 1) if form.tabled else chances.sum(0)[:, None]
    return union.log_weights[own] + top[0] + xp.log(running[:, -1]), running / running[:, -1:]


@compiled(1)
def _table(form: Form, union: Union) -> tuple[Array, Array]:
    size, dim = union.means.shape
    at_once = max(1, min(size, 4 * plans.current().tile_values // (size * (1 if form.by_products else dim))))
    own = np.minimum(np.arange(-(-size // at_once) * at_once, dtype=np.int32), size - 1).reshape(-1, at_once)
    log_shares, rivals = lax.map(partial(_rows_of_table, form, union), own)
    return log_shares.ravel()[:size], rivals.reshape(own.size, -1)[:size]


@Operation
def _shares_and_rivals(form: Form, union: Union) -> Any:
    """Returns `_table`. A small one takes NumPy less time than compiling would."""
    if union.means.size * len(union.means) <= _PAIRS_IN_NUMPY:
        return _rows_of_table(form, union, np.arange(len(union.means)))
    with runtime.pinned():
        return tuple(map(np.asarray, _table(form, union)))


_shares_and_rivals.in_jax(lambda form, union: _table(form, lax.stop_gradient(union)))


def form_of(model: ClassModel, cells: int) -> Form:
    whitened, size = model.halfspaces(), model.k * model.m
    concrete = not holds_jax(whitened) and not whitened.base.any()
    by_products = concrete and products_keep_digits(whitened.direction - np.median(whitened.direction, 0))
    return Form(model.m, by_products, cells * size * size <= _MOST_PAIRS)


def _slack(model: ClassModel, regrets: Any) -> float:
    """A class has at most m times the density of its best cluster, and 0.001 covers rounding.

    Under costs a mistake needs no likelier rival: it is enough that all the rivals together, at their dearest,
    outweigh the cheapest mistake.
    """
    if regrets is None:
        return math.log(model.m) + 1e-3
    return math.log(model.m * regrets.sum(0).max() / regrets[regrets > 0].min()) + 1e-3


def union_at(form: Form, model: ClassModel, lam: Any, regrets: Any = None) -> Union:
    """Returns the half-spaces at one λ. Only `means` and `log_weights` carry gradients."""
    whitened = model.halfspaces()
    xp, dtype = namespace(lam, model.priors, *whitened), getattr(lam, "dtype", float)
    direction = whitened.direction - stop_gradient(xp.median(stop_gradient(whitened.direction), 0))[None]
    # Past this λ every pair of distinct centres has parted for good, and their squares would soon overflow.
    lam = xp.minimum(lam, stop_gradient(0.01 * np.finfo(dtype).max ** 0.5 / xp.abs(direction).max()))
    means = xp.asarray(whitened.base + lam * direction, dtype)
    log_weights = xp.repeat(xp.log(xp.asarray(model.class_priors, dtype) / model.m), model.m)
    union = Union(means, log_weights, xp.asarray(_slack(model, regrets), dtype))
    log_shares, rivals = _shares_and_rivals(form, union)
    shares = xp.cumsum(xp.exp(log_shares - log_shares.max()))
    return union._replace(shares=shares / shares[-1], rivals=rivals.ravel(), log_bound=logsumexp(log_shares))


def _quantile_of_log(log_tail: Array) -> Array:
    """Returns the z that a normal value exceeds with probability exp(log_tail), however small that is."""
    deep = log_tail < 0.8 * math.log(jnp.finfo(log_tail.dtype).tiny)
    square = twice = -2 * jnp.minimum(log_tail, -60)
    for _ in range(3):
        square = twice - jnp.log(2 * math.pi * square) - (2 - 5 / square) / square
    tail = jnp.minimum(jnp.exp(jnp.where(deep, -1, log_tail)), 1 - jnp.finfo(log_tail.dtype).eps)
    return jnp.where(deep, jnp.sqrt(square), upper_quantile(tail))


def raw_draws(rows: Rows, dim: int, dtype: Any) -> tuple[Array, ...]:
    """Returns the random numbers that all λ share: for the cluster, the rival, the depth, and the noise."""
    words = stored([rows.words(np.uint32(slot), i) for i, slot in enumerate((_PAIR, _RIVAL, _DEPTH))])
    own, rival, depth = (uniform(each, dtype) for each in words)
    noise = normal(stored(rows.many_words(_NOISE, dim, dimension=len(words))), dtype)
    return stored((own, rival, jnp.log(depth), noise))


def _first_to_reach(running: Array, start: Any, size: int, fraction: Array) -> Array:
    """Searches the `size` rising values from `start` on, whose last is 1, by bisection."""
    place = jnp.zeros(fraction.shape, jnp.int32)
    for power in reversed(range((size - 1).bit_length())):
        probe = jnp.minimum(place + (2**power - 1), size - 1)
        place += jnp.where(running.at[start + probe].get(mode="promise_in_bounds") < fraction, 2**power, 0)
    return stored(place)


def draw(form: Form, union: Union, raw: tuple[Array, ...]) -> Draws:
    (pick, pick_rival, log_uniform, noise), size, m = raw, len(union.means), form.m
    own = _first_to_reach(union.shares, 0, size, pick)
    if form.tabled:
        rival = _first_to_reach(union.rivals, own * size, size, pick_rival)
    else:
        log_chances = stored(_log_chances(form, union, own))
        rival = stored(chosen(jnp.exp(log_chances - log_chances.max(0, keepdims=True)), pick_rival))
    mean = union.means.T[:, own]
    gap = union.means.T[:, rival] - mean
    distance = jnp.linalg.norm(gap, axis=0)
    depth = _depth(distance, union.log_weights[own] - union.log_weights[rival] - union.slack)
    along = stored(_quantile_of_log(stored(log_cdf(-depth) + log_uniform)))
    axis = gap / jnp.maximum(distance, 1e-30)[None]
    noise = stored(noise + axis * (along - (axis * noise).sum(0))[None])

    scores = log_kernel(1, union.means, mean, noise, form.by_products) + union.log_weights[:, None]
    cluster = lax.iota(own.dtype, size)[:, None]
    bar = jnp.where(cluster == own[None], scores, 0).sum(0, keepdims=True) - union.slack
    inside = (((scores >= bar) & (cluster // m != own[None] // m)) | (cluster == rival[None])).sum(0)
    log_classes = scores if m == 1 else log_total(scores.reshape(-1, m, len(own)), 1)
    return Draws(own, noise, log_classes, 1 / inside.astype(noise.dtype))


def mistakes(form: Form, found: Draws, regrets: Array | None = None) -> Array:
    """Returns each sample's value: its weight if the best rule errs on it, times that mistake's regret."""
    own = found.cluster // form.m
    if regrets is None:
        return jnp.where(found.log_classes.argmax(0).astype(own.dtype) != own, found.weight, 0)
    chances = jnp.exp(found.log_classes - found.log_classes.max(0, keepdims=True))
    return found.weight * regrets[own, matmul(regrets.T, chances).argmin(0)]


@dataclass(frozen=True)
class _Values:
    form: Form
    dim: int

    def __call__(self, rows: Rows, regrets: Array | None) -> Any:
        raw = raw_draws(rows, self.dim, float)

        def one(union: Union) -> tuple[Array, Array]:
            found = draw(self.form, union, raw)
            value, classes = mistakes(self.form, found, regrets), lax.iota(jnp.int32, len(found.log_classes))
            return value, jnp.where(classes[:, None] == found.cluster[None] // self.form.m, value[None], 0)

        return jax.vmap(one)


def values_held(form: Form, model: ClassModel) -> int:
    """Returns the size of one sample's largest arrays."""
    size = model.k * model.m
    return (2 if form.tabled else 4) * rounded_up(
        max(size, model.dim) if form.by_products else size * model.dim
    )


def _cost(request: Request) -> float:
    model, cells = request.model, np.unique(request.lam).size
    size = model.k * model.m
    each = CLASS_COST + model.dim / 8 + _TAIL_COST * (cells * size * size > _MOST_PAIRS)
    each += 0 if request.statistic.is_error else model.k / 8
    return COORDINATE_COST * model.dim + cells * (3 * DRAW_COST + size * each)


def _sampler(request: Request) -> Sampler:
    model, regrets = request.model, request.statistic.regrets
    lam, place = np.unique(request.lam, return_inverse=True)
    checks.grid_size(lam.size * model.k * model.m * model.dim // 8)
    form = form_of(model, lam.size)
    unions = Union(*map(np.stack, zip(*(union_at(form, model, each, regrets) for each in lam), strict=True)))
    bound, classes = np.exp(unions.log_bound)[place], None
    read = partial(BoundedMean, scale=bound)
    if regrets is not None:
        offset, scale = request.statistic.span(model, request.lam)
        read = partial(BoundedMean, scale=bound * scale * regrets.max(), offset=offset, limits=UNLIMITED)
        regrets = regrets / regrets.max()
    if request.by_class and not model.symmetric:
        classes = model.k, partial(BoundedMean, scale=bound[:, None] / model.class_priors)
    return averaging(
        _Values(form, model.dim),
        unions,
        place,
        regrets,
        read,
        draw_cost=COORDINATE_COST * model.dim,
        cell_cost=_cost(Request.at(model, 1)),
        held=values_held(form, model),
        classes=classes,
    )


@dataclass(frozen=True)
class _WeightedPoints:
    form: Form

    def __call__(self, rows: Rows, grid: Any) -> tuple[Points, Array]:
        model, union, color, loc = grid
        found = draw(self.form, union, raw_draws(rows, model.dim, float))
        offset = matmul(color, found.noise) + loc.T[:, found.cluster // model.m % len(loc)]
        return model.points(found.cluster, offset), mistakes(self.form, found)


def _weighted(model: ClassModel, lam: float) -> tuple[Any, Any]:
    whitened, form = model.halfspaces(), form_of(model, 1)
    color = np.linalg.inv(whitened.whiten) if whitened.whiten.ndim == 2 else np.diag(1 / whitened.whiten)
    return _WeightedPoints(form), (model, union_at(form, model, lam), color, whitened.loc)


def supports(model: ClassModel) -> bool:
    return model.k * model.m <= MOST_CLUSTERS and model.has_halfspaces


METHOD = Method(
    "halfspace",
    f"Gaussians with one covariance and at most {MOST_CLUSTERS:,} centres",
    supports,
    _cost,
    _sampler,
    serves=any_cost_of_mistakes,
    reaches_rare=True,
    samples=lambda error: 20.0,  # a relative variance of about 2, and an interval of 3 standard errors
    setup=1e9,  # of compiling, and of the table of pairs
    weighted=_weighted,
)
