"""Monte Carlo estimates of the Bayes error."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import methods
from jaxwgks.base import checks, compiled, runtime, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning, brief, frozen, measured
from jaxwgks.engine.checkpoint import Checkpoint
from jaxwgks.engine.choice import choose_method
from jaxwgks.engine.stopping import Goal, least_stride, run_to_goal
from jaxwgks.engine.tally import Tally
from jaxwgks.io.atomic import PathLike
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers, as_models, one_for_each_k
from jaxwgks.random.streams import named_stream
from jaxwgks.sampling.intervals import is_resolved
from jaxwgks.sampling.method import Method


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """A Monte Carlo estimate. The first five fields have the grid's shape, or are scalars.

    Attributes:
        error, stderr: the estimate and its standard error.
        low, high: an interval that covers the true error at least 95% of the time.
        converged: whether the cell is `resolved` and, under `rtol`, its interval is that tight.
        n_samples, method, device: of the run.
        class_error, class_stderr: each class's own error, on a last axis of k. None for several k, or for more
            than a million classes.
    """

    error: Any
    stderr: Any
    low: Any
    high: Any
    converged: Any
    n_samples: int
    method: str
    device: str
    class_error: Any
    class_stderr: Any

    @property
    def resolved(self) -> Any:
        """Whether `high` is at most twice `error`. Where it is not, trust `high` alone."""
        return is_resolved(self.error, self.high)

    def __repr__(self) -> str:
        few, unresolved = np.size(self.error) <= 3, np.sum(~self.resolved)
        error = measured(self.error, self.stderr, self.high, self.resolved) if few else self.error
        return (
            f"Estimate(error={brief(error)}, stderr={brief(self.stderr, 2)}, method={self.method!r}, "
            f"n_samples={self.n_samples}, converged={bool(np.all(self.converged))}"
            f"{f', unresolved={unresolved}' if unresolved else ''})"
        )


def estimate_error(
    lam: ArrayLike,
    k: ArrayLike,
    *,
    method: str = "auto",
    n_samples: float | None = None,
    rtol: float | None = None,
    max_samples: float | None = None,
    seed: seeds.Seed = 0,
    density: Any = None,
    centers: Centers = None,
    priors: ArrayLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Estimate:
    """Estimates the Bayes error of every cell of a grid, from shared draws.

    Args:
        lam: the edge length, at least 0.
        k: the number of classes, which broadcasts against `lam`.
        method: `orthant`, `extreme`, `confusion` (the paper's A) or `posterior` (its B); for rare errors
            `tilted`, `halfspace` or `annealing`; or `auto` for the cheapest that can deliver.
        n_samples: the number of samples. Give this or `rtol`; with neither, `rtol` is 0.01.
        rtol: sample until every cell's interval lies within this fraction of its estimate.
        max_samples: where a run with `rtol` gives up. The default is about a minute's work for one CPU core
            (ten for `annealing`), times the devices or GPU multiprocessors that share the run.
        seed: a non-negative integer or a JAX key.
        density: a `Density`, a NumPyro or Distrax distribution, or a list of k normalised ones, one for each
            class; the white Gaussian by default.
        centers: which `lam` multiplies: a (k, d) array, (k, m, d) for m equally likely clusters a class, complex
            points in the plane, "circle" or "grid"; the simplex by default.
        priors: the k classes' probabilities. These, `centers` and a list of densities need a scalar `k`.
        checkpoint: a file in which the run saves itself every few seconds. The same call continues from
            it, and one that asks for more samples or a tighter `rtol` extends it.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        The estimate. A cell that did not converge also gives an `AccuracyWarning`.

    >>> estimate = estimate_error(12.690058, 10)
    >>> estimate.method, bool(abs(estimate.error / 1e-9 - 1) < 0.02)
    ('tilted', True)
    """
    given = checks.classes(k)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), given)
    if not k.size:
        raise ValueError("the grid is empty; give at least one lam and one k")
    checks.choice("method", method, ["auto", *methods.METHODS])
    goal, seed = Goal.checked(n_samples, rtol, max_samples), seeds.as_integer(seed)
    by_class = bool(np.ptp(given) == 0 and given.max() <= checks.MAX_PRIORS)

    with progress_bar(None, "estimate", progress) as bar:
        models, saved = as_models(given, density, centers, priors), None
        if checkpoint is not None:
            saved = Checkpoint(checkpoint, "estimate", seed, method, k, lam, models[-1])
            if saved.rtol and goal.rtol and goal.rtol > saved.rtol:
                raise saved.refusal(f"it was made with the tighter rtol {saved.rtol:g}")
            method, saved.rtol = saved.method, goal.rtol
        chosen = _method(method, models, lam.ravel(), k.ravel(), goal, seed, by_class)
        if saved:
            saved.method = chosen.name
        if not (chosen.any_k and models[-1].any_k) or (saved and len(saved.n_samples) > 1):
            models = one_for_each_k(models, given)
        order: Any = np.argsort(k.ravel(), kind="stable") if len(models) > 1 else slice(None)
        parts = list(zip(models, *_split(models, lam.ravel()[order], k.ravel()[order]), strict=True))
        samplers = [chosen.sampler(*part, by_class) for part in parts]
        limit = goal.limit(sum(chosen.cost(*part) for part in parts), chosen)
        bar.set_description_str(chosen.name, refresh=False)
        stride = least_stride(goal, limit, chosen.replica)
        tally = Tally(samplers, named_stream(seed, "estimate"), limit, saved, stride=stride)
        with compiled.room_for(len(samplers)):
            outcome = run_to_goal(tally, goal, chosen.replica, bar)

    place = np.argsort(order) if len(models) > 1 else order
    fields = (outcome.error, outcome.stderr, outcome.low, outcome.high, outcome.converged)
    error, stderr, low, high, converged = (frozen(field[place].reshape(k.shape)) for field in fields)
    classwise: Any = None, None
    if by_class and ((each := outcome.classwise) or models[0].symmetric):
        values = (each.mean, each.stderr) if each else (outcome.error, outcome.stderr)
        classwise = (np.broadcast_to(v.reshape(*k.shape, -1), (*k.shape, models[0].k)) for v in values)
    device = runtime.device_name(shared=True)
    estimate = Estimate(error, stderr, low, high, converged, outcome.n, chosen.name, device, *classwise)
    if not converged.all():
        warnings.warn(_shortfall(estimate, lam, k, goal, limit, models[-1]), AccuracyWarning, stacklevel=2)
    return estimate


def _split(models: list[ClassModel], lam: Floats, k: Floats) -> tuple[list[Floats], list[Floats]]:
    """The cells of each model, which are in the models' order."""
    ends = np.searchsorted(k, [model.k for model in models[1:]])
    return np.split(lam, ends), np.split(k, ends)


def _method(name: str, models: list[ClassModel], lam: Floats, k: Floats, *request: Any) -> Method:
    """With a model for each k, the first and last decide: the fewest classes mostly have the rarest errors."""
    chosen = methods.named(name, models[-1])
    for model in models[:1] + models[1:][-1:] if name == "auto" else []:
        mine = slice(None) if len(models) == 1 else k == model.k
        wanted = choose_method(model, lam[mine], k[mine], *request)
        if wanted.reaches_rare and wanted.supports(models[-1]):
            return wanted
    return chosen


def _shortfall(estimate: Estimate, lam: Floats, k: Floats, goal: Goal, limit: int, model: ClassModel) -> str:
    name, unresolved = estimate.method, ~np.asarray(estimate.resolved)
    short = unresolved if goal.rtol is None else ~np.asarray(estimate.converged)
    first = short.argmax()
    cells = f"{short.sum()} of {k.size} cells, first at lam = {lam.flat[first]:g}, k = {checks.show(k.flat[first])}"
    if unresolved.flat[first]:
        cells += (
            f", where the error is only known to be {measured(0, 0, np.ravel(estimate.high)[first], False)}"
        )
    rare = (method.name for method in methods.supporting(model) if method.reaches_rare)
    better = None if methods.METHODS[name].reaches_rare else next(rare, None)
    other = f", or use method {better} if errors are rare" if better else ""
    if goal.rtol is None:
        return f"{estimate.n_samples:,} samples of {name} do not resolve {cells}; raise n_samples or give rtol{other}"
    if estimate.n_samples < limit:
        return f"{name} cannot vouch for {cells} (see converged); the error may be 0, or out of its particles' reach"
    cap = f"its cap of {limit:,} samples before rtol = {goal.rtol:g}"
    return f"{name} hit {cap} in {cells} (see converged); raise max_samples{other}"
