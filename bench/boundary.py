"""Boundary length beside problexity, SciPy's dense tree and quitefastmst. The peers are the `bench` group."""

import warnings

import numpy as np
from scipy.special import ndtri

from bench.harness import measure, target


def data(n, d, clusters, spread=1.0):
    rng = np.random.default_rng(0)
    X = rng.random((n, d))
    if clusters:
        centers = rng.uniform(-10, 10, (clusters, d))
        X = centers[rng.integers(clusters, size=n)] + spread * rng.standard_normal((n, d))
    return X, rng.integers(2, size=n)


def ours(*shape):
    from jaxwgks import measure_boundary

    X, y = data(*shape)
    return lambda: measure_boundary(X, y, progress=False).cross_edges


def problexity(*shape):
    from problexity.classification import n1

    X, y = data(*shape)
    return lambda: n1(X, y)


def scipy_dense(*shape):
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial.distance import pdist, squareform

    X, y = data(*shape)

    def run():
        first, second = minimum_spanning_tree(squareform(pdist(X))).nonzero()
        return int((y[first] != y[second]).sum())

    return run


def quitefastmst(*shape):
    from quitefastmst import mst_euclid

    X, y = data(*shape)
    return lambda: int(np.diff(y[mst_euclid(X)[1]]).astype(bool).sum())


def generate(n, d, weights):
    from jaxwgks import make_boundary

    def run():
        make_boundary(n, n_features=d, boundary_length=0.3, weights=weights, random_state=0, progress=False)

    return run


def check_agreement(mine, peer):
    if peer.result not in (None, mine.result):
        raise SystemExit(f"the trees differ: {mine.result} cross edges against the peer's {peer.result}")


def unguarded(found):
    """The Henze-Penrose formulas for two classes, also where `measure_boundary` withholds them."""
    share = min(found.cross_edges / found.n_samples, 0.5)
    return (1 - np.sqrt(1 - 2 * share)) / 2, share


def print_bounds():
    """The two Henze-Penrose figures for two Gaussian classes with a Bayes error of 0.1."""
    from jaxwgks import measure_boundary

    features = (2, 5, 10, 20, 50, 100)
    print("\n  low and high figures for a Bayes error of 0.1, as means of 3 data sets; * is withheld")
    print(f"  {'rows / features':<16}" + "".join(f"{d:<15}" for d in features))
    for n in (100, 1000, 10_000):
        cells = []
        for d in features:
            found = []
            for repeat in range(3):
                rng = np.random.default_rng([n, d, repeat])
                X, y = rng.standard_normal((n, d)), rng.integers(2, size=n)
                X[:, 0] -= 2 * ndtri(0.1) * y
                found.append(measure_boundary(X, y, progress=False))
            low, high = np.mean([unguarded(one) for one in found], axis=0)
            cells.append(f"{low:.3f} {high:.3f}{'*' if found[0].bounds_caveat else ' '}   ")
        print(f"  {n:<16,}" + "".join(cells), flush=True)


def print_stretch():
    """The lower figure for the same classes, when every noise feature is wider than the informative one."""
    from jaxwgks import measure_boundary

    ratios = (1, 2, 3, 5, 10, 30)
    print("\n  the low figure with noise features this many times as wide; * is withheld")
    print(f"  {'rows × features':<16}" + "".join(f"{ratio:<8}" for ratio in ratios))
    for n, d in ((3000, 3), (8000, 6)):
        rng = np.random.default_rng([n, d])
        X, y = rng.standard_normal((n, d)), rng.integers(2, size=n)
        X[:, 0] -= 2 * ndtri(0.1) * y
        with warnings.catch_warnings(action="ignore"):
            found = [measure_boundary(X * [1, *[ratio] * (d - 1)], y, progress=False) for ratio in ratios]
        cells = (f"{unguarded(one)[0]:.3f}{'*' if one.bounds_caveat else ' '}  " for one in found)
        print(f"  {f'{n:,} × {d}':<16}" + "".join(cells), flush=True)


def main():
    shape = (5000, 10, 0)
    mine = measure("measure_boundary, 5,000 × 10", ours, *shape)
    peer = measure("problexity n1", problexity, *shape, repeats=1)
    target("times as fast as problexity", peer.warm / mine.warm, at_least=30)
    peer = measure("SciPy's dense tree", scipy_dense, *shape, repeats=1)
    check_agreement(mine, peer)
    target("times as fast as SciPy", peer.warm / mine.warm)

    for n, d, clusters, has_target in (
        (10**5, 10, 0, True),
        (10**6, 3, 0, True),
        (20_000, 50, 0, False),
        (10**5, 3, 300, False),
        (40_000, 10, 10, False),
    ):
        label = f"measure_boundary, {n:,} × {d}" + (f", {clusters} clusters" if clusters else "")
        mine = measure(label, ours, n, d, clusters, repeats=1)
        peer = measure("quitefastmst", quitefastmst, n, d, clusters, repeats=1)
        check_agreement(mine, peer)
        target("time over quitefastmst's", mine.warm / peer.warm, at_most=4 if has_target else None)
        if has_target:
            target("peak memory, GB", mine.megabytes / 1000, at_most=1.5)

    uniform = measure("measure_boundary, 100,000 × 10", ours, 10**5, 10, 0, repeats=1)
    for clusters, at_most in ((100, 2), (3000, None)):
        tight = measure(f"the same in {clusters:,} tight clusters", ours, 10**5, 10, clusters, 0.2, repeats=1)
        target("time over that of uniform points", tight.warm / uniform.warm, at_most=at_most)

    measure("make_boundary, 1,000,000 × 3", generate, 10**6, 3, None, repeats=0)
    measure("the same with weights 0.2, 0.8", generate, 10**6, 3, [0.2, 0.8], repeats=0)
    print_bounds()
    print_stretch()
