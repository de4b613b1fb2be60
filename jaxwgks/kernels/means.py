"""The mean of a function of each sample's posteriors, with a gradient that is right for any density.

The gradient is taken along the samples, in one backward pass however many parameters there are. That misses the mass
which crosses a jump of the density, and has no finite variance at a steep edge. There it is replaced by differences
on the same samples.
"""

import operator
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwgks.densities.density import log_density
from jaxwgks.densities.inspection import LINES, Inspection, inspected, may_be_rough
from jaxwgks.densities.noise import stacked
from jaxwgks.densities.precision import resolves
from jaxwgks.kernels.derivatives import Kernel, Varied
from jaxwgks.kernels.differences import Answer, blank_like, differences, displacement, spread_of
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_priors
from jaxwgks.kernels.reduce import Sampling, Tiles
from jaxwgks.kernels.scores import scored_noise
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, traceable_model
from jaxwgks.models.clusters import draw_clusters
from jaxwgks.montecarlo.sampling.method import compensated
from jaxwgks.montecarlo.sampling.moments import sums

_FEWEST_CHANGED = 20  # samples' worth of the mean that counts as its scale, however rare errors are
_WATCHED = 2**12  # rows whose moves a difference watches, among which a component of 0.2% shows
_CLEAR = 128  # roundings, at which under 1% of the samples give the wrong class's slope


class Inputs(NamedTuple):
    key: Array
    lam: Array
    model: ClassModel
    options: Any = None  # of the statistic


class Pass(NamedTuple):
    """What some tiles of samples gave. The first two fields are summed over them, and the others are the last one's."""

    totals: Array  # as `sums` gives them
    gradient: Array  # of the sum of the values
    values: Array
    noise: Array  # (d, n): that of its first rows, up to `_WATCHED`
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


def inspect_inputs(inputs: Inputs, noise: Array | None, edges: bool = False) -> Inspection:
    """Tells whether the inputs are valid, and with `edges` whether any density is rough. `noise` is as in `Pass`."""
    _, lam, model, _ = inputs
    inspect = partial(inspected, dim=model.dim, dtype=lam.dtype, edges=edges)
    if model.shared:
        valid, rough = inspect(model.densities[0], samples=noise)
    else:
        each = [lax.map(inspect, stack) for _, stack in stacked(model.densities)]
        valid, rough = map(jnp.concatenate, zip(*each, strict=True))
    valid = valid.all() & (lam >= 0) & (noise is None or resolves(noise))
    return Inspection(valid & (model.centers is None or jnp.isfinite(model.centers).all()), rough.any())


def has_valid_priors(model: ClassModel) -> Any:
    return model.priors is None or valid_priors(model.priors)


def parting(model: ClassModel, noise: Array) -> Array:
    """Returns about the λ at which the furthest classes are one spread of their (d, n) noise apart."""
    extent = 1 if model.centers is None else jnp.ptp(model.centers, axis=(0, 1))
    return jnp.nan_to_num(1 / (extent / spread_of(noise)).max(), posinf=0).astype(noise.dtype)


def nearest_gaps(model: ClassModel, widths: Array) -> Array:
    """Returns how many widths each centre lies from the nearest that is elsewhere, along the furthest feature."""
    places = jnp.reshape(model.centers, (-1, model.dim)) / widths[None]

    def nearest(place: Array) -> Array:
        gaps = jnp.abs(places - place[None]).max(1)
        return jnp.where(gaps > 0, gaps, jnp.inf).min()

    return lax.map(nearest, places)  # type: ignore[no-any-return]


def _least_edge_length(model: ClassModel, noise: Array) -> Array:
    """Returns the λ below which rounding, of the points or of their log-densities, hides which class is likeliest."""
    spread, eps = spread_of(noise), float(jnp.finfo(noise.dtype).eps)
    height = jnp.nan_to_num(jnp.abs(log_density(model.densities[0], noise)), posinf=0).mean()
    rounding = eps * ((1 + height) * spread + jnp.abs(noise).mean(1))
    extent = 1 if model.centers is None else jnp.ptp(model.centers, axis=(0, 1))
    least = 1 / (extent / jnp.minimum(_CLEAR * rounding, 4 * eps**0.5 * spread)).max()
    return jnp.nan_to_num(least, posinf=0).astype(noise.dtype)


@dataclass(frozen=True)
class Mean(Kernel):
    """Its result is the mean of `values`, or NaN for invalid inputs, and the `sums` that it came from."""

    sampling: Sampling
    groups: int = 1  # as in `Tiles`
    most_rows: int | None = None  # in a tile
    has_ties: ClassVar[bool] = True  # whether the slope depends on which class wins, which at λ = 0 none does

    @abstractmethod
    def values(self, scores: Array, inputs: Inputs) -> Array:
        """Returns a value for each column of (k, n) log posteriors, which lack their constant."""

    @abstractmethod
    def room(self, mean: Array, model: ClassModel) -> Array:
        """Returns how far a mean is from the ends of its range. A difference may change it by a small share of that."""

    def tiles(self, model: ClassModel) -> Tiles:
        return Tiles.of(self.sampling, self.groups, 4 * model.values_scored, self.most_rows)

    def value(self, inputs: Inputs) -> tuple[Array, Array]:
        found = self.plain_pass(inputs)
        is_valid = inspect_inputs(inputs, found.noise).is_valid & has_valid_priors(inputs.model)
        return nan_unless(is_valid, self._mean(found.totals)), found.totals

    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, Array], dict[int, Array]]:
        found, gradient = self.with_gradient_vector(varied)
        return found, varied.parts(gradient)

    def with_gradient_vector(self, varied: Varied) -> tuple[tuple[Array, Array], Array]:
        (_, lam, model, _), vector, n = varied.inputs, varied.vector, self.sampling.n
        in_lam, in_centers, in_densities = (
            varied.entries(operator.attrgetter(name)) for name in ("lam", "model.centers", "model.densities")
        )
        moving = np.concatenate([in_lam, in_centers, in_densities])
        may_jump = bool(moving.size) and any(map(may_be_rough, model.densities))
        share = n**-0.2  # balances a difference's bias against the noise of the samples that it changes

        def evaluate(vector: Array) -> Answer:
            def tile(i: Array) -> Pass:
                def total(vector: Array) -> tuple[Array, Pass]:
                    found = self._tile(
                        varied.at(vector),
                        i,
                        along_samples=True,
                        lifted=lam if in_lam.size and self.has_ties else None,
                    )
                    return found.totals[:, 0].sum(), found

                gradient, found = jax.grad(total, has_aux=True)(vector)
                return found._replace(gradient=gradient)

            found = _over_tiles(tile, self.tiles(model).number)
            inspection = inspect_inputs(varied.at(vector), found.noise[:, :LINES], may_jump)
            return nan_unless(inspection.is_valid, self._mean(found.totals)), (found, inspection.is_rough)

        def distance(*answers: Answer) -> Array:
            here, *sides = (answer[1][0] for answer in answers)
            changes = [jnp.abs(answer[0] - answers[0][0]) for answer in answers[1:]]
            changes += [jnp.abs(side.values - here.values).mean() / 2 for side in sides]
            scale = self.room(answers[0][0], model) + _FEWEST_CHANGED / n
            moved = displacement(here.noise, *(side.noise for side in sides))
            return jnp.maximum(jnp.stack(changes).max() / scale, moved)

        def longest(centre: Answer) -> Array:
            noise = centre[1][0].noise[:, :LINES]
            steps = _placed(lam + parting(model, noise), in_lam, jnp.full_like(vector, jnp.inf))
            if in_centers.size:
                # One centre changes little of the whole result, so its step is held to what happens around it: a
                # spread of the noise, or more far out in a tail, but never as far as its neighbour.
                gaps = nearest_gaps(model, spread := spread_of(noise))
                reach = jnp.clip(1 / jnp.maximum(lam, 1e-10), jnp.nan_to_num(gaps / 8, posinf=0), gaps)
                steps = _placed(reach[:, None] * spread[None], in_centers, steps)
            return share * steps

        if may_jump:
            options: Any = {
                "share": share,
                "non_negative": in_lam,
                "needed": lambda at: at[1][1] & ~jnp.isnan(at[0]),
            }
            (mean, (found, is_rough)), slopes = differences(
                evaluate, distance, longest, vector, moving, **options
            )
            gradient = jnp.where(is_rough, _placed(slopes, moving, found.gradient / n), found.gradient / n)
        else:
            mean, (found, _) = evaluate(vector)
            gradient = found.gradient / n
        mean -= jnp.where(found.lift > 0, found.lift * gradient[in_lam].sum(), 0).astype(mean.dtype)
        is_valid = ~jnp.isnan(mean) & has_valid_priors(model)
        return (nan_unless(is_valid, mean), found.totals), nan_unless(is_valid, gradient)

    def plain_pass(self, inputs: Inputs, count: Any = None) -> Pass:
        """Takes the first `count` tiles, or all, with no gradient."""
        return _over_tiles(
            partial(self._tile, inputs), self.tiles(inputs.model).number if count is None else count
        )

    def _mean(self, totals: Array) -> Array:
        return totals[:, 0].sum() / self.sampling.n

    def _tile(
        self, inputs: Inputs, i: Array, along_samples: bool = False, lifted: Array | None = None
    ) -> Pass:
        """`along_samples` makes the totals differentiable. λ is raised as far as the slope at `lifted` needs."""
        key, lam, model, _ = inputs
        rows, live = self.tiles(model).rows(key, i)
        # Differences vary the fields, and not what was made of them.
        if any(map(may_be_rough, model.densities)):
            model = model.prepared()
        if model.priors is not None:
            model = replace(model, priors=model.priors / model.priors.sum())
        labels = model.labels(rows, lam.dtype)
        # The log weights are 0, but carry the score-function gradient of parameters that do not move the samples.
        offset, log_weight = scored_noise(model.densities, rows, labels, model.dim, lam.dtype)
        noise, lift = (
            lax.stop_gradient(offset[:, : _WATCHED if along_samples else LINES]),
            jnp.zeros_like(lam),
        )
        if lifted is not None:
            lift = jnp.maximum(_least_edge_length(lax.stop_gradient(model), noise[:, :LINES]) - lifted, 0)
        points = model.points(draw_clusters(rows, labels, model.m, lam.dtype), offset)
        values = self.values(
            model.log_joint(lam + lift, points, guarded=along_samples), inputs._replace(model=model)
        )
        if along_samples:
            if model.priors is not None:
                log_prior = jnp.log(model.priors)[labels]
                log_weight += log_prior - lax.stop_gradient(log_prior)
            # Taking away the other rows' mean score makes up for a missing constant in log_prob.
            others = jnp.where(live.ravel(), log_weight, 0).sum() - log_weight
            values *= 1 + log_weight - others / jnp.maximum(live.sum() - 1, 1).astype(lam.dtype)
        return Pass(sums(values, live), jnp.zeros(0), values, noise, lift)


def _placed(values: Array, places: Any, vector: Array) -> Array:
    """Returns the vector with these values at these static places, without the scatter that a GPU would dislike."""
    if not places.size:
        return vector
    source = np.zeros(len(vector), np.int32)
    source[places] = np.arange(places.size)
    return jnp.where(
        np.isin(np.arange(len(vector)), places), jnp.ravel(values)[source].astype(vector.dtype), vector
    )


def _over_tiles(tile: Any, count: Any) -> Pass:
    """Sums with compensation, which keeps float32 accurate over many tiles."""
    if isinstance(count, int) and count == 1:
        return tile(np.int32(0))  # type: ignore[no-any-return]

    def add(i: Array, before: Pass) -> Pass:
        new = tile(i)
        return Pass(
            *(jnp.stack(compensated(*pair), -1) for pair in zip(before[:2], new[:2], strict=True)), *new[2:]
        )

    tile = jax.jit(tile)  # traced once, for its shapes and for the loop
    blank = blank_like(tile, np.int32(0))
    start = Pass(*(jnp.stack([each] * 2, -1) for each in blank[:2]), *blank[2:])
    found = lax.fori_loop(np.int32(0), np.int32(count) if isinstance(count, int) else count, add, start)
    return Pass(*(each.sum(-1) for each in found[:2]), *found[2:])
