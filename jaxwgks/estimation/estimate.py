"""Monte Carlo estimates of the Bayes error."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.results import AccuracyWarning, brief, frozen
from jaxwgks.estimation.auto import choose_method
from jaxwgks.estimation.checkpoint import Checkpoint
from jaxwgks.estimation.density_samplers import density_method, density_sampler
from jaxwgks.estimation.samplers import SAMPLERS
from jaxwgks.estimation.setting import Centers, classes_for
from jaxwgks.estimation.stopping import Goal, run_to_goal
from jaxwgks.frozen.streams import named_stream
from jaxwgks.io.atomic import PathLike


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """A Monte Carlo estimate. The first five fields have the grid's shape, or are scalars."""

    error: Any
    stderr: Any
    low: Any  # low..high covers the true error at least 95% of the time
    high: Any
    converged: Any  # the interval lies within rtol of the estimate, or no rtol was asked for
    n_samples: int
    method: str
    device: str
    # Each class's own error, on a last axis of k. None for several k, or more than a million classes.
    class_error: Any
    class_stderr: Any

    def __repr__(self) -> str:
        return (
            f"Estimate(error={brief(self.error)}, stderr={brief(self.stderr, 2)}, method={self.method!r}, "
            f"n_samples={self.n_samples}, converged={bool(np.all(self.converged))})"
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
    """Estimates the Bayes error of every cell of `lam` broadcast against `k`, from shared draws.

    Args:
        method: `orthant`, `extreme`, `tilted`, `confusion` (the paper's A), `posterior` (its B), or
            `auto` for the cheapest that can deliver.
        n_samples: the number of samples. Give this or `rtol`; with neither, `rtol` is 0.01.
        rtol: sample until every cell's interval lies within this fraction of its estimate.
        max_samples: where a run with `rtol` gives up, with a warning. The default is about a minute's
            work for one CPU core, and at least 2**20.
        seed: a non-negative integer or a JAX key.
        density: a `Density`, or a NumPyro or Distrax distribution; the white Gaussian by default.
        centers: a (k, d) array that `lam` multiplies, "circle" or "grid"; the simplex by default.
        priors: the k classes' probabilities. These and `centers` need a scalar `k`.
        checkpoint: a file in which the run saves itself every few seconds. The same call continues from
            it, and one that asks for more samples or a tighter `rtol` extends it.
        progress: whether a long run shows a bar; by default only on a terminal.

    >>> estimate = estimate_error(12.690058, 10)
    >>> estimate.method, bool(abs(estimate.error / 1e-9 - 1) < 0.02)
    ('tilted', True)
    """
    given = checks.classes(k)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), given)
    if not k.size:
        raise ValueError("the grid is empty; give at least one lam and one k")
    checks.choice("method", method, ["auto", *SAMPLERS])
    goal = Goal.checked(n_samples, rtol, max_samples)
    seed = seeds.as_integer(seed)
    by_class = given.size == 1 and given.max() <= checks.MAX_PRIORS

    white = density is None and centers is None and priors is None
    settings = [] if white else classes_for(given, density, centers, priors)
    saved = None
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, "estimate", seed, method, k, lam, None if white else settings[-1])
        method = saved.method
    if white:
        method = choose_method(lam.ravel(), k.ravel(), goal) if method == "auto" else method
        samplers, place = [SAMPLERS[method](lam.ravel(), k.ravel())], np.arange(k.size)
    else:
        method = density_method(method, settings[-1])
        samplers = [density_sampler(method, lam[k == c.k], c, by_class=bool(by_class)) for c in settings]
        place = np.argsort(np.argsort(k.ravel(), kind="stable"))
    if saved:
        saved.method = method
    outcome = run_to_goal(samplers, goal, named_stream(seed, "estimate"), saved, method, progress)

    fields = (outcome.error, outcome.stderr, outcome.low, outcome.high, outcome.converged)
    error, stderr, low, high, converged = (frozen(field[place].reshape(k.shape)) for field in fields)
    if not converged.all():
        first = converged.argmin()
        remedy = ", or use method tilted if errors are rare" if white and method != "tilted" else " or rtol"
        warnings.warn(
            f"{method} hit its cap of {outcome.n:,} samples before rtol = {goal.rtol:g} in {(~converged).sum()} "
            f"of {k.size} cells, first at lam = {lam.flat[first]:g}, k = {checks.show(k.flat[first])} "
            f"(see converged); raise max_samples{remedy}",
            AccuracyWarning,
            stacklevel=2,
        )
    classwise: Any = None, None
    if by_class:
        # A method that does not go class by class runs only where all the classes are alike.
        each = outcome.classwise
        values = (each.mean, each.stderr) if each else (outcome.error, outcome.stderr)
        classwise = (np.broadcast_to(v.reshape(*k.shape, -1), (*k.shape, int(given.max()))) for v in values)
    return Estimate(
        error, stderr, low, high, converged, outcome.n, method, runtime.device_name(shared=True), *classwise
    )
