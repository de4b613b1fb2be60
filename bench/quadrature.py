"""Every k at once for Laplace classes: without sampling, and by the method `paths`."""

import os
import resource
import subprocess
import sys
import tempfile

import numpy as np

from bench.engine import KS
from bench.harness import measure, target

CURVES = [2, 3, 4, 5, 10, 20, 50, 100]
LAMS, N = np.linspace(0, 20, 16), 2**14


def _laplace():
    import jaxwgks as jw

    return jw.densities.laplace()


def curves(sampled):
    """The baseline is the same table by Monte Carlo, as classes get it that the quadrature cannot serve."""
    import jaxwgks as jw
    from jaxwgks.quadrature import classes

    if sampled:
        classes.classes_of = lambda *_: None
    return lambda: jw.build_curves(CURVES, density=_laplace(), progress=False)


def command(line):
    """Returns the seconds and the megabytes of a whole process, with an empty compilation cache."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            words = [sys.executable, "-m", "jaxwgks", *line.format(folder).split(), "--quiet"]
            subprocess.run(
                words, check=True, capture_output=True, env={**os.environ, "XDG_CACHE_HOME": folder}
            )
            megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
            if "table" not in line:
                return megabytes, None
            import jaxwgks as jw

            return megabytes, jw.load_curves(f"{folder}/curves.csv")

    return run


def worst_miss(table, ks, errors):
    """Returns the largest relative miss of look-ups, by the quadrature at a tighter tolerance."""
    import jaxwgks as jw

    ks, errors = np.broadcast_arrays(ks, errors)
    return np.abs(
        jw.bayes_error(table.edge_length(errors, ks), ks, density=_laplace(), rtol=5e-4) / errors - 1
    ).max()


def sweep(method, ks):
    import warnings

    import jaxwgks as jw

    warnings.filterwarnings("ignore", ".*do not resolve")
    options = {"density": _laplace(), "method": method, "n_samples": N, "points": "random", "progress": False}
    return lambda: jw.estimate_error(LAMS, np.array(ks)[:, None], **options).error


def numpy_paths():
    """The same recursion, in place and in blocks that stay in the cache."""
    block = 2**11

    def run():
        rng, sums = np.random.default_rng(0), np.zeros((2, 999, LAMS.size))
        for _ in range(N // block):
            state, lost, work = np.zeros((3, LAMS.size, block))
            for j in range(1, 1000):
                z, a = rng.laplace(size=block), LAMS[:, None] / np.sqrt(2 * j * (j + 1))
                here = np.abs(z)
                state += here
                np.subtract(state, np.abs(np.subtract(z, (j + 1) * a, out=work), out=work), out=work)
                lost += np.exp(np.minimum(work, 0, out=work), out=work)
                state -= np.abs(np.subtract(z, a, out=work), out=work)
                np.subtract(here, np.abs(np.add(z, j * a, out=work), out=work), out=work)
                np.maximum(state, work, out=state)
                sums[:, j - 1] += lost.sum(1), np.einsum("ij,ij->i", lost, lost)
        return sums[0] / N / np.arange(2, 1001)[:, None]

    return run


def main():
    sampled = measure("curves for eight k, by Monte Carlo to 1%", curves, True, repeats=0)
    ours = measure("curves for eight k, without sampling", curves, False, repeats=0)
    line = "table --density laplace --k-max 1e6 --errors 1e-12,0.9 --out {}/curves.csv"
    table = measure("jaxwgks table, k to 1e6 and errors to 1e-12", command, line, repeats=0)
    search = measure(
        "jaxwgks lambda, k = 10,000", command, "lambda --density laplace --k 10000 --error 0.1", repeats=0
    )
    nine = measure("sweep of nine k, posterior", sweep, "posterior", KS, repeats=0)
    every = measure("sweep of every k to 1,000, paths", sweep, "paths", range(2, 1001), repeats=3)
    baseline = measure("the same recursion in NumPy", numpy_paths, repeats=1)
    np.testing.assert_allclose(every.result, baseline.result, atol=6 * 0.71 / N**0.5)

    target("the curves by Monte Carlo over those without", sampled.first / ours.first, at_least=10)
    target(
        "their worst miss",
        worst_miss(ours.result, np.array(CURVES)[:, None], [0.4, 0.03, 0.0013]),
        at_most=1e-3,
    )
    target("the table to 1e6 over the Monte Carlo curves", table.first / sampled.first, at_most=1)
    target("its peak memory, MB", table.result[0], at_most=2000)
    rng = np.random.default_rng(0)
    ks, errors = (
        np.rint(np.geomspace(41, 999_000, 12)),
        np.append(10 ** rng.uniform(-12, -1, 8), [0.2, 0.4, 0.6, 0.88]),
    )
    target(
        "its worst miss between two k", worst_miss(table.result[1], ks, rng.permutation(errors)), at_most=5e-3
    )
    target("jaxwgks lambda, seconds", search.first, at_most=10)
    target("nine k by posterior over every k by paths, first calls", nine.first / every.first, at_least=3)
    target("paths against NumPy, warm", baseline.warm / every.warm, at_least=5)
