"""The value of any parameter that gives a target error."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.results import Status, measured
from jaxwgks.curves.answers import Answer, Step, warn_of, warn_of_wide_tolerance
from jaxwgks.curves.curve import RTOL, Curve
from jaxwgks.curves.search.check import checked, target_for
from jaxwgks.curves.search.passes import opened_passes
from jaxwgks.curves.search.sampled import SampledCurve
from jaxwgks.curves.search.target import check_cap, tuned
from jaxwgks.curves.solvers.false_position import FalsePosition
from jaxwgks.curves.solvers.multisection import Multisection
from jaxwgks.curves.solvers.solver import Bracket, Root, Target, find_root, needed_samples, pilot_samples
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import as_model
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint, model_mark, statistic_mark
from jaxwgks.montecarlo.engine.estimate import error_or_cost
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.method import Request
from jaxwgks.special.roots import first_crossing

_KEYS = ("lam", "density", "centers", "priors")
_WIDE = 10  # a bracket whose ends differ by more than this factor is searched on a log scale
_DEEPEST = 1e-12  # of the target; an error below that says little of where the target is
_POINTS = 3  # of a pass, since each value has classes of its own and shares no work


@dataclass(frozen=True, repr=False, eq=False)
class ParameterSolution:
    """The result of `solve_parameter`.

    Attributes:
        parameter, parameter_stderr: the value that gives the target, and its standard error.
        error, error_stderr: at `parameter`, from samples that the search did not see.
        converged: whether |error - target| + 2·error_stderr is within `error_tol`.
        status: `converged`, or else `imprecise`, `unresolved` or `untrusted`.
        target: the error asked for.
        method, device: of the samples; the method is `exact` or `quadrature` if there were none.
        history: every measurement, as in `Solution`, with the parameter in the field `lam`.
    """

    parameter: float
    parameter_stderr: float
    error: float
    error_stderr: float
    converged: bool
    target: float
    method: str
    device: str
    history: tuple[Step, ...]
    status: Status

    def __repr__(self) -> str:
        return (
            f"ParameterSolution(parameter={measured(self.parameter, self.parameter_stderr)}, parameter_stderr="
            f"{self.parameter_stderr:.2g}, error={measured(self.error, self.error_stderr)}, converged={self.converged})"
        )


class _NeedsSampling(Exception):
    """Some value in the bracket has no error without sampling."""


def solve_parameter(
    error: float,
    k: int,
    setting: Callable[[float], Mapping[str, Any]],
    bracket: ArrayLike,
    *,
    error_tol: float | None = None,
    cost: ArrayLike | None = None,
    method: str = "auto",
    points: str = "sobol",
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> ParameterSolution:
    """Finds the value of any one parameter at which the classes have a given Bayes error.

    Args:
        error: the target, which may be rare.
        k: the number of classes.
        setting: a function from the parameter to a dict of `lam`, `density`, `centers` and `priors`, as in
            `estimate_error`. Any may be left out, and `lam` is then 1.
        bracket: two values, with the error above the target at one and below it at the other. If it crosses
            the target several times between them, any of those crossings may be found.
        cost: as in `estimate_error`; the target is then a least expected cost.
        error_tol, method, points, max_samples, seed, checkpoint, progress: as in `solve_edge_length`.

    Returns:
        The solution. One that fails its check also gives an `AccuracyWarning`.

    >>> from jaxwgks.densities import laplace
    >>> found = solve_parameter(0.1, 2, lambda b: {"lam": 4, "density": laplace(b)}, (0.1, 10))
    >>> print(f"{found.parameter:.2f}")
    1.24
    """
    error, k, seed = checks.positive("error", error), checks.count("k", k, 2), seeds.as_integer(seed)
    tolerance = None if error_tol is None else checks.positive("error_tol", error_tol)
    cap = None if max_samples is None else checks.count("max_samples", max_samples, 2)
    statistic, ends = error_or_cost(cost, k), checks.numbers("bracket", bracket)
    checks.choice("method", method, ["auto", *METHODS])
    checks.kind_of_points(points)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise ValueError(f"bracket must be two different finite numbers; got {bracket!r:.60}")
    warn_of_wide_tolerance(tolerance, error)

    @cache
    def request_at(value: float) -> Request:
        given = setting(value) if callable(setting) else None
        if not isinstance(given, Mapping) or not given or not set(given) <= set(_KEYS):
            got = list(given) if isinstance(given, Mapping) else given
            raise ValueError(
                f"setting must be a function that returns a dict of {', '.join(_KEYS)}; got {got!r:.60}"
            )
        model = as_model(k, given.get("density"), given.get("centers"), given.get("priors"))
        return Request.at(model, checks.non_negative("lam", given.get("lam", 1)), statistic)

    first, last, saved = *map(request_at, ends.tolist()), None
    if checkpoint is not None:
        between = request_at(float(_along(ends)(np.array(1.5))))
        marks = [[*model_mark(each.model), each.lam[0]] for each in (first, between, last)]
        options: dict[str, Any] = {
            "setting": marks,
            "statistic": statistic_mark(statistic),
            "error_tol": tolerance,
        }
        options |= {"max_samples": cap, "method": method}
        cells = np.append(ends, error)
        saved = Checkpoint(
            checkpoint, "parameter", seed, method, np.array(k), cells, first.model, options, points=points
        )
    target, found = target_for(error, tolerance, np.inf), None
    with opened_passes(seed, points, saved, progress) as passes:
        if method == "auto" and statistic.is_error:
            with suppress(_NeedsSampling):
                found = _without_sampling(target, request_at, ends)
        if found is None:
            curve = SampledCurve(list, last, method, cap, passes, np.inf, end=2.0)
            found = _by_sampling(tuned(curve, error, target.stderr), target, request_at, ends)
    answer, history = found
    warn_of(answer, error, k, "the parameter")
    device = runtime.device_name(shared=any(step.n_samples for step in history))
    fields = answer.x, answer.x_stderr, answer.error, answer.error_stderr, answer.converged
    return ParameterSolution(*fields, error, answer.method, device, tuple(history), answer.status)


def _along(ends: Floats) -> Callable[[Floats], Floats]:
    """Returns the parameter as a function of x, which runs from 1 at the first end to 2 at the other."""
    if ends.prod() > 0 and not 1 / _WIDE < ends[1] / ends[0] < _WIDE:
        return lambda x: np.where(x < 2, ends[0] * (ends[1] / ends[0]) ** np.maximum(x - 1, 0), ends[1])
    return lambda x: np.where(x < 2, ends[0] + (ends[1] - ends[0]) * np.maximum(x - 1, 0), ends[1])


def _require_crossing(target: Target, ends: Floats, errors: Floats, shown: Any) -> None:
    if not errors.min() <= target.error <= errors.max():
        raise ValueError(
            f"the bracket holds no crossing of {target.error:g}: the error is {shown[0]} at {ends[0]:g} and "
            f"{shown[1]} at {ends[1]:g}; widen it"
        )


def _as_parameter(answer: Answer, along: Callable[[Floats], Floats]) -> Answer:
    below, value, above = along(np.clip(answer.x + np.array([-1e-6, 0, 1e-6]), 1, 2))
    return answer._replace(x=float(value), x_stderr=float(abs(above - below) / 2e-6 * answer.x_stderr))


def _without_sampling(
    target: Target, request_at: Callable[[float], Request], ends: Floats
) -> tuple[Answer, list[Step]]:
    history: list[Step] = []
    rtol, methods = min(RTOL, target.stderr / target.error), set()

    def look(stage: str, value: float) -> Step:
        request = request_at(value)
        curve = Curve.of_model(request.model)
        if curve.needs_sampling(request.k, target.error):
            raise _NeedsSampling
        found = curve.errors(request.lam, request.k, rtol, least=target.error)
        history.append(Step(stage, request.model.k, value, float(found.value[0]), float(found.spread[0]), 0))
        methods.add(curve.method(request.k))
        return history[-1]

    errors, spreads = np.array([look("grid", end)[3:5] for end in ends.tolist()]).T
    _require_crossing(target, ends, errors, measured(errors, spreads))
    along, seen = (
        _along(ends if errors[0] > errors[1] else ends[::-1]),
        [(0.0, errors.max()), (1.0, errors.min())],
    )

    def gap_of(error: float) -> float:
        return math.log(max(error / target.error, _DEEPEST))

    def gap(share: Floats) -> float:
        seen.append((float(share), look("refine", float(along(1 + share))).error))
        return gap_of(seen[-1][1])

    share = float(first_crossing(gap, np.float64(0.5), rtol, high=1.0, gap_at_zero=gap_of(errors.max())))
    *_, error, spread, _ = look("check", float(along(np.array(1 + share))))
    if abs(error - target.error) + 2 * spread > target.tolerance:
        raise _NeedsSampling
    # The nearest point whose error stands clear of the uncertainty gives the slope.
    clear = [
        (abs(at - share), abs(gap_of(other)))
        for at, other in seen
        if abs(other - error) > 4 * spread and at != share
    ]
    run, fall = min(clear, default=(1.0, rtol))
    x_stderr = math.hypot(spread, error - target.error) / target.error * run / max(fall, 1e-300)
    return _as_parameter(
        Answer(1 + share, x_stderr, error, spread, method="+".join(sorted(methods))), along
    ), history


def _by_sampling(
    curve: SampledCurve, target: Target, request_at: Callable[[float], Request], ends: Floats
) -> tuple[Answer, list[Step]]:
    def over(ends: Floats) -> SampledCurve:
        shown = _along(ends)
        return replace(curve, requests=lambda x: list(map(request_at, shown(x).tolist())), shown=shown)

    n = pilot_samples(curve, target)
    while True:
        errors, stderrs, high, *_ = at_ends = over(ends).measure("grid", [1.0, 2.0], n)
        undecided = (
            (np.abs(errors - target.error) < 3 * stderrs) & (stderrs > target.stderr) & ~at_ends.hopeless
        )
        if not undecided.any() or n >= curve.cap:
            break
        n = curve.samples(4 * n)
    _require_crossing(target, ends, errors, measured(errors, stderrs, high, at_ends.resolved))
    curve = replace(
        over(ends if errors[0] > errors[1] else ends[::-1]), top=max(errors.max(), 2 * target.error)
    )
    root = find_root(FalsePosition(), curve, target, Bracket(1.0, 2.0, 1.5))
    check_cap(curve, target, needed_samples(root, target))
    root = find_root(Multisection(_POINTS), curve, target, _around(root, target))
    return _as_parameter(checked(curve, target, root), curve.shown), curve.history


def _around(root: Root, target: Target) -> Bracket:
    """Returns a bracket that is wide enough to measure the slope, and narrow enough to pass for straight."""
    reach = max(5 * root.stderr, target.error / 10) / -root.slope
    return Bracket(max(1, root.x - reach), min(2, root.x + reach), root.x)
