"""dλ/dθ at a fixed error, from `log_prob` alone.

The Bayes rule is optimal, so moving its boundary costs nothing to first order. With the points held fixed,
∂e/∂θ is the mean of ∂ log(the losing classes' density) over the errors, less what a missing constant adds. No
sample is differentiated, so a sampler may make discrete choices.

That misses a jump or a steep edge which θ moves, so such a density takes the differences of `kernels.means`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random.bits import as_sobol, block_key, rows_from
from jaxwgks.base.random.streams import named_stream
from jaxwgks.densities.density import Density, log_density, refreshed, require_unchanged
from jaxwgks.densities.facts import facts_of
from jaxwgks.models import ClassModel
from jaxwgks.models.model import Points, log_total
from jaxwgks.montecarlo.engine.choice import choose_method
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.method import Request

_RTOL = 0.005  # the standard error aimed at, relative to the largest derivative of each kind
_LEAST_BATCHES = 64  # for the jackknife's standard errors to be within about a tenth
# Differences cost more, and a batch must hold enough errors for their steps to be short.
_LEAST_ROUGH_BATCHES, _LEAST_ROUGH_SAMPLES, _ERRORS_A_BATCH = 16, 2**16, 500
_BIAS = 0.003  # about the share by which such a difference is off, which no number of batches lowers
_MOST_ROUGH_WORK = 6e11  # nanoseconds on one core, as for a pass of the search
_PATIENCE = 0.05  # of an estimate's default work: a few seconds, or half a minute of annealing
_SHARP = 10  # standard errors by which the slope in λ must differ from 0, to divide by it


class Variables(NamedTuple):
    """What λ is differentiated in. `centers` and `priors` are None where they take their defaults."""

    densities: Any
    centers: Any
    priors: Any


class ListedGradient(list[Any]):
    """A dict for each class's density, with the gradients of `centers` and `priors` as attributes."""

    centers: Any = None
    priors: Any = None


class Searched(NamedTuple):
    """What a solution's gradient needs of its search."""

    model_for: Callable[[int], ClassModel]
    k: Floats
    seed: int
    points: str
    listed: bool  # whether each class was given its own density
    centers_shape: tuple[int, ...]  # as given
    complex_centers: bool

    def gradients(self, lam: Floats, target: Floats) -> list[Any]:
        """Returns the gradients and their standard errors, in the form of `Solution.gradient`."""
        models = [self.model_for(int(count)) for count in self.k.flat]
        if self.listed and models[0].shared:
            raise ValueError("the listed densities are all the same; give that one alone, for its gradient")
        cells = zip(models, lam.flat, target.flat, strict=True)
        each = [
            edge_gradient(*cell, self.seed, self.points, with_centers=not np.ptp(self.k)) for cell in cells
        ]
        joined = jax.tree.map(lambda *values: np.reshape(values, lam.shape + np.shape(values[0]))[()], *each)
        return [self._as_given(found, lam.shape) for found in joined]

    def _as_given(self, found: Variables, shape: tuple[int, ...]) -> Any:
        centers = found.centers
        if centers is not None:
            centers = centers @ [1, 1j] if self.complex_centers else centers
            centers = centers.reshape(*shape, *(self.centers_shape or (centers.shape[-3], -1)))
        more = {
            name: value
            for name, value in (("centers", centers), ("priors", found.priors))
            if value is not None
        }
        if not self.listed:
            return more | _plain(found.densities[0])
        listed = ListedGradient(map(_plain, found.densities))
        vars(listed).update(more)
        return listed


def _plain(value: Any) -> Any:
    if isinstance(value, Density):
        return {name: _plain(part) for name, part in value.params.items()}
    return [_plain(part) for part in value] if type(value) in (list, tuple) else value


def _is_float(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def _with_floats(density: Density, dim: int) -> Density:
    """A parameter that was typed as 3 has a derivative too, unless it is used as an index or a count."""
    require_unchanged(density)
    floats = jax.tree.map(lambda leaf: leaf.astype(float) if leaf.dtype.kind in "iu" else leaf, density)
    try:
        jax.eval_shape(lambda density: density.log_prob(jnp.zeros((1, dim))), floats)
    except (TypeError, IndexError):
        return density
    return refreshed(floats, dim)


def _flat(tree: Any) -> Array:
    return jnp.concatenate(
        [jnp.zeros(0), *(leaf.ravel() for leaf in jax.tree.leaves(tree) if _is_float(leaf))]
    )


def _varied(model: ClassModel, variables: Variables) -> ClassModel:
    centers = model.centers if variables.centers is None else variables.centers
    priors = None if variables.priors is None else variables.priors / variables.priors.sum()
    return replace(model, densities=variables.densities, centers=centers, priors=priors).prepared()


@compiled(2)
def _rough_batch(size: int, sobol: bool, model: ClassModel, at: Any, stream: Array, i: Array) -> Array:
    """Returns what `_batch` does, for a density with a jump or a steep edge."""
    from jaxwgks.kernels.means import Inputs
    from jaxwgks.kernels.reduce import Sampling
    from jaxwgks.kernels.smoothed import MeanRisk

    def error(lam: Array, variables: Variables) -> Array:
        key = jax.random.wrap_key_data(block_key(stream, i), impl="threefry2x32")
        return MeanRisk(Sampling(size, sobol))(Inputs(key, lam, _varied(model, variables)))[0]

    value, (in_lam, in_variables) = jax.value_and_grad(error, (0, 1), allow_int=True)(*at[:2])
    return jnp.concatenate([jnp.stack([value, in_lam, in_lam]), _flat(in_variables), 0 * _flat(in_variables)])


@compiled(3)
def _batch(
    weighted: Any, size: int, sobol: bool, grid: Any, model: ClassModel, at: Any, stream: Array, i: Array
) -> Array:
    """Returns the mean weight, two estimates of its slope in λ, its gradient, and the variables' mean scores."""
    (lam, variables, middle), rows = at, rows_from(block_key(stream, i), 0, size)
    rows = as_sobol(rows, 1) if sobol else rows  # Each batch is a scrambling of its own.
    points, weights = weighted(rows, grid)
    cluster = lax.iota(points.cluster.dtype, model.k * model.m)[:, None]
    losing = cluster // model.m != model.log_joint(lam, points).argmax(0)[None]

    def log_mass(new: Array, stretch: Array, variables: Variables) -> Array:
        """The points stay where they are, or stretch with `stretch` about the noise's middle at λ = 0."""
        other = _varied(model, variables)
        own = other.points(points.cluster, points.offset).own
        offset = middle[:, None] + stretch * (points.offset - middle[:, None])
        moved = Points(points.cluster, own, offset + lam * (points.own - own) + (lam - new) * own)
        scores = other.with_log_priors(other.log_likelihoods(new * stretch, moved, True))
        value = other.log_noise(moved, scores) - jnp.where(cluster == points.cluster[None], scores, 0).sum(0)
        value += log_total(jnp.where(losing, scores, -jnp.inf), 0) + model.dim * jnp.log(stretch)
        return (weights * jnp.where(weights > 0, value, 0)).mean()

    def log_constant(variables: Variables) -> Array:
        return log_density(variables.densities[0], model.sample(rows, float).offset).mean()

    in_lam, in_stretch, in_variables = jax.grad(log_mass, (0, 1, 2), allow_int=True)(lam, 1.0, variables)
    constant = (
        _flat(jax.grad(log_constant, allow_int=True)(variables)) if model.shared else 0 * _flat(in_variables)
    )
    return jnp.concatenate(
        [jnp.stack([weights.mean(), in_lam, in_stretch / lam]), _flat(in_variables), constant]
    )


def _ratio(means: Floats, slope: int) -> Floats:
    in_variables, constant = np.split(means[..., 3:], 2, axis=-1)
    return (means[..., :1] * constant - in_variables) / means[..., slope, None]


def edge_gradient(
    model: ClassModel, lam: float, error: float, seed: int, points: str, with_centers: bool
) -> list[Variables]:
    """Returns each variable's derivatives, and their standard errors by the jackknife over batches."""
    with runtime.pinned():
        densities = tuple(_with_floats(density, model.dim) for density in model.densities)
    variables = Variables(densities, model.centers if with_centers else None, model.priors)
    leaves, structure = jax.tree.flatten(variables)
    sizes = [leaf.size * _is_float(leaf) for leaf in leaves]
    if not sum(sizes) or (model.shared and not lam):
        found = np.zeros((2, sum(sizes)))
    elif model.is_standard:
        found = np.array([[lam / model.gaussian_factor], [0]])
    else:
        groups = np.cumsum(
            [sum(leaf.size * _is_float(leaf) for leaf in jax.tree.leaves(part)) for part in variables]
        )
        found = _sampled(model, variables, groups[:-1], lam, error, seed, points)
        if model.is_exact and model.gaussian_factor is not None:
            found[:, 0] = lam / model.gaussian_factor, 0

    def shaped(values: Floats) -> Variables:
        parts = zip(np.split(values, np.cumsum(sizes)), leaves, strict=False)
        return jax.tree.unflatten(
            structure, [part.reshape(leaf.shape) if part.size else np.nan for part, leaf in parts]
        )

    return [shaped(found[0]), shaped(found[1])]


def _sampled(
    model: ClassModel, variables: Variables, groups: Any, lam: float, error: float, seed: int, points: str
) -> Floats:
    model.check_size()
    request, stream = Request.at(model, lam), named_stream(seed, "gradient")
    middle = facts_of(model.densities[0], model.dim).bulk[0]
    at = np.float64(lam), variables, middle * (model.centers is not None)
    if is_rough := any(facts_of(density, model.dim).is_rough for density in model.densities):
        method, least = METHODS["posterior"], _LEAST_ROUGH_BATCHES
        size = runtime.power_of_two(max(_LEAST_ROUGH_SAMPLES, _ERRORS_A_BATCH / error))
        # A derivative takes two trials of two sides.
        work = (
            4 * size * method.cost(request) * (1 + sum(np.size(leaf) for leaf in jax.tree.leaves(variables)))
        )
        if least * work > _MOST_ROUGH_WORK * runtime.breadth():
            raise ValueError(
                f"the density has a jump, so its gradient needs differences of counted errors, which at an error of "
                f"{error:g} would take too long; for independent features use jax.grad of kernels.edge_length"
            )
        compute = partial(_rough_batch, size, method.draws_sobol(points, model))
    else:
        goal, least = Goal(None, _RTOL, None), _LEAST_BATCHES
        method, plan = choose_method("auto", request, goal, min(error, 0.5), weighted=True), plans.current()
        assert method.weighted is not None
        size = runtime.power_of_two(plan.tile_values / (model.values_scored * (4 if plan.wide else 1)))
        size = min(max(method.replica, 8, size), 2**16 if method.replica == 1 else 8 * method.replica)
        (weighted, grid), work = method.weighted(model, lam), size * method.cost(request)
        compute = partial(_batch, weighted, size, method.draws_sobol(points, model), grid)
    most = _PATIENCE * method.default_work * runtime.breadth() / work
    batches: list[Floats] = []

    def batch(i: int) -> Floats:
        return np.asarray(compute(model, at, stream, np.uint32(i)))

    while True:
        batches += runtime.pipeline(batch, range(len(batches), max(least, 2 * len(batches))))
        each, n = np.array(batches), len(batches)
        # The slope in λ has two estimators, and the one with less variance is taken. With the points held fixed,
        # distant centres add noise. With the points scaled along with λ, every feature does.
        slope = 2 if each[:, 2].std() < each[:, 1].std() else 1
        if not np.isfinite(np.delete(each, 3 - slope, axis=1)).all():
            raise ValueError(
                "the gradient of the density's log_prob is NaN or infinite at some of its samples"
            )
        with np.errstate(invalid="ignore", divide="ignore"):
            value = _ratio(each.mean(0), slope)
            stderr = _ratio((each.sum(0) - each) / (n - 1), slope).std(0) * (n - 1) ** 0.5
        sharp = -each[:, slope].mean() > _SHARP * each[:, slope].std() / n**0.5
        pairs = zip(np.split(stderr, groups), np.split(np.abs(value), groups), strict=True)
        if 2 * n > most or (sharp and all(a.max(initial=0) <= _RTOL * b.max(initial=0) for a, b in pairs)):
            break
    if not sharp:
        raise ValueError(f"the slope of the error at lam = {lam:g} is too small or too noisy to divide by")
    return np.array([value, np.hypot(stderr, is_rough * _BIAS * value)])
