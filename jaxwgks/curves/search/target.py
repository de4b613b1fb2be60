"""Takes target errors from a curve against λ to checked edge lengths, by Monte Carlo."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks.base.checks import is_at
from jaxwgks.base.results import statuses
from jaxwgks.curves.answers import AboveTop, Answer, Step
from jaxwgks.curves.search.check import SHARE, checked, target_for
from jaxwgks.curves.search.passes import Passes
from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.search.scan import Scan
from jaxwgks.curves.solvers import SOLVERS
from jaxwgks.curves.solvers.descent import Descent
from jaxwgks.curves.solvers.multisection import Multisection, further
from jaxwgks.curves.solvers.newton import Newton
from jaxwgks.curves.solvers.solver import Bracket, Root, Solver, Target, find_root, needed_samples
from jaxwgks.models import ClassModel
from jaxwgks.montecarlo.engine.choice import candidates, choose_method
from jaxwgks.montecarlo.engine.stopping import Goal
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.methods.annealing.levels import survey
from jaxwgks.montecarlo.sampling.method import Request
from jaxwgks.special.roots import POINTS_AN_OCTAVE

COUNTABLE = 1e-3  # the grid is followed down to here; each decade below would cost it ten times as much
_LONG_PASS = 1e10  # nanoseconds on one core; a shorter search is tried even if it cannot converge
_RARE_POINTS = POINTS_AN_OCTAVE + 1


def edge_length_curve(
    model: ClassModel, method: str, max_samples: int | None, passes: Passes
) -> SampledCurve:
    """Returns the Bayes error of a model against λ."""
    return SampledCurve(
        lambda lam: [Request.at(model, lam)], Request.at(model, 1), method, max_samples, passes, model.chance
    )


def tuned(curve: SampledCurve, error: float, stderr: float) -> SampledCurve:
    """Returns the curve with the method that suits this error and standard error."""
    return replace(curve, error=error, precision=stderr / error, common=False)


def for_common_errors(curve: SampledCurve) -> SampledCurve:
    """Returns the curve with a method that counts, even if the caller named one for rare errors."""
    rare = curve.method != "auto" and METHODS[curve.method].reaches_rare
    return replace(curve, method="auto" if rare else curve.method, error=0.5, precision=0.1, common=True)


def with_top(curve: SampledCurve, target: float, tolerance: float | None) -> tuple[SampledCurve, float]:
    """Measures the error at λ = 0, sharply enough to tell on which side the target is.

    Returns:
        The curve with that `top`, and its standard error.
    """
    plain, n = for_common_errors(curve), 2**14
    enough = max(target_for(target, tolerance, 1).tolerance / SHARE, 1e-6)
    while True:
        (top,), (stderr,), *_ = plain.measure("grid", [0.0], n := plain.samples(n))
        if abs(top - target) > 5 * stderr or stderr < enough or n == plain.cap:
            break
        n *= 4
    if target > top + 3 * stderr:
        raise AboveTop(target, top, stderr)
    return replace(curve, top=float(max(top, stderr))), float(stderr)


def check_cap(curve: SampledCurve, target: Target, needed: float) -> None:
    """With an eighth of the samples no check can pass. A short search goes on all the same, and warns."""
    if needed > 8 * curve.cap and curve.cap * curve.cost > _LONG_PASS:
        other = curve.method != "auto" and target.error < COUNTABLE and candidates(curve.example, rare=True)
        raise ValueError(
            f"a search for an error of {target.error:g} by {curve.chosen.name} needs about {needed:.1g} samples a "
            f"pass, and its cap is {curve.cap:.2g}; raise max_samples{', or use method auto' * bool(other)}"
        )


def search(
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
    """Solves for the edge lengths of falling targets, and adds each measurement to `history`."""
    model.check_targets(np.array(targets))
    if solver == "gradient" or optimizer is not None:
        model.check_size()
    curve, stderr = edge_length_curve(model, method, cap, passes), 0.0
    if method != "auto":  # A method that cannot serve is refused before anything is drawn.
        choose_method(method, curve.example, Goal(2, None, None), 0)
    if not model.shared:
        curve, stderr = with_top(curve, targets[0], tolerance)
    answers = solve_targets(curve, targets, tolerance, stderr, solver, optimizer)
    history += curve.history
    return answers


def solve_targets(
    curve: SampledCurve,
    errors: list[float],
    tolerance: float | None,
    top_stderr: float = 0.0,
    solver: str = "auto",
    optimizer: Any = None,
    **grid: int,
) -> list[Answer]:
    """Solves for falling target errors, which share one grid. `grid` holds options of `Scan`."""
    targets = [target_for(error, tolerance, curve.top) for error in errors]
    descends = solver == "gradient" or optimizer is not None
    curves = [
        replace(tuned(curve, target.error, target.stderr), common=descends or target.error >= COUNTABLE)
        for target in targets
    ]
    for each, target in zip(curves, targets, strict=True):
        if target.error < COUNTABLE:  # so that a hopeless search is refused before it draws
            check_cap(each, target, each.samples_for(target.error, target.stderr / target.error) / 4)
    answers, scan = [], None
    for each, target in zip(curves, targets, strict=True):
        if is_at(target.error, curve.top):
            converged = abs(target.error - curve.top) + 2 * top_stderr <= max(target.tolerance, 1e-15)
            answers.append(
                Answer(0, 0, curve.top, top_stderr, statuses(converged)[()], remedy="raise max_samples")
            )
            continue
        options = {"per_octave": 1 if solver == "gradient" else POINTS_AN_OCTAVE} | grid
        scan = scan or Scan(for_common_errors(curve), **options)
        answers.append(_solve_target(scan, each, target, solver, optimizer))
    return answers


def _solve_target(scan: Scan, curve: SampledCurve, target: Target, solver: str, optimizer: Any) -> Answer:
    if curve.chosen.reaches_rare:
        (root, others), solver = _rare_root(scan, curve, target), "multisection"
        check_cap(curve, target, needed_samples(root, target))
    else:
        bracket, variance, others = scan.first_crossing(target.error, 2 * target.stderr)
        check_cap(curve, target, variance / target.stderr**2)
        root, solver = _common_root(curve, target, bracket, solver, optimizer)
    answer = checked(curve, target, root)._replace(other_crossings=others, solver=solver)
    model = curve.example.model
    if (model.priors is not None or not model.shared) and curve.top - target.error < 20 * target.stderr:
        # Such a curve is flat near λ = 0, so its slope understates the uncertainty of λ. That is widened to reach the
        # first grid point whose error is clearly below the target.
        fallen = scan.lams[scan.errors + 3 * scan.stderrs < target.error - 2 * target.stderr]
        answer = answer._replace(
            x_stderr=max(answer.x_stderr, answer.x / 2, (fallen[:1].sum() - answer.x) / 2)
        )
    return answer


def _rare_root(scan: Scan, curve: SampledCurve, target: Target) -> tuple[Root, bool]:
    """Follows the curve on from the end of the grid. Returns the root, and whether the error rises again."""
    start = min(max(COUNTABLE, 3 * target.error), (target.error + curve.top) / 2)
    bracket, _, others = scan.first_crossing(start, start / 10)
    # If the curve may rise again, a pass at most doubles λ, so that it is scanned as densely as the grid was.
    stretch = 1e6 if survey(curve.example.model)[1] else 2.0
    earlier = scan.lams[
        (scan.errors > min(10 * start, (start + curve.top) / 2)) & (scan.lams < bracket.guess)
    ]
    high = 2 * bracket.high
    if earlier.size:
        high = further(
            np.array([earlier[-1], bracket.guess]), np.array([10 * start, start]), target.error, stretch
        )
    seen = len(curve.history)
    root = find_root(Multisection(_RARE_POINTS, stretch), curve, target, bracket._replace(high=high))
    rises = any(step.lam > root.x and step.error > 3 * target.error for step in curve.history[seen:])
    return root, others or (rises and not root.trouble)


def _common_root(
    curve: SampledCurve, target: Target, bracket: Bracket, name: str, optimizer: Any
) -> tuple[Root, str]:
    """Returns the root, and the name of the solver that found it."""
    if name == "auto":
        name = "multisection" if optimizer is None else "gradient"
    chain: tuple[Solver, ...] = SOLVERS[name] if optimizer is None else (Descent(optimizer), Newton())
    start = bracket
    for solver in chain:
        root = find_root(solver, curve, target, start)
        start = Bracket(min(bracket.low, root.x / 2), max(bracket.high, 2 * root.x), root.x)
    return root, name
