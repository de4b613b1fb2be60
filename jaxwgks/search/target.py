"""Takes one target error from the grid to a checked edge length."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks import methods
from jaxwgks.sampling.intervals import is_resolved
from jaxwgks.sampling.method import Method
from jaxwgks.search import rare, refine
from jaxwgks.search.curve import Curve
from jaxwgks.search.descent import descend
from jaxwgks.search.scan import Bracket, Scan

# The search and the check each get a standard error of a fifth of the tolerance. The check's own two leave
# three for the gap between them, which holds 97% of the time; a miss is corrected and checked again.
_SHARE, _CHECKS = 5, 3
_LONG_PASS = 1e10  # in the units of a method's cost


class Answer(NamedTuple):
    lam: float
    lam_stderr: float
    error: float
    error_stderr: float
    converged: bool
    other_crossings: bool
    solver: str
    method: str
    trouble: str = ""


def _stderr(curve: Curve, target: float, tolerance: float) -> float:
    """Close to either end of the curve, a tolerance that reaches past the end would leave λ adrift."""
    return min(tolerance, target / 2, max(curve.top - target, tolerance) / 4) / _SHARE


def method_for(curve: Curve, target: float, tolerance: float, auto: bool) -> Method:
    """It refuses at once a count that could not finish."""
    if curve.method.reaches_rare and not auto:
        return curve.method
    curve.method, stderr = curve.plain, _stderr(curve, target, tolerance)
    if target < rare.COUNTABLE:
        counted = target / stderr / stderr
        others = [method for method in methods.supporting(curve.model) if method.reaches_rare]
        if auto and others and curve.cap >= 32 * others[0].replica:
            weighted = others[0].samples(target) * (target / stderr) ** 2 / 5 * curve.cost(others[0])
            if counted * curve.cost() > max(weighted, _LONG_PASS) or (
                counted > curve.cap and others[0].replica == 1
            ):
                return others[0]
        _check_cap(curve, target, counted / 4, ", or use method auto" if others and not auto else "")
    return curve.plain


def _check_cap(curve: Curve, target: float, needed: float, remedy: str = "") -> None:
    """With an eighth of the samples no check can pass. A short search goes on all the same, and warns."""
    if needed > 8 * curve.cap and curve.cap * curve.cost() > _LONG_PASS:
        raise ValueError(
            f"a search for an error of {target:g} by {curve.method.name} needs about {needed:.1g} samples a pass, "
            f"and its cap is {curve.cap:.2g}; raise max_samples{remedy}"
        )


def solve_target(
    scan: Scan, method: Method, target: float, tolerance: float, solver: str, optimizer: Any
) -> Answer:
    curve, stderr = scan.curve, _stderr(scan.curve, target, tolerance)
    curve.method, trouble = curve.plain, ""
    if method.reaches_rare:
        root, needed, bracketed, other_crossings = rare.approach(scan, method, target, stderr)
        _check_cap(curve, target, needed := max(needed, 2**12, 64 * method.replica))
        n, solver = curve.samples(needed), "multisection"
        if bracketed:
            root = rare.corrected(curve, root, target, n)
        else:
            trouble = f"{method.name} found no edge length with this error, which may be out of its reach"
    else:
        bracket = scan.first_crossing(target, 2 * stderr)
        # The variance is itself an estimate, and one sample's weight sets a floor under a standard error.
        _check_cap(curve, target, needed := max(2**12, 1.1 * bracket.variance / stderr**2, 2 / stderr))
        n, other_crossings = curve.samples(needed), bracket.other_crossings
        root, solver, trouble = _refine(curve, target, bracket, n, solver, optimizer)

    lam, slope, spread = root
    for attempt in range(_CHECKS):
        (error,), (error_stderr,) = curve.measure("check", [lam], n)
        assert curve.last is not None
        vouched = bool(is_resolved(error, curve.last.interval(0.05)[1]).all())
        converged = vouched and abs(error - target) + 2 * error_stderr <= min(tolerance, target / 2)
        hopeless = np.any(curve.last.hopeless) or (2 * error_stderr > tolerance and n == curve.cap)
        if converged or trouble or hopeless or attempt == _CHECKS - 1:
            break
        lam, spread = float(np.clip(lam + (target - error) / slope, lam / 1.1, lam * 1.1)), error_stderr
        n = curve.samples(n * max(2, min(1.2 * (error_stderr / stderr) ** 2, 64)))
    if trouble or not converged:
        spread = np.hypot(error - target, error_stderr)
    lam_stderr = spread / -slope
    if (curve.model.priors is not None or not curve.model.shared) and curve.top - target < 20 * stderr:
        lam_stderr = max(lam_stderr, lam / 2)  # such a curve starts flat, so its slope is no guide
    if not (converged or trouble):
        trouble = "try solver multisection" if solver == "gradient" else "try another seed"
        if n == curve.cap:
            trouble = f"raise max_samples to about {max(needed, n * (error_stderr / stderr) ** 2, 2 * n):.1g}"
        elif not vouched:
            trouble = f"{method.name} cannot vouch for that error"
    return Answer(
        lam, lam_stderr, error, error_stderr, converged, other_crossings, solver, method.name, trouble
    )


def _refine(
    curve: Curve, target: float, bracket: Bracket, n: int, solver: str, optimizer: Any
) -> tuple[refine.Root, str, str]:
    """The root, the solver that found it, and what is wrong with it, if anything is known to be."""
    # The one-class methods serve any number of λ for the price of one, and a gradient scores every class.
    one_class = curve.method.name in ("extreme", "orthant")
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
