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
        fewest = jw.measure_boundary(X, y, seed=3)
    random = jw.measure_boundary(X[::-1], y[::-1], ties="random", seed=3)
    assert re.findall(r"gives (\d+) cross", str(caught[-1].message)) == [str(random.cross_edges)]
    assert fewest.cross_edges <= random.cross_edges <= fewest.max_cross_edges


def test_without_ties_the_choice_changes_nothing():
    X, y = jw.make_boundary(101, n_features=3, boundary_length=0.3, random_state=0)
    assert jw.measure_boundary(X, y, ties="random").cross_edges == 30
    with pytest.raises(ValueError, match="ties must be one of fewest, random"):
        jw.measure_boundary(X, y, ties="most")


def test_the_flags(cli):
    X, y = CASES["grid"]
    np.savez("a.npz", X=X, y=y)
    for seed in range(3):
        found = cli.json(f"boundary measure a.npz --ties random --seed {seed}")
        assert found["cross_edges"] == jw.measure_boundary(X, y, ties="random", seed=seed).cross_edges
    assert "--ties random gives" in cli("boundary measure a.npz")[2]
    cli.refuses("boundary measure a.npz --ties random --plot a.png", "leave out --ties or --plot")
