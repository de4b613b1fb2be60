"""The search for λ, against NumPy's method B under brentq."""

import numpy as np

from bench.floors import floor
from bench.harness import measure, target

K, ERROR, TOLERANCE = 10, 0.1, 2e-4


def numpy_search():
    """Stored draws in cache-sized blocks, as many as give the standard error that our search takes."""
    from scipy.optimize import brentq

    j, c = np.arange(1, K), np.arange(K)[:, None]
    centers = np.where(c < j, 1, np.where(c == j, -j, 0)) / np.sqrt(2 * j * (j + 1))
    gaps = (centers[:, None] - centers)[..., None]
    rows = 1024

    def doubts(lam, label, noise):
        x = noise + lam * gaps[label]
        scores = -np.abs(x, out=x).sum(1)
        return 1 - 1 / np.exp(scores - scores.max(0)).sum(0)

    def solve(blocks, low, high):
        def excess(lam):
            return np.mean([doubts(lam, i % K, noise).mean() for i, noise in enumerate(blocks)]) - ERROR

        return brentq(excess, low, high, xtol=1e-3)

    def run():
        rng = np.random.default_rng(0)
        pilot = rng.laplace(size=(5 * K, K - 1, rows))
        rough = solve(pilot, 0, 20)
        variance = np.var([doubts(rough, i % K, noise) for i, noise in enumerate(pilot)])
        blocks = K * round(variance / (TOLERANCE / 5) ** 2 / rows / K)
        return solve(rng.laplace(size=(blocks, K - 1, rows)), rough - 0.2, rough + 0.2)

    return run


def search(name, k, tolerance):
    import jax

    import jaxwgks as jw

    density = {
        "laplace": jw.densities.laplace(),
        "own laplace": jw.Density(jax.random.laplace, lambda x: -abs(x).sum(-1)),
        "t": jw.densities.student_t(3),
    }[name]

    def run():
        solution = jw.solve_edge_length(ERROR, k, density=density, error_tol=tolerance, progress=False)
        assert solution.converged
        return solution.lam

    return run


def method_b(n):
    import jaxwgks as jw

    return lambda: jw.estimate_error(6, K, density=jw.densities.laplace(), n_samples=n, progress=False).error


def main():
    baseline = measure("Laplace, k = 10, to 2e-4, NumPy and brentq", numpy_search, repeats=0)
    ours = measure("Laplace, k = 10, to 2e-4", search, "laplace", K, TOLERANCE, repeats=2)
    own = measure("the same from two plain functions", search, "own laplace", K, TOLERANCE, repeats=1)
    np.testing.assert_allclose([ours.result, own.result], baseline.result, atol=0.006)
    large = [
        measure("Laplace, k = 100, to 1e-3", search, "laplace", 100, 1e-3, repeats=0),
        measure("Student t, k = 10,000, to 1e-3", search, "t", 10_000, 1e-3, repeats=1),
    ]
    target("the search against NumPy, warm", baseline.warm / ours.warm, at_least=10)
    target("the search against NumPy, first call", baseline.first / ours.first, at_least=1)
    one_pass = measure("Laplace, k = 10, 1e7 samples, class by class", method_b, 10**7, repeats=1)
    floor("method B", one_pass, words=2e7 * (K + 1), exps=1e7 * (2 * K - 1))
    target("peak memory at large k, MB", max(t.megabytes for t in large), at_most=1500)
