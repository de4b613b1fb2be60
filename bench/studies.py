"""The reduced 1-NN study against the same rows through scikit-learn's fastest search."""

import math
import time

from bench.floors import floor
from bench.harness import in_fresh_process, measure, target

# Every repeat of the grid is the same work, and scikit-learn needs many minutes for all twelve. Fewer
# favour it, since our compilation is then spread over less.
REPEATS = 3
ALGORITHMS = ("brute", "kd_tree", "ball_tree")
TEST_ROWS = 1000


def ours(repeats):
    from jaxwgks import study_nn

    return lambda: study_nn(repeats=repeats, progress=False).rows["error"]


def fastest_searches():
    """For each k and size, the algorithm and number of jobs that are quickest at three of the errors."""
    import numpy as np

    try:
        from sklearn.neighbors import KNeighborsClassifier
    except ModuleNotFoundError:
        return {}

    from jaxwgks import edge_length
    from jaxwgks.studies import nn

    def seconds(search, train, test, lams):
        start = time.perf_counter()
        nn.classifier_errors(
            KNeighborsClassifier(1, algorithm=search[0], n_jobs=search[1]), train, test, lams
        )
        return time.perf_counter() - start

    best = {}
    for k in nn.CLASSES:
        lams = edge_length(np.quantile(nn.paper_errors(k), [0.15, 0.5, 0.85]), k)
        for n in nn.paper_sizes(k):
            train, test = nn.draw_noise(nn.Trial(k, n, 0), TEST_ROWS, 0)
            # A tree in many dimensions takes minutes, so those far behind on a tenth of the rows drop out.
            heat = {a: seconds((a, None), train, test[:, ::10], lams[1:2]) for a in ALGORITHMS}
            close = [a for a in ALGORITHMS if heat[a] < 3 * min(heat.values()) + 0.1]
            times = {(a, jobs): seconds((a, jobs), train, test, lams) for a in close for jobs in (-1, None)}
            best[k, n] = min(times, key=times.get)
    return best


def peer(searches):
    """The rows are drawn before the clock starts, so only the fits and predictions count."""
    import numpy as np
    from sklearn.neighbors import KNeighborsClassifier

    from jaxwgks import edge_length
    from jaxwgks.studies import nn

    work = [
        (
            KNeighborsClassifier(1, algorithm=algorithm, n_jobs=jobs),
            *nn.draw_noise(nn.Trial(k, n, repeat), TEST_ROWS, 0),
            edge_length(nn.paper_errors(k), k),
        )
        for (k, n), (algorithm, jobs) in searches.items()
        for repeat in range(REPEATS)
    ]
    return lambda: np.concatenate([nn.classifier_errors(*arguments) for arguments in work])


def main():
    searches = in_fresh_process(fastest_searches)
    theirs = measure(f"reduced grid, {REPEATS} repeats, KNeighborsClassifier", peer, searches, repeats=0)
    kernel = measure(f"reduced grid, {REPEATS} repeats, study_nn", ours, REPEATS, repeats=1)
    measure("reduced grid, all 12 repeats, study_nn", ours, 12, repeats=0)
    for (k, n), (algorithm, jobs) in searches.items():
        print(f"    k = {k}, {n:,} rows a class: {algorithm}, n_jobs={jobs}")
    target("study_nn, compilation included, against scikit-learn", theirs.first / kernel.first, at_least=2)
    sizes = [(k, n) for k in (2, 5, 10, 20) for n in ((10, 100, 1000) if k == 20 else (100, 1000, 10_000))]
    floor("study_nn", kernel, flops=REPEATS * sum(2 * (k * n) * (k * TEST_ROWS) * (k - 1) for k, n in sizes))
    gap = math.nan if theirs.result is None else abs(theirs.result - kernel.result).max()
    target("largest difference between their errors", gap, at_most=1e-3)
