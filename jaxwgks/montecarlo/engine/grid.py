"""Estimates any statistic over a grid of λ and k."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, compiled, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.random.streams import named_stream
from jaxwgks.base.results import frozen, measured, warn
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, as_model, check_setting
from jaxwgks.montecarlo.engine.checkpoint import Checkpoint, statistic_mark
from jaxwgks.montecarlo.engine.choice import candidates, choose_method, total_cost
from jaxwgks.montecarlo.engine.run import Run
from jaxwgks.montecarlo.engine.stopping import Goal, Outcome, least_stride, run_to_goal
from jaxwgks.montecarlo.engine.tally import Tally
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.intervals import is_resolved
from jaxwgks.montecarlo.sampling.method import Method, Request, distinct
from jaxwgks.montecarlo.statistics import Statistic

# A pilot tells how rare the rarest cell is. It takes at most these samples, and about a second on one core.
_PILOT_SAMPLES, _PILOT_WORK = 2**17, 1e9
_UNSEEN = 1e-12  # stands for an error of which a pilot saw nothing


class Means(NamedTuple):
    """A statistic over a grid. The arrays have the grid's shape, and mean what they do in `Estimate`."""

    value: Any
    stderr: Any
    low: Any
    high: Any
    converged: Any
    n_samples: int
    method: str
    device: str
    by_class: tuple[Any, Any]  # each class's error and its standard error, or two None
    status: Any
    points: str
    shortfall: str = ""  # what to tell the user, if any cell did not converge


def estimate_statistic(
    statistic: Statistic,
    lam: ArrayLike,
    k: ArrayLike,
    *,
    method: str = "auto",
    points: str = "sobol",
    n_samples: float | None = None,
    rtol: float | None = None,
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    density: Any = None,
    centers: Centers = None,
    priors: ArrayLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Means:
    """Checks a caller's arguments, which are those of `estimate_error`, and estimates the statistic."""
    given = checks.classes(k)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), given)
    if not k.size:
        raise ValueError("the grid is empty; give at least one lam and one k")
    checks.choice("method", method, ["auto", *METHODS])
    check_setting(given, density, centers, priors)
    goal, model_for = (
        replace(Goal.checked(n_samples, rtol, max_samples), points=checks.kind_of_points(points)),
        partial(as_model, density=density, centers=centers, priors=priors),
    )
    by_class = bool(statistic.is_error and np.ptp(given) == 0 and given.max() <= checks.MAX_PRIORS)
    means = run_grid(
        statistic, model_for, lam, k, goal, method, seeds.as_integer(seed), checkpoint, progress, by_class
    )
    if means.shortfall:
        warn(means.shortfall)
    return means


def run_grid(
    statistic: Statistic,
    model_for: Callable[[int], ClassModel],
    lam: Floats,
    k: Floats,
    goal: Goal,
    method: str = "auto",
    seed: int = 0,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
    by_class: bool = False,
) -> Means:
    """Estimates the cells of two arrays of one shape. `model_for` gives the model for a k."""
    with progress_bar(None, "estimate", progress) as bar:
        model_for = cache(model_for)
        request, saved = Request(model_for(int(k.max())), lam.ravel(), k.ravel(), statistic, by_class), None
        if checkpoint is not None:
            options = {"statistic": statistic_mark(statistic)}
            saved = Checkpoint(
                checkpoint, "estimate", seed, method, k, lam, request.model, options, points=goal.points
            )
            if saved.rtol and goal.rtol and goal.rtol > saved.rtol:
                raise saved.refusal(f"it was made with the tighter rtol {saved.rtol:g}")
            method, goal, saved.rtol = saved.method, replace(goal, points=saved.points), goal.rtol
        chosen = choose_method(method, request, goal, partial(_rarest, request, model_for, goal, seed))

        order: Any = slice(None)
        parts = [request]
        if np.ptp(k) and (not chosen.every_k(request) or (saved and len(saved.n_samples) > 1)):
            order = np.argsort(request.k, kind="stable")
            parts = [_part(request, model_for, count) for count in np.unique(k)]
            for part in parts:  # A density may have a symmetry in only some numbers of features.
                if not chosen.supports(part.model):
                    chosen = choose_method(method, part, goal, 0.5)
        if saved:
            saved.method = chosen.name
        limit = goal.limit(total_cost(chosen, request), chosen)
        bar.set_description_str(chosen.name, refresh=False)
        stream, stride = named_stream(seed, "estimate"), least_stride(goal, limit, chosen.replica)
        sobol = chosen.draws_sobol(goal.points, request.model)
        tally = Tally(list(map(chosen.sampler, parts)), stream, limit, saved, sobol=sobol, stride=stride)
        with compiled.room_for(len(parts)):
            outcome = run_to_goal(tally, goal, chosen.replica, bar)

    place = np.argsort(order) if len(parts) > 1 else order
    fields = (outcome.error, outcome.stderr, outcome.low, outcome.high, outcome.converged, outcome.status)
    value, stderr, low, high, converged, status = (frozen(field[place].reshape(k.shape)) for field in fields)
    device, classwise = runtime.device_name(shared=True), _by_class(outcome, request, k.shape)
    of_run = outcome.n, chosen.name, device, classwise, status, "sobol" if sobol else "random"
    means = Means(value, stderr, low, high, converged, *of_run)
    return means if converged.all() else means._replace(shortfall=_shortfall(means, request, goal, limit))


def _part(request: Request, model_for: Callable[[int], ClassModel], k: float) -> Request:
    """Returns the request for the cells of one k."""
    model = replace(request.model, k=int(k)) if request.model.is_standard else model_for(int(k))
    return request._replace(model=model, lam=request.lam[request.k == k], k=request.k[request.k == k])


def _rarest(
    request: Request,
    model_for: Callable[[int], ClassModel],
    goal: Goal,
    seed: int,
    plain: Method,
) -> float:
    """Returns about the least value among the cells, from the exact error or from a short run of `plain`."""
    model = request.model
    if model.is_standard and request.statistic.is_error:
        k, lam, _ = distinct(request.k, request.lam)
        # The error falls with λ and rises with k, so the rarest cell has a larger λ than every smaller k has.
        front = np.append(k[1:] != k[:-1], True) & (lam == np.maximum.accumulate(lam))
        front[front] = np.append(True, np.diff(lam[front]) > 0)
        return max(float(model.exact_error(lam[front], k[front]).min()), 1e-200)
    if model.is_exact and request.statistic.is_error and not np.ptp(request.k):
        return max(float(model.exact_error(np.unique(request.lam)[[0, -1]], model.k).min()), 1e-200)
    # The first and the last k stand for all, since the fewest classes mostly have the rarest errors.
    ends = np.unique([request.k.min(), request.k.max()])
    least = 1.0
    for part in [request] if plain.every_k(request) else [_part(request, model_for, k) for k in ends]:
        limit = goal.limit(cost := plain.cost(part), plain)
        n = int(max(2, min(limit, _PILOT_SAMPLES, max(2**8, _PILOT_WORK / cost))))
        sampler, sobol = plain.sampler(part), plain.draws_sobol(goal.points, part.model)
        run = Run(sampler, named_stream(seed, "auto"), least_stride(goal, limit, 1), sobol)
        run.extend(n)
        scale = np.abs(part.statistic.span(part.model, part.lam).scale)
        found = float((np.abs(run.summary(sampler.summarize).mean) / np.where(scale, scale, 1)).min())
        least = min(least, found if found * n > 0.01 else _UNSEEN)
    return min(least, 0.5)


def _by_class(outcome: Outcome, request: Request, shape: tuple[int, ...]) -> tuple[Any, Any]:
    each = outcome.classwise
    if not (request.by_class and (each or request.model.symmetric)):
        return None, None
    values = (each.mean, each.stderr) if each else (outcome.error, outcome.stderr)
    error, stderr = (np.broadcast_to(v.reshape(*shape, -1), (*shape, request.model.k)) for v in values)
    return error, stderr


def _shortfall(means: Means, request: Request, goal: Goal, limit: int) -> str:
    name, unresolved = means.method, ~np.ravel(is_resolved(means.value, means.high))
    short = unresolved if goal.rtol is None else ~np.ravel(means.converged)
    first = short.argmax()
    where = f"lam = {request.lam[first]:g}, k = {checks.show(request.k[first])}"
    cells = f"{short.sum()} of {short.size} cells, first at {where}"
    if unresolved[first]:
        bound = measured(0, 0, np.ravel(means.high)[first], False)
        cells += f", where the {request.statistic.name} is only known to be {bound}"
    better = [] if METHODS[name].reaches_rare else candidates(request, rare=True)
    other = f", or use method {better[0].name} if errors are rare" if better else ""
    if goal.rtol is None:
        return f"{means.n_samples:,} samples of {name} do not resolve {cells}; raise n_samples or give rtol{other}"
    if means.n_samples < limit:
        return (
            f"{name} cannot be trusted in {cells} (see converged); the error may be 0, or lie out of its "
            "particles' reach. If the noise has a rare part, write it with densities.mixture"
        )
    cap = f"its cap of {limit:,} samples before rtol = {goal.rtol:g}"
    return f"{name} hit {cap} in {cells} (see converged); raise max_samples{other}"
