"""The errors of other densities without sampling, and their inverse, under `jit`, `vmap` and `grad`.

A kernel cannot go on to finer resolutions until two agree, so it works at two fixed ones, and gives NaN where
they differ by more than a hundredth.
"""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxwgks.base import checks, plans
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import is_traced
from jaxwgks.base.loops import map_in_turn
from jaxwgks.base.random.bits import rows_from
from jaxwgks.base.random.streams import named_stream
from jaxwgks.densities.builtin import STANDARD_NORMAL
from jaxwgks.densities.density import as_density, at_origin, refreshed
from jaxwgks.densities.noise import noise
from jaxwgks.densities.precision import repeated
from jaxwgks.densities.survey import MOST_JUMPS, Survey, survey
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

_AGREEMENT = 0.01  # the finer resolution is then off by a quarter of that at most, and mostly by a sixteenth
# A central difference changes the log of the error by this much to each side. That is far above the ripple
# which kinks cause, and small enough for the curve to be all but straight.
_CHANGE = 0.08
_RIPPLE = 0.3  # the most that a slope may differ from that difference, which is twice the most seen
_SAMPLES, _POINTS = 2**9, 2**11  # a survey runs at every call, so it is smaller than the checked calls' one
_MOST_EQUAL = 5  # samples, or 1%. More show a pole or a whole density that lies too far from 0 for its floats
_CELLS_ON_A_LINE = 16  # for each unit of resolution; a line is one pass, so it can afford more than a step
_SCANNED_OCTAVES = 4  # to each side of its spread, over which a density with several bumps is scanned densely
_STEPS = 36  # of the search beside that scan; 12 reach a factor of 1e27, and the others rounding


def classes_for(name: str, k: Any, density: Any, centers: Any, priors: Any, dtype: Any) -> Classes:
    if is_traced(k) or np.ndim(k) or is_traced(centers):
        raise ValueError(f"with a density or centers, {name} needs one static k and static centers")
    k = operator.index(checks.count("k", k, 2))
    density = STANDARD_NORMAL if density is None else refreshed(at_origin(as_density(density)), 1)
    if density.fingerprint and not isinstance(density.fingerprint.digest, str | None):
        raise ValueError("the density's functions close over a traced value; pass it in params")
    if priors is not None and (priors := jnp.asarray(priors, dtype)).shape != (k,):
        raise ValueError(f"priors must have shape ({k},); got {priors.shape}")
    classes = served.classes_of(density, checked_centers(centers, k, (density,)), priors, k)
    if classes is None:
        raise ValueError(
            f"these classes need sampling, so use smoothed_error or log_error. "
            f"{served.SERVED}. A kernel must be told of independent coordinates, by Density(independent=True)"
        )
    return classes


def _surveys(classes: Classes, dtype: Any) -> Survey | None:
    """Returns the surveys of the unlike coordinates on a first axis. They carry no gradient."""
    if classes.is_spherical:
        return None
    whole = lax.stop_gradient(classes.density)

    def one(index: Array) -> Survey:
        density = coordinate(whole, index)
        samples = noise(density, rows_from(jnp.asarray(named_stream(0, "audit")), 0, _SAMPLES), 1, dtype)[
            :, 0
        ]
        hints = jnp.concatenate(
            [jnp.zeros(1, dtype), *(jnp.ravel(leaf).astype(dtype) for leaf in jax.tree.leaves(density))]
        )
        found = survey(partial(served.traced_log_prob, density, 0), samples, hints, _POINTS)
        return found._replace(has_atoms=repeated(samples, _MOST_EQUAL)[1].any())

    return lax.stop_gradient(lax.map(one, jnp.arange(1 if classes.alike else whole.dim or 1)))


def _log_white(lam: Array, k: Array, priors: Array | None) -> Array:
    return jnp.vectorize(lambda lam, k: gaussian_error.log_bayes_error(lam, k, priors))(lam, k)


def _error(size: int, classes: Classes, surveys: Survey | None, lam: Array) -> Array:
    """Returns the error at one edge length and one resolution."""
    if classes.priors is not None:
        classes = replace(classes, priors=classes.priors / classes.priors.sum())
    if surveys is None:
        return served.spherical_error(classes, lam, jnp.asarray(classes.k, lam.dtype), size, _log_white)
    log_prob, arrangement = partial(served.traced_log_prob, classes.density), classes.arrangement
    if classes.lines:
        # Whether the density has one bump is not known until the kernel runs, so it allows for several.
        reach = served.line_reach(classes, one_bump=False)
        edges = jax.vmap(lambda one: one.edges(size * max(2, _CELLS_ON_A_LINE // reach)))(surveys)
        enough = surveys.one_bump.all() | all(side <= reach + 1 for *_, side in classes.lines)
        return nan_unless(enough, served.grid_error(classes, log_prob, reach, edges, lam))
    steps = steps_for(first_class(arrangement), classes.k, size, classes.skipping)
    edges = jax.vmap(lambda one: one.edges(2 * size))(surveys)
    return errors_by_step(
        arrangement.name, size, log_prob, edges, lam * arrangement.steps[0], steps, classes.priors
    )[-1]


def _error_under(plan: plans.Plan, classes: Classes, surveys: Survey | None, lam: Array) -> Array:
    """JAX traces a derivative's rule after the kernel's own scopes have ended, so they are entered again."""
    with plans.using(plan), jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return _error(SIZES[1], classes, surveys, lam)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _fine_error(plan: plans.Plan, structure: Any, leaves: list[Array], surveys: Survey | None) -> Array:
    """Returns the error at the finer resolution, from the leaves of (classes, λ)."""
    classes, lam = jax.tree.unflatten(structure, leaves)
    return _error_under(plan, classes, surveys, lam)


@partial(_fine_error.defjvp, symbolic_zeros=True)
def _fine_error_jvp(plan: plans.Plan, structure: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Takes each derivative forwards. Reverse mode would keep every step, and scatter by atomics on a GPU."""
    (leaves, surveys), live = (
        primals,
        [i for i, t in enumerate(tangents[0]) if not isinstance(t, SymbolicZero)],
    )
    ends, dtype = np.cumsum([leaves[i].size for i in live]), leaves[-1].dtype

    def flat(values: Any) -> Array:
        return jnp.concatenate([jnp.ravel(values[i]).astype(dtype) for i in live])

    def error(vector: Array) -> Array:
        changed = {
            i: part.reshape(leaves[i].shape)
            for i, part in zip(live, jnp.split(vector, ends[:-1]), strict=True)
        }
        classes, lam = jax.tree.unflatten(structure, [changed.get(i, leaf) for i, leaf in enumerate(leaves)])
        return _error_under(plan, classes, surveys, lam)

    def derivative(i: Array) -> tuple[Array, Array]:
        """Returns the error, and its derivative in entry i by a central difference.

        A kink between two nodes puts a ripple on the error, which is small in height but large in slope. So the
        automatic derivative only sets the step of the difference, and is returned where that step proves too long.
        """
        unit, at = (jnp.arange(ends[-1]) == i).astype(dtype), flat(leaves)

        def look(step: Array, side: Array) -> tuple[Array, Any]:
            value, slope = jax.jvp(error, (at + side * step * unit,), (unit,))
            size = jnp.abs((at * unit).sum())
            first = jnp.minimum(
                _CHANGE * jnp.abs(value / slope), jnp.where(size > 0, _CHANGE * size / 2, jnp.inf)
            )
            return jnp.where(side == 0, jnp.nan_to_num(first, posinf=0), step), (value, slope)

        sides = jnp.array([0, 1, -1][: 1 if surveys is None else 3], dtype)
        step, (values, slopes) = lax.scan(look, jnp.zeros((), dtype), sides)
        difference = values[0] * jnp.log(values[1 % len(sides)] / values[-1]) / (2 * step)
        return values[0], jnp.where(jnp.abs(difference / slopes[0] - 1) < _RIPPLE, difference, slopes[0])

    values, slopes = lax.map(derivative, jnp.arange(ends[-1]))
    if surveys is not None:
        # The cells' edges follow a jump as λ moves it, but cannot know how a parameter of the density does.
        count = len(jax.tree.leaves(jax.tree.unflatten(structure, leaves)[0].density))
        of_density = np.repeat(np.array(live) < count, np.diff(ends, prepend=0))
        slopes = jnp.where(of_density & surveys.has_jumps.any(), jnp.nan, slopes)
    slopes = jnp.where(leaves[-1] > 0, slopes, jnp.nan)  # at λ = 0 all the classes tie, and hide the slope
    return values[0], (slopes * flat(tangents[0])).sum()


def _fine(classes: Classes, surveys: Survey | None, lam: Array) -> Array:
    leaves, structure = jax.tree.flatten((classes, lam))
    return _fine_error(plans.current(), structure, [jnp.asarray(leaf) for leaf in leaves], surveys)


def _checked_error(classes: Classes, surveys: Survey | None, lam: Array) -> Array:
    """Returns the finer error, or NaN where the coarser one or the arguments cast doubt on it."""
    fine = _fine(classes, surveys, lam)
    rough = _error(SIZES[0], *lax.stop_gradient((classes, surveys, lam)))
    valid = (lam >= 0) & (jnp.abs(fine - rough) <= _AGREEMENT * jnp.abs(fine))
    valid &= classes.priors is None or valid_priors(classes.priors)
    if surveys is not None:
        valid &= ~surveys.has_atoms.any()
        valid &= surveys.jumps.sum(1).max() <= MOST_JUMPS
        valid &= (fine >= RAREST / 2) | (lam * classes.least_shift >= surveys.width.max())
    return nan_unless(valid, fine)


def _over(function: Any, values: Array) -> Array:
    """Each value holds a recursion's matrices, so few go at once."""
    return map_in_turn(function, values.ravel(), min(values.size, 4)).reshape(values.shape)


@compiled()
def _errors(classes: Classes, lam: Array) -> Array:
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        return _over(partial(_checked_error, classes, _surveys(classes, lam.dtype)), lam)


def _rough_root(classes: Classes, surveys: Survey | None, chance: Array, log_target: Array) -> Array:
    """Returns λ at the first crossing, on the coarser resolution."""
    unit = min(map(abs, filter(None, classes.arrangement.steps)))
    spread = jnp.stack(spherical.scales(classes.density)).min() if surveys is None else surveys.spread.min()
    one_bump = jnp.array(True) if surveys is None else surveys.one_bump.all()
    scale, scanned = (spread / unit).astype(log_target.dtype), 2.0**_SCANNED_OCTAVES

    def gap(lam: Array) -> Array:
        error = _error(SIZES[0], classes, surveys, lam)
        return jnp.maximum(jnp.log(jnp.maximum(error, 1e-37)) - log_target, -30)

    def further(lam: Array) -> Array:
        """Beyond the bumps the steps grow, since a heavy tail may take many decades to reach its target."""
        is_clear = one_bump | (lam > scanned * scale)
        return lam * jnp.where(is_clear, jnp.clip(lam / scale, 4, 1e3), 2 ** (1 / POINTS_AN_OCTAVE))

    return first_crossing(
        gap,
        jnp.where(one_bump, scale, scale / scanned),
        max(1e-6, 30 * float(jnp.finfo(scale.dtype).eps)),
        gap_at_zero=jnp.log(chance) - log_target,
        further=further,
        most_steps=_STEPS + 2 * _SCANNED_OCTAVES * POINTS_AN_OCTAVE * (surveys is not None),
    )


@compiled()
def _edge_lengths(classes: Classes, error: Array) -> Array:
    def root(target: Array) -> Array:
        chance = served.chance(classes, jnp.asarray(classes.k, target.dtype))
        at_chance, most = checks.chance_margins(chance, float(jnp.finfo(target.dtype).eps))
        valid = (target > 0) & (target <= most)
        fixed, log_target = lax.stop_gradient(
            (classes, jnp.log(jnp.where(valid & (target < at_chance), target, 0.99 * chance)))
        )
        lam = _rough_root(fixed, surveys, lax.stop_gradient(chance), log_target)
        # One Newton step refines λ on the finer resolution. Its slope carries no gradient, so differentiating the step
        # gives the derivative of the implicit function theorem.
        slope = lax.stop_gradient(jax.grad(partial(_fine, fixed, surveys))(lam))
        reached = _checked_error(classes, surveys, lam)
        valid &= (target >= at_chance) | (jnp.abs(reached - target) <= 2 * _AGREEMENT * target)
        lam += (target - reached) / slope
        # At chance λ is 0, and keeps the slope in the error that it has just below chance.
        at_zero = (target - lax.stop_gradient(target)) / slope
        return nan_unless(valid, jnp.where(target < at_chance, lam, at_zero))

    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        surveys = _surveys(classes, error.dtype)
        return _over(root, error)


def bayes_error(lam: Any, k: Any, density: Any, centers: Any, priors: Any) -> Array:
    (lam,) = as_floats(lam)
    return _errors(classes_for("bayes_error", k, density, centers, priors, lam.dtype), lam)


def edge_length(error: Any, k: Any, density: Any, centers: Any, priors: Any) -> Array:
    (error,) = as_floats(error)
    return _edge_lengths(classes_for("edge_length", k, density, centers, priors, error.dtype), error)
