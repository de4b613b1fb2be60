"""Any density at large k, and the search for λ, against NumPy's method B."""

import numpy as np

from bench.floors import floor
from bench.harness import measure, target

K, ERROR, TOLERANCE, LAM = 10, 0.1, 2e-4, 7.0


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


def numpy_paths_search():
    """Our own algorithm: the recursion of `paths`, a pilot, one Newton step on all the samples, and a check."""
    rows, rng = 2**13, np.random.default_rng(0)

    def losses(lam, noise):
        state, lost = np.zeros((2, rows))
        for j, z in enumerate(noise, 1):
            a, here = lam / np.sqrt(2 * j * (j + 1)), np.abs(z)
            state += here
            lost += np.exp(np.minimum(state - np.abs(z - (j + 1) * a), 0))
            state = np.maximum(state - np.abs(z - a), here - np.abs(z + j * a))
        return lost / K

    def error(lam, blocks):
        return np.mean([losses(lam, rng.laplace(size=(K - 1, rows))).mean() for _ in range(round(blocks))])

    def run():
        from scipy.optimize import brentq

        pilot = rng.laplace(size=(16, K - 1, rows))
        lam = brentq(lambda lam: np.mean([losses(lam, z) for z in pilot]) - ERROR, 0, 20, xtol=1e-3)
        slope = np.mean([losses(lam + 0.05, z) - losses(lam - 0.05, z) for z in pilot]) / 0.1
        blocks = np.var([losses(lam, z) for z in pilot]) / (TOLERANCE / 5) ** 2 / rows
        lam += (ERROR - error(lam, blocks)) / slope
        assert abs(error(lam, 0.4 * blocks) - ERROR) < 2 * TOLERANCE
        return lam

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
        solution = jw.solve_edge_length(
            ERROR, k, density=density, error_tol=tolerance, solver="multisection", progress=False
        )
        assert solution.converged
        return solution.lam

    return run


def method_b(n):
    import jaxwgks as jw

    options = {"density": jw.densities.laplace(), "n_samples": n, "points": "random", "progress": False}
    return lambda: jw.estimate_error(6, K, **options).error


def numpy_scores(k, n, block):
    """Method B by the same identity, in blocks of values that stay in the cache."""
    j = np.arange(1.0, k)
    step, rows = 1 / np.sqrt(2 * j * (j + 1)), max(1, block // k)

    def run():
        rng, total = np.random.default_rng(0), 0.0
        for _ in range(n // rows):
            c = rng.integers(k, size=(rows, 1))
            x = rng.laplace(size=(rows, k - 1)) + LAM * step * np.where(c < j, 1, np.where(c == j, -j, 0))
            plain, scores = np.abs(x), np.zeros((rows, k))
            scores[:, :-1] = np.cumsum((plain - np.abs(x - LAM * step))[:, ::-1], axis=1)[:, ::-1]
            scores[:, 1:] += plain - np.abs(x + LAM * j * step)
            total += (1 - 1 / np.exp(scores - scores.max(1, keepdims=True)).sum(1)).sum()
        return total / (n // rows * rows)

    return run


def linear_scores(k, n):
    import jaxwgks as jw

    options = {"density": jw.densities.laplace(), "n_samples": n, "method": "posterior", "points": "random"}
    return lambda: jw.estimate_error(LAM, k, **options).error


def priors(k):
    import jaxwgks as jw

    weights = np.arange(k, 2 * k) / np.arange(k, 2 * k).sum()
    return lambda: jw.estimate_error(4.0, k, priors=weights, n_samples=1e4).error


def large_k():
    a_sample = {}
    for k in (10, 100, 1000, 10_000):
        n = 3 * 10**7 // k
        label = f"Laplace, k = {k:,}, NumPy in blocks of {{:,}}"
        each = [
            measure(label.format(block), numpy_scores, k, n, block, repeats=2) for block in (2**14, 2**16)
        ]
        baseline = min(each, key=lambda timing: timing.warm)
        ours = measure(f"Laplace, k = {k:,}, {n:,} samples", linear_scores, k, n, repeats=3)
        np.testing.assert_allclose(ours.result, baseline.result, atol=4 / n**0.5)
        target(f"k = {k:,} against NumPy", baseline.warm / ours.warm, at_least=3)
        a_sample[k] = ours.warm / n
    target("a sample at k = 10,000 over one at 1,000", a_sample[10_000] / a_sample[1000], at_most=15)
    measure("Laplace, k = 1e6, 256 samples", linear_scores, 10**6, 256, repeats=0)
    fewer, more = (measure(f"priors, k = {k:,}, 1e4 samples", priors, k, repeats=1) for k in (1000, 10_000))
    target("priors at k = 10,000 over 1,000", more.warm / fewer.warm, at_most=15)


def main():
    large_k()
    baseline = measure("Laplace, k = 10, to 2e-4, NumPy and brentq", numpy_search, repeats=0)
    same = measure("the same by our algorithm in NumPy", numpy_paths_search, repeats=0)
    ours = measure("Laplace, k = 10, to 2e-4", search, "laplace", K, TOLERANCE, repeats=2)
    own = measure("the same from two plain functions", search, "own laplace", K, TOLERANCE, repeats=1)
    np.testing.assert_allclose([ours.result, own.result, same.result], baseline.result, atol=0.006)
    large = [
        measure("Laplace, k = 100, to 1e-3", search, "laplace", 100, 1e-3, repeats=0),
        measure("Student t, k = 10,000, to 1e-3", search, "t", 10_000, 1e-3, repeats=1),
    ]
    target("the search against NumPy, warm", baseline.warm / ours.warm, at_least=10)
    target("the search against NumPy on the same algorithm, warm", same.warm / ours.warm)
    target("the search against NumPy, first call", baseline.first / ours.first, at_least=1)
    one_pass = measure("Laplace, k = 10, 1e7 samples, class by class", method_b, 10**7, repeats=1)
    floor("method B", one_pass, words=2e7 * (K + 1), exps=1e7 * (2 * K - 1))
    target("peak memory at large k, MB", max(t.megabytes for t in large), at_most=1500)
