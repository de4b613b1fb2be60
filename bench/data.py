"""Data sets against scikit-learn's generators, small calls, streaming, and many classes."""

import importlib
import itertools
import subprocess
import sys
from functools import partial

from bench.floors import floor
from bench.harness import measure, target

FEATURES, CLASSES = 50, 10


def classification(n):
    from sklearn.datasets import make_classification

    return lambda: len(
        make_classification(n, FEATURES, n_informative=9, n_classes=CLASSES, random_state=0)[1]
    )


def blobs(n):
    from sklearn.datasets import make_blobs

    return lambda: len(make_blobs(n, FEATURES, centers=CLASSES, random_state=0)[1])


def wgks(n):
    from jaxwgks import make_wgks

    return lambda: len(make_wgks(n, n_features=FEATURES, n_classes=CLASSES, random_state=0)[1])


def drop_in(n):
    from jaxwgks import make_classification

    return lambda: len(
        make_classification(n, FEATURES, n_informative=9, n_classes=CLASSES, random_state=0)[1]
    )


def fresh_process(module):
    script = f"from {module} import make_classification; make_classification(1000, 20, random_state=0)"
    return lambda: subprocess.run([sys.executable, "-c", script], check=True).returncode


def fifty_shapes(module):
    make = importlib.import_module(module).make_classification
    return lambda: sum(len(make(500 + 20 * i, 5 + i, random_state=i)[1]) for i in range(50))


def new_sizes():
    """On the JAX path, after one call that compiles."""
    from jaxwgks import Problem, densities

    problem = Problem(CLASSES, lam=4, density=densities.laplace())
    problem.sample(100, seed=0)
    return lambda: sum(len(problem.sample(1000 + 500 * i, seed=0)[1]) for i in range(50))


def small_calls():
    modules = ("sklearn.datasets", "jaxwgks")
    for label, case, most in (
        ("a fresh process, 1,000 × 20", fresh_process, 1),
        ("50 shapes", fifty_shapes, 10),
    ):
        theirs, own = (measure(f"{label}, {module}", case, module, repeats=3) for module in modules)
        target(f"{label}, over scikit-learn's time", own.warm / theirs.warm, at_most=most)
    sizes = measure("50 new sizes on the JAX path", new_sizes, repeats=1)
    target("their first time over their second", sizes.first / sizes.warm, at_most=2)


def streaming(n):
    from jaxwgks import Problem

    return lambda: sum(len(y) for _, y in Problem(CLASSES, bayes_error=0.1).batches(n, 10**5, seed=0))


def warped_batches(n, count, posteriors=False):
    """With an `n` of None the stream is endless and runs in JAX; 128,000 rows are few enough for NumPy."""
    from jaxwgks import Problem, transforms

    problem = Problem(17, lam=3, transforms=[transforms.Warp()])
    stream = partial(problem.batches, n, 256, seed=0, posteriors=posteriors)
    return lambda: sum(1 for _ in itertools.islice(stream(), count))


def warped_scan(count, posteriors):
    import jax

    from jaxwgks import Problem, transforms

    problem = Problem(17, lam=3, transforms=[transforms.Warp()])

    def step(total, key):
        return total + sum(part.sum() for part in problem.draw(key, 256)[: 2 + posteriors]), None

    run, keys = jax.jit(partial(jax.lax.scan, step, 0.0)), jax.random.split(jax.random.key(0), count)
    return lambda: run(keys)[0].item()


def loader():
    for label, n, count in (("an endless stream", None, 4000), ("128,000 rows, in NumPy", 128_000, 500)):
        timing = measure(f"warped batches of {label}", warped_batches, n, count, repeats=3)
        target("ms for a warped batch of 256 × 16", 1e3 * timing.warm / count, at_most=0.5)
    for label, posteriors in (("rows and labels", False), ("with posteriors", True)):
        stream = measure(f"2,000 warped batches, {label}", warped_batches, None, 2000, posteriors, repeats=3)
        scan = measure("the same by draw in a scan", warped_scan, 2000, posteriors, repeats=3)
        target("the scan against batches", stream.warm / scan.warm, at_least=3)


def many_classes(k):
    from jaxwgks import Problem

    problem = Problem(k, bayes_error=0.1)
    return lambda: sum(len(problem.posterior(X)) for X, _ in problem.batches(10_000, 500, seed=0))


def stated_error(components):
    """The first use of a fitted mixture's error, which is estimated."""
    import numpy as np

    import jaxwgks as jw

    rng, D = np.random.default_rng(0), jw.densities
    parts = [
        [D.gaussian(np.cov(rng.normal(size=(3, 9))), loc=rng.normal(size=3)) for _ in range(components)]
        for _ in range(2)
    ]
    return lambda: jw.Problem(2, lam=1, density=list(map(D.mixture, parts)), centers=np.eye(2, 3)).bayes_error


def mixtures():
    few, many = (
        measure(f"the error of mixtures of {n} Gaussians", stated_error, n, repeats=0) for n in (5, 50)
    )
    target("50 components, seconds", many.first, at_most=10)
    target("50 components over 5", many.first / few.first)


def main():
    mixtures()
    small_calls()
    loader()
    peers = [
        measure(f"1e6 × 50, make_{case.__name__}", case, 10**6, repeats=2) for case in (classification, blobs)
    ]
    ours = measure("1e6 × 50, make_wgks", wgks, 10**6)
    measure("1e6 × 50, our make_classification", drop_in, 10**6, repeats=2)
    measure("1,000 × 50, make_classification", classification, 1000)
    measure("1,000 × 50, make_wgks", wgks, 1000)
    stream = measure("1e8 × 9 through batches", streaming, 10**8, repeats=0)
    some, many = (
        measure(f"1e4 rows and posteriors, k = {k:,}", many_classes, k, repeats=1) for k in (1000, 10_000)
    )
    target("make_wgks against make_classification", peers[0].warm / ours.warm, at_least=3)
    target("make_wgks against make_blobs", peers[1].warm / ours.warm, at_least=2)
    floor("make_wgks", ours, words=2e6 * FEATURES, quantiles=1e6 * FEATURES)
    target("peak memory of 1e8 streamed rows, MB", stream.megabytes, at_most=1000)
    target("time at k = 10,000 over k = 1,000", many.warm / some.warm)
