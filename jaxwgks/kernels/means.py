"""The mean of a function of each sample's posteriors, with a gradient that is right for any density.

The gradient is taken along the samples, in one backward pass however many parameters there are. That misses the mass
which crosses a jump of the density, and has no finite variance at a steep edge. There it is replaced by differences
on the same samples.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwgks.base.random.bits import Rows
from jaxwgks.densities.inspection import Inspection, inspected, may_be_rough
from jaxwgks.densities.noise import stacked
from jaxwgks.densities.precision import resolves
from jaxwgks.kernels.derivatives import Varied, first_order
from jaxwgks.kernels.differences import differences, displacement, spread_of
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_priors
from jaxwgks.kernels.reduce import Tiles
from jaxwgks.kernels.scores import scored_noise
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, traceable_model
from jaxwgks.models.clusters import draw_clusters
from jaxwgks.montecarlo.sampling.method import compensated
from jaxwgks.montecarlo.sampling.moments import sums

WATCHED = 256  # rows of a tile, which show the noise's scale and how far a parameter moves it
_FEWEST_CHANGED = 20  # samples that a difference may change, however rare errors are


class Inputs(NamedTuple):
    key: Array
    lam: Array
    model: ClassModel
    options: Any = None  # of the statistic


class _Tile(NamedTuple):
    totals: Array  # as `sums` gives them
    values: Array
    noise: Array  # (d, n): that of its first rows
    lift: Array  # by how much λ was raised


def checked_model(
    name: str, lam: Any, k: Any, density: Any, centers: Centers, priors: Any
) -> tuple[Array, Any]:
    if isinstance(k, jax.core.Tracer):
        raise ValueError(f"{name} needs a static k, since k fixes shapes")
    k, lam = operator.index(k), as_floats(lam)[0]
    if k < 2 or lam.ndim:
        raise ValueError(f"{name} needs k ≥ 2 and a scalar lam; got k = {k} and shape {lam.shape}")
    return lam, traceable_model(k, density, centers, priors, lam.dtype)


def inspect_model(lam: Array, model: ClassModel, edges: bool = False) -> Inspection:
    """Tells whether the arguments are valid, and with `edges` whether any of the densities is rough."""
    inspect = partial(inspected, dim=model.dim, dtype=lam.dtype, edges=edges)
    if model.shared:
        valid, rough = inspect(model.densities[0])
    else:
        each = [lax.map(inspect, stack) for _, stack in stacked(model.densities)]
        valid, rough = map(jnp.concatenate, zip(*each, strict=True))
    valid = valid.all() & (lam >= 0) & (model.priors is None or valid_priors(model.priors))
    return Inspection(valid & (model.centers is None or jnp.isfinite(model.centers).all()), rough.any())


def parting(model: ClassModel, noise: Array) -> Array:
    """Returns about the λ at which the furthest classes are one spread of their (d, n) noise apart."""
    extent = 1 if model.centers is None else jnp.ptp(model.centers, axis=(0, 1))
    return jnp.nan_to_num(1 / (extent / spread_of(noise)).max(), posinf=0).astype(noise.dtype)


def _near_an_end(error: Array, model: ClassModel) -> Array:
    return jnp.minimum(error, 1 - error)


@dataclass(frozen=True)
class Mean:
    """The mean of `values(scores, inputs)`, which gives a value for each column of the (k, n) log posteriors."""

    values: Callable[[Array, Inputs], Array]
    tiles: Tiles
    # How far a mean is from the ends of its range. A difference may change it by a small share of that.
    room: Callable[[Array, ClassModel], Array] = _near_an_end

    def __call__(self, inputs: Inputs) -> tuple[Array, Array]:
        """Returns the mean, or NaN for invalid inputs, and the `sums` that it came from."""

        def value(inputs: Inputs) -> tuple[Array, Array]:
            totals = self.totals(inputs)[0]
            return nan_unless(inspect_model(inputs.lam, inputs.model).is_valid, self.mean(totals)), totals

        def with_gradient(varied: Varied) -> tuple[tuple[Array, Array], dict[int, Array]]:
            found, gradient = self.with_gradient(varied)
            return found, varied.parts(gradient)

        return first_order(value, with_gradient, inputs)

    def mean(self, totals: Array) -> Array:
        return totals[:, 0].sum() / self.tiles.sampling.n

    def tile(
        self, inputs: Inputs, rows: Rows, live: Array, along_samples: bool = False, lifted: bool = False
    ) -> _Tile:
        """`along_samples` makes it differentiable, and `lifted` in λ too."""
        _, lam, model, _ = inputs
        if any(
            map(may_be_rough, model.densities)
        ):  # Differences vary the fields, and not what was made of them.
            model = model.prepared()
        if model.priors is not None:
            model = replace(model, priors=model.priors / model.priors.sum())
        labels = model.labels(rows, lam.dtype)
        # The log weights are 0, but carry the score-function gradient of parameters that do not move the samples.
        offset, log_weight = scored_noise(model.densities, rows, labels, model.dim, lam.dtype)
        noise, lift = lax.stop_gradient(offset[:, :WATCHED]), jnp.zeros_like(lam)
        if lifted:  # At λ = 0 all the classes tie, and just above it rounding hides which one wins.
            least = 4 * float(jnp.finfo(lam.dtype).eps) ** 0.5 * parting(lax.stop_gradient(model), noise)
            lift = lax.stop_gradient(jnp.maximum(least - lam, 0))
        points = model.points(draw_clusters(rows, labels, model.m, lam.dtype), offset)
        scores = model.log_joint(lam + lift, points, guarded=along_samples)
        values = self.values(scores, inputs._replace(model=model))
        if along_samples:
            if model.priors is not None:
                log_prior = jnp.log(model.priors)[labels]
                log_weight += log_prior - lax.stop_gradient(log_prior)
            # Taking away the other rows' mean score makes up for a missing constant in log_prob.
            count = live.sum().astype(lam.dtype)
            others = (jnp.where(live.ravel(), log_weight, 0).sum() - log_weight) / jnp.maximum(count - 1, 1)
            values *= 1 + log_weight - others
        return _Tile(nan_unless(resolves(noise), sums(values, live)), values, noise, lift)

    def totals(self, inputs: Inputs, count: Any = None) -> tuple[Array, _Tile]:
        """Returns the `sums` of the first `count` tiles, or of all, and the first tile itself."""

        def add(i: Array, state: Any) -> Any:
            new, (total, first) = one(i), state
            return _added(total, new.totals), jax.tree.map(lambda a, b: jnp.where(i == 0, a, b), new, first)

        one = jax.jit(lambda i: self.tile(inputs, *self.tiles.rows(inputs.key, i)))
        blank = jax.tree.map(lambda part: jnp.zeros(part.shape, part.dtype), one.eval_shape(np.int32(0)))
        count = np.int32(self.tiles.count) if count is None else count
        total, first = lax.fori_loop(np.int32(0), count, add, (jnp.stack([blank.totals] * 2, -1), blank))
        return total.sum(-1), first

    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, Array], Array]:
        """Returns what a call does, and the mean's gradient as a vector."""
        inputs, vector, in_lam = varied.inputs, varied.vector, varied.entries(lambda inputs: inputs.lam)

        def add(state: Any, i: Array) -> Any:
            def total(vector: Array) -> tuple[Array, _Tile]:
                found = self.tile(varied.at(vector), *self.tiles.rows(inputs.key, i), True, bool(in_lam.size))
                return found.totals[:, 0].sum(), found

            gradient, found = jax.grad(total, has_aux=True)(vector)
            back = found.lift * gradient[in_lam].sum() / self.tiles.groups  # to the λ that was asked for
            totals = found.totals - jnp.where(found.lift > 0, back, 0) * jnp.array([[1, 0]], vector.dtype)
            return (
                _added(state[0], totals.astype(inputs.lam.dtype)),
                _added(state[1], gradient),
                found.noise,
            ), None

        dtype, watched = inputs.lam.dtype, (inputs.model.dim, min(WATCHED, self.tiles.size))
        start = jnp.zeros((self.tiles.groups, 2, 2), dtype), jnp.zeros((len(vector), 2), vector.dtype)
        (totals, gradient, noise), _ = lax.scan(
            add, (*start, jnp.zeros(watched, dtype)), lax.iota(jnp.int32, self.tiles.count)
        )
        totals, gradient = totals.sum(-1), gradient.sum(-1) / self.tiles.sampling.n
        is_valid, is_rough = inspect_model(inputs.lam, inputs.model, edges=True)
        moving = varied.entries(lambda inputs: (inputs.lam, inputs.model.centers, inputs.model.densities))
        if moving.size and any(map(may_be_rough, inputs.model.densities)):
            exact, slopes = self._differences(varied, moving, noise, is_rough & is_valid)
            gradient = gradient.at[moving].set(
                jnp.where(is_rough, slopes, gradient[moving]), unique_indices=True
            )
            totals = jnp.where(is_rough, exact, totals)
        mean = nan_unless(is_valid, self.mean(totals))
        return (mean, totals), nan_unless(~jnp.isnan(mean), gradient)

    def _differences(self, varied: Varied, entries: Any, noise: Array, needed: Array) -> tuple[Array, Array]:
        (_, lam, model, _), vector, n = varied.inputs, varied.vector, self.tiles.sampling.n
        share = (
            n**-0.2
        )  # balances the bias, which goes with its square, against the noise of the samples that change

        def evaluate(vector: Array) -> tuple[Array, Any]:
            inputs = varied.at(vector)
            totals, first = self.totals(inputs)
            return self.mean(totals), (totals, first.values, first.noise)

        def distance(here: Any, there: Any) -> Array:
            (mean, (_, values, noise)), (other_mean, (_, other_values, other_noise)) = here, there
            change = jnp.maximum(jnp.abs(other_mean - mean), jnp.abs(other_values - values).mean() / 2)
            most = share * self.room(mean, model) + _FEWEST_CHANGED * share / n
            return jnp.maximum(change / most, displacement(noise, other_noise) / share)

        in_lam, in_centers = (varied.entries(operator.attrgetter(name)) for name in ("lam", "model.centers"))
        longest = jnp.full(len(vector), jnp.inf).at[in_lam].set(share * (lam + parting(model, noise)))
        if in_centers.size:
            reach = spread_of(noise) / jnp.maximum(lam, 1e-10) + jnp.ptp(model.centers, axis=(0, 1))
            longest = longest.at[in_centers].set(share * jnp.tile(reach, model.k * model.m))
        least = np.where(np.isin(entries, in_lam), 0, -np.inf)
        bounds = {"longest": longest[entries].astype(vector.dtype), "least": jnp.asarray(least, vector.dtype)}
        (_, (totals, *_)), slopes = differences(evaluate, distance, vector, entries, **bounds, needed=needed)
        return totals, slopes


def _added(total: Array, value: Array) -> Array:
    """Adds with compensation, which keeps float32 accurate over many tiles."""
    return jnp.stack(compensated(total, value), -1)
