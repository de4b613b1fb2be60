"""What large inputs cost: memory, silence and searches. All of it is NumPy's, which `tracemalloc` sees."""

import time
import tracemalloc

import numpy as np
import pytest

import jaxwgks as jw
from jaxwgks.base import progress
from jaxwgks.boundary import forest, neighbors, scaling, tree


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def clustered(n, d, count):
    rng = np.random.default_rng(count)
    return rng.random((count, d))[rng.integers(count, size=n)] + 0.01 * rng.standard_normal((n, d))


@pytest.mark.parametrize("name", ["measure_boundary", "make_twin"])
def test_what_cannot_fit_is_refused_before_any_copy(name):
    X, y, call = np.broadcast_to(np.float32(1), (10**9, 10**5)), np.broadcast_to(0, 10**9), getattr(jw, name)

    def refused():
        with pytest.raises(ValueError, match=r"1,000,000,000 rows of 100,000 features would need .* sample"):
            call(X, y)

    assert peak_of(refused) < 10**8  # room for first imports, but not for a byte a row


@pytest.mark.slow
@pytest.mark.parametrize(("n", "d", "count"), [(3000, 2000, 3), (1500, 2000, 100), (10**5, 3, 50)])
def test_the_memory_checked_for_is_enough(n, d, count, monkeypatch):
    X, y, asked = clustered(n, d, count), np.arange(n) % 2, []
    monkeypatch.setattr(tree.checks, "fits_memory", lambda what, size, remedy: asked.append(size))
    used = X.nbytes + peak_of(lambda: jw.measure_boundary(X, y, scale="minmax", progress=False))
    assert asked[0] / 2 < used < asked[0]


def test_a_category_costs_no_memory_for_each_of_its_values():
    rng = np.random.default_rng(0)
    X, y = np.column_stack([rng.random(600), rng.permutation(600) % 300]), rng.integers(2, size=600)
    jw.measure_boundary(X[:9], y[:9], categorical=[1])  # This does the imports.
    assert peak_of(lambda: jw.measure_boundary(X, y, categorical=[1], progress=False)) < 600 * 300 * 2


@pytest.mark.parametrize(("options", "shown"), [({}, True), ({"progress": False}, False)])
def test_the_bar_shows_in_a_log_before_the_slow_work(options, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 0.0)
    before = []

    def scaled(X, scale):
        time.sleep(0.1)
        before.append(capsys.readouterr().err)
        return X

    monkeypatch.setattr(scaling, "scaled", scaled)
    jw.measure_boundary([[0, 1], [1, 3], [3, 2]], [0, 0, 1], **options)
    assert ("spanning tree" in before[0]) == shown


def test_reading_shows_a_bar(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(progress, "_DELAY", 0.0)
    (tmp_path / "a.csv").write_text("1.5,u\n2.5,v\n")
    jw.read_dataset(tmp_path / "a.csv", progress=True)
    assert "reading" in capsys.readouterr().err


@pytest.mark.parametrize(("count", "max_clusters", "searches"), [(50, 2048, 2), (250, 100, 4)])
def test_tight_clusters_take_few_searches_a_row(count, max_clusters, searches, monkeypatch):
    monkeypatch.setattr(forest, "_MAX_CLUSTERS", max_clusters)
    X, nearest, queries = clustered(10_000, 10, count), neighbors.Index.nearest, []

    def counted(index, rows, *rest):
        queries.append(len(rows))
        return nearest(index, rows, *rest)

    monkeypatch.setattr(neighbors.Index, "nearest", counted)
    tree.spanning_tree(X)
    assert sum(queries) < searches * len(X)
