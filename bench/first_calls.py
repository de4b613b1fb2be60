"""First calls with no cache, and the kernels' gradients, beside another checkout whose path is in BASELINE."""

import math
import os
import sys

import numpy as np

from bench.cases import bent, logistic
from bench.harness import Timing, measure, target


def curves():
    import jaxwgks as jw

    density = logistic()
    return lambda: (
        jw.build_curves([2, 3, 5, 10, 20, 50, 100, 200, 500, 1000], density=density, errors=[1e-12, 0.5]).rtol
    )


def quadrature(inverse):
    import jax

    from jaxwgks import kernels

    density = logistic(independent=True)
    if inverse:
        gradient = jax.jit(jax.grad(lambda error: kernels.edge_length(error, 10, density=density)))
        return lambda: float(gradient(0.1))
    error = jax.jit(lambda lam: kernels.bayes_error(lam, 10, density=density))
    return lambda: float(error(6.0))


def search():
    import jaxwgks as jw

    density = bent()
    return lambda: jw.solve_edge_length(0.1, 10, density=density, progress=False).lam


def splitting_sampler():
    """A sampler that splits its key has more for the compiler to do."""
    import jax

    import jaxwgks as jw

    def sample(key, shape):
        first, second = jax.random.split(key)
        return jax.random.exponential(first, shape) - jax.random.exponential(second, shape)

    density = jw.Density(sample, lambda x: -abs(x).sum(-1))
    return lambda: jw.estimate_error(3, 8, density=density, centers="circle", progress=False).error


def smooth_gradient(hidden, n):
    """A coupling flow on four features, with four parameters for each hidden unit."""
    import jax

    import jaxwgks as jw
    from jaxwgks import kernels

    def shift(x, first, second):
        return jax.numpy.tanh(x[..., :2] @ first) @ second

    def sample(key, shape, **weights):
        z = jax.random.normal(key, shape)
        return z.at[..., 2:].add(shift(z, **weights))

    def log_prob(x, **weights):
        return -(x.at[..., 2:].add(-shift(x, **weights)) ** 2).sum(-1) / 2

    def error(lam, weights, key):
        return kernels.smoothed_error(key, lam, 5, jw.Density(sample, log_prob, params=weights), n)

    first, second = np.random.default_rng(0).normal(size=(2, 2, hidden)).astype(np.float32)
    gradient, weights = jax.jit(jax.grad(error, (0, 1))), {"first": first, "second": second.T / hidden**0.5}
    key = jax.random.key(0)
    return lambda: float(gradient(3.0, weights, key)[0])


def in_baseline(case, *arguments):
    sys.path.insert(0, os.environ["BASELINE"])
    return case(*arguments)


def both(label, case, *arguments, repeats=0):
    ours, other = measure(label, case, *arguments, repeats=repeats), Timing(*[math.nan] * 3, None)
    if "BASELINE" in os.environ:
        other = measure("  in the baseline", in_baseline, case, *arguments, repeats=repeats)
        np.testing.assert_allclose(ours.result, other.result, rtol=0.2)
    return ours, other


def main():
    for label, least, *case in (
        ("the README's table of curves", 4, curves),
        ("gradient of kernels.edge_length, logistic, k = 10", 3, quadrature, True),
        ("kernels.bayes_error on the same", 2, quadrature, False),
        ("search for a bent Gaussian, k = 10", 2, search),
        ("an estimate from a sampler that splits its key", None, splitting_sampler),
    ):
        ours, other = both(label, *case, repeats=0 if case[0] is curves else 2)
        target("the first call against the baseline's", other.first / ours.first, at_least=least)
    for hidden, n in ((1, 2**10), (1, 2**16), (250, 2**10), (250, 2**14)):
        ours, other = both(
            f"gradient in {4 * hidden:,} parameters, {n:,} samples", smooth_gradient, hidden, n, repeats=9
        )
        target("the first call over the baseline's", ours.first / other.first, at_most=1.5)
        target("a warm call over the baseline's", ours.warm / other.warm, at_most=1.5)
