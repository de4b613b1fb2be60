"""Ties broken at random, against Kruskal's algorithm on the pairs of rows in a random order."""

import re

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

import jaxwgks as jw

pytestmark = pytest.mark.filterwarnings("ignore:.* rows repeat an earlier")

GRID = np.indices((5, 6)).reshape(2, -1).T
COPIES = np.repeat(GRID[:12], [9, 1, 1, 1, 1, 1, 1, 7, 1, 2, 1, 3], axis=0)
CASES = {
    "grid": (GRID, GRID[:, 0] > GRID[:, 1]),
    "copies": (COPIES, (COPIES[:, 1] > 1) ^ (np.arange(len(COPIES)) % 7 == 0)),
}


def shuffled_tree(X, y, rng):
    """Whole squared lengths keep their order under a jitter below 1."""
    lengths = pdist(X, "sqeuclidean") + rng.uniform(0.1, 0.9, len(X) * (len(X) - 1) // 2)
    edges = np.transpose(minimum_spanning_tree(squareform(lengths)).nonzero())
    cross = edges[y[edges[:, 0]] != y[edges[:, 1]]]
    return len(cross), len(np.unique(cross)) / len(X)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("repeats", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_random_ties_agree_with_a_shuffled_kruskal(case, repeats):
    (X, y), rng = CASES[case], np.random.default_rng(0)
    truth = np.array([shuffled_tree(X, y, rng) for _ in range(repeats)])
    found = [jw.measure_boundary(X, y, ties="random", seed=seed) for seed in range(repeats)]
    ours = np.array([(result.cross_edges, result.n1) for result in found])
    stderr = np.sqrt((truth.var(axis=0) + ours.var(axis=0)) / repeats)
    assert (np.abs(ours.mean(axis=0) - truth.mean(axis=0)) < 4.5 * stderr).all()
    assert abs(np.log(ours[:, 0].std() / truth[:, 0].std())) < 4.5 / np.sqrt(repeats)


@pytest.mark.parametrize("case", CASES)
def test_the_warning_gives_the_random_figure_whatever_the_order_of_the_rows(case):
    X, y = CASES[case]
    with pytest.warns(jw.AccuracyWarning, match='ties="random" gives') as caught:
        fewest = jw.measure_boundary(X, y, ties="fewest", seed=3)
    random = jw.measure_boundary(X[::-1], ~y[::-1], seed=3)
    assert re.findall(r"gives (\d+) cross", str(caught[-1].message)) == [str(random.cross_edges)]
    assert fewest.cross_edges <= random.cross_edges <= fewest.max_cross_edges


def test_without_ties_the_choice_changes_nothing():
    X, y = jw.make_boundary(101, n_features=3, boundary_length=0.3, random_state=0)
    assert jw.measure_boundary(X, y, ties="random").cross_edges == 30
    with pytest.raises(ValueError, match="ties must be one of random, fewest"):
        jw.measure_boundary(X, y, ties="most")


def test_the_flags(cli):
    X, y = CASES["grid"]
    np.savez("a.npz", X=X, y=y)
    for seed in range(3):
        found = cli.json(f"boundary measure a.npz --seed {seed}")
        assert found["cross_edges"] == jw.measure_boundary(X, y, ties="random", seed=seed).cross_edges
    assert "--ties random gives" in cli("boundary measure a.npz --ties fewest")[2]


def coin_flips(seed, n=1000):
    rng = np.random.default_rng(seed)
    return rng.integers(2, size=(n, 5)), rng.integers(2, size=n)


def test_coin_flips_on_binary_columns_measure_as_chance_with_the_stated_spread():
    """If the tree ignores the labels, its n - 1 edges cross independently, each half of the time."""
    runs, spread = 100, 0.5 / np.sqrt(999)
    found = [jw.measure_boundary(*coin_flips(seed)) for seed in range(runs)]
    assert abs(np.mean([one.boundary_length for one in found]) - 0.5) < 4.5 * spread / np.sqrt(runs)
    assert np.mean([one.length_stderr for one in found]) == pytest.approx(spread, rel=0.05)
    assert all(one.bayes_error_low is one.bayes_error_high is None and one.bounds_caveat for one in found)


def test_a_seed_gives_one_result_for_any_order_of_the_rows_and_any_names_of_the_classes():
    rng = np.random.default_rng(0)
    X, y, order = rng.integers(3, size=(300, 2)), rng.integers(3, size=300), rng.permutation(300)
    for seed in range(5):
        renamed = np.array(["c", "a", "b"])[y[order]]
        assert jw.measure_boundary(X[order], renamed, seed=seed) == jw.measure_boundary(X, y, seed=seed)


def test_twins_studies_and_plots_count_the_same_tree(cli):
    X, y = (part[:80] for part in coin_flips(0))
    np.savez("a.npz", X=X, y=y)
    cross = jw.measure_boundary(X, y).cross_edges
    assert jw.measure_boundary(*jw.make_twin(X, y, random_state=1)).cross_edges == cross
    assert cli.json("boundary twin a.npz --out b.npz --seed 1")["cross_edges"] == cross
    study = jw.study_boundary(data={"coins": (X, y)}, experiments="twins", repeats=2)
    assert set(study.rows["boundary_length"]) == {cross / 79}
    title = jw.plots.plot_tree(X[:, :2], y, seed=2).axes[0].get_title()
    assert f" {jw.measure_boundary(X[:, :2], y, seed=2).cross_edges} of 79" in title
    with pytest.warns(jw.AccuracyWarning):
        fewest = jw.measure_boundary(X, y, ties="fewest").cross_edges
        assert (
            jw.measure_boundary(*jw.make_twin(X, y, ties="fewest", random_state=1)).cross_edges
            == fewest
            < cross
        )


def test_the_bounds_never_come_from_a_tree_that_the_labels_chose():
    """A block of copies with coin flips for labels holds most of the error, and under 1% of the rows."""
    rng = np.random.default_rng(0)
    X, y = rng.random((40_000, 1)), np.arange(40_000) % 2
    X[:, 0] += 2 * y
    X[:380] = 1.5
    fewest = jw.measure_boundary(X, y, ties="fewest")
    assert fewest.cross_edges < 5 and fewest.bayes_error_high > 190 / 40_000 - 4 * np.sqrt(95) / 40_000
    assert fewest.bayes_error_high == jw.measure_boundary(X, y).bayes_error_high
