"""From a target error to λ and back.

Most errors are linear in the Bayes error of the clean classes under some priors, which the engine finds. The others
are measured on rows, in `measured`.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import chance_margins
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.data import measured
from jaxwgks.data.dataset import Model
from jaxwgks.data.noise import delivered_shares
from jaxwgks.models import ClassModel

BAYES, CLEAN, BALANCED = "bayes_error", "clean_bayes_error", "balanced_error"

_NEXT_TO_CHANCE = 0.02  # of the error by chance or of the accuracy by chance, whichever is smaller
_MEASURING_WORK = 1e10  # in the units of a method's cost
_LEAST_COUNTED = 5e-6  # from this target up, a problem's λ, and so its rows, come from the plain method


class Difficulty(NamedTuple):
    lam: float
    error: float
    stderr: float


class Setting(NamedTuple):
    classes: ClassModel
    label_noise: Any
    error_tol: float | None
    progress: bool | None
    model_at: Callable[[float], tuple[Model, int]]  # for a λ, with its number of features


class Linear(NamedTuple):
    """An error as offset + slope × the Bayes error of these classes."""

    offset: float
    slope: float
    classes: ClassModel

    def of(self, clean: Difficulty) -> Difficulty:
        lam, error, stderr = clean
        return Difficulty(float(lam), float(self.offset + self.slope * error), float(self.slope * stderr))


def linear_form(kind: str, classes: ClassModel, noise: Any) -> Linear | None:
    k = classes.k
    if callable(noise) and kind == BALANCED:
        raise ValueError(
            "balanced_error needs each label's share, which a label_noise function leaves unknown; use "
            "bayes_error or clean_bayes_error, and evaluate gives the best balanced error"
        )
    if kind == CLEAN:
        return Linear(0, 1, classes)
    if callable(noise):
        return None
    if np.ndim(noise) == 0:
        if kind == BAYES or classes.priors is None:
            return Linear(noise, 1 - noise * k / (k - 1), classes)
        if not noise:
            return Linear(0, 1, replace(classes, priors=None))
        if k > 2:
            return None
        noise = np.array([[1 - noise, noise], [noise, 1 - noise]])
    # Predicting j for a row of class c gains this much. If all the wrong predictions of a class gain the same,
    # the best rule is the Bayes rule for priors weighted by what the right one gains on top.
    gain = noise if kind == BAYES else noise / (k * delivered_shares(classes.class_priors, noise))
    wrong = gain[~np.eye(k, dtype=bool)].reshape(k, k - 1)
    weights = classes.class_priors * (np.diag(gain) - wrong[:, 0])
    if np.ptp(wrong, axis=1).any() or (weights <= 0).any():
        return None
    priors = weights / weights.sum() if np.ptp(weights) else None
    offset = max(0.0, 1 - classes.class_priors @ np.diag(gain))
    return Linear(offset, weights.sum(), replace(classes, priors=priors))


def _keywords(classes: ClassModel, progress: bool | None) -> dict[str, Any]:
    density = classes.densities[0] if classes.shared else list(classes.densities)
    return {"density": density, "centers": classes.centers, "priors": classes.priors, "progress": progress}


def _clean_error(
    classes: ClassModel, lam: float, error_tol: float | None, progress: bool | None
) -> Difficulty:
    """Without `error_tol`, a few seconds' samples, and no more than give a standard error of 2.5e-4."""
    if classes.is_exact:
        return Difficulty(lam, float(classes.exact_error(lam, classes.k)), 0.0)
    from jaxwgks import methods
    from jaxwgks.engine.estimate import estimate_error

    cost = methods.named("auto", classes).cost(classes, np.array([lam]), np.array([classes.k], float))
    n = np.clip(_MEASURING_WORK / cost, 2**8, 4e6) if error_tol is None else 2 + error_tol**-2
    with warnings.catch_warnings():
        if not lam:  # only to tell the range of targets
            warnings.simplefilter("ignore", AccuracyWarning)
        estimate = estimate_error(lam, classes.k, n_samples=int(n), **_keywords(classes, progress))
    return Difficulty(lam, estimate.error, estimate.stderr)


def _clean_target(kind: str, target: float, linear: Linear, setting: Setting) -> float:
    """It refuses one that no λ gives, and warns of one next to chance."""
    classes, noise = linear.classes, setting.label_noise
    chance = top = classes.chance
    spread = 0.0
    if not classes.shared:
        _, top, spread = _clean_error(classes, 0.0, 4e-3, setting.progress)
    low, high = (linear.of(Difficulty(0, e, 0)).error for e in (classes.floor, top))
    at_top, most = chance_margins(high, float(np.finfo(float).eps))
    if not (low < target <= most + 4 * spread * linear.slope or at_top <= target <= most):
        given = [f"{classes.k} classes", *["these priors"] * (classes.priors is not None)]
        if kind != CLEAN and np.any(noise):
            given.append("this label_noise" if np.ndim(noise) else f"label_noise = {noise:g}")
        shown = f"{high:.4g} ± {spread * linear.slope:.1g}" if spread else f"{high:.12g}"
        why = "" if classes.shared else ", whose densities differ and leave that error even at lam = 0"
        raise ValueError(
            f"{kind} must lie in ({low:.12g}, {shown}] for {' and '.join(given)}{why}; got {target:g}"
        )
    clean = top if target >= at_top and not spread else min(chance, (target - linear.offset) / linear.slope)
    if chance - clean <= _NEXT_TO_CHANCE * min(chance, 1 - chance):
        warnings.warn(
            f"a Bayes error of {target:g} is at or next to chance, {linear.of(Difficulty(0, chance, 0)).error:.6g}, "
            "which guessing the likeliest class achieves: the features say next to nothing about the label",
            AccuracyWarning,
            stacklevel=4,
        )
    return clean


def for_target(kind: str, target: Any, setting: Setting) -> dict[str, Difficulty]:
    """The error of this kind at the λ that meets the target, and the clean error if that came with it."""
    target, linear = checks.scalar(kind, target), linear_form(kind, *setting[:2])
    if linear is None:
        found = measured.search(kind, target, kind == BALANCED, *setting[2:])
        return {kind: Difficulty(*found)}
    classes, clean = linear.classes, _clean_target(kind, target, linear, setting)
    if classes.is_exact:
        own = Difficulty(float(classes.exact_edge_length(clean, classes.k)), clean, 0.0)
        known = {kind: own._replace(error=target)}
    else:
        from jaxwgks import methods
        from jaxwgks.search.solve import solve_edge_length

        counted = classes.shared and clean >= _LEAST_COUNTED
        solution = solve_edge_length(
            clean,
            classes.k,
            method=methods.named("auto", classes).name if counted else "auto",
            error_tol=None if setting.error_tol is None else setting.error_tol / linear.slope,
            **_keywords(classes, setting.progress),
        )
        own = Difficulty(float(solution.lam), float(solution.error), float(solution.error_stderr))
        known = {kind: linear.of(own)}
    return {CLEAN: own, **known} if classes is setting.classes else known


def at_edge_length(kind: str, lam: float, setting: Setting, known: dict[str, Difficulty]) -> Difficulty:
    """The clean error is taken from `known`, or left there, where it serves."""
    linear = linear_form(kind, *setting[:2])
    if linear is None:
        return Difficulty(lam, *measured.error_at(lam, kind == BALANCED, *setting[2:]))
    if linear.classes is not setting.classes:
        return linear.of(_clean_error(linear.classes, lam, setting.error_tol, setting.progress))
    if CLEAN not in known:
        known[CLEAN] = _clean_error(linear.classes, lam, setting.error_tol, setting.progress)
    return linear.of(known[CLEAN])
