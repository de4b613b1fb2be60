"""From a target error to λ and back, and the information in a problem's labels.

Most errors are linear in the Bayes error of the clean classes under some priors, which may be exact. Any other is a
statistic of its own: a cost under a matrix of label noise, and `NoisyError` under a function. The engine and the
search are imported only where they are needed, since small exact problems never start JAX.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import chance_margins
from jaxwgks.base.lazy import jax, jnp
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import warn
from jaxwgks.curves.answers import AboveTop, Answer, warn_of, warn_of_wide_tolerance
from jaxwgks.curves.curve import Curve
from jaxwgks.data.dataset import Model, is_distribution, transformed
from jaxwgks.data.noise import NO_PROBABILITIES, delivered_shares, transition_matrix
from jaxwgks.data.source import Measurement
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.statistics import Cost, Error, Information, Statistic
from jaxwgks.montecarlo.statistics.noisy import NoisyError

BAYES, CLEAN, BALANCED = "bayes_error", "clean_bayes_error", "balanced_error"

_NEXT_TO_CHANCE = 0.02  # of the error by chance or of the accuracy by chance, whichever is smaller
_MEASURING_WORK = 1e10  # nanoseconds on one core that a problem spends to state an error it was not given
_MOST_SAMPLES = 4e6  # for that, which give a standard error of at most 2.5e-4

_OCTAVES_UNDER_NOISE = 12  # past where the classes have parted. Beyond that, little but the noise is left


class Setting(NamedTuple):
    classes: ClassModel
    label_noise: Any
    error_tol: float | None
    progress: bool | None
    model_at: Callable[[float], Model]  # with the transforms fitted to that λ
    noise_marks: Callable[[], Any]  # a noise function's matrices at some rows
    checkpoint: PathLike | None = None
    points: str = "sobol"


class Linear(NamedTuple):
    """An error as offset + slope × the Bayes error of these classes."""

    offset: float
    slope: float
    classes: ClassModel

    def of(self, clean: Measurement) -> Measurement:
        return Measurement(float(self.offset + self.slope * clean.value), float(self.slope * clean.stderr))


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
        noise = transition_matrix(noise, k)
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


def _estimated(statistic: Statistic, classes: ClassModel, lam: float, setting: Setting) -> Measurement:
    """Without `error_tol` it takes a few seconds' samples."""
    from jaxwgks.curves.search.check import SHARE
    from jaxwgks.montecarlo.engine.choice import candidates
    from jaxwgks.montecarlo.engine.grid import run_grid
    from jaxwgks.montecarlo.engine.stopping import Goal
    from jaxwgks.montecarlo.sampling.method import Request

    request = Request.at(classes, lam, statistic)
    if tolerance := setting.error_tol:  # That many samples are enough whatever their variance.
        goal = Goal(int(2 + tolerance**-2), None, None, stderr=tolerance / SHARE)
    else:
        cost = min(method.cost(request) for method in candidates(request, rare=False))
        goal = Goal(int(np.clip(_MEASURING_WORK / cost, 2**8, _MOST_SAMPLES)), None, None)
    with _blaming_the_noise(statistic):
        goal = replace(goal, points=setting.points)
        found = run_grid(
            statistic, lambda _: classes, request.lam, request.k, goal, progress=setting.progress
        )
    if found.shortfall and lam:  # The error at λ = 0 only tells the range of targets.
        warn(found.shortfall)
    return Measurement(float(found.value[0]), float(found.stderr[0]))


@contextmanager
def _blaming_the_noise(statistic: Statistic) -> Iterator[None]:
    from jaxwgks.montecarlo.sampling.method import NotANumber

    try:
        yield
    except NotANumber as error:
        if callable(getattr(statistic, "noise", None)):
            raise ValueError(f"{NO_PROBABILITIES}; or {error}") from None
        raise


def _clean_error(classes: ClassModel, lam: float, setting: Setting) -> Measurement:
    sampled = partial(_estimated, Error(), classes, lam, setting)
    return Measurement(*Curve.of_model(classes).error(lam, classes.k, setting.error_tol, sampled))


def _noise_at_points(noise: Any, maps: Any, rows: Any, x: Any) -> Any:
    """Returns a noise function's matrices at the columns of x after the transforms, or NaN for invalid ones."""
    matrices = noise(transformed(maps, rows, x.T)).astype(x.dtype)
    return jnp.where(is_distribution(matrices)[..., None], matrices, jnp.nan)


def _noise_operand(setting: Setting, lam: float) -> Any:
    """Returns the label noise as `statistics.noisy` takes it."""
    model = setting.model_at(lam)
    if callable(setting.label_noise):
        return jax.tree_util.Partial(_noise_at_points, model.label_noise, model.maps)
    return np.asarray(setting.label_noise)


def _as_cost(kind: str, classes: ClassModel, noise: Any) -> tuple[ClassModel, Statistic]:
    """Returns classes and a cost whose least mean is the error under a rate or a matrix of label noise."""
    k, priors = classes.k, classes.class_priors
    matrix = transition_matrix(noise, k)
    if kind == BALANCED:
        # Each label counts equally, however rare. So rare classes are drawn more often, and weighted back.
        often = (priors + 1 / k) / 2
        matrix = matrix * (priors / often)[:, None] / (k * delivered_shares(priors, noise))
        classes = replace(classes, priors=often)
    return classes, Cost.of(matrix.sum(1, keepdims=True) - matrix, k)


def information(lam: float, setting: Setting, shares_of_rows: Callable[[], Any]) -> Measurement:
    """Returns the mutual information of the features and the labels as delivered.

    Under a noise function only rows can tell the labels' shares. An error of δ in those adds only about δ².
    """
    classes, noise, statistic = setting.classes, setting.label_noise, Information()
    if callable(noise) or np.any(noise):
        shares = (
            shares_of_rows()
            if callable(noise)
            else delivered_shares(classes.class_priors, noise, allow_zero=True)
        )
        if np.count_nonzero(shares) < 2:
            return Measurement(0.0, 0.0)
        statistic = Information(_noise_operand(setting, lam), np.where(shares > 0, shares, 1))
    return _estimated(statistic, classes, lam, setting)


def warn_if_next_to_chance(target: float, clean: float, clean_chance: float, chance: float) -> None:
    """Warns of a target that leaves nothing to learn. `clean` and `clean_chance` are before any label noise."""
    if clean_chance - clean <= _NEXT_TO_CHANCE * min(clean_chance, 1 - clean_chance):
        warn(
            f"a Bayes error of {target:g} is at or next to chance, {chance:.6g}, which guessing the likeliest "
            "class achieves: the features say next to nothing about the label"
        )


def _clean_target(kind: str, target: float, linear: Linear, setting: Setting) -> float:
    """Returns the clean error that gives the target. It refuses one that no λ gives, and warns next to chance."""
    classes, noise = linear.classes, setting.label_noise
    chance = top = classes.chance
    spread = 0.0
    if not classes.shared:
        top, spread = _clean_error(classes, 0.0, setting._replace(error_tol=4e-3))
    low, high = (linear.offset + linear.slope * e for e in (classes.floor, top))
    at_top, most = chance_margins(high, float(np.finfo(float).eps))
    if not (low < target <= most + 4 * spread * linear.slope or at_top <= target <= most):
        given = [f"{classes.k} classes", *["these priors"] * (classes.priors is not None)]
        if kind != CLEAN and np.any(noise):
            given.append("this label_noise" if np.ndim(noise) else f"label_noise = {noise:g}")
        shown = f"{high:.4g} ± {spread * linear.slope:.1g}" if spread else f"{high:.12g}"
        why = "" if classes.shared else ", whose densities differ and leave that error even at λ = 0"
        raise ValueError(
            f"{kind} must lie in ({low:.12g}, {shown}] for {' and '.join(given)}{why}; got {target:g}"
        )
    clean = top if target >= at_top and not spread else min(chance, (target - linear.offset) / linear.slope)
    warn_if_next_to_chance(target, clean, chance, linear.offset + linear.slope * chance)
    return clean


@contextmanager
def _passes(setting: Setting, classes: ClassModel, statistic: Statistic, target: float) -> Iterator[Any]:
    """Opens the passes of a search, with its progress bar and its checkpoint."""
    from jaxwgks.curves.search.passes import opened_passes
    from jaxwgks.montecarlo.engine.checkpoint import Checkpoint, statistic_mark

    saved = None
    if setting.checkpoint is not None:
        options = {"statistic": statistic_mark(statistic), "error_tol": setting.error_tol}
        k, cell = np.array(classes.k), np.array(target)
        saved = Checkpoint(
            setting.checkpoint, "problem", 0, "auto", k, cell, classes, options, points=setting.points
        )
    with opened_passes(0, setting.points, saved, setting.progress) as passes, _blaming_the_noise(statistic):
        yield passes


def _searched_clean(target: float, linear: Linear, setting: Setting) -> tuple[float, Measurement]:
    classes, tolerance = linear.classes, setting.error_tol and setting.error_tol / linear.slope

    def sampled(model: ClassModel, targets: list[float]) -> list[Answer]:
        from jaxwgks.curves.search.target import search

        warn_of_wide_tolerance(tolerance, target)
        with _passes(setting, model, Error(), target) as passes:
            return search(model, targets, tolerance, passes, [])

    cell = np.array([target]), np.array([float(classes.k)])
    curve = Curve.of_model(classes)
    # A closed form takes no time, and a search by sampling has a bar of its own.
    is_timed = not (classes.is_exact or curve.needs_sampling(cell[1], target))
    with progress_bar(None, "search", setting.progress, "") if is_timed else nullcontext():
        (answer,) = curve.solve(*cell, tolerance, sampled, []).values()
    warn_of(answer, target, classes.k)
    return float(answer.x), Measurement(float(answer.error), float(answer.error_stderr))


def _searched_noisy(kind: str, target: float, setting: Setting) -> tuple[float, Measurement]:
    from jaxwgks.curves.search.sampled import SampledCurve
    from jaxwgks.curves.search.scan import OutOfReach, scales
    from jaxwgks.curves.search.target import solve_targets, with_top
    from jaxwgks.montecarlo.sampling.method import Request

    grid = {"most_octaves": _OCTAVES_UNDER_NOISE}
    if callable(setting.label_noise):
        # The transforms adapt to λ, so each λ needs a pass of its own, and the grid is coarser.
        marks, grid["per_octave"] = setting.noise_marks(), 4

        def requests(lams: Any) -> list[Request]:
            return [
                Request.at(setting.classes, lam, NoisyError(_noise_operand(setting, lam), marks))
                for lam in lams
            ]
    else:
        classes, cost = _as_cost(kind, setting.classes, setting.label_noise)

        def requests(lams: Any) -> list[Request]:
            return [Request.at(classes, lams, cost)]

    (example,) = requests(np.zeros(1))
    with _passes(setting, example.model, example.statistic, target) as passes:
        curve = SampledCurve(requests, example, "auto", None, passes, 1.0)
        try:
            curve, stderr = with_top(curve, max(target, 1e-9), setting.error_tol)
            if not target > 0:
                raise OutOfReach("")
            (answer,) = solve_targets(curve, [target], setting.error_tol, stderr, "auto", None, **grid)
        except (AboveTop, OutOfReach):
            top, low = curve.measure(
                "grid", [0.0, 2**8 * scales(example.model)[1]], curve.samples(2**16)
            ).error
            low = min(low, *(step.error for step in curve.history if step.stderr < step.error / 20))
            raise ValueError(
                f"{kind} must lie between about {low:.4g} and {top:.4g}, the range that these classes have under "
                f"this label_noise; got {target:g}"
            ) from None
    warn_of(answer, target, example.model.k)
    return float(answer.x), Measurement(answer.error, answer.error_stderr)


def for_target(kind: str, target: Any, setting: Setting) -> tuple[float, dict[str, Measurement]]:
    """Returns the λ that meets the target, and the error of that kind there, with the clean error if it came too."""
    target, linear = checks.scalar(kind, target), linear_form(kind, setting.classes, setting.label_noise)
    if linear is None:
        lam, error = _searched_noisy(kind, target, setting)
        return lam, {kind: error}
    classes, clean = linear.classes, _clean_target(kind, target, linear, setting)
    lam, own = _searched_clean(clean, linear, setting)
    known = {kind: linear.of(own)._replace(value=target) if own.value == clean else linear.of(own)}
    return lam, {CLEAN: own, **known} if classes is setting.classes else known


def bayes_error(lam: float, setting: Setting, known: Mapping[str, Measurement]) -> Measurement:
    """Returns the least error on the labels as delivered. The clean error is taken from `known` where it serves."""
    classes, noise = setting.classes, setting.label_noise
    linear = linear_form(BAYES, classes, noise)
    if linear is None and callable(noise):
        return _estimated(NoisyError(_noise_operand(setting, lam), None), classes, lam, setting)
    if linear is None:
        classes, cost = _as_cost(BAYES, classes, noise)
        return _estimated(cost, classes, lam, setting)
    if linear.classes is classes and CLEAN in known:
        return linear.of(known[CLEAN])
    return linear.of(_clean_error(linear.classes, lam, setting))
