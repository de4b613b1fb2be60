"""Boundary length beside problexity, SciPy's dense tree and quitefastmst. The peers are the `bench` group."""

import numpy as np

from bench.harness import measure, target


def data(n, d, clusters):
    rng = np.random.default_rng(0)
    X = rng.random((n, d))
    if clusters:
        X = rng.uniform(-10, 10, (clusters, d))[rng.integers(clusters, size=n)] + rng.standard_normal((n, d))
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

    measure("make_boundary, 1,000,000 × 3", generate, 10**6, 3, None, repeats=0)
    measure("the same with weights 0.2, 0.8", generate, 10**6, 3, [0.2, 0.8], repeats=0)
