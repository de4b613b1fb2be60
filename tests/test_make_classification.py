import inspect

import numpy as np
import pytest
from scipy import stats
from truth import SIGMAS, assert_agrees, assert_rate

import jaxwgks as jw

sklearn = pytest.importorskip("sklearn.datasets")
ROLES = ["informative"] * 4 + ["redundant"] * 3 + ["repeated"] * 2 + ["noise"] * 3
COLUMNS = {"n_features": 12, "n_informative": 4, "n_redundant": 3, "n_repeated": 2}


def make(*arguments, **options):
    return jw.make_classification(*arguments, **{"random_state": 0, **options}, return_problem=True)


def test_the_arguments_are_those_of_scikit_learn():
    ours, theirs = (
        [
            (p.name, p.kind, p.default)
            for p in inspect.signature(module.make_classification).parameters.values()
        ]
        for module in (jw, sklearn)
    )
    assert ours[: len(theirs)] == theirs
    bunch = jw.make_classification(**COLUMNS, shuffle=False, return_X_y=False)
    assert bunch.feature_info == [*ROLES[:9], *["random"] * 3] and bunch.X.shape == (100, 12)


def test_the_columns_are_what_their_roles_say():
    for shuffle in (False, True):
        X, y, problem = make(20_000, **COLUMNS, n_classes=3, flip_y=0, shuffle=shuffle)
        roles = np.array(problem.feature_roles)
        assert (
            sorted(roles) == sorted(ROLES) and (roles.tolist() == ROLES) == (np.diff(y) >= 0).all() != shuffle
        )
        assert np.linalg.matrix_rank(X[:, roles != "noise"]) == np.linalg.matrix_rank(
            X[:, roles == "informative"]
        )
        own = X[:, np.isin(roles, ["informative", "redundant"])]
        assert np.unique(own[0]).size == 7 and np.isin(X[:, roles == "repeated"], own).all()
        assert stats.f_oneway(*(X[y == c][:, roles == "noise"] for c in range(3))).pvalue.min() > 1e-6
        assert_agrees((X**2).mean(0), stats.sem(X**2), 1)


@pytest.mark.parametrize("hypercube", [True, False])
@pytest.mark.parametrize(("k", "m", "d"), [(2, 1, 1), (2, 2, 2), (2, 1, 7), (2, 4, 3), (3, 2, 5), (4, 1, 2)])
def test_every_informative_feature_carries_information(k, m, d, hypercube):
    options = {"n_classes": k, "n_clusters_per_class": m, "n_informative": d, "hypercube": hypercube}
    X, y, _ = make(20_000, d, **options, n_redundant=0, class_sep=1 if hypercube else 4)
    assert stats.f_oneway(*(X[y == c] for c in range(k))).pvalue.max() < 1e-9


def test_neither_variance_nor_position_gives_a_feature_away():
    areas = []
    for seed in range(60):
        X, _, problem = make(200, 10, n_informative=4, n_redundant=0, random_state=seed)
        informative = np.array(problem.feature_roles) == "informative"
        clues = np.column_stack([X.var(0), np.arange(10)])
        areas.append((clues[informative, None] > clues[~informative]).mean((0, 1)))
    assert_agrees(np.mean(areas, 0), stats.sem(areas), 0.5)
    assert np.abs(np.mean(areas, 0) - 0.5).max() < 0.1


def test_the_bayes_error_counts_weights_and_flips():
    X, y, problem = make(40_000, 6, n_clusters_per_class=1, weights=[0.8], flip_y=0.1, bayes_error=0.15)
    assert problem.bayes_error == 0.15
    assert_rate(y == 1, 0.9 * 0.2 + 0.05)
    assert_rate(problem.predict(X) != y, 0.15)
    again = jw.Problem.from_json(problem.to_json())
    np.testing.assert_array_equal(again.posterior(X), problem.posterior(X))
    assert_rate(make(10_000, flip_y=1, weights=[0.9])[1] == 0, 0.5)


@pytest.mark.slow
def test_the_search_for_several_clusters_is_remembered(monkeypatch):
    X, y, problem = make(40_000, bayes_error=0.1)
    assert_rate(problem.predict(X) != y, 0.1, 5e-4)
    monkeypatch.delattr("jaxwgks.curves.search.edge_length.solve_edge_length")
    assert make(50, 7, bayes_error=0.1, random_state=1)[2].lam == problem.lam


def test_any_weights_work():
    for weights, counts in (
        ([0.95, 0.05], [950, 50]),
        ([0.9], [900, 100]),
        ([0.6, 0.2], [700, 300]),
        ([3, 1], [750, 250]),
    ):
        X, y, problem = make(1000, weights=weights, flip_y=0, class_sep=2)
        assert np.bincount(y).tolist() == counts and (problem.predict(X) == y)[y == 1].mean() > 0.6
    assert not make(weights=[1, 0], flip_y=0)[1].any()
    with pytest.warns(jw.AccuracyWarning, match="none for class 1"):
        make(weights=[0.999])


def test_shift_comes_before_scale():
    plain, shift, scale = make(**COLUMNS, shuffle=False)[0], np.arange(12), np.geomspace(1e-3, 1e3, 12)
    np.testing.assert_allclose(
        make(**COLUMNS, shuffle=False, shift=shift, scale=scale)[0], (plain + shift) * scale
    )
    X = make(5000, 50, shift=None, scale=None, class_sep=3)[0]
    assert 0.9 < X.std(0).min() < 30 and 70 < X.std(0).max() < 110
    assert 2 < np.abs(X.mean(0) / X.std(0)).max() < 3 + SIGMAS * 0.04


def test_no_random_state_follows_numpy():
    state, found = np.random.get_state(), []
    for _ in range(2):
        np.random.seed(5)
        found += [jw.make_classification()[0], jw.make_classification()[0]]
    np.random.set_state(state)
    assert (found[0] == found[2]).all() and (found[0] != found[1]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bayes_error": 0.1, "class_sep": 1.0}, "not both"),
        ({"n_features": 3}, "add up to 4"),
        ({"n_classes": 3}, "n_informative to 3"),
        ({"weights": [0.2, 0.3, 0.5]}, "2 values"),
        ({"weights": [-0.2]}, "at least 0"),
        ({"flip_y": 2}, "flip_y"),
        ({"scale": 0}, "scale must be other than 0"),
        ({"shift": [1, 2]}, "shift must be one number or 20"),
        ({"bayes_error": 0.2, "weights": [0.9]}, r"\(0.005, 0.104\]"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        make(**options)
