"""The errors of other densities without sampling, and their inverse, under `jit`, `vmap` and `grad`.

A kernel cannot go on to finer resolutions until two agree, so it works at two fixed ones, and gives NaN where
they differ by more than a hundredth.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwgks.base import checks
from jaxwgks.base.lazy import is_traced
from jaxwgks.densities.builtin import STANDARD_NORMAL
from jaxwgks.densities.closures import opened
from jaxwgks.densities.density import as_density, at_origin
from jaxwgks.densities.families import family
from jaxwgks.densities.inspection import has_valid_parameters
from jaxwgks.densities.noise import fixed_samples
from jaxwgks.densities.precision import repeated
from jaxwgks.densities.survey import MOST_JUMPS, survey
from jaxwgks.kernels.derivatives import Kernel, Varied, for_each
from jaxwgks.kernels.differences import Answer, differences, displacement
from jaxwgks.kernels.domain import as_floats, nan_unless, valid_priors
from jaxwgks.models.arrangement import coordinate, first_class
from jaxwgks.models.build import checked_centers
from jaxwgks.quadrature import classes as served
from jaxwgks.quadrature import spherical
from jaxwgks.quadrature.classes import SIZES, Classes
from jaxwgks.quadrature.errors import RAREST
from jaxwgks.quadrature.recursion import errors_by_step, steps_for
from jaxwgks.special import gaussian_error
from jaxwgks.special.roots import POINTS_AN_OCTAVE, first_crossing

_ROUGH, _FINE = SIZES[:2]
_AGREEMENT = 0.01  # the finer resolution is then off by a quarter of that at most, and mostly by a sixteenth
# A central difference changes the error by this share to each side. That is far above the ripple which a kink
# between two nodes causes, and small enough for the curve to be all but straight.
_CHANGE = 0.06
_ROOT_TOLERANCE = 1e-3  # of the coarser error; a last secant step and a Newton step follow
_SAMPLES, _POINTS = 2**9, 2**11  # a survey runs at every call, so it is smaller than the checked calls' one
_MOST_EQUAL = 5  # samples, or 1%. More show a pole or a whole density that lies too far from 0 for its floats
_CELLS_ON_A_LINE = 16  # for each unit of resolution; a line is one pass, so it can afford more than a step
_SCANNED_OCTAVES = 4  # to each side of its spread, over which a density with several bumps is scanned densely
_STEPS = 36  # of the search beside that scan; 12 reach a factor of 1e27, and the others rounding


class _Cells(NamedTuple):
    """What a survey finds of the unlike coordinates."""

    edges: Array  # (coordinates, cells + 1), at the finer resolution; the other takes every second one
    samples: Array  # (coordinates, n)
    spread: Array  # the least
    width: Array  # of the widest support
    one_bump: Array
    is_valid: Array


class _Inputs(NamedTuple):
    classes: Classes
    lam: Array


def classes_for(name: str, k: Any, density: Any, centers: Any, priors: Any, dtype: Any) -> Classes:
    remedy = "pass key and n_samples" if name == "edge_length" else "use smoothed_error or log_error"
    if is_traced(k) or np.ndim(k) or is_traced(centers):
        raise ValueError(
            f"with a density or centers, {name} needs one static k and static centers; for traced centers, {remedy}"
        )
    k = operator.index(checks.count("k", k, 2))
    density = STANDARD_NORMAL if density is None else at_origin(as_density(density))
    if priors is not None and (priors := jnp.asarray(priors, dtype)).shape != (k,):
        raise ValueError(f"priors must have shape ({k},); got {priors.shape}")
    classes = served.classes_of(density, checked_centers(centers, k, (density,)), priors, k)
    if classes is None:
        hint = (
            served.SERVED
            if family(density)
            else "if the features are independent, Density(independent=True) needs none"
        )
        raise ValueError(f"these classes need sampling: {remedy} ({hint})")
    return replace(classes, density=opened(density, 1, dtype))


def _surveyed(inputs: _Inputs) -> _Cells | None:
    classes, dtype = inputs.classes, inputs.lam.dtype
    if classes.is_spherical:
        return None
    whole, count = classes.density, 2 * _FINE
    if (
        classes.lines
    ):  # Whether the density has one bump is not known until the kernel runs, so it allows for several.
        count = _FINE * max(2, _CELLS_ON_A_LINE // served.line_reach(classes, one_bump=False))

    def one(index: Array) -> _Cells:
        density = coordinate(whole, index)
        samples = fixed_samples(density, _SAMPLES, 1, dtype)[:, 0]
        numbers = [jnp.ravel(leaf).astype(dtype) for leaf in (0.0, *jax.tree.leaves(density))]
        hints = jnp.nan_to_num(jnp.concatenate(numbers), posinf=0, neginf=0)
        found = survey(partial(served.traced_log_prob, density, 0), samples, hints, _POINTS)
        edges, valid = (
            found.edges(count),
            ~repeated(samples, _MOST_EQUAL)[1].any() & (found.jumps.sum() <= MOST_JUMPS),
        )
        # If log_prob does not describe the samples, as for a negative scale, they lie in few of its cells.
        middle = (samples > edges[count // 64]) & (samples < edges[-count // 64])
        valid &= middle.mean() > 0.25
        return _Cells(edges, samples, found.spread, found.width, found.one_bump, valid)

    each = lax.map(one, jnp.arange(1 if classes.alike else whole.dim or 1))
    return each._replace(
        spread=each.spread.min(),
        width=each.width.max(),
        one_bump=each.one_bump.all(),
        is_valid=each.is_valid.all(),
    )


def _log_white(lam: Array, k: Array, priors: Array | None) -> Array:
    return jnp.vectorize(lambda lam, k: gaussian_error.log_bayes_error(lam, k, priors))(lam, k)


def _error(size: int, inputs: _Inputs, cells: _Cells | None) -> Array:
    """Returns the error at one edge length and one resolution."""
    classes, lam = inputs
    if classes.priors is not None:
        classes = replace(classes, priors=classes.priors / classes.priors.sum())
    if cells is None:
        return served.spherical_error(classes, lam, jnp.asarray(classes.k, lam.dtype), size, _log_white)
    log_prob, arrangement = partial(served.traced_log_prob, classes.density), classes.arrangement
    edges = cells.edges[:, :: _FINE // size]
    if classes.lines:
        reach = served.line_reach(classes, one_bump=False)
        enough = cells.one_bump | all(side <= reach + 1 for *_, side in classes.lines)
        return nan_unless(enough, served.grid_error(classes, log_prob, reach, edges, lam))
    steps = steps_for(first_class(arrangement), classes.k, size, classes.skipping)
    edges, lam = (
        jnp.repeat(edges, _FINE // size, axis=1)[:, : cells.edges.shape[1]],
        lam * arrangement.steps[0],
    )
    return errors_by_step(arrangement.name, size, log_prob, edges, lam, steps, classes.priors, slots=_FINE)[
        -1
    ]


def _is_sound(inputs: _Inputs, cells: _Cells | None, fine: Array, rough: Array) -> Array:
    """Tells whether the arguments are valid, and the coarser resolution bears out the finer."""
    classes, lam = inputs
    valid = (lam >= 0) & (jnp.abs(fine - rough) <= _AGREEMENT * jnp.abs(fine))
    valid &= classes.priors is None or valid_priors(classes.priors)
    valid &= has_valid_parameters(classes.density, lam.dtype)
    if cells is not None:
        valid &= cells.is_valid & ((fine >= RAREST / 2) | (lam * classes.least_shift >= cells.width))
    return valid


def _fine_with_gradient(varied: Varied, cells: _Cells | None) -> tuple[Array, Array]:
    """Returns the finer error and its gradient, as a vector.

    JAX's derivative of the recursion would miss a jump that a parameter moves, and follow the ripple of its kinks.
    """
    (classes, lam), vector = varied.inputs, varied.vector
    if cells is None:
        return jax.value_and_grad(lambda vector: _error(_FINE, varied.at(vector), None))(vector)
    in_lam, in_priors, in_density = (
        varied.entries(operator.attrgetter(name)) for name in ("lam", "classes.priors", "classes.density")
    )

    def evaluate(vector: Array) -> tuple[Array, Array]:
        inputs = varied.at(vector)
        own: Any = _surveyed(inputs) if in_density.size else cells
        return nan_unless(own.is_valid, _error(_FINE, inputs, own)), own.samples

    def distance(here: Answer, first: Answer, second: Answer) -> Array:
        change = jnp.abs(jnp.stack([first[0], second[0]]) - here[0]).max()
        room = jnp.minimum(here[0], 1 - here[0]) + RAREST
        return jnp.maximum(change / room, displacement(here[1], first[1], second[1]))

    places = np.arange(len(vector))
    longest = jnp.where(np.isin(places, in_priors), 2 * vector, jnp.inf)
    longest = _CHANGE * jnp.where(
        np.isin(places, in_lam), (lam + cells.spread / classes.least_shift) / 2, longest
    )
    (fine, _), slopes = differences(
        evaluate, distance, lambda _: longest, vector, places, share=_CHANGE, non_negative=in_lam
    )
    return fine, slopes


@dataclass(frozen=True)
class _Error(Kernel):
    def value(self, inputs: tuple[Classes, Array]) -> tuple[Array, None]:
        inputs = _Inputs(*inputs)
        fine = _error(_FINE, inputs, cells := _surveyed(inputs))
        return nan_unless(_is_sound(inputs, cells, fine, _error(_ROUGH, inputs, cells)), fine), None

    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, None], dict[int, Array]]:
        varied = Varied.of(_Inputs(*varied.inputs), varied.live)
        fine, gradient = _fine_with_gradient(varied, cells := _surveyed(varied.inputs))
        valid = _is_sound(varied.inputs, cells, fine, _error(_ROUGH, varied.inputs, cells))
        return (nan_unless(valid, fine), None), varied.parts(nan_unless(valid, gradient))


def _rough_root(inputs: _Inputs, target: Array, cells: _Cells | None) -> Array:
    """Returns λ at the first crossing on the coarser resolution, 0 at chance, and NaN for an invalid target."""
    classes, eps = inputs.classes, float(jnp.finfo(target.dtype).eps)
    chance = served.chance(classes, jnp.asarray(classes.k, target.dtype))
    at_chance, most = checks.chance_margins(chance, eps)
    unit = min(map(abs, filter(None, classes.arrangement.steps)))
    spread = jnp.stack(spherical.scales(classes.density)).min() if cells is None else cells.spread
    one_bump = jnp.array(True) if cells is None else cells.one_bump
    scale, scanned = (spread / unit).astype(target.dtype), 2.0**_SCANNED_OCTAVES

    def gap(lam: Array) -> Array:
        error = _error(_ROUGH, inputs._replace(lam=lam), cells)
        return jnp.maximum(jnp.log(jnp.maximum(error, 1e-37)) - jnp.log(target), -30)

    def further(lam: Array) -> Array:
        """Beyond the bumps the steps grow, since a heavy tail may take many decades to reach its target."""
        is_clear = one_bump | (lam > scanned * scale)
        return lam * jnp.where(is_clear, jnp.clip(lam / scale, 4, 1e3), 2 ** (1 / POINTS_AN_OCTAVE))

    lam = first_crossing(
        gap,
        jnp.where(one_bump, scale, scale / scanned),
        jnp.where((target > 0) & (target < at_chance), _ROOT_TOLERANCE * (1 - target / chance), jnp.inf),
        gap_at_zero=jnp.log(chance / target),
        further=further,
        most_steps=_STEPS + 2 * _SCANNED_OCTAVES * POINTS_AN_OCTAVE * (cells is not None),
        costly=True,
    )
    return nan_unless((target > 0) & (target <= most), jnp.where(target < at_chance, lam, 0))


@dataclass(frozen=True)
class _Root(Kernel):
    """Its inputs are those of the error, and the target."""

    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, None], dict[int, Array]]:
        """One Newton step refines λ on the finer resolution. The coarser has the target there."""
        inputs, target = varied.inputs
        cells = _surveyed(inputs)
        there = varied.at_root(lam := _rough_root(inputs, target, cells))
        fine, gradient = _fine_with_gradient(there, cells)
        valid = _is_sound(there.inputs, cells, fine, target)
        slopes = there.of_root(nan_unless(valid, gradient))
        refined = jnp.where(lam > 0, lam + (target - fine) * slopes[len(there.leaves)], lam)
        return (nan_unless(valid, refined), None), slopes


def bayes_error(lam: Any, k: Any, density: Any, centers: Any, priors: Any) -> Array:
    (lam,) = as_floats(lam)
    return for_each(_Error(), classes_for("bayes_error", k, density, centers, priors, lam.dtype), lam)


def edge_length(error: Any, k: Any, density: Any, centers: Any, priors: Any) -> Array:
    (error,) = as_floats(error)
    classes = classes_for("edge_length", k, density, centers, priors, error.dtype)
    return for_each(_Root(), _Inputs(classes, jnp.zeros((), error.dtype)), error)
