"""The edge length for any classes, with a check on fresh samples."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import methods
from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats, chance_margins
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning, frozen
from jaxwgks.engine.checkpoint import Checkpoint
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, as_models, one_for_each_k
from jaxwgks.search.curve import Curve, Passes, Step
from jaxwgks.search.descent import check_optimizer
from jaxwgks.search.scan import Scan
from jaxwgks.search.solution import Solution
from jaxwgks.search.target import Answer, method_for, solve_target

SOLVERS = ("auto", "gradient", "multisection")
POINTS_AN_OCTAVE = 16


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
        solver: `multisection` finds the first crossing on a grid of 16 points to each doubling of λ. `auto`
            refines that one by gradient where the gradient proves right, and takes an exact answer where there
            is one. `gradient` descends with optax from a grid of one point to each doubling, and may find a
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
    checks.choice("solver", solver, SOLVERS)
    check_optimizer(optimizer)
    if solver == "multisection" and optimizer is not None:
        raise ValueError("multisection takes no optimizer; use solver 'gradient' or 'auto'")
    tolerance = None if error_tol is None else checks.positive("error_tol", error_tol)
    cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
    seed, k = seeds.as_integer(seed), checks.classes(k)
    targets, ks = checks.error_cells(error, k, checks.priors(priors, k))
    if not ks.size:
        raise ValueError("there is no target; give at least one error and one k")

    answers: dict[tuple[Any, Any], Answer] = {}
    history: list[Step] = []
    with progress_bar(None, "search", progress) as bar:
        models = one_for_each_k(as_models(k, density, centers, priors), k)
        chosen, descends = methods.named(method, models[-1]), solver == "gradient" or optimizer is not None
        if descends:
            models[-1].check_size()
            if chosen.reaches_rare:
                raise ValueError(f"the descent cannot use method {method}; leave out solver and optimizer")
        _check_targets(models[0], targets, tolerance)
        options = {
            "solver": solver,
            "error_tol": tolerance,
            "max_samples": cap,
            "optimizer": optimizer is not None,
        }
        saved = None
        if checkpoint is not None:
            saved = Checkpoint(
                checkpoint, "search", seed, method, ks, targets, models[-1], options | {"method": method}
            )
        passes = Passes(seed, saved, bar.update)
        for model in models:
            wanted = np.unique(targets[ks == model.k])[::-1]
            if model.is_exact and (solver, method, optimizer) == ("auto", "auto", None):
                found = _exact(model, wanted, history)
            else:
                curve = Curve(model, chosen, cap, passes)
                found = _searched(
                    curve, wanted, tolerance, solver, optimizer, method == "auto" and not descends
                )
                history += curve.history
            answers |= {
                (target, model.k): answer for target, answer in zip(wanted.tolist(), found, strict=True)
            }
        if saved:
            saved.save()

    _warn(answers)
    cells = [answers[cell] for cell in zip(targets.flat, ks.flat, strict=True)]
    fields = [
        frozen(np.array([cell[i] for cell in cells], kind).reshape(ks.shape))
        for i, kind in enumerate([float] * 4 + [bool] * 2)
    ]
    solvers, used = ("+".join(sorted({cell[i] for cell in cells} - {""})) for i in (6, 7))  # type: ignore[type-var,arg-type]
    details = solvers or "none", used or chosen.name, runtime.device_name(shared=True), tuple(history)
    solution = Solution(*fields, frozen(targets.copy()), *details)  # type: ignore[call-arg]
    by_k = {model.k: model for model in models}
    vars(solution)["_search"] = (
        [by_k[int(count)] for count in ks.flat],
        seed,
        isinstance(density, list | tuple),
    )
    return solution


def _at(target: Any, top: float) -> Any:
    return target >= chance_margins(top, float(np.finfo(float).eps))[0]


def _check_targets(model: ClassModel, targets: Floats, tolerance: float | None) -> None:
    rule = f"in ({model.floor:.6g}, {model.chance:.6g}], the reachable range when classes share a centre"
    checks.require("error", targets, (targets > model.floor * (1 + 1e-9)) | _at(targets, model.chance), rule)
    if not model.shared and model.centers is not None and not np.ptp(model.centers, axis=(0, 1)).any():
        raise ValueError(
            "the centres all coincide, so no edge length changes the error; estimate_error gives it"
        )
    if tolerance and tolerance >= targets.min():
        warnings.warn(
            f"error_tol = {tolerance:g} is as wide as the target {targets.min():g}, and is absolute; the search "
            "holds the error to half of the target instead. Leave it out for a twentieth",
            AccuracyWarning,
            stacklevel=3,
        )


def _refuse_above(target: float, top: float, stderr: float = 0) -> None:
    shown = f"{top:.6g}" if not stderr else f"{top:.4g} ± {stderr:.1g}"
    raise ValueError(
        f"error must lie in (0, {shown}]: the densities differ, so that is their error at lam = 0; got {target:g}"
    )


def _exact(model: ClassModel, targets: Floats, history: list[Step]) -> list[Answer]:
    if not model.shared and targets[0] > (top := float(model.exact_error(0.0, model.k))) * (1 + 1e-12):
        _refuse_above(targets[0], top)
    lams = model.exact_edge_length(targets, model.k)
    found = list(zip(lams.tolist(), model.exact_error(lams, model.k).tolist(), strict=True))
    history += [Step("check", model.k, lam, error, 0.0, 0) for lam, error in found]
    return [Answer(lam, 0, error, 0, True, False, "exact", "exact") for lam, error in found]


def _measure_top(curve: Curve, target: float, tolerance: float) -> float:
    """Sets the error at λ = 0, sharply enough to tell on which side the target is. Gives its standard error."""
    n, method, curve.method = 2**14, curve.method, curve.plain
    while True:
        (top,), (stderr,) = curve.measure("grid", [0.0], n := curve.samples(n))
        if abs(top - target) > 5 * stderr or stderr < max(tolerance / 5, 1e-6) or n == curve.cap:
            break
        n *= 4
    if target > top + 3 * stderr:
        _refuse_above(target, top, stderr)
    curve.top, curve.method = float(max(top, stderr)), method
    return float(stderr)


def _searched(
    curve: Curve, targets: Floats, tolerance: float | None, solver: str, optimizer: Any, auto: bool
) -> list[Answer]:
    """The targets fall, and share one grid."""
    tolerances = [tolerance or min(1e-3, target / 20) for target in targets.tolist()]
    stderr = 0.0 if curve.model.shared else _measure_top(curve, targets[0], tolerances[0])
    chosen = [method_for(curve, *pair, auto) for pair in zip(targets.tolist(), tolerances, strict=True)]
    answers, scan = [], None
    for target, wanted, method in zip(targets.tolist(), tolerances, chosen, strict=True):
        if _at(target, curve.top):
            converged = abs(target - curve.top) + 2 * stderr <= max(wanted, 1e-15)
            answers.append(Answer(0, 0, curve.top, stderr, converged, False, "", "", "raise max_samples"))
            continue
        curve.method = curve.plain
        scan = scan or Scan(curve, 1 if solver == "gradient" else POINTS_AN_OCTAVE)
        answers.append(solve_target(scan, method, target, wanted, solver, optimizer))
    return answers


def _warn(answers: dict[tuple[float, int], Answer]) -> None:
    for (target, k), answer in answers.items():
        where = f"for an error of {target:g} at k = {k}"
        if not answer.converged:
            found = f"lam = {answer.lam:.6g} gives {answer.error:.6g} ± {answer.error_stderr:.2g}"
            warnings.warn(
                f"the search {where} did not converge: {found}; {answer.trouble}", AccuracyWarning, 3
            )
        if answer.other_crossings:
            message = f"the curve is not monotone: {where} there are more edge lengths than {answer.lam:.6g}"
            warnings.warn(message, AccuracyWarning, 3)
