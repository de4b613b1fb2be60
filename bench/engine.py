"""The Gaussian engine on one sweep: 9 values of k, 64 of λ, and 2**18 samples."""

import importlib
import math
import os
import subprocess
import sys
import tempfile
import warnings
from unittest import mock

import numpy as np

from bench.floors import floor, rates
from bench.harness import measure, target

KS = np.array([2, 5, 10, 20, 50, 100, 200, 500, 1000])
LAMS = np.linspace(0, 8, 64)
N = 2**18
WORDS = N * int(KS.max())
MANY_KS = np.rint(np.geomspace(2, 1e12, 10_000))


def paper_numpy():
    """Section 3.2 as written: fresh samples for each k, and a test of every sign for each λ."""

    def run():
        rng = np.random.default_rng(0)
        counts = np.zeros((KS.size, LAMS.size))
        for i, k in enumerate(KS):
            for _ in range(N // 2**12):
                z = rng.standard_normal((2**12, k))
                u = math.sqrt(2) * (z[:, :1] - z[:, 1:])
                counts[i] += [(u + lam < 0).any(axis=1).sum() for lam in LAMS]
        return counts / N

    return run


def tuned_sweep(xp, n):
    """For NumPy or CuPy: shared float32 draws in blocks, a running maximum, and one sort for each k."""
    rng = xp.random.default_rng(0)
    own, block = rng.standard_normal(n, dtype=xp.float32), xp.empty(n, xp.float32)
    best, seen, errors = xp.full(n, -np.inf, xp.float32), 1, []
    edges = xp.asarray(LAMS / math.sqrt(2), xp.float32)
    for k in KS:
        for _ in range(seen, k):
            xp.maximum(best, rng.standard_normal(dtype=xp.float32, out=block), out=best)
        seen = k
        errors.append(1 - xp.searchsorted(xp.sort(best - own), edges) / n)
    return np.array(xp.stack(errors).tolist())


def tuned_numpy():
    return lambda: tuned_sweep(np, N)


def _tail_quantile(xp):
    """The normal quantile, from SciPy or from CuPy's copy of it."""
    return importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special").ndtri


def _errors_by_sorting(xp, margins):
    return 1 - xp.searchsorted(xp.sort(margins), xp.asarray(LAMS / math.sqrt(2))) / len(margins)


def words_sweep(xp, n):
    """The algorithm of `orthant`, for NumPy or CuPy: the minimum of raw words, and one quantile for each k."""
    rng, quantile, block = xp.random.default_rng(0), _tail_quantile(xp), min(n, 2**16 if xp is np else n)

    def words():
        if xp is np:  # the generator's own 64 bits are two words
            return rng.bit_generator.random_raw(block // 2).view(np.uint32)
        return rng.integers(0, 2**32 - 1, block, dtype=xp.uint32, endpoint=True)

    margins = xp.empty((KS.size, n))
    for first in range(0, n, block):
        own, lowest, seen = rng.standard_normal(block), words(), 2
        for i, k in enumerate(KS):
            for _ in range(seen, k):
                xp.minimum(lowest, words(), out=lowest)
            margins[i, first : first + block], seen = -quantile((lowest + 0.5) / 2**32) - own, k
    return np.array(xp.stack([_errors_by_sorting(xp, each) for each in margins]).tolist())


def maximum_sweep(xp, n):
    """The algorithm of `extreme`, for NumPy or CuPy: the maximum drawn directly, and then a sort."""
    rng, quantile = xp.random.default_rng(0), _tail_quantile(xp)
    own, exponential = rng.standard_normal(n), rng.standard_exponential(n)
    margins = (-quantile(-xp.expm1(-exponential / (k - 1))) - own for k in KS.tolist())
    return np.array(xp.stack([_errors_by_sorting(xp, each) for each in margins]).tolist())


def same_algorithm(method):
    return lambda: {"orthant": words_sweep, "extreme": maximum_sweep}[method](np, N)


def sweep(method, n=N, ks=KS, shift=0, points="random"):
    """Its peers draw independent samples, so it does too. The suite `accuracy` has what Sobol points gain."""
    from jaxwgks import estimate_error

    warnings.filterwarnings("ignore", ".*do not resolve")  # the rarest cells, as expected
    options = {"method": method, "n_samples": n, "points": points, "progress": False}
    return lambda: estimate_error(LAMS + shift, ks[:, None], **options).error


def jax_bits():
    import jax

    draw = jax.jit(lambda key: jax.random.bits(key, (WORDS // 100,), "uint32"))
    keys = list(jax.random.split(jax.random.key(0, impl="threefry4x32"), 100))
    return lambda: sum(draw(key).block_until_ready().size for key in keys)


def scipy_edge_lengths():
    from scipy import integrate, optimize, special

    def integrand(x, a, m):
        return -math.exp(-((x - a) ** 2) / 2) * math.expm1(m * special.log_ndtr(x))

    def excess(a, m):
        return (
            integrate.quad(integrand, a - 9, a + 9, (a, m), epsabs=0, epsrel=1e-10)[0] / 2.5066282746310002
            - 0.1
        )

    return lambda: np.array([math.sqrt(2) * optimize.brentq(excess, 0, 12, (k - 1,)) for k in MANY_KS])


def edge_lengths():
    from jaxwgks import edge_length

    return lambda: edge_length(0.1, MANY_KS)


def table(shift_stderr):
    from jaxwgks import build_table

    k = np.arange(2, 10**6 + 1)
    return lambda: build_table(k, shift_stderr=shift_stderr, progress=False).shift_stderr.max()


def command(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True).returncode


def startup():
    """One exact value needs only NumPy."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, XDG_CACHE_HOME=folder):
        bare = measure("python -c 'import jax'", command, "-c", "import jax")
        ours = measure("jaxwgks lambda", command, "-m", "jaxwgks", "lambda", "--k", "10", "--error", "0.1")
    target("jaxwgks lambda over importing JAX", ours.warm / bare.warm, at_most=1)


def main():
    paper = measure("sweep, the paper's NumPy", paper_numpy, repeats=0)
    tuned = measure("sweep, tuned NumPy", tuned_numpy, repeats=2)
    words, maximum = (
        measure(f"sweep, NumPy on {m}'s algorithm", same_algorithm, m) for m in ("orthant", "extreme")
    )
    orthant = measure("sweep, orthant", sweep, "orthant")
    extreme = measure("sweep, extreme", sweep, "extreme")
    paper_b = measure("sweep, posterior, 2**11 samples", sweep, "posterior", 2**11, repeats=1)
    tilted = measure("sweep, tilted", sweep, "tilted", repeats=1)
    for timing in (paper, tuned, words, maximum, orthant, extreme):
        np.testing.assert_allclose(timing.result, tilted.result, atol=6 * 0.5 / math.sqrt(N))
    library = measure("as many words from jax.random, threefry4x32", jax_bits, repeats=2)
    small = measure("extreme, k = 10, 2**22 samples", sweep, "extreme", 2**22, np.array([10]))
    large = measure("extreme, k = 1e12, 2**22 samples", sweep, "extreme", 2**22, np.array([10**12]), 6)
    loop = measure("1e4 edge lengths, SciPy loop", scipy_edge_lengths, repeats=0)
    exact = measure("1e4 edge lengths", edge_lengths)
    np.testing.assert_allclose(exact.result, loop.result, rtol=1e-8)
    rows = measure("table, every k to 1e6", table, 0.002, repeats=1)
    tenfold = [
        measure("sweep, orthant, 10× the samples", sweep, "orthant", 10 * N, repeats=0),
        measure("sweep, extreme, 10× the samples", sweep, "extreme", 10 * N, repeats=0),
        measure("table, 10× the samples", table, 0.002 / math.sqrt(10), repeats=0),
    ]

    target("orthant against NumPy on the same algorithm", words.warm / orthant.warm)
    target("extreme against NumPy on the same algorithm", maximum.warm / extreme.warm)
    target("orthant against tuned NumPy", tuned.warm / orthant.warm, at_least=6)
    target("orthant against the paper's NumPy", paper.warm / orthant.warm, at_least=40)
    target("orthant's share of the raw bit rate", WORDS / rates()["words"] / orthant.warm, at_least=0.8)
    target("orthant's share of jax.random's bit rate", library.warm / orthant.warm)
    target("orthant, coordinates a second", WORDS / orthant.warm)
    target("extreme against tuned NumPy", tuned.warm / extreme.warm, at_least=50)
    target("extreme's time at k = 1e12 over k = 10", large.warm / small.warm, at_most=1.5)
    target("edge_length against the SciPy loop", loop.warm / exact.warm, at_least=200)
    target("the paper's sweep over the table's first call", paper.warm / rows.first, at_least=1)
    target("the table's largest standard error", rows.result, at_most=0.002)
    floor("orthant", orthant, words=WORDS)
    floor("extreme", extreme, at_most=3, words=4 * N, quantiles=N * (KS.size + 1))
    floor("tilted", tilted, erfcs=N * KS.size * LAMS.size, exps=2 * N * KS.size * LAMS.size)
    floor("posterior", paper_b, exps=2**11 * KS.sum() * LAMS.size)
    floor("edge_length", exact, erfcs=300 * MANY_KS.size, exps=6 * 300 * MANY_KS.size)
    startup()
    ours = [orthant, extreme, small, large, exact, rows]
    target("peak memory, MB", max(t.megabytes for t in ours), at_most=1000)
    target("peak memory at 10× the samples, MB", max(t.megabytes for t in tenfold), at_most=1000)
