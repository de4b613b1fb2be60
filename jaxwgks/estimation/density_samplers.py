"""Samplers for any density, centres and priors."""

from dataclasses import replace

import jax
import numpy as np

from jaxwgks.base import checks, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.densities.families import gaussian_factors
from jaxwgks.estimation.engine import Job, Step, Totals
from jaxwgks.estimation.intervals import BoundedMean, Proportion, Summary
from jaxwgks.estimation.samplers import DRAW_COST, SAMPLERS, Sampler, counting
from jaxwgks.estimation.setting import check_size, class_priors, is_symmetric
from jaxwgks.kernels import density_sweep
from jaxwgks.kernels.classes import Classes

_COORDINATE_COST, _TERM_COST, _CLASS_COST = 25.0, 1.0, 6.0
_MIN_SLOTS = 256
_STEPS = {"confusion": density_sweep.confusion_step, "posterior": density_sweep.posterior_step}


def density_method(method: str, classes: Classes) -> str:
    """The method to run: `auto` takes the first that the setting allows."""
    checks.choice("method", method, ["auto", *SAMPLERS])
    allowed = ["posterior", "confusion"]
    if is_symmetric(classes):
        allowed = ["extreme"] * bool(gaussian_factors(classes.density)) + ["orthant", *allowed]
    if method not in ("auto", *allowed):
        needs = {
            "tilted": "no density argument",
            "extreme": "a built-in spherical Gaussian or t",
            "orthant": "a spherical density",
        }
        raise ValueError(
            f"method {method} needs {needs[method]}, equal priors and the simplex; here use {' or '.join(allowed)}"
        )
    method = allowed[0] if method == "auto" else method
    if method != "extreme":
        check_size(classes.k)
    return method


def _not_a_number() -> ValueError:
    return ValueError(
        "the density gave NaN during the run; its log_prob must be -inf where it is zero, however far out, and "
        "its samples finite"
    )


def _curve_job(step: Step, lam: Floats, classes: Classes, values: int) -> Job:
    """For distinct λ. A small request is padded to a fixed size, unless its totals would be large."""
    slots = max(runtime.power_of_two(lam.size), _MIN_SLOTS if values <= _MIN_SLOTS else 1)
    checks.grid_size(slots * values // 4)
    grid = density_sweep.Curve(lam.size, np.pad(lam, (0, slots - lam.size)), classes)
    draw, score = (
        DRAW_COST + _COORDINATE_COST * classes.dim,
        classes.k * (_CLASS_COST + _TERM_COST * classes.dim),
    )
    totals = jax.ShapeDtypeStruct((slots, 2, values), np.float64)
    return Job(
        step,
        grid,
        totals,
        draw + score * lam.size,
        max(1, classes.dim // 2, classes.k // 8),
        draw + score * max(1, slots / 32),
    )


def density_sampler(method: str, lam: Floats, classes: Classes, *, by_class: bool = False) -> Sampler:
    """For a method that `density_method` gave. With `by_class`, methods A and B also give each class's error."""
    if method in _STEPS:
        return _scoring(method, lam, classes, by_class)
    k = np.full(lam.size, float(classes.k))
    if method == "extreme":
        sampler = counting(density_sweep.scale_mixture_step, k, lam, 5 * DRAW_COST)
        job = replace(sampler.job, grid=(sampler.job.grid, gaussian_factors(classes.density)))
        return Sampler(job, sampler.summarize)
    sampler = counting(density_sweep.spherical_step, k, lam, DRAW_COST + _COORDINATE_COST * classes.dim)

    def summarize(bins: Totals, n: int) -> Summary:
        if bins[-1]:
            raise _not_a_number()
        return sampler.summarize(bins, n)

    return Sampler(
        replace(sampler.job, grid=(sampler.job.grid, classes), width=classes.dim // 4 + 1), summarize
    )


def _scoring(method: str, lam: Floats, classes: Classes, by_class: bool) -> Sampler:
    lam, place = np.unique(lam, return_inverse=True)

    def summarize(totals: Totals, n: int) -> Summary:
        total, squares = totals[place, :, 0].T
        if np.isnan(total).any():
            raise _not_a_number()
        return Proportion(total, n) if method == "confusion" else BoundedMean(total, squares, n)

    def classwise(totals: Totals, n: int) -> Summary:
        return BoundedMean(totals[place, 0, 1:], totals[place, 1, 1:], n, 1 / class_priors(classes))

    job = _curve_job(_STEPS[method], lam, classes, 1 + classes.k * by_class)
    return Sampler(job, summarize, classwise if by_class else None)


def slope_sampler(lam: float, classes: Classes) -> Sampler:
    """de/d log λ along the samples' paths. Its values are unbounded, so its summary has no valid interval."""
    job = _curve_job(density_sweep.slope_step, np.array([lam]), classes, 1)
    return Sampler(job, lambda totals, n: BoundedMean(totals[:1, 0, 0], totals[:1, 1, 0], n))
