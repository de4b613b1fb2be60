"""Sequential Monte Carlo on the samples that the Bayes rule is unsure of.

A particle is a cluster i, its noise z, and a rival cluster j of another class. At the level (λ, β) particles
follow π_i·f_i(z)·h^β·q_j, where h is the posterior of all the other classes at λ·v_i + z, and q_j is j's share of
it. Replicas are consecutive, equally large groups of particles, which never mix.
"""

import math
from typing import Any, NamedTuple

from jaxwgks.base.fusion import stored, unfused
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random.bits import Rows, threefry
from jaxwgks.models import ClassModel
from jaxwgks.models.model import log_total
from jaxwgks.models.running import chosen
from jaxwgks.montecarlo.methods.annealing.moves import MOVES, Scales, picked, proposal

# the first random slot of level 0, clear of the noise's, and the slots of each level
_FIRST_SLOT, _SLOTS = (
    2**30,
    32,
)


class Particles(NamedTuple):
    """Each array has the particles on its last axis."""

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


def fresh(model: ClassModel, rows: Rows) -> Particles:
    """Returns plain samples, which are the particles at β = 0."""
    cluster, _, offset = model.sample(rows, float)
    return Particles(cluster, offset, cluster, *[jnp.zeros(len(cluster))] * 3)


def _fractions(rows: Rows, level: Level, first: Any, slots: int) -> Array:
    """Returns (2·slots, n) uniform values in (0, 1)."""

    def draw(slot: Array) -> Array:
        return jnp.concatenate(
            threefry(rows.key, rows.index[None], (slot + lax.iota(slot.dtype, slots))[:, None])
        )

    slot = jnp.uint32(_FIRST_SLOT + _SLOTS * level.number + first)
    return (unfused(draw, slot, slot) + 0.5) * 2.0**-32


def log_factors(model: ClassModel, lam: Array, cluster: Array, offset: Array) -> tuple[Array, Array, Array]:
    """Returns log π_i·f_i(z), log h, and the (k·m, n) values of log q."""
    points = model.points(cluster, offset)
    scores = stored(model.with_log_priors(model.log_likelihoods(lam, points, False)))
    mine = lax.iota(cluster.dtype, len(scores))[:, None] // model.m == cluster[None] // model.m
    others = jnp.where(mine, -jnp.inf, scores)
    own = picked(scores, cluster) if model.m == 1 else log_total(jnp.where(mine, scores, -jnp.inf), 0)
    total = log_total(others, 0)
    log_h = jnp.where(jnp.isneginf(total), -jnp.inf, -jax.nn.softplus(own - total))
    return model.log_noise(points, scores), log_h, others - total[None]


def _tempered(log_h: Array, beta: Array) -> Array:
    return jnp.where(beta > 0, beta * log_h, 0)


def resampled(
    model: ClassModel, rows: Rows, now: Particles, level: Level, size: int
) -> tuple[Particles, Array]:
    """Returns the particles at a new level, and for each replica of `size` the log of their mean weight."""
    log_noise, log_h, log_shares = log_factors(model, level.lam, now.cluster, now.offset)
    choice, start = _fractions(rows, level, 0, 1)
    rival = chosen(jnp.exp(log_shares), choice)
    tempered = _tempered(log_h, level.beta)
    log_weights = jnp.where(jnp.isneginf(now.tempered), -jnp.inf, tempered - now.tempered).reshape(-1, size)
    now = now._replace(
        rival=rival, log_noise=log_noise, tempered=tempered, log_share=picked(log_shares, rival)
    )

    log_totals = log_total(log_weights, 1)
    ends = jnp.cumsum(jnp.exp(log_weights - log_totals[:, None]), 1)
    spots = (jnp.arange(size)[None] + start[::size, None]) / size * ends[:, -1:]
    parents = jax.vmap(lambda ends, spots: jnp.searchsorted(ends, spots, method="scan_unrolled"))(ends, spots)
    parents = stored(
        (jnp.minimum(parents, size - 1) + size * lax.iota(parents.dtype, len(ends))[:, None]).ravel()
    )
    return jax.tree.map(lambda part: part[..., parents], now), log_totals - math.log(size)


def moved(
    model: ClassModel, rows: Rows, now: Particles, level: Level, scales: Scales
) -> tuple[Particles, Array]:
    """Returns the particles after some Metropolis moves, and each one's drift.

    The drift changes sign if a move is reversed, so its mean is 0 unless the moves found mass that the weights
    had missed.
    """

    def move(i: Array, state: tuple[Particles, Array]) -> tuple[Particles, Array]:
        now, drift = state
        u = _fractions(rows, level, 1 + 3 * i, 3)
        cluster, offset, rival, log_odds = stored(proposal(i, model, level.lam, now, scales, u))
        log_noise, log_h, log_shares = log_factors(model, level.lam, cluster, offset)
        new = Particles(
            cluster, offset, rival, log_noise, _tempered(log_h, level.beta), picked(log_shares, rival)
        )
        gain = sum(new[3:]) - sum(now[3:]) + log_odds
        taken = jnp.log(u[4]) < gain
        change = jnp.clip(new.log_noise - now.log_noise, -1, 1)
        now = jax.tree.map(lambda a, b: jnp.where(jnp.broadcast_to(taken, a.shape), a, b), new, now)
        return now, drift + jnp.where(taken, change, 0)

    return lax.fori_loop(0, MOVES, move, (now, jnp.zeros_like(now.tempered)))
