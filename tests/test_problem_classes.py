"""Problems with a density for each class, several clusters, complex centres and very many classes."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import D
from scipy import special, stats
from truth import assert_agrees, assert_rate

import jaxwgks as jw

T = jw.transforms
XOR = np.array([[[1, 1], [-1, -1]], [[1, -1], [-1, 1]]]) / 2
COVARIANCES = np.array([[[1, 0.8], [0.8, 1]], [[3, -1], [-1, 1]]])
PAIR = [[0, 0], [1, 0.5]]


def unequal(**options):
    return jw.Problem(2, density=[D.gaussian(cov) for cov in COVARIANCES], **options)


def test_rows_and_posteriors_follow_each_class_and_cluster():
    problem = unequal(lam=3, centers=XOR, priors=[0.3, 0.7])
    X, y = problem.sample(40_000, seed=0)
    likelihoods = [
        sum(stats.multivariate_normal(3 * v, COVARIANCES[c]).pdf(X) for v in XOR[c]) for c in (0, 1)
    ]
    joint = np.transpose(likelihoods) * [0.3, 0.7]
    np.testing.assert_allclose(problem.posterior(X), joint / joint.sum(1, keepdims=True), rtol=1e-9)
    for c in (0, 1):
        products = X[y == c, None] * X[y == c, :, None]
        assert_agrees(products.mean(0), stats.sem(products), COVARIANCES[c] + 9 * np.outer(*XOR[c, [0, 0]]))
    np.testing.assert_array_equal(problem.centers, 3 * XOR)


def test_moments_are_fixed_over_classes_and_clusters():
    densities = [D.gaussian(COVARIANCES[0], loc=[1, 2]), D.gaussian(scale=2)]
    stack = [T.FixCovariance(), T.FixCentroid()]
    problem = jw.Problem(2, lam=3, density=densities, centers=XOR + 1, priors=[0.2, 0.8], transforms=stack)
    X, _ = problem.sample(40_000, stratify=False, seed=0)
    products = X[:, None] * X[..., None]
    assert_agrees(X.mean(0), stats.sem(X), 0)
    assert_agrees(products.mean(0), stats.sem(products), np.eye(2))


def test_complex_centres_are_points_in_the_plane():
    problem = jw.Problem(2, bayes_error=0.1, centers=[0, 3 + 4j])
    assert (problem.lam, problem.bayes_error_stderr) == (pytest.approx(2 * stats.norm.isf(0.1) / 5), 0)
    np.testing.assert_allclose(problem.centers, [[0, 0], [3 * problem.lam, 4 * problem.lam]])


def test_a_target_above_the_error_at_zero_is_refused_with_the_range():
    top = 0.1 + 0.8 * stats.norm.sf(1)
    with pytest.raises(ValueError, match=rf"\(0.1, {top:.6f}.*λ = 0"):
        jw.Problem(2, bayes_error=0.3, density=[D.gaussian(loc=2), D.gaussian()], label_noise=0.1)


@pytest.mark.slow
def test_a_narrow_class_inside_a_wide_one():
    t = 2 * 4 * np.log(4) / 3
    top = (stats.chi2(2).sf(t) + stats.chi2(2).cdf(t / 4)) / 2
    classes = {"density": [D.gaussian(), D.gaussian(scale=2)], "centers": PAIR}
    problem = jw.Problem(2, lam=0, **classes)
    assert_agrees(problem.bayes_error, problem.bayes_error_stderr, top)
    with pytest.raises(ValueError, match=rf"\(0, {top:.2f}"):
        jw.Problem(2, bayes_error=0.3, **classes)


@pytest.mark.slow
def test_a_target_for_xor_and_its_recipe(tmp_path):
    problem = jw.Problem(2, bayes_error=0.1, centers=XOR, transforms=[T.Warp()])
    p = stats.norm.sf(problem.lam / 2)
    assert 2 * p * (1 - p) == pytest.approx(0.1, abs=1e-3)
    recipe = jw.generate(problem, 100, tmp_path / "xor.csv", seed=0)
    assert jw.replay(recipe).identical


@pytest.mark.slow
def test_a_rare_target():
    problem = jw.Problem(2, bayes_error=1e-8, centers=XOR)
    assert 2 * stats.norm.sf(problem.lam / 2) == pytest.approx(1e-8, rel=0.05)


@pytest.mark.slow
def test_classes_of_different_families():
    problem = jw.Problem(3, bayes_error=0.2, density=[D.laplace(), D.student_t(4), D.gaussian()])
    X, y = problem.sample(40_000, seed=0)
    assert_rate(problem.predict(X) != y, 0.2, 5e-4)
    x = X[:, None] - problem.centers
    logs = [
        stats.laplace.logpdf(x[:, 0]).sum(1),
        stats.multivariate_t([0, 0], df=4).logpdf(x[:, 1]),
        stats.norm.logpdf(x[:, 2]).sum(1),
    ]
    np.testing.assert_allclose(problem.posterior(X), special.softmax(logs, 0).T, rtol=1e-8, atol=1e-300)
    np.testing.assert_array_equal(jw.Problem.from_json(problem.to_json()).sample(40_000, seed=0)[0], X)


@pytest.mark.slow
def test_qda_reaches_the_bayes_error_where_lda_cannot():
    models = pytest.importorskip("sklearn.discriminant_analysis")
    rivals = {"lda": models.LinearDiscriminantAnalysis(), "qda": models.QuadraticDiscriminantAnalysis()}
    curve = jw.learning_curve(rivals, unequal(bayes_error=0.15, centers=PAIR), [100, 1000, 30_000])
    lda, qda = (curve.excess_error[name] for name in rivals)
    assert (np.diff(qda.value) < 0).all() and qda.value[-1] < 1e-4 and lda.low[-1] > 0.02


def box(half):
    def sample(key, shape):
        return jax.random.uniform(key, shape, minval=-half, maxval=half)

    def log_prob(x):
        return jnp.where(jnp.abs(x) <= half, -np.log(2 * half), -jnp.inf).sum(-1)

    return jw.Density(sample, log_prob, normalized=True)


@pytest.mark.slow
def test_a_stored_problem_knows_its_flat_density():
    narrow, wide = box(1), box(5)
    text = jw.Problem(2, lam=1.5, density=narrow).to_json()
    again = jw.Problem.from_json(text, density=narrow)
    assert_agrees(again.bayes_error, again.bayes_error_stderr, 0.125)
    listed = jw.Problem(2, lam=1.5, density=[narrow, D.gaussian()], error_tol=0.01).to_json()
    assert len(jw.Problem.from_json(listed, density=[narrow, D.gaussian()]).density) == 2
    for stored, density in ((text, wide), (listed, [wide, D.gaussian()]), (listed, narrow)):
        with pytest.raises(ValueError, match="not the density"):
            jw.Problem.from_json(stored, density=density)


@pytest.mark.slow
def test_a_million_classes():
    problem = jw.Problem(10**6, lam=60, density=D.laplace(), transforms=[T.Scale()])
    X, y = problem.sample(6, stratify=False, seed=0)
    assert (problem.predict(X) == y).all()
    with pytest.raises(ValueError, match="at most 100,000"):
        jw.Problem(10**6, lam=1, density=D.student_t(3, loc=1))


def test_the_prior_shift_in_the_docs_shares_no_rows():
    page = (Path(__file__).parents[1] / "docs/data.md").read_text()
    exec(re.search(r"### A prior shift.*?```python\n(.*?)```", page, re.S)[1], names := {"jw": jw})
    assert not np.isin(names["X_test"], names["X_train"]).any()
