"""How often the 95% intervals cover the truth, over 400 seeds a case. CASE picks some by a regular expression.

Annealing runs at an error near 1e-9, with the fewest replicas that a run may stop at.
"""

import os
import re
import warnings

import numpy as np
from scipy import stats

import jaxwgks as jw
from bench.harness import in_fresh_process, target
from bench.rare import request

SEEDS = 400
LEAST, LEAST_ANNEALED = 380, 372  # 95% of them, and two standard errors under that
ANNEALED = "Gumbel, k = 5", "Student t, k = 2", "box", "four bumps", "two scales, 30 features"
D = jw.densities


def _white(error, k, **options):
    return {"lam": jw.edge_length(error, k), "k": k, **options}, error


def _pair(density, lam, error, **options):
    return {"lam": lam, "k": 2, "density": density, "method": "posterior", **options}, error


def _grid(lam, **options):
    return {"lam": lam, "k": 16, "centers": "grid", **options}, 1 - (1 - 1.5 * stats.norm.sf(lam / 2)) ** 2


def _cauchy():
    import jax

    return jw.Density(jax.random.cauchy, lambda x: -jax.numpy.log1p(x * x).sum(-1))


# Each gives the arguments of `estimate_error`, and the true error.
SOBOL = {
    "extreme, 3 errors": lambda: _white(3e-4, 10, method="extreme", n_samples=10_000),
    "extreme, 30 errors": lambda: _white(3e-3, 10, method="extreme", n_samples=10_000),
    "extreme, 130 errors": lambda: _white(0.013, 10, method="extreme", n_samples=10_000),
    "extreme, 1,000 samples": lambda: _white(0.3, 1000, n_samples=1000),
    "extreme, near chance": lambda: _white(0.995, 1000, method="extreme", n_samples=2**15),
    "extreme, rtol": lambda: _white(0.05, 10, method="extreme", rtol=0.01),
    "orthant, k = 100, rtol": lambda: _white(0.3, 100, method="orthant", rtol=0.03),
    "confusion": lambda: _white(0.1, 3, method="confusion", n_samples=5000),
    "tilted, rtol": lambda: _white(1e-9, 10, rtol=0.002),
    "halfspace, rtol": lambda: _grid(10, rtol=0.005),
    "genz, rtol": lambda: _grid(3, method="genz", rtol=0.001),
    "genz, k = 10": lambda: _white(0.02, 10, method="genz", n_samples=4096),
    "a box": lambda: _pair(D.uniform(), 1.3, 0.175, n_samples=5000),
    "a box near its end, rtol": lambda: _pair(D.uniform(), 1.99, 0.0025, rtol=0.05),
    "Cauchy, few errors": lambda: _pair(_cauchy(), 600, stats.cauchy.sf(300), n_samples=20_000),
    "Cauchy, rtol": lambda: _pair(_cauchy(), 20, stats.cauchy.sf(10), rtol=0.005),
    "Student t, rtol": lambda: _pair(D.student_t(3), 6, stats.t.sf(3, 3), rtol=0.02),
    "a rare wide part": lambda: _pair(
        D.mixture([D.gaussian(), D.gaussian(scale=100)], [1 - 1e-4, 1e-4]),
        3,
        stats.norm.sf([1.5, 0.015]) @ [1 - 1e-4, 1e-4],
        n_samples=2**14,
    ),
    "paths, Laplace": lambda: _pair(D.laplace(), 4, np.exp(-2) / 2, n_samples=5000, method="paths"),
}


def _runs(arguments):
    warnings.simplefilter("ignore", jw.AccuracyWarning)
    return [jw.estimate_error(**arguments, seed=seed, progress=False) for seed in range(SEEDS)]


def sobol(name):
    """Returns the intervals that cover, and the scatter between the seeds over their own standard error."""
    arguments, truth = SOBOL[name]()
    error, stderr, low, high = np.array(
        [(run.error, run.stderr, run.low, run.high) for run in _runs(arguments)]
    ).T
    return ((low <= truth) & (truth <= high)).sum(), np.sqrt(
        np.mean((error - truth) ** 2) / np.mean(stderr**2)
    )


def shifts():
    """The same for the worst row of a table, whose interval is 1.96 standard errors to each side."""
    k = np.array([3, 10, 100, 10**4, 10**6])
    tables = [jw.build_table(k, shift_stderr=5e-4, seed=seed, progress=False) for seed in range(SEEDS)]
    misses, stderrs = np.array(
        [(each.shift - jw.edge_length(0.5, k), each.shift_stderr) for each in tables]
    ).swapaxes(0, 1)
    return (np.abs(misses) <= 1.96 * stderrs).sum(0).min(), np.sqrt(
        (misses**2).mean(0) / (stderrs**2).mean(0)
    ).max()


def annealed(name):
    arguments, truth = request(name, 1e-9)
    runs = _runs({**arguments, "method": "annealing", "n_samples": 2**15})
    return sum(run.low <= truth <= run.high for run in runs), sum(run.converged for run in runs)


def main():
    wanted = re.compile(os.environ.get("CASE", "")).search
    for name in (*SOBOL, "the table's shifts"):
        if wanted(f"Sobol: {name}"):
            hits, ratio = in_fresh_process(sobol, name) if name in SOBOL else in_fresh_process(shifts)
            target(f"{name}: scatter {ratio:.2f} of the stderr; covered", hits, at_least=LEAST)
    for name in ANNEALED:
        if wanted(f"annealing: {name}"):
            hits, trusted = in_fresh_process(annealed, name)
            target(f"{name}: {trusted} of {SEEDS} converged; covered", hits, at_least=LEAST_ANNEALED)
