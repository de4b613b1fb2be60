"""The Gaussian engine on one sweep: 9 values of k, 64 of λ, and 2**18 samples."""

import math

import numpy as np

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


def tuned_numpy():
    """Shared float32 draws in cache-sized blocks, a running maximum, and one sort for each k."""

    def run():
        rng = np.random.default_rng(0)
        own, block = rng.standard_normal(N, np.float32), np.empty(N, np.float32)
        best, seen, errors = np.full(N, -np.inf, np.float32), 1, []
        for k in KS:
            for _ in range(seen, k):
                np.maximum(best, rng.standard_normal(dtype=np.float32, out=block), out=best)
            seen = k
            errors.append(1 - np.searchsorted(np.sort(best - own), LAMS / math.sqrt(2)) / N)
        return np.array(errors)

    return run


def sweep(method, n=N, ks=KS, shift=0):
    from jaxwgks import estimate_error

    return lambda: estimate_error(LAMS + shift, ks[:, None], method=method, n_samples=n, progress=False).error


def raw_bits():
    """As many words as `orthant` draws, from the same generator and threads, merely xored together."""
    import jax
    import jax.numpy as jnp

    from jaxwgks.base import runtime
    from jaxwgks.estimation.engine import budget
    from jaxwgks.kernels.bits import rows_from

    size = min(N, budget().tile_values)

    @jax.jit
    def tile(key, first, steps):
        rows = rows_from(key, first, size)

        def step(i, total):
            for j in range(4):
                x, y = rows.words(4 * i + j)
                total ^= x ^ y
            return total

        return jax.lax.fori_loop(0, steps, step, jnp.zeros(size, jnp.uint32))

    def work(first):
        return tile(np.uint32([1, 2]), first, KS.max() // 8).block_until_ready()

    return lambda: len(list(runtime.pipeline(work, range(0, N, size))))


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


def main():
    paper = measure("sweep, the paper's NumPy", paper_numpy, repeats=0)
    tuned = measure("sweep, tuned NumPy", tuned_numpy, repeats=2)
    orthant = measure("sweep, orthant", sweep, "orthant")
    extreme = measure("sweep, extreme", sweep, "extreme")
    tilted = measure("sweep, tilted", sweep, "tilted", repeats=1)
    for timing in (paper, tuned, orthant, extreme):
        np.testing.assert_allclose(timing.result, tilted.result, atol=6 * 0.5 / math.sqrt(N))
    bits = measure("orthant's words alone", raw_bits)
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

    target("orthant against tuned NumPy", tuned.warm / orthant.warm, at_least=4)
    target("orthant against the paper's NumPy", paper.warm / orthant.warm, at_least=40)
    target("orthant's share of the raw bit rate", bits.warm / orthant.warm)
    target("orthant's share of jax.random's bit rate", library.warm / orthant.warm)
    target("orthant, coordinates a second", WORDS / orthant.warm)
    target("extreme against tuned NumPy", tuned.warm / extreme.warm, at_least=30)
    target("extreme's time at k = 1e12 over k = 10", large.warm / small.warm, at_most=1.5)
    target("edge_length against the SciPy loop", loop.warm / exact.warm, at_least=200)
    target("the paper's sweep over the table's first call", paper.warm / rows.first, at_least=1)
    target("the table's largest standard error", rows.result, at_most=0.002)
    ours = [orthant, extreme, small, large, exact, rows]
    target("peak memory, MB", max(t.megabytes for t in ours), at_most=1000)
    target("peak memory at 10× the samples, MB", max(t.megabytes for t in tenfold), at_most=1000)
