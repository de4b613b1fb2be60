"""The transformed-orthant sampler for Gaussians with one covariance, at any centres and priors (Genz 1992).

With the noise whitened, a class is right while its noise z stays inside a half-space for each rival. In a basis made
from those half-spaces' normals, the first bounds only z's first coordinate, the second its first two, and so on. So
each coordinate is drawn inside its own bound, and a sample's value is the product of the chances of staying there.
With fewer dimensions than rivals, all the remaining ones bound the last coordinate, which is never drawn.

The values are smooth in the draws, which is where Sobol points gain most.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, plans
from jaxwgks.base.checks import Floats
from jaxwgks.base.fusion import stored, unfused_on_a_cpu
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.operations import matmul, quiet, written_out_sum
from jaxwgks.base.random.bits import Rows, threefry, uniform
from jaxwgks.base.random.quantile import upper_quantile
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.sampling.intervals import BoundedMean
from jaxwgks.montecarlo.sampling.method import Method, Request, Sampler, counted_samples
from jaxwgks.montecarlo.sampling.moments import averaging
from jaxwgks.special.normal import SQRT2, log_cdf, log_pdf

MOST_CLASSES = 128  # A sample costs k³, and from about here on method B is quicker to any accuracy.
_MOST_FACTORS = 2**25  # numbers in the factors of all the cells, which take 270 MB
_FAR = 40.0  # standard deviations, past which a normal tail is 0 in float64
_DEPENDENT = 1e-9  # A unit normal that adds less than this to the earlier ones lies in their span.
_FLAT = 1e-100  # stands for a factor of 0, and turns its bound into ±∞
_MOST_WRITTEN_OUT = 32  # terms of a sum; with more, compiling them costs more than it saves
_STEP_COST = 10.0  # nanoseconds on one CPU core, for a normal tail and a quantile
_GAIN = 100  # the least variance of method B over this method's that random centres showed, for k up to 40


class Orthants(NamedTuple):
    """Class c is right while factors[c]·y < bounds[c], for a standard normal y. The factors are lower triangular."""

    factors: Any  # (k, k - 1, rank)
    bounds: Any  # (k, k - 1)


@quiet
def _half_spaces(model: ClassModel, lam: Floats) -> tuple[Floats, Floats]:
    """Returns the (λ, k, k - 1) unit normals and distances of each class's boundaries with its rivals."""
    whitened, k = model.halfspaces(), model.k
    own = np.arange(k)[:, None]
    rival = np.arange(k - 1) + (np.arange(k - 1) >= own)
    base, direction = (part[rival] - part[own] for part in (whitened.base, whitened.direction))
    if model.dim > 2 * k:  # The classes' means span fewer dimensions than they have features.
        span = np.linalg.qr(np.vstack([base[0], direction[0]]).T)[0]
        base, direction = base @ span, direction @ span
    gaps = base + np.minimum(lam, 1e300 / max(1, np.abs(direction).max()))[:, None, None, None] * direction
    distance, log_priors = np.hypot.reduce(np.abs(gaps), -1), np.log(model.class_priors)
    lead = log_priors[own] - log_priors[rival]
    # Between two classes at one place the likelier wins, and in a tie the lower.
    at_one_place = np.where(lead == 0, rival - own, lead) * np.inf
    bounds = np.where(distance > 0, distance / 2 + lead / distance, at_one_place)
    return np.where(distance[..., None] > 0, gaps / distance[..., None], 0), bounds.clip(-_FAR, _FAR)


@quiet
def _orthants(model: ClassModel, lam: Floats) -> Orthants:
    """Takes the normals by Gram-Schmidt, each time the one that binds most tightly, as Genz and Bretz do."""
    rest, bounds = _half_spaces(model, lam)
    columns, expected = [], np.zeros(bounds.shape)
    turn = np.full(bounds.shape, model.k)  # at which each rival was taken

    def at(values: Floats, chosen: Any) -> Any:
        return np.take_along_axis(values, chosen.reshape(chosen.shape + (1,) * (values.ndim - 2)), 2)

    for step in range(min(rest.shape[2:])):
        length = np.linalg.norm(rest, axis=-1)
        if step and length.max() < _DEPENDENT:
            break
        # Rounded, so that the last bit does not decide between rivals that are alike.
        depth = np.where(
            length < _DEPENDENT, _FAR + 1, ((bounds - expected) / length).clip(-_FAR, _FAR)
        ).round(6)
        chosen = np.where(turn < step, np.inf, depth).argmin(2)
        np.put_along_axis(turn, chosen[..., None], step, 2)
        size, bound = at(length, chosen)[..., None], at(depth, chosen)
        axis = np.where(size < _DEPENDENT, 0, at(rest, chosen) / size)
        columns.append((rest * axis).sum(-1))
        rest = rest - columns[-1][..., None] * axis
        # the mean of a draw inside its bound
        expected -= columns[-1] * np.exp(log_pdf(bound) - log_cdf(bound))
    order = np.argsort(turn, 2, kind="stable")
    factors = np.tril(np.take_along_axis(np.stack(columns, -1), order[..., None], 2))
    return Orthants(
        np.where(np.abs(factors) < _DEPENDENT**2, _FLAT, factors), np.take_along_axis(bounds, order, 2)
    )


def _tail(x: Array) -> Array:
    return lax.erfc(x / SQRT2) / 2


def _misses(words: tuple[Array, Array], orthants: Orthants) -> Array:
    """Returns each class's (k, n) chance of an error, given the (rank - 1, n) words that the classes share."""
    factors, bounds = orthants
    (k, _, rank), n = factors.shape, words[0].shape[1]
    # Flipping some digits keeps a Sobol point what it is, and spares the classes from all erring the same way.
    flips = threefry(np.zeros(2, np.uint32), np.arange(rank)[:, None], np.arange(k))[0]

    def draw(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (y, miss), row = state, factors[:, i].T

        def leaving() -> Array:
            reached = written_out_sum(row[:-1, :, None] * y, 0, _MOST_WRITTEN_OUT)
            return _tail((bounds[:, i, None] - reached) / row[i][:, None])

        def inside(leaves: Array) -> Array:
            u = uniform((words[0][i][None] ^ jnp.asarray(flips)[i][:, None], words[1][i][None]), y.dtype)
            return -upper_quantile(jnp.clip(u * (1 - leaves), 1e-300, 1 - 1e-16))

        leaves = unfused_on_a_cpu(leaving, i)
        y = lax.dynamic_update_index_in_dim(y, unfused_on_a_cpu(inside, i, leaves), i, 0)
        return y, miss + (1 - miss) * leaves

    state = jnp.zeros((rank - 1, k, n)), jnp.zeros((k, n))
    y, miss = (
        lax.scan(lambda s, i: (draw(i, s), None), state, lax.iota(jnp.int32, rank - 1))[0]
        if rank > 1
        else state
    )
    last = factors[:, rank - 1 :]
    ends = (bounds[:, rank - 1 :, None] - matmul(last[..., :-1], y.swapaxes(0, 1))) / last[..., -1:]
    high = jnp.where(last[..., -1:] > 0, ends, jnp.inf).min(1)
    low = jnp.where(last[..., -1:] < 0, ends, -jnp.inf).max(1)
    return miss + (1 - miss) * jnp.minimum(_tail(high) + _tail(-low), 1)


def _values(rows: Rows, data: tuple[Array, Array]) -> Any:
    priors, drawn = data
    words = unfused_on_a_cpu(lambda: stored(rows.many_words(0, len(drawn), dimension=0)), rows.index[0])

    def values(orthants: Orthants) -> tuple[Array, Array]:
        shares = priors[None, :, None] * jax.vmap(partial(_misses, words))(orthants)
        return shares.sum(1), shares

    return values


def _sample_cost(model: ClassModel) -> float:
    rank = min(model.dim, model.k - 1)
    return model.k * (rank * (_STEP_COST + model.k / 4) + 2 * model.k)


def _factors_held(request: Request) -> int:
    model = request.model
    return int(np.unique(request.lam).size * model.k**2 * min(model.dim, 2 * model.k))


def _cost(request: Request) -> float:
    fits = _factors_held(request) <= _MOST_FACTORS
    return np.unique(request.lam).size * _sample_cost(request.model) if fits else 1e30


def _sampler(request: Request) -> Sampler:
    model, (lam, place) = request.model, np.unique(request.lam, return_inverse=True)
    checks.grid_size(_factors_held(request) * checks.MAX_CELLS // _MOST_FACTORS)
    orthants, priors = _orthants(model, lam), model.class_priors
    rank = orthants.factors.shape[-1]
    by_class = request.by_class and not model.symmetric
    return averaging(
        _values,
        orthants,
        place,
        (priors, np.zeros(rank - 1)),  # The second only tells how many coordinates are drawn.
        partial(BoundedMean, grain=priors.max()),
        draw_cost=_STEP_COST * rank,
        cell_cost=_sample_cost(model),
        held=model.k * (model.k if plans.current().wide else 4),
        classes=(model.k, partial(BoundedMean, scale=1 / priors, grain=priors)) if by_class else None,
    )


METHOD = Method(
    "genz",
    f"Gaussians with one covariance, one centre a class and at most {MOST_CLASSES} classes",
    lambda model: model.k <= MOST_CLASSES and model.m == 1 and model.has_halfspaces,
    _cost,
    _sampler,
    samples=lambda error: counted_samples(error) / _GAIN,
    setup=3e8,  # of compiling
)
