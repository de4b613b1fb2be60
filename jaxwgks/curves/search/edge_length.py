"""The edge length for any classes: exact, by quadrature, or by Monte Carlo with a check on fresh samples."""

import warnings
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning, frozen
from jaxwgks.curves.calls import not_monotone, quadratures
from jaxwgks.curves.inverse import roots_of_cells
from jaxwgks.curves.search.check import Answer, target_for
from jaxwgks.curves.search.curve import Step
from jaxwgks.curves.search.gradient import Searched
from jaxwgks.curves.search.passes import Passes
from jaxwgks.curves.search.solution import Solution
from jaxwgks.curves.search.target import AboveTop, edge_length_curve, is_at, solve_targets, with_top
from jaxwgks.curves.solvers import SOLVERS
from jaxwgks.curves.solvers.descent import check_optimizer
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, as_model, check_setting
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint
from jaxwgks.montecarlo.engine.choice import choose_method
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.quadrature.errors import Quadrature

_QUADRATURE_RTOL = 1e-3  # costs no more than any wider one


def solve_edge_length(
    error: ArrayLike,
    k: ArrayLike,
    *,
    density: Any = None,
    solver: str = "auto",
    method: str = "auto",
    error_tol: float | None = None,
    optimizer: Any = None,
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    centers: Centers = None,
    priors: ArrayLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Solution:
    """Finds the edge length at which the classes have a given Bayes error.

    Args:
        error: the target, from 0 up to the error at λ = 0.
        k: the number of classes, which broadcasts against `error`.
        solver: `auto` draws no samples where `edge_length` serves the classes and no method is named.
            `multisection` finds the first crossing on a grid of 16 points to each doubling of λ, and `auto`
            refines that one by gradient where the gradient proves right.
            `gradient` descends with optax from a grid of one point to each doubling, and may find a
            later crossing; it does not reach rare errors.
        error_tol: the absolute tolerance on the error; by default min(1e-3, error / 20).
        optimizer: an optax optimiser for the descent, which acts on log λ.
        max_samples: the most samples in one pass; by default about ten minutes' work for one CPU core, times
            the devices or GPU multiprocessors. A long search that would need far more is refused.
        checkpoint: a file in which the search saves itself every few seconds. The same call continues from it.
        density, centers, priors, method, seed, progress: as in `estimate_error`.

    Returns:
        The solution. A target that fails its check gives an `AccuracyWarning`, and so does a second crossing.
    """
    checks.choice("solver", solver, ["auto", *SOLVERS])
    checks.choice("method", method, ["auto", *METHODS])
    check_optimizer(optimizer)
    if optimizer is not None and solver not in ("auto", "gradient"):
        raise ValueError(f"{solver} takes no optimizer; use solver 'gradient' or 'auto'")
    if (solver == "gradient" or optimizer is not None) and method != "auto" and METHODS[method].reaches_rare:
        raise ValueError(f"the descent cannot use method {method}; leave out solver and optimizer")
    tolerance = None if error_tol is None else checks.positive("error_tol", error_tol)
    cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
    seed, given = seeds.as_integer(seed), checks.classes(k)
    check_setting(given, density, centers, priors)
    targets, ks = checks.error_cells(error, given, checks.priors(priors, given))
    if not ks.size:
        raise ValueError("there is no target; give at least one error and one k")
    warn_of_wide_tolerance(tolerance, targets.min())

    model_for = cache(partial(as_model, density=density, centers=centers, priors=priors))
    answers: dict[tuple[float, float], Answer] = {}
    history: list[Step] = []
    with progress_bar(None, "search", progress) as bar:
        saved = None
        if checkpoint is not None:
            options: dict[str, Any] = {
                "solver": solver,
                "error_tol": tolerance,
                "max_samples": cap,
                "method": method,
            }
            options["optimizer"] = optimizer is not None
            saved = Checkpoint(
                checkpoint, "search", seed, method, ks, targets, model_for(int(ks.max())), options
            )
        unsampled = (solver, method, optimizer) == ("auto", "auto", None)
        for quadrature, cells in quadratures(given, ks, density, centers, priors) if unsampled else ():
            answers |= by_quadrature(quadrature, targets[cells], ks[cells], tolerance, history)
        passes = Passes(seed, saved, bar.update)
        for count in np.unique(ks).tolist():
            left = [
                target
                for target in np.unique(targets[ks == count])[::-1].tolist()
                if (target, count) not in answers
            ]
            if left:
                found = by_model(
                    model_for(int(count)), left, tolerance, passes, history, method, solver, optimizer, cap
                )
                answers |= {(target, count): answer for target, answer in zip(left, found, strict=True)}
        if saved:
            saved.save()

    for (target, count), answer in answers.items():
        warn_of(answer, target, count)
    cells = [answers[cell] for cell in zip(targets.flat, ks.flat, strict=True)]

    def field(name: str, kind: type = float) -> Any:
        return frozen(np.array([getattr(cell, name) for cell in cells], kind).reshape(ks.shape))

    def names(name: str) -> str:
        return "+".join(sorted({getattr(cell, name) for cell in cells} - {""})) or "none"

    points: Any = centers
    return Solution(
        lam=field("x"),
        lam_stderr=field("x_stderr"),
        error=field("error"),
        error_stderr=field("error_stderr"),
        converged=field("converged", bool),
        other_crossings=field("other_crossings", bool),
        target=frozen(targets.copy()),
        solver=names("solver"),
        method=names("method"),
        device=runtime.device_name(shared=any(step.n_samples for step in history)),
        history=tuple(history),
        _searched=Searched(
            model_for,
            ks,
            seed,
            isinstance(density, list | tuple),
            np.shape(points),
            np.iscomplexobj(points),
        ),
    )


def warn_of_wide_tolerance(tolerance: float | None, target: float) -> None:
    if tolerance and tolerance >= target:
        warnings.warn(
            f"error_tol = {tolerance:g} is as wide as the target {target:g}, and is absolute; the search "
            "holds the error to half of the target instead. Leave it out for a twentieth",
            AccuracyWarning,
            stacklevel=3,
        )


def warn_of(answer: Answer, target: float, k: float, name: str = "lam") -> None:
    if not answer.converged:
        found = f"{name} = {answer.x:.6g} gives {answer.error:.6g} ± {answer.error_stderr:.2g}"
        message = f"the search for an error of {target:g} at k = {k:.0f} did not converge: {found}; {answer.trouble}"
        warnings.warn(message, AccuracyWarning, 3)
    if answer.other_crossings:
        warnings.warn(not_monotone(target, k, answer.x), AccuracyWarning, 3)


def by_quadrature(
    quadrature: Quadrature | None, targets: Floats, k: Floats, tolerance: float | None, history: list[Step]
) -> dict[tuple[float, float], Answer]:
    """Returns the answers that meet their tolerance without sampling, by target and k."""
    if quadrature is None or not (reached := targets >= quadrature.rarest).any():
        return {}
    targets, k = targets[reached], k[reached]
    tolerances = np.array([target_for(target, tolerance, 1).tolerance for target in targets.tolist()])
    roots = roots_of_cells(quadrature, targets, k, min(_QUADRATURE_RTOL, (tolerances / targets).min() / 2))
    name, answers = "exact" if quadrature.is_white else "quadrature", {}
    for target, count, most, lam, spread, slope, others in zip(
        targets.tolist(), k.tolist(), tolerances, *roots, strict=True
    ):
        if 2 * spread <= most:
            history.append(Step("check", int(count), float(lam), target, float(spread), 0))
            answers[target, count] = Answer(lam, spread / -slope, target, spread, True, others, name, name)
    return answers


def by_model(
    model: ClassModel,
    targets: list[float],
    tolerance: float | None,
    passes: Passes,
    history: list[Step],
    method: str = "auto",
    solver: str = "auto",
    optimizer: Any = None,
    cap: int | None = None,
) -> list[Answer]:
    """Solves for falling targets: by the model's own formula if it has one, and else by Monte Carlo."""
    _check_targets(model, np.array(targets))
    if solver == "gradient" or optimizer is not None:
        model.check_size()
    try:
        if model.is_exact and (solver, method, optimizer) == ("auto", "auto", None):
            return _exact(model, np.array(targets), history)
        curve, stderr = edge_length_curve(model, method, cap, passes), 0.0
        if method != "auto":  # refuses one that cannot serve, before any other draws
            choose_method(method, curve.example, Goal(2, None, None), 0)
        if not model.shared:
            curve, stderr = with_top(curve, targets[0], tolerance)
    except AboveTop as above:
        raise ValueError(
            f"error must lie in (0, {above}]: the densities differ, so that is their error at lam = 0; "
            f"got {targets[0]:g}"
        ) from None
    answers = solve_targets(curve, targets, tolerance, stderr, solver, optimizer)
    history += curve.history
    return answers


def _check_targets(model: ClassModel, targets: Floats) -> None:
    rule = f"in ({model.floor:.6g}, {model.chance:.6g}], the reachable range when classes share a centre"
    checks.require(
        "error", targets, (targets > model.floor * (1 + 1e-9)) | is_at(targets, model.chance), rule
    )
    if not model.shared and model.centers is not None and not np.ptp(model.centers, axis=(0, 1)).any():
        raise ValueError(
            "the centres all coincide, so no edge length changes the error; estimate_error gives it, and "
            "solve_parameter searches any other parameter"
        )


def _exact(model: ClassModel, targets: Floats, history: list[Step]) -> list[Answer]:
    if not model.shared and targets[0] > (top := float(model.exact_error(0.0, model.k))) * (1 + 1e-12):
        raise AboveTop(top, 0)
    lams = model.exact_edge_length(targets, model.k)
    found = list(zip(lams.tolist(), model.exact_error(lams, model.k).tolist(), strict=True))
    history += [Step("check", model.k, lam, error, 0.0, 0) for lam, error in found]
    return [Answer(lam, 0, error, 0, True, False, "exact", "exact") for lam, error in found]
