"""From a target error to λ and back, for the labels as delivered."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from jaxwgks import methods
from jaxwgks.base import checks
from jaxwgks.base.checks import chance_margins
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.estimation.estimate import estimate_error
from jaxwgks.estimation.search.solve import solve_edge_length
from jaxwgks.models import ClassModel

_NEXT_TO_CHANCE = 0.02  # of the error by chance or of the accuracy by chance, whichever is smaller
_MEASURING_WORK = 1e10  # in the units of a method's cost


class Difficulty(NamedTuple):
    lam: float
    error: float
    stderr: float


def checked_noise(label_noise: Any, k: int) -> float:
    rate = checks.scalar("label_noise", label_noise)
    if not 0 <= rate < (k - 1) / k:
        raise ValueError(f"label_noise must lie in [0, {(k - 1) / k:.6g}) for {k} classes; got {rate:g}")
    return rate


def _delivered(lam: float, error: float, stderr: float, label_noise: float, k: int) -> Difficulty:
    kept = 1 - label_noise * k / (k - 1)
    return Difficulty(float(lam), float(label_noise + kept * error), float(kept * stderr))


def _setting(classes: ClassModel) -> dict[str, Any]:
    return {"density": classes.densities[0], "centers": classes.centers, "priors": classes.priors}


def for_target(classes: ClassModel, target: Any, label_noise: float, error_tol: float | None) -> Difficulty:
    target, k = checks.scalar("bayes_error", target), classes.k
    chance = checks.chance(k, classes.priors)
    low, high = (_delivered(0, e, 0, label_noise, k).error for e in (classes.floor, chance))
    at_chance, most = chance_margins(high, float(np.finfo(float).eps))
    if not (low < target <= most or at_chance <= target <= most):
        given = [f"{k} classes", *["these priors"] * (classes.priors is not None)]
        given += [f"label_noise = {label_noise:g}"] * (label_noise > 0)
        raise ValueError(
            f"bayes_error must lie in ({low:.12g}, {high:.12g}] for {' and '.join(given)}; got {target:g}"
        )
    kept = 1 - label_noise * k / (k - 1)
    clean = chance if target >= at_chance else min(chance, (target - label_noise) / kept)
    if chance - clean <= _NEXT_TO_CHANCE * min(chance, 1 - chance):
        warnings.warn(
            f"a Bayes error of {target:g} is at or next to chance, {high:.6g}, which guessing the likeliest class "
            "achieves: the features say next to nothing about the label",
            AccuracyWarning,
            stacklevel=3,
        )
    if classes.is_exact:
        lam = classes.exact_edge_length(clean, k)
        return Difficulty(float(lam), target, 0.0)
    tolerance = None if error_tol is None else error_tol / kept
    found = solve_edge_length(clean, k, error_tol=tolerance, **_setting(classes))
    return _delivered(found.lam, found.error, found.error_stderr, label_noise, k)


def at_edge_length(
    classes: ClassModel, lam: float, label_noise: float, error_tol: float | None
) -> Difficulty:
    """Without `error_tol`, a few seconds' samples, and no more than give a standard error of 2.5e-4."""
    if classes.is_exact:
        error = classes.exact_error(lam, classes.k)
        return _delivered(lam, error, 0, label_noise, classes.k)
    cost = methods.named("auto", classes).cost(classes, np.array([lam]), np.array([classes.k], float))
    n = np.clip(_MEASURING_WORK / cost, 2**8, 4e6) if error_tol is None else 2 + error_tol**-2
    estimate = estimate_error(lam, classes.k, n_samples=int(n), **_setting(classes))
    return _delivered(lam, estimate.error, estimate.stderr, label_noise, classes.k)
