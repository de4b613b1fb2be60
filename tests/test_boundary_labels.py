import hashlib
import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from scipy.stats import chisquare
from sklearn.datasets import load_iris, load_wine

import jaxwgks as jw
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.boundary.generate import twin_arguments
from jaxwgks.boundary.labeling.labelings import RootedTree
from jaxwgks.boundary.labeling.reachable import Reachable

LABELINGS = ("uniform", "leaves-first")
misses_expected = pytest.mark.filterwarnings("ignore:the class proportions")


def points(n, d=2):
    return np.random.default_rng([n, d]).random((n, d))


def dense_tree(X):
    return np.transpose(minimum_spanning_tree(squareform(pdist(X))).nonzero())


def crossing(edges, labels):
    return labels[..., edges[:, 0]] != labels[..., edges[:, 1]]


def assert_uniform(outcomes, possible):
    counts = Counter(map(tuple, outcomes.tolist()))
    assert len(counts) == possible
    assert chisquare(list(counts.values())).pvalue > 1e-6


@pytest.mark.parametrize("labeling", LABELINGS)
@pytest.mark.parametrize(("k", "d"), [(2, 1), (2, 5), (3, 2), (12, 20)])
def test_every_count_is_met(k, d, labeling):
    for cuts in range(0 if k == 2 else k - 1, 26):
        X, y = jw.make_boundary(
            26, n_features=d, boundary_length=cuts / 25, n_classes=k, labeling=labeling, random_state=cuts
        )
        assert X.shape == (26, d) and X.min() >= 0 and X.max() < 1
        assert crossing(dense_tree(X), y).sum() == jw.measure_boundary(X, y).cross_edges == cuts
        assert set(y) == set(range(k)) or cuts == 0


def test_a_large_set_measures_as_asked():
    X, y = jw.make_boundary(40_001, n_features=3, boundary_length=0.3, weights=[0.2, 0.8], random_state=1)
    assert jw.measure_boundary(X, y).cross_edges == 12_000
    assert abs(y.mean() - 0.8) < 1e-3
    assert chisquare(np.histogramdd(X, 5, [(0, 1)] * 3)[0].ravel()).pvalue > 1e-6


def test_the_uniform_labelling_is_uniform():
    labels = jw.label_boundary(points(8), boundary_length=3 / 7, n_labelings=5000, random_state=0)
    assert (crossing(dense_tree(points(8)), labels).sum(axis=1) == 3).all()
    assert_uniform(labels, 2 * math.comb(7, 3))
    labels = jw.label_boundary(points(7), boundary_length=0.5, n_classes=3, n_labelings=2000, random_state=0)
    assert_uniform(crossing(dense_tree(points(7)), labels), math.comb(6, 3))


def peeling_rounds(edges):
    rounds = np.full(len(edges), -1)
    for step in itertools.count():
        left = rounds < 0
        if not left.any():
            return rounds
        rounds[
            left & (np.bincount(edges[left].ravel(), minlength=len(edges) + 1)[edges] == 1).any(axis=1)
        ] = step


@pytest.mark.parametrize("n", [9, 10, 60])
def test_leaves_first_peels_inwards(n):
    edges = dense_tree(points(n))
    rounds = peeling_rounds(edges)
    for cuts in range(1, n - 1):
        labels = jw.label_boundary(
            points(n), boundary_length=cuts / (n - 1), labeling="leaves-first", random_state=0
        )
        cut = crossing(edges, labels[0])
        assert rounds[cut].max() <= rounds[~cut].min()


def test_leaves_first_breaks_ties_at_random():
    X = points(20, 5)
    leaves = int((peeling_rounds(dense_tree(X)) == 0).sum())
    labels = jw.label_boundary(
        X, boundary_length=2 / 19, labeling="leaves-first", n_labelings=3000, random_state=0
    )
    assert_uniform(labels, 2 * math.comb(leaves, 2))


@pytest.mark.parametrize("labeling", LABELINGS)
@pytest.mark.parametrize(
    ("length", "weights"),
    [(0.02, [0.5, 0.5]), (0.3, [0.15, 0.85]), (0.7, [0.4, 0.6]), (0.1, [0.1, 0.2, 0.7]), (0.6, [0.05] * 20)],
)
def test_weights_are_met(length, weights, labeling):
    X = points(1000, 10)
    labels = jw.label_boundary(
        X,
        boundary_length=length,
        n_classes=len(weights),
        weights=weights,
        labeling=labeling,
        n_labelings=2,
        random_state=0,
    )
    assert (crossing(dense_tree(X), labels).sum(axis=1) == round(length * 999)).all()
    assert all(np.abs(np.bincount(y) / 1000 - weights).max() <= 0.002 for y in labels)


@misses_expected
@pytest.mark.parametrize("weight", [0.125, 0.25, 0.5])
def test_weights_come_as_close_as_any_labelling(weight):
    X = points(16, 3)
    edges, every = dense_tree(X), np.arange(2**16)[:, None] >> np.arange(16) & 1
    counts, misses = crossing(edges, every).sum(axis=1), np.abs(every.mean(axis=1) - weight)
    for cuts in range(1, 16):
        [y] = jw.label_boundary(X, boundary_length=cuts / 15, weights=[1 - weight, weight], random_state=cuts)
        assert (crossing(edges, y).sum(), abs(y.mean() - weight)) == (cuts, misses[counts == cuts].min())


def test_the_exact_search_reaches_what_enumeration_does():
    edges, every = dense_tree(points(13, 4)), np.arange(2**13)[:, None] >> np.arange(13) & 1
    tree, counts = RootedTree(edges), crossing(edges, every).sum(axis=1)
    for cuts in range(1, 13):
        reachable, sizes = Reachable(tree, cuts), set(every[counts == cuts].sum(axis=1))
        assert {reachable.nearest(size) for size in range(14)} == sizes
        for size in sizes:
            y = reachable.sample(size, HostRandom(cuts, "test"))[tree.node_of_row]
            assert (crossing(edges, y).sum(), y.sum()) == (cuts, size)


def test_the_fewest_cuts_share_a_line_evenly():
    line = np.arange(600.0)[:, None]
    [y] = jw.label_boundary(line, boundary_length=5 / 599, n_classes=6, weights=[1 / 6] * 6, random_state=0)
    assert np.count_nonzero(np.diff(y)) == 5 and np.abs(np.bincount(y) - 100).max() <= 6


@pytest.mark.parametrize("length", [0.1, 0.6])
def test_points_on_a_grid_get_the_length_that_is_measured(length):
    grid = np.indices((7, 11, 13)).reshape(3, -1).T
    for y in jw.label_boundary(grid, boundary_length=length, n_labelings=3, random_state=0):
        assert jw.measure_boundary(grid[::-1], y[::-1]).boundary_length == length


def test_warnings():
    line = np.arange(10.0)[:, None]
    with pytest.warns(jw.AccuracyWarning, match="reached are 0.5, 0.5, not 0.1, 0.9"):
        jw.label_boundary(line, boundary_length=1, weights=[0.1, 0.9])
    with pytest.warns(jw.AccuracyWarning, match="share one class"):
        jw.label_boundary(line, boundary_length=0.01)
    with pytest.warns(jw.AccuracyWarning, match="5 of the points repeat"):
        jw.label_boundary(line // 2, boundary_length=0.5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"boundary_length": 1.1}, r"in \[0, 1\]"),
        ({"boundary_length": np.nan}, r"in \[0, 1\]"),
        ({"n_classes": 7}, r"6 cross edges.*\[0.6, 1\]"),
        ({"n_classes": 12}, "as many rows"),
        ({"n_samples": 1}, "n_samples"),
        ({"n_samples": 1e9, "n_features": 1e4}, "GB"),
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"labeling": "leaves"}, "leaves-first"),
        ({"scale": "unit"}, "minmax"),
    ],
)
def test_impossible_requests_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jw.make_boundary(**{"n_samples": 11, "n_features": 2, "boundary_length": 0.5, **arguments})


@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.filterwarnings("ignore:.* decides the distances")
def test_a_twin_matches_its_original(load, scale):
    X, y = load(return_X_y=True)
    y = np.array(["c", "a", "b"])[y]
    twin, labels = jw.make_twin(X, y, scale=scale, random_state=3)
    assert twin.shape == X.shape and Counter(labels) == Counter(y)
    counts = {jw.measure_boundary(*data, scale=scale).cross_edges for data in ((X, y), (twin, labels))}
    assert counts == {jw.measure_boundary(twin, labels).cross_edges}

    arguments, classes = twin_arguments(X, y, scale=scale)
    again, codes = jw.make_boundary(**json.loads(json.dumps(arguments)), random_state=3)
    assert np.array_equal(again, twin) and np.array_equal(classes[codes], labels)


@pytest.mark.parametrize(
    ("arguments", "digest"),
    [
        ({"n_features": 3}, "d0f301607526"),
        ({"n_features": 30, "labeling": "leaves-first", "n_classes": 40, "scale": "minmax"}, "159d9d1f9acd"),
        ({"n_features": 5, "n_classes": 3, "weights": [0.1, 0.2, 0.7], "scale": "standard"}, "41f1da3303f8"),
        ({"n_features": 5, "boundary_length": 0.9, "weights": [0.2, 0.8]}, "4164ef113e85"),
        ({"n_features": 5, "boundary_length": 1 / 299, "weights": [0.3, 0.7]}, "29209476eecb"),
        ({"n_features": 2, "boundary_length": 4 / 299, "n_classes": 5, "weights": [0.2] * 5}, "c2c04120d99e"),
    ],
)
@misses_expected
def test_a_seed_keeps_its_data_from_release_to_release(arguments, digest):
    X, y = jw.make_boundary(300, **{"boundary_length": 0.2, **arguments}, random_state=7)
    assert hashlib.sha256(X.astype("<f8").tobytes() + y.astype("<i8").tobytes()).hexdigest()[:12] == digest


def test_seeds_share_no_values():
    first, second = (jw.make_boundary(300, n_features=3, boundary_length=0.2, random_state=s) for s in (7, 8))
    assert not np.isin(first[0], second[0]).any()
