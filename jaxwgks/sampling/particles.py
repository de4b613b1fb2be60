"""Sequential Monte Carlo on the samples that the Bayes rule is unsure of.

A particle is a cluster i, its noise z, and a rival cluster j of another class. At the level (λ, β) particles
follow π_i·f_i(z)·h^β·q_j, where h is the posterior of all the other classes at λ·v_i + z, and q_j is j's share of
it. Replicas are consecutive, equally large groups of particles, which never mix.
"""

import math
from typing import Any, NamedTuple

from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.frozen.bits import Rows
from jaxwgks.frozen.classes import unit_centers
from jaxwgks.models import ClassModel
from jaxwgks.models.model import log_total
from jaxwgks.models.running import running_sum

STEPS = 64  # in a level's table
MOVES = 5  # at each level
_WALK, _LINE, _COORDINATE, _SWAP, _PAIR, _RADIUS = range(6)
_KINDS = (_LINE, _LINE, _LINE, _LINE, _LINE, _WALK, _WALK, _COORDINATE, _COORDINATE, _SWAP, _SWAP, _SWAP)
_KINDS += (_PAIR, _PAIR, _RADIUS, _RADIUS)
_FIRST_SLOT = 2**30


class Swarm(NamedTuple):
    """With the particles on the last axis."""

    cluster: Array
    offset: Array
    rival: Array
    log_noise: Array  # log π_i·f_i(z)
    tempered: Array  # β·log h
    log_share: Array  # log q_j


class Level(NamedTuple):
    number: Any  # picks its random bits
    lam: Any
    beta: Any


def fresh(model: ClassModel, rows: Rows) -> Swarm:
    """At β = 0."""
    cluster, _, offset = model.sample(rows, float)
    return Swarm(cluster, offset, cluster, *[jnp.zeros(len(cluster))] * 3)


def _fractions(rows: Rows, level: Level, draw: Any) -> tuple[Array, Array]:
    words = stored(rows.words(_FIRST_SLOT + 32 * level.number + draw))
    return (words[0] + 0.5) * 2.0**-32, (words[1] + 0.5) * 2.0**-32


def _picked(values: Array, index: Array) -> Array:
    return jnp.take_along_axis(values, index[None], 0, mode="promise_in_bounds")[0]


def judged(model: ClassModel, lam: Array, cluster: Array, offset: Array) -> tuple[Array, Array, Array]:
    """log π_i·f_i(z), log h, and the (k·m, n) values of log q."""
    points = model.points(cluster, offset)
    scores = stored(model.with_log_priors(model.log_likelihoods(lam, points, False)))
    mine = lax.iota(cluster.dtype, len(scores))[:, None] // model.m == cluster[None] // model.m
    others = jnp.where(mine, -jnp.inf, scores)
    own = _picked(scores, cluster) if model.m == 1 else log_total(jnp.where(mine, scores, -jnp.inf), 0)
    total = log_total(others, 0)
    log_h = jnp.where(jnp.isneginf(total), -jnp.inf, -jax.nn.softplus(own - total))
    return model.log_noise(points, scores), log_h, others - total[None]


def _tempered(log_h: Array, beta: Array) -> Array:
    return jnp.where(beta > 0, beta * log_h, 0)


def resampled(model: ClassModel, rows: Rows, swarm: Swarm, level: Level, size: int) -> tuple[Swarm, Array]:
    """The particles at a new level, and for each replica of `size` the log of their mean weight."""
    log_noise, log_h, log_shares = judged(model, level.lam, swarm.cluster, swarm.offset)
    choice, start = _fractions(rows, level, 0)
    before = running_sum(jnp.exp(log_shares))
    rival = (before[1:-1] < (choice * before[-1])[None]).sum(0, dtype=swarm.cluster.dtype)
    tempered = _tempered(log_h, level.beta)
    log_weights = jnp.where(jnp.isneginf(swarm.tempered), -jnp.inf, tempered - swarm.tempered).reshape(
        -1, size
    )
    swarm = swarm._replace(
        rival=rival, log_noise=log_noise, tempered=tempered, log_share=_picked(log_shares, rival)
    )

    log_totals = log_total(log_weights, 1)
    ends = jnp.cumsum(jnp.exp(log_weights - log_totals[:, None]), 1)
    spots = (jnp.arange(size)[None] + start[::size, None]) / size * ends[:, -1:]
    parents = jax.vmap(lambda ends, spots: jnp.searchsorted(ends, spots, method="scan_unrolled"))(ends, spots)
    parents = stored(
        (jnp.minimum(parents, size - 1) + size * lax.iota(parents.dtype, len(ends))[:, None]).ravel()
    )
    return jax.tree.map(lambda part: part[..., parents], swarm), log_totals - math.log(size)


class _Frame(NamedTuple):
    """Has its origin halfway to the rival, and its first axis pointing there."""

    gap: Array
    mirror: Array

    @classmethod
    def of(cls, model: ClassModel, cluster: Array, rival: Array) -> "_Frame":
        own, other = (unit_centers(model.centers, model.k, which, float).T for which in (cluster, rival))
        return cls(other - own, _unit(_unit(other - own) - jnp.eye(model.dim, 1)))

    def turned(self, x: Array) -> Array:
        """Into the frame, or out of it."""
        return x - 2 * self.mirror * (self.mirror * x).sum(0, keepdims=True)


def _unit(x: Array) -> Array:
    length = jnp.sqrt((x * x).sum(0, keepdims=True))
    return jnp.where(length > 1e-100, x / length, 0)


def steps_of(model: ClassModel, swarm: Swarm, lam: Array, middle: Array) -> Array:
    """(d, STEPS) differences between particles, each in its own frame. They have the level's scale."""
    n = len(swarm.cluster)
    first = jnp.arange(STEPS) * (n // STEPS)
    some = jax.tree.map(lambda part: part[..., jnp.append(first, (first * 29 + n // 3) % n)], swarm)
    frame = _Frame.of(model, some.cluster, some.rival)
    x = frame.turned(some.offset - middle[:, None] - lam / 2 * frame.gap)
    return x[:, :STEPS] - x[:, STEPS:]


def _neighbour(model: ClassModel, cluster: Array) -> Array:
    """(k·m, n) chances to propose each rival, which favour the near ones."""
    others = lax.iota(cluster.dtype, model.k * model.m)[:, None] // model.m != cluster[None] // model.m
    if model.centers is None:
        return others / (model.k - 1)
    centers = jnp.asarray(model.centers).reshape(-1, model.dim)
    centers -= centers.mean(0)
    lengths = (centers * centers).sum(1)
    squares = jnp.maximum(lengths[:, None] + lengths[cluster][None] - 2 * centers @ centers.T[:, cluster], 0)
    chances = jnp.where(others, (squares / (lengths.max() + 1e-300) + 1e-12) ** -3, 0)
    return chances / chances.sum(0, keepdims=True)


def _proposal(
    model: ClassModel, rows: Rows, swarm: Swarm, level: Level, move: Array, steps: Array, middle: Array
) -> tuple[Array, Array, Array, Array]:
    """A cluster, an offset and a rival, and the log of the factor that makes the proposal reversible."""
    (which, size), (first, second) = (_fractions(rows, level, 3 * move + i) for i in (1, 2))
    code = (which * (len(_KINDS) * STEPS * 4)).astype(jnp.int32)
    kind, entry = jnp.array(_KINDS, jnp.int32)[code % len(_KINDS)], code // len(_KINDS)
    sign, heads = 1 - 2 * (entry // STEPS % 2), entry // STEPS >= 2
    cluster, offset, rival, dim = *swarm[:3], model.dim
    frame, feature = _Frame.of(model, cluster, rival), lax.iota(jnp.int32, dim)[:, None]

    step = steps[:, entry % STEPS] * (sign * 0.2 * jnp.exp(2 * size))[None]
    step = frame.turned(jnp.where((kind == _LINE)[None] & (feature > 0), 0, step))
    step = jnp.where(
        (kind == _COORDINATE)[None] & (feature != (first * dim).astype(jnp.int32)[None]), 0, step
    )
    walked = offset + step * jnp.where(kind == _WALK, dim**-0.5, 1)[None]

    # Stretching about the middle, or about the line to the rival, reaches a wide component or a heavy tail.
    stretch, axis, radius = sign * 3 * size**3, _unit(frame.gap), offset - middle[:, None]
    kept = jnp.where(heads[None], axis * (axis * radius).sum(0, keepdims=True), 0)
    stretched = offset + jnp.expm1(stretch)[None] * (radius - kept)
    log_volume = stretch * (dim - heads * (axis * axis).sum(0))

    other = (first * (model.k * model.m)).astype(cluster.dtype)
    chances = _neighbour(model, other)
    before = running_sum(chances)
    opponent = (before[1:-1] < (second * before[-1])[None]).sum(0, dtype=cluster.dtype)
    there = _Frame.of(model, other, opponent)
    jumped = there.turned(frame.turned(radius - level.lam / 2 * frame.gap)) + level.lam / 2 * there.gap
    log_odds = jnp.log(_picked(_neighbour(model, cluster), rival) / _picked(chances, opponent))

    def chosen(swap: Any, pair: Any, radial: Any, otherwise: Any) -> Array:
        at = kind if jnp.ndim(pair) == 1 else kind[None]
        return jnp.where(
            at == _SWAP, swap, jnp.where(at == _PAIR, pair, jnp.where(at == _RADIUS, radial, otherwise))
        )

    return (
        chosen(rival, other, cluster, cluster),
        chosen(offset - level.lam * frame.gap, jumped + middle[:, None], stretched, walked),
        chosen(cluster, opponent, rival, rival),
        chosen(0, log_odds, log_volume, 0),
    )


def moved(
    model: ClassModel, rows: Rows, swarm: Swarm, level: Level, steps: Array, middle: Array
) -> tuple[Swarm, Array]:
    """After some Metropolis moves, with each particle's drift.

    The drift changes sign if a move is reversed, so its mean is 0 unless the moves found mass that the weights
    had missed.
    """

    def move(i: Array, state: tuple[Swarm, Array]) -> tuple[Swarm, Array]:
        swarm, drift = state
        cluster, offset, rival, log_odds = stored(_proposal(model, rows, swarm, level, i, steps, middle))
        log_noise, log_h, log_shares = judged(model, level.lam, cluster, offset)
        new = Swarm(
            cluster, offset, rival, log_noise, _tempered(log_h, level.beta), _picked(log_shares, rival)
        )
        gain = sum(new[3:]) - sum(swarm[3:]) + log_odds
        taken = jnp.log(_fractions(rows, level, 3 * i + 3)[0]) < gain
        change = jnp.clip(new.log_noise - swarm.log_noise, -1, 1)
        swarm = jax.tree.map(lambda a, b: jnp.where(jnp.broadcast_to(taken, a.shape), a, b), new, swarm)
        return swarm, drift + jnp.where(taken, change, 0)

    return lax.fori_loop(0, MOVES, move, (swarm, jnp.zeros_like(swarm.tempered)))
