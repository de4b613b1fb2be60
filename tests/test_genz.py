"""Genz's method, for Gaussians with one covariance at any centres and priors."""

import numpy as np
import pytest
from examples import D
from scipy import stats
from truth import assert_agrees, simplex

import jaxwgks as jw

N = 2**14


def class_errors_by_scipy(means, cov, priors):
    precision, errors = np.linalg.inv(cov), []
    for c in range(len(means)):
        gaps = np.delete(means, c, 0) - means[c]
        products = gaps @ precision @ gaps.T
        bounds = np.diag(products) / 2 + np.log(priors[c] / np.delete(priors, c))
        errors.append(
            1 - stats.multivariate_normal.cdf(bounds, cov=products, allow_singular=True, abseps=2e-4)
        )
    return np.array(errors)


@pytest.mark.parametrize(
    ("k", "dim"),
    [(4, 3), *(pytest.param(*each, marks=pytest.mark.slow) for each in [(6, 2), (3, 9), (4, 1)])],
)
def test_random_classes_agree_with_scipy_whatever_their_units_origin_and_order(k, dim):
    rng = np.random.default_rng(k + dim)
    centers, places, root = (
        rng.normal(size=(k, dim)),
        rng.normal(size=(k, dim)) / 2,
        rng.normal(size=(dim, dim)),
    )
    cov, priors, lam = root @ root.T + np.eye(dim), rng.dirichlet(np.full(k, 3)), np.array([0, 0.7, 2.5])
    truth = np.array([class_errors_by_scipy(places + each * centers, cov, priors) for each in lam])
    for order, unit, origin in ((np.arange(k), 1, 0), (rng.permutation(k), 1e-7, 1e3)):
        density = [D.gaussian(unit**2 * cov, loc=unit * place) for place in places[order]]
        classes = {"density": density, "centers": unit * (centers[order] + origin), "priors": priors[order]}
        found = jw.estimate_error(lam, k, method="genz", n_samples=N, **classes)
        assert_agrees(found.class_error, found.class_stderr + 1e-4, truth[:, order])
        assert_agrees(found.error, found.stderr + 1e-4, truth @ priors)
        assert found.stderr.max() < 1e-4  # A count would have 4e-3.


@pytest.mark.slow
def test_closed_forms_ties_and_shared_centres():
    lam = np.array([0, 1e-300, 1, 4])
    found = jw.estimate_error(lam, 16, centers="grid", method="genz", n_samples=N)
    assert_agrees(found.error, found.stderr, 1 - (1 - 1.5 * stats.norm.sf(lam / 2)) ** 2)
    found = jw.estimate_error(lam, 10, method="genz", n_samples=N)
    assert_agrees(found.error, found.stderr, jw.bayes_error(lam, 10))
    found = jw.estimate_error(
        2, 3, centers=[[0], [0], [1]], priors=[0.1, 0.4, 0.5], method="genz", n_samples=N
    )
    assert_agrees(found.error, found.stderr, 0.1 + 0.9 * jw.bayes_error(2, 2, priors=[4 / 9, 5 / 9]))


def test_it_claims_no_error_that_is_too_rare_for_it():
    with pytest.warns(jw.AccuracyWarning, match="do not resolve"):
        found = jw.estimate_error(13, 4, centers=simplex(4), method="genz", n_samples=N)
    assert found.low <= jw.bayes_error(13, 4) <= found.high


@pytest.mark.slow
def test_auto_the_search_and_problems_take_it_where_it_is_quicker():
    centers = simplex(6) + 0.0
    assert jw.estimate_error(3, 6, centers=centers, rtol=0.05).method == "posterior"
    assert jw.estimate_error(3, 6, centers=centers, rtol=2e-4).method == "genz"
    found = jw.solve_edge_length(0.2, 6, centers=centers, error_tol=5e-5)
    assert found.method == "genz" and jw.bayes_error(found.lam, 6) == pytest.approx(0.2, abs=5e-5)
    problem = jw.Problem(6, lam=3, centers=centers, error_tol=2e-5)  # A count would need 2.5e9 samples.
    assert problem.bayes_error == pytest.approx(jw.bayes_error(3, 6), abs=2e-5)
