"""The warm time to a given true deviation: Sobol points against independent ones, and `genz` against SciPy.

A deviation is the scatter of the answers between seeds, and never what a run says of itself. Independent samples are
the exception, as their standard error is exact.
"""

import math
import os
import re
import time
import warnings
from functools import partial

import numpy as np

import jaxwgks as jw
from bench.cases import bent, random_centers
from bench.engine import KS, LAMS
from bench.harness import in_fresh_process, target

SEEDS = 24  # which tell a deviation to 15%
CLASSES = {
    "8-PSK in Laplace noise": lambda: {
        "lam": 3,
        "k": 8,
        "density": jw.densities.laplace(),
        "centers": "circle",
    },
    "a bent Gaussian, k = 4": lambda: {"lam": 3, "k": 4, "density": bent()},
    "a bent Gaussian, k = 10": lambda: {"lam": 4, "k": 10, "density": bent()},
    "a bent Gaussian, k = 60": lambda: {"lam": 5, "k": 60, "density": bent()},
    "Laplace, k = 1,000": lambda: {"lam": 8, "k": 1000, "density": jw.densities.laplace()},
    "Laplace by paths, k = 1,000": lambda: {
        "lam": 8,
        "k": 1000,
        "density": jw.densities.laplace(),
        "method": "paths",
    },
    "the sweep by orthant": lambda: {"lam": LAMS, "k": KS[:, None], "method": "orthant"},
    "the sweep by extreme": lambda: {"lam": LAMS, "k": KS[:, None], "method": "extreme"},
}
# For each of those, the deviation and the least gain.
GOALS = dict(
    zip(
        CLASSES,
        [(1e-5, 50), (2e-5, 10), (2e-5, 2), (1e-3, 0.85), *[(3e-3, 0.85)] * 2, (2e-4, 0.85), (1e-4, 0.85)],
        strict=True,
    )
)
GAUSSIANS = {
    (5, 4): 2,
    (10, 9): 2,
    (20, 19): 2,
    (8, 3): 20,
    (10, 6): 20,
    (16, 2): 20,
}  # (k, features): the least gain


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def time_to(deviation, run, sizes, seeds=SEEDS):
    """Raises the size until `run(size, seed)` scatters this little, and interpolates between the last two times.

    A run gives parts that add up to its answer, on a last axis. They must be independent, so that few seeds do.
    """
    before = None
    for size in sizes:
        values, seconds = zip(*(timed(run, size, seed) for seed in range(seeds)), strict=True)
        now = math.log(np.var(values, axis=0, ddof=1).sum(-1).mean()) / 2, math.log(np.median(seconds))
        if now[0] <= math.log(deviation):
            return math.exp(np.interp(math.log(deviation), *zip(now, before or now, strict=True)))
        before = now
    return math.nan


def doubling(first=2**10):
    return (first * 2**i for i in range(30))


def ours(classes, deviation, points):
    def run(n, seed):
        return jw.estimate_error(**classes, n_samples=n, seed=seed, points=points, progress=False)

    warnings.filterwarnings("ignore", ".*do not resolve")  # the rarest cells of a sweep, as expected
    if points == "sobol":
        return time_to(deviation, lambda n, seed: run(n, seed).error[..., None], doubling())
    n = round(2**14 * np.mean(run(2**14, 0).stderr ** 2) / deviation**2)
    first = timed(run, n, 0)[1]
    return first if first > 10 else min(timed(run, n, seed)[1] for seed in (1, 2, 3))


def by_name(name, points):
    return ours(CLASSES[name](), GOALS[name][0], points)


def numpy_posterior(centers, log_prob, noise_of, deviation, sobol):
    """Method B in NumPy, in blocks that stay in the cache: on independent samples, or 16 of SciPy's Sobol sequences."""
    from scipy.stats import qmc

    (k, dim), block = centers.shape, 2**11

    def risks(u):
        x = centers[(u[:, 0] * k).astype(int)].T + noise_of(u[:, 1:].T)
        scores = log_prob(x)
        return 1 - 1 / np.exp(scores - scores.max(0)).sum(0)

    def run(n, seed):
        rng, means = np.random.default_rng(seed), []
        for _ in range(16):
            draw = (
                qmc.Sobol(dim + 1, rng=rng, bits=52).random
                if sobol
                else lambda size: rng.random((size, dim + 1))
            )
            means.append(
                np.mean([risks(draw(min(block, n // 16))).mean() for _ in range(max(1, n // 16 // block))])
            )
        return np.array(means) / 16

    if sobol:
        return time_to(deviation, run, doubling(2**14), seeds=3)
    variance, n = risks(np.random.default_rng(0).random((2**16, dim + 1))).var(), 2**22
    # It would take minutes, in proportion to its samples.
    return timed(run, n, 0)[1] * variance / n / deviation**2


def numpy_psk(sobol):
    centers = (
        3 * np.stack([f(np.pi * np.arange(8) / 4) for f in (np.cos, np.sin)], 1) / (2 * np.sin(np.pi / 8))
    )

    def log_prob(x):
        return -np.abs(x[0] - centers[:, :1]) - np.abs(x[1] - centers[:, 1:])

    return numpy_posterior(
        centers, log_prob, lambda u: np.sign(0.5 - u) * np.log1p(-abs(2 * u - 1)), 1e-5, sobol
    )


def numpy_gaussians(k, dim, sobol):
    from scipy.special import ndtri

    centers = random_centers(k, dim)
    half_squares = (centers**2).sum(1, keepdims=True) / 2
    return numpy_posterior(centers, lambda x: centers @ x - half_squares, ndtri, 1e-5, sobol)


def scipy_gaussians(k, dim):
    """Each class's chance of being right is one call of `multivariate_normal.cdf`."""
    from scipy.stats import multivariate_normal

    centers = random_centers(k, dim)

    def run(tolerance, seed):
        gaps, rng = [np.delete(centers, c, 0) - centers[c] for c in range(k)], np.random.default_rng(seed)
        options = {"allow_singular": True, "abseps": tolerance, "maxpts": 10**9, "rng": rng}
        return (
            np.array([1 - multivariate_normal.cdf((g * g).sum(1) / 2, cov=g @ g.T, **options) for g in gaps])
            / k
        )

    return time_to(1e-5, run, (1e-3 / 2**i for i in range(12)), seeds=3 if k > 5 else 12)


def genz(k, dim):
    return ours({"lam": 1, "k": k, "centers": random_centers(k, dim), "method": "genz"}, 1e-5, "sobol")


def table(points):
    """Returns the seconds, and the root mean square miss of the shifts."""
    k = np.arange(2, 10**6 + 1)
    build = partial(jw.build_table, k, points=points, progress=False)
    build(shift_stderr=0.002)
    found, seconds = timed(partial(build, shift_stderr=1e-4))
    some = np.unique(np.geomspace(1, k.size - 1, 400).astype(int))
    misses = found.shift[some] - jw.edge_length(0.5, k[some])
    return seconds, np.sqrt(np.mean(misses**2))


def descent(points):
    def run(seed):
        options = {"solver": "gradient", "error_tol": 1e-4, "points": points, "progress": False}
        assert jw.solve_edge_length(0.1, 4, density=density, seed=seed, **options).converged

    density = bent()
    return np.median([timed(run, seed)[1] for seed in range(4)][1:])


def _seconds(label, function, *arguments):
    found = in_fresh_process(function, *arguments)
    print(f"  {label:<60}{np.ravel(found)[0]:10.3f}", flush=True)
    return found


def main():
    wanted = re.compile(os.environ.get("CASE", "")).search
    for name in filter(wanted, CLASSES):
        label = f"{name}, to {GOALS[name][0]:g}"
        sobol, random = (
            _seconds(f"{label}, {points}", by_name, name, points) for points in ("sobol", "random")
        )
        target("Sobol points against independent ones", random / sobol, at_least=GOALS[name][1])
        for kind in ("Sobol", "random") if "PSK" in name else ():
            target(
                "against NumPy",
                _seconds(f"NumPy, {kind} points", numpy_psk, kind == "Sobol") / sobol,
                at_least=2,
            )
    for (k, dim), least in GAUSSIANS.items():
        if wanted(label := f"{k} Gaussians in {dim} dimensions, to 1e-5"):
            seconds = _seconds(label, genz, k, dim)
            target("against SciPy", _seconds("SciPy", scipy_gaussians, k, dim) / seconds, at_least=least)
            for kind in ("Sobol", "random") if (k, dim) == (10, 9) else ():
                peer = _seconds(f"NumPy, {kind} points", numpy_gaussians, k, dim, kind == "Sobol")
                target("against NumPy", peer / seconds, at_least=2)
    if wanted(label := "descent on the bent Gaussian, k = 4, to 1e-4"):
        sobol, random = (_seconds(f"{label}, {points}", descent, points) for points in ("sobol", "random"))
        target("Sobol points against independent ones", random / sobol, at_least=5)
    if wanted(label := "table, every k to 1e6, to 1e-4"):
        sobol, random = (_seconds(f"{label}, {points}", table, points) for points in ("sobol", "random"))
        target("Sobol points against independent ones", random[0] / sobol[0], at_least=50)
        target("its shifts' root mean square miss", sobol[1], at_most=1e-4)
        target("that with independent points", random[1])
