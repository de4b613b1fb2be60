"""dλ/dθ at a fixed error, from `log_prob` alone.

The Bayes rule is optimal, so moving its boundary costs nothing to first order. With the points held fixed,
∂e/∂θ is the mean of ∂ log(the losing classes' density) over the errors, less what a missing constant adds. No
sample is differentiated, so a sampler may make discrete choices.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks import methods
from jaxwgks.base import plans, runtime
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.densities.density import Density, log_density
from jaxwgks.densities.shape import has_jumps
from jaxwgks.models import ClassModel
from jaxwgks.models.model import log_total
from jaxwgks.random.bits import block_key, rows_from
from jaxwgks.random.streams import named_stream
from jaxwgks.search.rare import COUNTABLE

_RTOL, _LEAST_BATCHES, _WORK = 0.005, 64, 3e9


def _is_float(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def _with_floats(density: Density, dim: int) -> Density:
    """A parameter that was typed as 3 has a derivative too, unless it is used as an index or a count."""
    floats = jax.tree.map(lambda leaf: leaf.astype(float) if leaf.dtype.kind in "iu" else leaf, density)
    try:
        jax.eval_shape(log_density, floats, np.zeros((dim, 1)))
    except (TypeError, IndexError):
        return density
    return floats


@compiled(2)
def _batch(
    weighted: Any,
    size: int,
    grid: Any,
    model: ClassModel,
    densities: Any,
    lam: Array,
    stream: Array,
    i: Array,
) -> Any:
    """The mean weight, its derivative in λ and in each leaf, and the mean score of plain samples."""
    rows = rows_from(block_key(stream, i), 0, size)
    points, weights = weighted(rows, grid)
    cluster = lax.iota(points.cluster.dtype, model.k * model.m)[:, None]
    winner = model.log_joint(lam, points).argmax(0)

    def log_mass(new: Array, densities: Any) -> Array:
        other = replace(model, densities=densities).prepared()
        moved = points._replace(offset=points.offset + (lam - new) * points.own)
        scores = other.with_log_priors(other.log_likelihoods(new, moved, True))
        own = jnp.where(cluster == points.cluster[None], scores, 0).sum(0)
        value = (
            other.log_noise(moved, scores)
            - own
            + log_total(jnp.where(cluster // model.m == winner[None], -jnp.inf, scores), 0)
        )
        return (weights * jnp.where(weights > 0, value, 0)).mean()

    def log_constant(densities: Any) -> Array:
        return log_density(densities[0], model.sample(rows, float).offset).mean() * model.shared

    def flat(tree: Any) -> Array:
        return jnp.concatenate(
            [jnp.zeros(0), *(leaf.ravel() for leaf in jax.tree.leaves(tree) if _is_float(leaf))]
        )

    in_lam, in_leaves = jax.grad(log_mass, (0, 1), allow_int=True)(lam, densities)
    constant = (
        flat(jax.grad(log_constant, allow_int=True)(densities)) if model.shared else 0 * flat(in_leaves)
    )
    return jnp.concatenate([jnp.stack([weights.mean(), in_lam]), flat(in_leaves), constant])


def _ratio(means: Any) -> Any:
    in_leaves, constant = np.split(means[..., 2:], 2, axis=-1)
    return (means[..., :1] * constant - in_leaves) / means[..., 1:2]


def edge_gradient(model: ClassModel, lam: float, error: float, seed: int) -> tuple[list[Any], list[Any]]:
    """For each density its leaves' derivatives, and their standard errors by the jackknife over batches."""
    with runtime.pinned():
        densities = tuple(_with_floats(density, model.dim) for density in model.densities)
    leaves, structure = jax.tree.flatten(densities)
    sizes = [leaf.size * _is_float(leaf) for leaf in leaves]
    if not sum(sizes) or (model.shared and not lam):
        found = np.zeros((2, sum(sizes)))
    elif model.is_exact and model.gaussian_factor is not None:
        found = np.array([[lam / model.gaussian_factor], [0]])
    else:
        found = _sampled(model, densities, lam, error, seed)

    def shaped(values: Any) -> Any:
        parts = zip(np.split(values, np.cumsum(sizes)), leaves, strict=False)
        return jax.tree.unflatten(
            structure, [part.reshape(leaf.shape) if part.size else np.nan for part, leaf in parts]
        )

    return shaped(found[0]), shaped(found[1])


def _sampled(model: ClassModel, densities: Any, lam: float, error: float, seed: int) -> Any:
    model.check_size()
    if any(
        has_jumps(density, min(model.dim, 64) if density.dim is None and density.independent else model.dim)
        for density in model.densities
    ):
        raise ValueError(
            "the density has a jump, as at the edge of a box, which log_prob's gradient cannot see; solve at two "
            "values of the parameter, and take the difference"
        )
    able = [method for method in methods.supporting(model) if method.weighted]
    method = able[min(1, len(able) - 1)] if error < COUNTABLE else able[0]
    assert method.weighted is not None
    weighted, grid = method.weighted(model, lam)
    size = max(
        method.replica,
        8,
        runtime.power_of_two(plans.current().tile_values / (4 * model.values_scored)),
    )
    size, stream = (
        min(size, 2**16 if method.replica == 1 else 8 * method.replica),
        named_stream(seed, "gradient"),
    )
    work = _WORK * method.default_work / 6e10 * runtime.breadth()
    most = work / (size * method.cost(model, np.ones(1), np.full(1, float(model.k))))
    batches: list[Any] = []

    def batch(i: int) -> Any:
        return np.asarray(
            _batch(weighted, size, grid, model, densities, np.float64(lam), stream, np.uint32(i))
        )

    while True:
        batches += runtime.pipeline(batch, range(len(batches), max(_LEAST_BATCHES, 2 * len(batches))))
        each, n = np.array(batches), len(batches)
        if not np.isfinite(each).all():
            raise ValueError(
                "the gradient of the density's log_prob is NaN or infinite at some of its samples"
            )
        with np.errstate(invalid="ignore", divide="ignore"):
            value = _ratio(each.mean(0))
            stderr = _ratio((each.sum(0) - each) / (n - 1)).std(0) * (n - 1) ** 0.5
        sharp = -each[:, 1].mean() > 10 * each[:, 1].std() / n**0.5
        if 2 * n > most or (sharp and stderr.max() <= _RTOL * np.abs(value).max()):
            break
    if not sharp:
        raise ValueError(f"the slope of the error at lam = {lam:g} is too small or too noisy to divide by")
    return np.array([value, stderr])
