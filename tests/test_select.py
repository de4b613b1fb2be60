"""The truth about some of a problem's columns: `select`, `feature_roles` and `geometry_seed`."""

import numpy as np
import pytest
from examples import D
from scipy import stats
from truth import assert_agrees, assert_rate

import jaxwgks as jw

T = jw.transforms
TILTED = [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]
ALONG_X0 = [[0, 0, 0], [1, 0, 0]]


def test_selected_posteriors_are_those_of_the_marginal_densities():
    covs = np.array([TILTED, np.diag([4, 1, 0.25]), np.eye(3)])
    locs, centers = np.array([[0, 0, 0], [1, -1, 0], [-2, 0, 1.0]]), np.array([[0, 0, 1], [1, 2, 0.0]])
    parts = [D.gaussian(cov, loc=loc) for cov, loc in zip(covs, locs, strict=True)]
    noise = np.array([[0.9, 0.1], [0.2, 0.8]])
    density = [parts[0], D.mixture(parts[1:], [0.3, 0.7])]
    problem = jw.Problem(2, lam=1.5, priors=[0.4, 0.6], density=density, centers=centers, label_noise=noise)
    x, kept = np.random.default_rng(0).normal(size=(50, 2)), [2, 0]
    means = locs + 1.5 * centers[[0, 1, 1]]
    pdfs = [
        stats.multivariate_normal(m[kept], c[kept][:, kept]).pdf(x) for m, c in zip(means, covs, strict=True)
    ]
    joint = np.column_stack([0.4 * pdfs[0], 0.6 * (0.3 * pdfs[1] + 0.7 * pdfs[2])]) @ noise
    some = problem.select(["x2", 0])
    assert some.feature_names == ["x2", "x0"]
    np.testing.assert_allclose(some.posterior(x), joint / joint.sum(1, keepdims=True), rtol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (np.logspace(-9, 12, 8), 1e4)])
def test_each_column_of_make_classification_alone(scale, shift):
    options = {"n_informative": 3, "n_repeated": 1, "n_clusters_per_class": 1, "flip_y": 0, "random_state": 0}
    X, y, problem = jw.make_classification(
        40_000, 8, **options, scale=scale, shift=shift, return_problem=True
    )
    roles = np.array(problem.feature_roles)
    for j, role in enumerate(roles):
        one = problem.select(j)
        gap = abs(X[y == 1, j].mean() - X[y == 0, j].mean()) / X[y == 0, j].std()
        assert_agrees(one.bayes_error, 0.5 / np.sqrt(len(y)), stats.norm.sf(gap / 2))
        assert_rate(one.predict(X[:, [j]]) != y, one.bayes_error)
        assert one.feature_roles == ["noise" if role == "noise" else "informative"]
    for columns in (roles == "informative", roles != "noise", np.ones(8, bool)):
        some = problem.select(columns)
        assert some.bayes_error == pytest.approx(problem.bayes_error, rel=1e-9)
        np.testing.assert_allclose(some.posterior(X[:99, columns]), problem.posterior(X[:99]), atol=1e-8)
    assert some.feature_roles == ["redundant" if role == "repeated" else role for role in roles]


@pytest.mark.slow
def test_a_selection_samples_stores_and_selects_again():
    steps = [
        T.Embed(4, noise=True),
        T.Rotate(),
        T.Embed(6),
        T.Scale(),
        T.Translate(50),
        T.Embed(7, noise=True),
    ]
    problem = jw.Problem(3, lam=3, transforms=steps).with_priors([0.2, 0.3, 0.5])
    columns = [6, 5, 0, 1, 2, 3]  # which have rank 5
    (X, y), some = problem.sample(20_000, seed=0), problem.select(columns)
    made, labels = some.sample(20_001, seed=0)
    for c in range(3):
        real, own = X[y == c][:, columns], made[labels == c]
        assert_agrees(own.mean(0), np.sqrt(2) * stats.sem(real), real.mean(0))
        sd = real.std(0)
        assert_agrees(np.cov(own.T), 2 * np.outer(sd, sd) / np.sqrt(len(real)), np.cov(real.T))
    again = jw.Problem.from_json(some.select(["x0", "x6"]).select("x0").to_json())
    assert again.feature_names == ["x0"]
    np.testing.assert_allclose(
        again.posterior(X[:99, :1]), problem.select(0).posterior(X[:99, :1]), atol=1e-10
    )
    assert_rate(again.predict(X[:, :1]) != y, again.bayes_error, again.bayes_error_stderr)


@pytest.mark.parametrize(
    ("options", "columns", "cause"),
    [
        ({"density": D.laplace()}, 0, "no exact form"),
        ({"transforms": [T.Warp()]}, 0, "after Warp"),
        ({}, ["x0", 0], "only once"),
        ({}, [], "at least one"),
        ({}, [2], "no column 2"),
        ({}, "age", "no column 'age'"),
        ({}, [True], "must have 2 values"),
    ],
)
def test_what_cannot_be_selected(options, columns, cause):
    with pytest.raises(ValueError, match=cause):
        jw.Problem(3, lam=2, **options).select(columns)


@pytest.mark.parametrize(
    ("density", "centers", "lam", "roles"),
    [
        (D.gaussian(np.eye(3)), ALONG_X0, 2, "inn"),
        (D.gaussian(np.eye(3), scale=[1e-9, 1e12, 1], loc=[0, 0, 1e4]), ALONG_X0, 2e-9, "inn"),
        (D.gaussian(TILTED), ALONG_X0, 2, "iin"),  # x1 tells of the noise in x0
        (D.gaussian(TILTED), [[0, 0, 0], [1, 0.5, 0]], 2, "irn"),  # and here adds nothing to x0
        (D.gaussian(), ALONG_X0, 0, "nnn"),
        (D.gaussian(), [[[0, 0, 0], [0, 3, 0]], [[1, 0, 0], [1, 3, 0]]], 2, "inn"),  # clusters that all share
        (D.gaussian(), [[[0, 0, 0], [1, 1, 0]], [[0, 1, 0], [1, 0, 0]]], 2, "iin"),  # XOR
        (D.mixture([D.gaussian(loc=[0, 2, 0]), D.gaussian(loc=[0, -2, 0])]), ALONG_X0, 2, "inn"),
        ([D.gaussian(), D.gaussian(scale=[1, 1, 2])], ALONG_X0, 2, "ini"),
        ([D.gaussian(), D.gaussian(TILTED)], ALONG_X0, 0, "iin"),
        pytest.param([D.laplace(), D.laplace([1, 2, 1])], ALONG_X0, 2, "iin", marks=pytest.mark.slow),
        pytest.param([D.uniform(), D.uniform([-1, -1, -2])], ALONG_X0, 0.01, "ini", marks=pytest.mark.slow),
        pytest.param(D.student_t(3), ALONG_X0, 2, "iii", marks=pytest.mark.slow),  # all tell of the one scale
    ],
)
def test_roles_do_not_depend_on_the_spelling(density, centers, lam, roles):
    problem = jw.Problem(2, lam=lam, density=density, centers=centers, transforms=[T.Embed(4, noise=True)])
    assert "".join(role[0] for role in problem.feature_roles) == roles + "n"


@pytest.mark.parametrize("far", [10, 1e5])
def test_a_far_class_hides_no_role(far):
    centers = [[0, 0, 0], [0, 1, 0], [far, 0, 0]]
    problem = jw.Problem(3, lam=1, density=D.gaussian(np.eye(3)), centers=centers)
    assert problem.feature_roles == ["informative", "informative", "noise"]


def test_geometry_seed_picks_the_clusters_and_random_state_does_not():
    def problem(**seeds):
        return jw.make_classification(10, 2, n_redundant=0, shuffle=False, return_problem=True, **seeds)[2]

    def distances(centers):
        points = centers.reshape(4, 2)
        return np.abs(points[:, None] - points)

    first, second = (problem(geometry_seed=1, random_state=state).centers for state in (0, 1))
    np.testing.assert_allclose(distances(first), distances(second), atol=1e-12)
    # Of the three ways to pair a square's corners, one is XOR, in which both classes have one mean.
    centers = [problem(geometry_seed=seed).centers for seed in range(90)]
    assert_rate([np.allclose(*own.mean(1)) for own in centers], 1 / 3)
    assert np.isfinite(centers).all()


def test_a_noise_matrix_that_cannot_fit_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("jaxwgks.base.memory.available", lambda: (6e9, "the cap"))
    with pytest.raises(ValueError, match=r"flip_y = 1 for 50,000 classes would need 80.0 GB"):
        jw.make_classification(1000, 40, n_informative=30, n_classes=50000, flip_y=1)
