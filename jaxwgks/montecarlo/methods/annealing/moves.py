"""Metropolis proposals for particles. Each gives a cluster, an offset, a rival, and the log of the factor that makes
it reversible, from four fractions a particle.
"""

import math
from typing import Any, NamedTuple

from jaxwgks.base.lazy import Array, jnp, lax
from jaxwgks.base.loops import branch
from jaxwgks.models import ClassModel
from jaxwgks.models.clusters import unit_centers
from jaxwgks.models.running import chosen

Proposal = tuple[Array, Array, Array, Array]

_FAR_ALONG, _FAR_ACROSS = 8.0, 4.0  # logs of how far `_afresh` reaches beyond the bulk
# Directions that are closer than this need no mirror. Rounding would set one that the reverse move does not share.
_PARALLEL = 1e-7


class Bulk(NamedTuple):
    """Where most particles are at a level. Widths are median differences between two of them."""

    line: Any  # the width along the line to the rival
    radius: Any  # of the log of the distance from the middle
    across: Any  # of the log of the distance from the line
    along_median: Any  # from halfway to the rival
    across_median: Any


class Scales(NamedTuple):
    middle: Any  # (d,): of the noise
    jumps: Any  # (d, any): differences between samples of the noise, of mean square 1
    spread: Any  # what those were divided by
    bulk: Bulk


def picked(values: Array, index: Array) -> Array:
    return jnp.take_along_axis(values, index[None], 0, mode="promise_in_bounds")[0]


def _gap(model: ClassModel, cluster: Array, rival: Array) -> Array:
    own, other = (unit_centers(model.centers, model.k, which, float).T for which in (cluster, rival))
    return other - own


def _unit(x: Array, least: float = 1e-100) -> Array:
    """Returns the directions of the columns, and 0 for those no longer than `least`."""
    square = (x * x).sum(0, keepdims=True)
    return x * jnp.where(square > least**2, lax.rsqrt(square), 0)


def _signed(u: Array) -> Array:
    """Turns uniform values into ones that are symmetric about 0, and between 0.3 and 4 in size."""
    u = 2 * u - 1
    return jnp.sign(u) * (0.3 + 3.7 * u * u)


def _along_line(model: ClassModel, lam: Array, now: Any, scales: Scales, u: Array) -> Proposal:
    step = _unit(_gap(model, now.cluster, now.rival)) * (scales.bulk.line * _signed(u[0]))[None]
    return now.cluster, now.offset + step, now.rival, 0 * u[0]


def _anywhere(model: ClassModel, lam: Array, now: Any, scales: Scales, u: Array) -> Proposal:
    """Steps in one feature or in all, by a length between the noise's and the level's."""
    length = scales.spread * jnp.exp(u[3] * jnp.log(scales.bulk.line / scales.spread)) * _signed(u[0]) / 2
    feature, alone = (2 * u[2] * model.dim).astype(jnp.int32), u[2] < 0.5
    step = scales.jumps[:, (u[1] * scales.jumps.shape[1]).astype(jnp.int32)]
    share = jnp.where(alone[None], lax.iota(jnp.int32, model.dim)[:, None] == feature[None], model.dim**-0.5)
    return now.cluster, now.offset + step * share * length[None], now.rival, 0 * u[0]


def _stretched(model: ClassModel, lam: Array, now: Any, scales: Scales, u: Array) -> Proposal:
    """This brings back a particle from far out in a tail, where it would breed for many levels."""
    stretch = scales.bulk.radius * _signed(u[0])
    step = jnp.expm1(stretch)[None] * (now.offset - scales.middle[:, None])
    return now.cluster, now.offset + step, now.rival, stretch * model.dim


def _afresh(model: ClassModel, lam: Array, now: Any, scales: Scales, u: Array) -> Proposal:
    """Proposes a new place along the line to the rival and a new distance from it: in the bulk, or almost anywhere.

    That crosses at once between the bulk and, say, a rare wide component that is about to take over.
    """
    bulk, gap = scales.bulk, _gap(model, now.cluster, now.rival)
    axis, x = _unit(gap), now.offset - scales.middle[:, None] - lam / 2 * gap
    along = (axis * x).sum(0)
    x -= axis * along[None]
    has_axis = (axis * axis).sum(0) > 0.5
    others = model.dim - has_axis
    old = (along - bulk.along_median) / bulk.line, jnp.log((x * x).sum(0)) / 2 - bulk.across_median
    old = jnp.where(has_axis, old[0], 0), jnp.where(others > 0, old[1], 0)
    near, logistic = u[2] < 0.5, 0.6 * jnp.log(u[:2] / (1 - u[:2]))
    far = jnp.exp(_FAR_ALONG * (2 * u[0] - 1))
    new = (
        jnp.where(near, logistic[0], (far - 1 / far) / 2),
        jnp.where(near, bulk.across * logistic[1], _FAR_ACROSS * (2 * u[1] - 1)),
    )

    def density(along: Array, across: Array) -> Any:
        def bell(y: Array, scale: Any) -> Array:
            fall = jnp.exp(-jnp.abs(y) / scale)
            return fall / (1 + fall) ** 2 / scale

        wide = (jnp.abs(along) <= math.sinh(_FAR_ALONG)) * lax.rsqrt(1 + along * along) / (2 * _FAR_ALONG)
        first = (jnp.where(has_axis, part, 1) for part in (bell(along, 0.6), wide))
        second = bell(across, 0.6 * bulk.across), (jnp.abs(across) <= _FAR_ACROSS) / (2 * _FAR_ACROSS)
        return sum(a * jnp.where(others > 0, b, 1) for a, b in zip(first, second, strict=True))

    stretch = jnp.where(others > 0, new[1] - old[1], 0)
    step = axis * (bulk.line * (new[0] - old[0]))[None] + x * jnp.expm1(stretch)[None]
    return (
        now.cluster,
        now.offset + step,
        now.rival,
        others * stretch + jnp.log(density(*old) / density(*new)),
    )


def _neighbours(model: ClassModel, cluster: Array) -> Array:
    """Returns (k·m, n) chances to propose each rival, which favour the near ones."""
    others = lax.iota(cluster.dtype, model.k * model.m)[:, None] // model.m != cluster[None] // model.m
    if model.centers is None:
        return others / (model.k - 1)
    centers = jnp.asarray(model.centers).reshape(-1, model.dim)
    centers -= centers.mean(0)
    lengths = (centers * centers).sum(1)
    squares = jnp.maximum(lengths[:, None] + lengths[cluster][None] - 2 * centers @ centers.T[:, cluster], 0)
    chances = jnp.where(others, (squares / (lengths.max() + 1e-300) + 1e-12) ** -3, 0)
    return chances / chances.sum(0, keepdims=True)


def _relabelled(model: ClassModel, lam: Array, now: Any, scales: Scales, u: Array) -> Proposal:
    """The rival takes over the point, or the point is mirrored to between another pair of clusters."""
    cluster, swap = (u[0] * (model.k * model.m)).astype(jnp.int32), u[2] < 0.5
    chances = _neighbours(model, cluster)
    rival = chosen(chances, u[1])
    here, there = _gap(model, now.cluster, now.rival), _gap(model, cluster, rival)
    mirror = _unit(_unit(here) - _unit(there), _PARALLEL)
    x = now.offset - scales.middle[:, None] - lam / 2 * here
    x = x - 2 * mirror * (mirror * x).sum(0, keepdims=True) + scales.middle[:, None] + lam / 2 * there
    log_odds = jnp.log(picked(_neighbours(model, now.cluster), now.rival) / picked(chances, rival))
    return (
        jnp.where(swap, now.rival, cluster),
        jnp.where(swap[None], now.offset - lam * here, x),
        jnp.where(swap, now.cluster, rival),
        jnp.where(swap, 0, log_odds),
    )


_KINDS = _afresh, _along_line, _relabelled, _stretched, _anywhere
MOVES = len(_KINDS)  # at each level


def proposal(move: Array, *arguments: Any) -> Proposal:
    return branch(move, [lambda kind=kind: kind(*arguments) for kind in _KINDS])
