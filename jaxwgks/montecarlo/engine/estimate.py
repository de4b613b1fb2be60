"""Monte Carlo estimates of the Bayes error, of the least expected cost, and of the mutual information."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, seeds
from jaxwgks.base.results import brief, measured
from jaxwgks.io.atomic import PathLike
from jaxwgks.models.build import Centers
from jaxwgks.montecarlo.engine.grid import Means, estimate_statistic
from jaxwgks.montecarlo.sampling.intervals import is_resolved
from jaxwgks.montecarlo.statistics import Cost, Error, Information, Statistic


def _text(estimate: Any, name: str) -> str:
    value, few, unresolved = getattr(estimate, name), np.size(estimate.high) <= 3, np.sum(~estimate.resolved)
    shown = measured(value, estimate.stderr, estimate.high, estimate.resolved) if few else value
    return (
        f"{type(estimate).__name__}({name}={brief(shown)}, stderr={brief(estimate.stderr, 2)}, "
        f"method={estimate.method!r}, n_samples={estimate.n_samples}, converged={bool(np.all(estimate.converged))}"
        f"{f', unresolved={unresolved}' if unresolved else ''})"
    )


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """A Monte Carlo estimate. The first five fields have the grid's shape, or are scalars.

    Attributes:
        error, stderr: the estimate and its standard error.
        low, high: an interval that covers the true error at least 95% of the time.
        converged: whether the cell is `resolved` and, under `rtol`, its interval is that tight.
        status: for each cell `converged`, or else `imprecise`, `unresolved` or `untrusted`.
        n_samples, method, points, device: of the run.
        class_error, class_stderr: each class's own error, on a last axis of k. None for several k, for more
            than a million classes, under a `cost`, and for the method `paths`.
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
    status: Any
    points: str

    @property
    def resolved(self) -> Any:
        """Whether `high` is at most twice `error`. Where it is not, trust `high` alone."""
        return is_resolved(self.error, self.high)

    def __repr__(self) -> str:
        return _text(self, "error")


@dataclass(frozen=True, repr=False, eq=False)
class InformationEstimate:
    """A Monte Carlo estimate of a mutual information. The first five fields have the grid's shape, or are scalars.

    Attributes:
        information, stderr: the estimate and its standard error, in nats; divide by log 2 for bits.
        low, high: an interval that covers the true value at least 95% of the time.
        converged: whether the cell is `resolved` and, under `rtol`, its interval is that tight.
        status: for each cell `converged`, or else `imprecise`, `unresolved` or `untrusted`.
        n_samples, method, points, device: of the run.
    """

    information: Any
    stderr: Any
    low: Any
    high: Any
    converged: Any
    n_samples: int
    method: str
    device: str
    status: Any
    points: str

    @property
    def resolved(self) -> Any:
        """Whether `high` is at most twice `information`. Where it is not, trust `high` alone."""
        return is_resolved(self.information, self.high)

    def __repr__(self) -> str:
        return _text(self, "information")


def as_estimate(means: Means) -> Estimate:
    return Estimate(*means[:8], *means.by_class, means.status, means.points)


def error_or_cost(cost: ArrayLike | None, k: ArrayLike) -> Statistic:
    """Returns the statistic that a caller's `cost` stands for."""
    if cost is None:
        return Error()
    if (classes := checks.classes(k)).ndim:
        raise ValueError(f"cost needs a scalar k; got k of shape {classes.shape}")
    return Cost.of(cost, int(classes))


def estimate_error(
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
    cost: ArrayLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool | None = None,
) -> Estimate:
    """Estimates the Bayes error of every cell of a grid, from shared draws.

    Args:
        lam: the edge length, at least 0.
        k: the number of classes, which broadcasts against `lam`.
        method: `orthant`, `extreme`, `confusion` (the paper's A), `posterior` (its B), `paths` or `genz`; for
            rare errors `tilted`, `halfspace` or `annealing`; or `auto` for the cheapest that can deliver.
        points: `sobol` for scrambled Sobol points, which need far fewer samples, or `random` for independent ones
            and their exact intervals. `annealing`, and a sampler that needs JAX's own keys, get independent ones.
        n_samples: the number of samples. Give this or `rtol`; with neither, `rtol` is 0.01.
        rtol: sample until every cell's interval lies within this fraction of its estimate.
        max_samples: where a run with `rtol` gives up. The default is about a minute's work for one CPU core
            (ten for `annealing`), times the devices or GPU multiprocessors that share the run.
        seed: a non-negative integer or a JAX key.
        density: a `Density`, a NumPyro or Distrax distribution, or a list of k normalised ones, one for each
            class; the white Gaussian by default.
        centers: which `lam` multiplies: a (k, d) array, (k, m, d) for m equally likely clusters a class, complex
            points in the plane, "circle", "grid" or "axes"; the simplex by default.
        priors: the k classes' probabilities. These, `cost`, an array of `centers` and a list of densities need
            a scalar `k`.
        cost: a (k, k) matrix, whose entry [c, j] is the cost of predicting j for a row of class c. The field
            `error` is then the least expected cost.
        checkpoint: a file in which the run saves itself every few seconds. The same call continues from
            it, and one that asks for more samples or a tighter `rtol` extends it.
        progress: whether a long run shows a bar; by default only on a terminal.

    Returns:
        The estimate. A cell that did not converge also gives an `AccuracyWarning`.

    >>> estimate = estimate_error(12.690058, 10)
    >>> estimate.method, bool(abs(estimate.error / 1e-9 - 1) < 0.02)
    ('tilted', True)
    """
    means = estimate_statistic(
        error_or_cost(cost, k),
        lam,
        k,
        method=method,
        points=points,
        n_samples=n_samples,
        rtol=rtol,
        max_samples=max_samples,
        seed=seed,
        density=density,
        centers=centers,
        priors=priors,
        checkpoint=checkpoint,
        progress=progress,
    )
    return as_estimate(means)


def estimate_information(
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
) -> InformationEstimate:
    """Estimates the mutual information I(X; Y) of the features and the class, in nats, over a grid.

    Args:
        lam, k, points, n_samples, rtol, max_samples, seed: as in `estimate_error`.
        density, centers, priors, checkpoint, progress: as in `estimate_error`.
        method: `posterior`, or `auto` for the same.

    Returns:
        The estimate. A cell that did not converge also gives an `AccuracyWarning`.

    >>> print(f"{estimate_information(2.0, 2, rtol=0.002).information / np.log(2):.2f} bits")
    0.49 bits
    """
    means = estimate_statistic(
        Information(),
        lam,
        k,
        method=method,
        points=points,
        n_samples=n_samples,
        rtol=rtol,
        max_samples=max_samples,
        seed=seed,
        density=density,
        centers=centers,
        priors=priors,
        checkpoint=checkpoint,
        progress=progress,
    )
    return InformationEstimate(*means[:8], means.status, means.points)
