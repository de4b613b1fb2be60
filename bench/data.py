"""Data sets against scikit-learn's generators, streaming, and many classes."""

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


def streaming(n):
    from jaxwgks import Problem

    return lambda: sum(len(y) for _, y in Problem(CLASSES, bayes_error=0.1).batches(n, 10**5))


def many_classes(k):
    from jaxwgks import Problem

    problem = Problem(k, bayes_error=0.1)
    return lambda: sum(len(problem.posterior(X)) for X, _ in problem.batches(10_000, 500))


def main():
    peers = [
        measure(f"1e6 × 50, make_{case.__name__}", case, 10**6, repeats=2) for case in (classification, blobs)
    ]
    ours = measure("1e6 × 50, make_wgks", wgks, 10**6)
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
