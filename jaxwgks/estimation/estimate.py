"""Monte Carlo estimates of the Bayes error."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.results import AccuracyWarning, brief, frozen
from jaxwgks.estimation.auto import choose_method
from jaxwgks.estimation.samplers import SAMPLERS
from jaxwgks.estimation.stopping import Goal, run_to_goal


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
        progress: whether a long run shows a bar; by default only on a terminal.

    >>> estimate = estimate_error(12.690058, 10)
    >>> estimate.method, bool(abs(estimate.error / 1e-9 - 1) < 0.02)
    ('tilted', True)
    """
    lam, k = checks.cells("lam", checks.edge_lengths(lam), checks.classes(k))
    if not k.size:
        raise ValueError("the grid is empty; give at least one lam and one k")
    checks.choice("method", method, ["auto", *SAMPLERS])
    goal = Goal.checked(n_samples, rtol, max_samples)
    stream = seeds.stream(seeds.as_integer(seed), "estimate")

    if method == "auto":
        method = choose_method(lam.ravel(), k.ravel(), goal)
    outcome = run_to_goal(SAMPLERS[method](lam.ravel(), k.ravel()), goal, stream, method, progress)

    summary, missed = outcome.summary, ~outcome.converged
    if missed.any():
        first = missed.argmax()
        remedy = "" if method == "tilted" else ", or use method tilted if errors are rare"
        warnings.warn(
            f"{method} hit its cap of {summary.n:,} samples before rtol = {goal.rtol:g} in {missed.sum()} of "
            f"{missed.size} cells, first at lam = {lam.flat[first]:g}, k = {checks.show(k.flat[first])} "
            f"(see converged); raise max_samples{remedy}",
            AccuracyWarning,
            stacklevel=2,
        )
    fields = (summary.mean, summary.stderr, outcome.low, outcome.high, outcome.converged)
    error, stderr, low, high, converged = (frozen(field.reshape(k.shape)) for field in fields)
    return Estimate(error, stderr, low, high, converged, summary.n, method, runtime.device_name())
