"""The tree and the measures, against Kruskal's algorithm on every pair of rows."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

import jaxwgks as jw
from jaxwgks.boundary import forest
from jaxwgks.boundary.tree import find_sites, spanning_tree

ties_expected = pytest.mark.filterwarnings("ignore:equal distances", "ignore:.* rows repeat an earlier")


def kruskal(X, y=None, prefer_cross=False):
    first, second = np.triu_indices(len(X), 1)
    penalty = np.zeros(len(first)) if y is None else (y[first] != y[second]) ^ prefer_cross
    order = np.lexsort((penalty, pdist(X, "sqeuclidean")))
    group, edges = list(range(len(X))), []
    for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if (old := group[a]) != (new := group[b]):
            group = [new if g == old else g for g in group]
            edges.append((a, b))
    return np.array(edges)


def lengths(X, edges):
    return np.sort(np.linalg.norm(X[edges[:, 0]] - X[edges[:, 1]], axis=1))


def lattice(side, d):
    return np.indices((side,) * d).reshape(d, -1).T.astype(float)


def clusters(rng, n, d, count, spread):
    return rng.random((count, d))[rng.integers(count, size=n)] + spread * rng.standard_normal((n, d))


SHAPES = {
    "random": lambda rng, d: rng.random((400, d)),
    "two clusters": lambda rng, d: clusters(rng, 300, d, 2, 1e-2),
    "many clusters": lambda rng, d: clusters(rng, 500, d, 25, 1e-3),
    "pinpoint clusters": lambda rng, d: clusters(rng, 300, d, 5, 1e-11),
    "heavy tails": lambda rng, d: rng.standard_cauchy((300, d)) ** 3,
    "duplicates": lambda rng, d: rng.random((60, d))[rng.integers(60, size=300)],
    "lattice": lambda rng, d: np.pad(lattice(7, min(d, 3)), ((0, 0), (0, d - min(d, 3)))),
    "binary": lambda rng, d: rng.integers(2, size=(300, d)).astype(float),
    "islands": lambda rng, d: rng.integers(4, size=(400, d)) + 20.0 * rng.integers(6, size=(400, 1)),
    "identical": lambda rng, d: np.ones((20, d)),
}


@pytest.mark.parametrize("d", [1, 2, 3, 10, 30])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_tree_is_minimal(shape, d, monkeypatch):
    monkeypatch.setattr(forest, "_PAIRS_AT_ONCE", 2**10)
    points = SHAPES[shape](np.random.default_rng(d), d)
    for X in (points, points + 1e9):
        shortest = lengths(X, kruskal(X))
        for max_clusters, small in ((1, 0), (1, 512), (2048, 0)):  # each way of searching far away
            monkeypatch.setattr(forest, "_SMALL_COMPONENT", small)
            monkeypatch.setattr(forest, "_MAX_CLUSTERS", max_clusters)
            edges = spanning_tree(X)
            graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(X),) * 2)
            assert (len(edges), connected_components(graph)[0]) == (len(X) - 1, 1)
            np.testing.assert_allclose(lengths(X, edges), shortest, rtol=1e-11)


@pytest.mark.parametrize("n", [2, 3, 8, 9, 17, 33])
@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_few_rows_in_any_unit(n, unit):
    for d in (2, 20):
        X = np.random.default_rng(n).standard_normal((n, d))
        edges = spanning_tree(X * unit)
        assert sorted(np.sort(edges).tolist()) == sorted(kruskal(X).tolist())


@pytest.mark.parametrize("values", [2, 30])
def test_sites_are_the_distinct_rows_in_order(values):
    X = np.random.default_rng(values).integers(values, size=(500, 7)).astype(float)
    _, first, inverse = np.unique(X, axis=0, return_index=True, return_inverse=True)
    sites = find_sites(X)
    assert np.array_equal(sites.first_row, first) and np.array_equal(sites.of_row, inverse.ravel())


def test_memory_is_linear():
    X = clusters(np.random.default_rng(0), 30_000, 2, 4, 1e-3)
    tracemalloc.start()
    spanning_tree(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * len(X)


@pytest.mark.filterwarnings("ignore:.* decides the distances")
@pytest.mark.parametrize("k", [2, 5])
def test_measures_follow_their_definitions(k):
    rng = np.random.default_rng(k)
    X = rng.random((200, 4)) * [1, 10, 100, 1000]
    y = (k * X[:, 3] / 1000 + rng.random(200)).astype(int) % k
    for scale, Z in {None: X, "minmax": X / np.ptp(X, axis=0), "standard": X / X.std(axis=0)}.items():
        edges = kruskal(Z)
        cross = edges[y[edges[:, 0]] != y[edges[:, 1]]]
        found = jw.measure_boundary(np.column_stack([X, np.full(200, 0.1)]), y, scale=scale)
        assert found.cross_edges == found.max_cross_edges == len(cross)
        assert (found.boundary_length, found.n1) == (len(cross) / 199, len(np.unique(cross)) / 200)


@pytest.mark.parametrize("k", [2, 5])
def test_the_bounds_follow_their_definition(k):
    rng, n, c = np.random.default_rng(k), 8000, (k - 1) / k
    X = rng.random((n, 1))
    found = jw.measure_boundary(X, (k * X[:, 0] + rng.random(n) / 2).astype(int) % k)
    # Wilson's interval for the share r of cross edges, with as many rows as its standard error implies.
    r, z = found.cross_edges / n, 1.959963984540054
    weight = z**2 * (found.length_stderr * (n - 1) / n) ** 2 / (r * (1 - r))
    lower, upper = np.minimum(sorted(np.roots([1 + weight, -2 * r - weight, r * r])), c)
    assert found.bayes_error_high == pytest.approx(upper)
    assert found.bayes_error_low == pytest.approx(c * (1 - math.sqrt(1 - lower / c)))


def test_the_bounds_hold_a_known_bayes_error():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    found = jw.measure_boundary(rng.standard_normal((20_000, 2)) + np.outer(y, [2, 0]), y)
    assert found.bayes_error_low < math.erfc(1 / math.sqrt(2)) / 2 < found.bayes_error_high


@ties_expected
@pytest.mark.parametrize("d", [1, 2, 3, 14])
@pytest.mark.parametrize("k", [2, 4])
def test_ties_give_the_extreme_counts_whatever_the_order_names_and_units(d, k):
    rng = np.random.default_rng([d, k])
    X = rng.integers({1: 60, 2: 10, 3: 5, 14: 2}[d], size=(150, d)).astype(float)
    y = rng.integers(k, size=150)
    found = jw.measure_boundary(X, y, ties="fewest")
    counts = [np.diff(y[kruskal(X, y, prefer)]).astype(bool).sum() for prefer in (False, True)]
    assert [found.cross_edges, found.max_cross_edges] == counts
    assert jw.measure_boundary(0.1 * X + 0.7, y, ties="fewest") == found
    for scale in (None, "minmax", "standard"):
        order, names = rng.permutation(150), rng.permutation(list("wxyz"))
        assert jw.measure_boundary(X[order], names[y[order]], scale=scale) == jw.measure_boundary(
            X, y, scale=scale
        )


@pytest.mark.filterwarnings("ignore:.* rows repeat an earlier")
def test_duplicates_that_hide_the_difficulty_draw_a_warning():
    with pytest.warns(jw.AccuracyWarning, match="2 to 99 cross edges"):
        found = jw.measure_boundary([[0]] * 50 + [[1]] * 50, [0, 1] * 50, ties="fewest")
    assert found.n1 == 0.04


def test_frames_and_labels_of_any_type():
    X, y = jw.make_boundary(50, n_features=2, boundary_length=0.4, n_classes=3, random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b"]).astype({"a": "Float64"})
    mixed = [(1, "1", 2.5)[i] for i in y]
    for labels in (mixed, pd.Series(y).astype("category"), pd.DataFrame(y.astype(str)), y.astype("M8[D]")):
        assert jw.measure_boundary(frame, labels) == jw.measure_boundary(X, y)
    with pytest.warns(jw.AccuracyWarning, match="50 classes of 50 rows"):
        jw.measure_boundary(X, X[:, 0])


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([1, 2], [0, 1], "reshape"),
        ([[1], [2, 3]], [0, 1], "differ in length"),
        ([[1], [np.inf]], [0, 1], "row 1 .* column 0"),
        ([[1j], [2]], [0, 1], "not a real number"),
        (np.ma.masked_equal([[1], [2]], 2), [0, 1], "missing .* row 1"),
        (pd.DataFrame({"a": [1, 2], "b": ["u", 2]}), [0, 1], "column 'b' of X holds 'u'"),
        (pd.DataFrame({"a": [1.5, 2], "b": pd.array([1, None])}), [0, 1], "missing .* row 1 .* 'b'"),
        ([[1], [2]], ["a", np.nan], "no label at row 1"),
        ([[1], [2]], pd.array(["a", None]), "no label at row 1"),
        ([[1], [2]], [0, 1, 1], "each of the 2 rows"),
    ],
)
def test_bad_data_is_refused(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        jw.measure_boundary(X, y)
