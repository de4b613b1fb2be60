"""The edge length for any density, with a check on fresh samples."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import chance_margins
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning, brief, frozen
from jaxwgks.estimation.density_samplers import density_method
from jaxwgks.estimation.search import refine
from jaxwgks.estimation.search.curve import Curve, Step
from jaxwgks.estimation.search.descent import check_optimizer, descend
from jaxwgks.estimation.search.scan import Bracket, Scan
from jaxwgks.estimation.setting import Centers, check_size, classes_for, error_floor

SOLVERS = ("auto", "gradient", "multisection")
POINTS_AN_OCTAVE = 16
# The search and the check each get a standard error of a fifth of the tolerance. The check's own two leave
# three for the gap between them, which holds 97% of the time; a miss is corrected and checked again.
_SHARE, _CHECKS = 5, 3


@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """The result of a search. The first seven fields have the targets' shape, or are scalars."""

    lam: Any
    lam_stderr: Any
    error: Any  # at lam, unsmoothed, from samples that the search did not see
    error_stderr: Any
    converged: Any  # |error - target| + 2·error_stderr ≤ error_tol
    other_crossings: Any  # whether the grid saw the error rise above the target again
    target: Any
    solver: str  # gradient, multisection, or gradient+multisection where targets differed
    method: str
    device: str
    history: tuple[Step, ...]

    def __repr__(self) -> str:
        return (
            f"Solution(lam={brief(self.lam)}, lam_stderr={brief(self.lam_stderr, 2)}, error={brief(self.error)}, "
            f"solver={self.solver!r}, converged={bool(np.all(self.converged))})"
        )


class _Answer(NamedTuple):
    lam: float
    lam_stderr: float
    error: float
    error_stderr: float
    converged: bool
    other_crossings: bool
    solver: str
    trouble: str = ""


def solve_edge_length(
    error: ArrayLike,
    k: ArrayLike,
    *,
    density: Any,
    solver: str = "auto",
    method: str = "auto",
    error_tol: float | None = None,
    optimizer: Any = None,
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    centers: Centers = None,
    priors: ArrayLike | None = None,
    progress: bool | None = None,
) -> Solution:
    """Finds the edge length at which `density` has the Bayes error `error`, which broadcasts against `k`.

    Args:
        solver: `multisection` finds the first crossing on a grid of 16 points to each doubling of λ. `auto`
            refines that one by gradient where the gradient proves right. `gradient` descends with optax
            from a grid of one point to each doubling, and may find a later crossing.
        error_tol: the absolute tolerance on the error; by default min(1e-3, error / 20).
        optimizer: an optax optimiser for the descent, which acts on log λ.
        max_samples: the most samples in one pass; by default about ten minutes' work for one CPU core.
        method, seed, centers, priors, progress: as in `estimate_error`.

    A target that fails its check gives an `AccuracyWarning`, and so does a second crossing.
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
    settings = classes_for(k, density, centers, priors)
    method = density_method(method, settings[-1])
    if solver == "gradient" or optimizer is not None:
        check_size(settings[-1].k)
    floor, chance = error_floor(settings[0]), checks.chance(settings[0].k, settings[0].priors)
    rule = f"in ({floor:.6g}, {chance:.6g}], the reachable range when classes share a centre"
    checks.require("error", targets, (targets > floor * (1 + 1e-9)) | _at_chance(targets, chance), rule)

    answers: dict[tuple[Any, Any], _Answer] = {}
    history = []
    with progress_bar(None, "search", progress) as bar:
        for classes in settings:
            curve, scan = Curve(classes, method, seed, cap, bar.update), None
            for target in np.unique(targets[ks == classes.k])[::-1].tolist():
                if _at_chance(target, curve.chance):
                    answers[target, classes.k] = _Answer(0, 0, curve.chance, 0, True, False, "")
                    continue
                scan = scan or Scan(curve, 1 if solver == "gradient" else POINTS_AN_OCTAVE)
                wanted = tolerance or min(1e-3, target / 20)
                answers[target, classes.k] = _solve(scan, target, wanted, solver, optimizer)
            history += curve.history

    _warn(answers)
    cells = [answers[cell] for cell in zip(targets.flat, ks.flat, strict=True)]
    fields = {
        name: frozen(np.array([getattr(cell, name) for cell in cells], kind).reshape(ks.shape))
        for name, kind in zip(_Answer._fields, [float] * 4 + [bool] * 2, strict=False)
    }
    used = "+".join(sorted({cell.solver for cell in cells} - {""})) or "none"
    details = {"method": method, "device": runtime.device_name(shared=True), "history": tuple(history)}
    return Solution(**fields, target=frozen(targets.copy()), solver=used, **details)  # type: ignore[arg-type]


def _at_chance(target: Any, chance: float) -> Any:
    return target >= chance_margins(chance, float(np.finfo(float).eps))[0]


def _solve(scan: Scan, target: float, tolerance: float, solver: str, optimizer: Any) -> _Answer:
    curve = scan.curve
    # Close to either end of the curve, a tolerance that reaches past the end would leave λ adrift.
    stderr = min(tolerance, target / 2, max(curve.chance - target, tolerance) / 4) / _SHARE
    bracket = scan.first_crossing(target, 2 * stderr)
    # The variance is itself an estimate, and one sample's weight sets a floor under a standard error.
    n = curve.samples(max(2**12, 1.1 * bracket.variance / stderr**2, 2 / stderr))
    root, solver, trouble = _refine(curve, target, bracket, n, solver, optimizer)
    lam, slope, spread = root
    for attempt in range(_CHECKS):
        (error,), (error_stderr,) = curve.measure("check", [lam], n)
        converged = abs(error - target) + 2 * error_stderr <= tolerance
        if (
            converged
            or trouble
            or attempt == _CHECKS - 1
            or (2 * error_stderr > tolerance and n == curve.cap)
        ):
            break
        lam, spread = float(np.clip(lam + (target - error) / slope, lam / 1.1, lam * 1.1)), error_stderr
        n = curve.samples(n * max(2, 1.2 * (error_stderr / stderr) ** 2))
    if trouble or not converged:
        spread = np.hypot(error - target, error_stderr)
    lam_stderr = spread / -slope
    if curve.classes.priors is not None and curve.chance - target < 20 * stderr:
        lam_stderr = max(lam_stderr, lam / 2)  # unequal priors start the curve flat, so its slope is no guide
    if not (converged or trouble):
        trouble = "raise max_samples or error_tol" if n == curve.cap else "try solver multisection"
    return _Answer(lam, lam_stderr, error, error_stderr, converged, bracket.other_crossings, solver, trouble)


def _refine(
    curve: Curve, target: float, bracket: Bracket, n: int, solver: str, optimizer: Any
) -> tuple[refine.Root, str, str]:
    """The root, the solver that found it, and what is wrong with it, if anything is known to be."""
    # The one-class methods serve any number of λ for the price of one, and a gradient scores every class.
    one_class = curve.method in ("extreme", "orthant")
    if solver == "multisection" or (solver == "auto" and one_class and optimizer is None):
        return refine.multisection(curve, target, bracket, n), "multisection", ""

    lam, pilot = bracket.guess, refine.pilot_samples(curve, target)
    secant, secant_stderr = refine.secant_slope(curve, target, lam)
    if solver == "gradient" or optimizer is not None:
        lam = descend(curve, target, lam, min(secant / target, -0.1), optimizer)
        if solver == "auto":
            lam = float(np.clip(lam, bracket.low or bracket.guess, bracket.high))
        elif not bracket.low <= lam <= bracket.high:
            bracket = bracket._replace(low=lam / 2, high=lam * 2)
        secant, secant_stderr = refine.secant_slope(curve, target, lam)
    pathwise, pathwise_stderr = curve.pathwise_slope(lam, pilot)
    # A jump in the density leaves out part of the pathwise slope, so it must match the secant's, and be sharp.
    noise = min(3 * np.hypot(secant_stderr, pathwise_stderr), -0.25 * secant)
    if pathwise < -5 * pathwise_stderr and abs(pathwise - secant) <= noise - 0.05 * secant:
        return refine.newton(curve, target, bracket, lam, n), "gradient", ""
    if solver == "auto":
        return refine.multisection(curve, target, bracket, n), "multisection", ""
    trouble = "the gradient disagrees with the curve's slope, as at a jump in the density; use solver auto"
    return refine.Root(lam, min(secant, -secant_stderr) / lam, 0.0), "gradient", trouble


def _warn(answers: dict[tuple[float, int], _Answer]) -> None:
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
