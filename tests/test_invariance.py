"""What must not matter: units, origin, the order of classes, float type, plan and spelling."""

from functools import partial

import jax
import numpy as np
import pytest
from examples import D
from scipy import stats
from truth import assert_agrees, assert_rate

import jaxwgks as jw
from bench import invariance
from bench.problems import Case, Form
from jaxwgks import kernels as K

slow = pytest.mark.slow
Q = stats.norm.sf
KEYS = jax.random.split(jax.random.key(0), 12)


@pytest.mark.parametrize("number", [n if n in (2, 3) else pytest.param(n, marks=slow) for n in range(10)])
def test_random_problems(number):
    assert invariance.complaints(number, problems=2) == []


@slow
def test_a_wrong_value_draws_a_complaint(monkeypatch):
    case = Case(Form("gaussian", "built-in", "points", 3, True, "order"), 0)
    assert not list(invariance.statistics(case))
    monkeypatch.setattr(case, "order", case.order[[1, 1, 0]])
    monkeypatch.setattr(case, "priors", np.full(3, 1 / 3))
    assert len(list(invariance.statistics(case))) == 2


@slow
def test_a_far_class_costs_float32_no_digits():
    centers, truth = [[0], [1], [5000]], 2 / 3 * Q(1)
    found = K.log_error(KEYS[0], 2.0, 3, D.gaussian(), 10**5, centers=centers)
    assert_agrees(found.log_error, found.stderr, np.log(truth))
    problem, x = jw.Problem(3, lam=2, centers=centers), np.linspace(-2, 4, 50)[:, None]
    np.testing.assert_allclose(
        jax.jit(problem.posterior)(x)[:, 1], 1 / (1 + np.exp(2 - 2 * x[:, 0])), atol=1e-5
    )


@slow
def test_a_long_line_has_its_error_and_a_sharp_slope():
    def log_error(lam, key):
        return K.log_error(key, lam, 1024, D.gaussian(), 4000, centers=np.arange(1024.0)[:, None]).log_error

    values, slopes = np.asarray(jax.lax.map(lambda key: jax.value_and_grad(log_error)(10.0, key), KEYS))
    np.testing.assert_allclose(values, np.log(2 * (1 - 1 / 1024) * Q(5)), atol=5e-3)
    np.testing.assert_allclose(slopes, -stats.norm.pdf(5) / Q(5) / 2, rtol=0.03)


@pytest.mark.parametrize(("scale", "unit"), [(1e12, 1.0), (1.0, 1e-100), (1e-9, 1e100)])
def test_no_edge_length_is_capped(scale, unit):
    classes = {"density": D.gaussian(scale=scale), "centers": unit * np.array([[0], [1], [2]])}
    problem = jw.Problem(3, lam=2 * scale / unit, **classes)
    X, y = problem.sample(20_000, stratify=False, seed=0)
    for predict in (problem.predict, jax.jit(problem.predict)):
        assert_rate(np.asarray(predict(X)) != y, 4 / 3 * Q(1))
    found = jw.estimate_error(problem.lam, 3, n_samples=10**4, **classes)
    assert_agrees(found.error, found.stderr, 4 / 3 * Q(1))


@slow
def test_a_target_under_a_noise_matrix_has_no_units():
    noise = np.array([[0.8, 0.2, 0], [0, 0.9, 0.1], [0.05, 0, 0.95]])
    one, large = (
        jw.Problem(3, bayes_error=0.25, density=D.gaussian(scale=s), label_noise=noise) for s in (1, 1e5)
    )
    assert large.lam == pytest.approx(1e5 * one.lam, rel=0.01)


@slow
def test_float32_rows_warn_where_rounding_leaves_a_pole():
    gamma = pytest.importorskip("numpyro.distributions").Gamma
    with pytest.warns(jw.AccuracyWarning, match="float32 is too coarse"):
        jw.Problem(2, lam=0.3, density=gamma(0.2, 1.0)).sample(10, dtype=np.float32, seed=0)
    assert (
        jw.Problem(2, lam=0.3, density=gamma(2.0, 1.0)).sample(10, dtype=np.float32, seed=0)[0].dtype
        == np.float32
    )


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_a_density_that_float64_cannot_resolve_warns(unit):
    for make in (
        lambda loc: D.gaussian(loc=loc, scale=unit),
        lambda loc: D.gaussian(np.diag([1e4, 1]) * unit**2, loc=[0, loc]),
        lambda loc: D.laplace(unit, loc=-loc),
        lambda loc: D.uniform(loc, loc + unit),
    ):
        make(1e13 * unit)
        with pytest.warns(jw.AccuracyWarning, match="float64 cannot resolve"):
            make(1e15 * unit)


def test_a_far_density_of_ones_own_is_not_blamed_for_atoms():
    far = D.laplace(loc=1e13)
    with pytest.raises(ValueError, match="too far from the origin for its spread"):
        jw.estimate_error(1, 2, density=jw.Density(far.sample, far.log_prob))


def test_rows_that_float64_cannot_resolve_warn():
    def problem(origin):
        return jw.Problem(2, lam=2, centers=[[origin], [origin + 16]], density=D.gaussian(scale=16))

    X, y = problem(1e14).sample(20_000, stratify=False, seed=0)
    assert_rate(problem(1e14).predict(X) != y, Q(1))
    with pytest.warns(jw.AccuracyWarning, match="float64 is too coarse.*nearer the origin"):
        problem(1e17).sample(10, seed=0)
    with pytest.raises(ValueError, match="too far from the origin"):
        jw.Problem(3, lam=2e-9, density=D.gaussian(scale=1e-9, loc=1e4)).select([0])


@pytest.mark.parametrize("unit", [1e-9, 0.03, 1e12])
@pytest.mark.parametrize("centers", [[[0], [1]], [[0, 0], [0.6, 0.8]], [[0], [1], [2]], np.eye(2) / 2**0.5])
def test_the_quadrature_of_a_t_has_no_units_in_its_centres(centers, unit):
    k, lam = len(centers), np.array([2, 30, 1e4])
    truth = 2 * (1 - 1 / k) * stats.t.sf(lam / 2, 4)
    classes = {"density": D.student_t(4, scale=unit), "centers": unit * np.array(centers)}
    np.testing.assert_allclose(jw.bayes_error(lam, k, **classes), truth, rtol=1e-3)
    np.testing.assert_allclose(jw.edge_length(truth, k, **classes), lam, rtol=1e-3)


@pytest.mark.parametrize("far", [D.laplace(loc=1e7), D.uniform(1e9 - 1, 1e9 + 1)], ids=["laplace", "box"])
def test_a_shared_location_costs_a_float32_kernel_no_digits(far):
    truth = np.exp(-0.225) / 2 if "loc" in far.params else (2 - 0.45) / 4
    # Each sample's value lies in [0, 1/2], so its standard deviation is at most 1/4.
    assert_agrees(K.smoothed_error(jax.random.key(0), np.float32(0.45), 2, far, 10**5), 0.25 / 10**2.5, truth)


def test_centres_whose_gaps_float32_loses_are_refused():
    with pytest.raises(ValueError, match="float32 is too coarse"):
        jw.Problem(2, lam=2, centers=[[1e8], [1e8 + 1]]).sample_jax(10)
    with pytest.raises(ValueError, match="rounds away the gaps"):
        K.smoothed_error(jax.random.key(0), np.float32(2), 3, None, 100, centers=[[0], [1e8], [1e8 + 1]])


@slow
def test_a_pole_that_float32_cannot_resolve_gives_nan():
    beta = pytest.importorskip("numpyro.distributions").Beta
    lam = np.float32(0.1)
    assert K.bayes_error(lam, 2, density=beta(0.2, 1.0)) == pytest.approx((1 - 0.1**0.2) / 2, 1e-3)
    assert np.isnan(K.bayes_error(lam, 2, density=beta(1.0, 0.2)))


@pytest.mark.parametrize("place", [np.asarray, jax.numpy.asarray])
def test_centres_far_from_the_origin_cost_a_float32_kernel_no_digits(place):
    centers = place([[10**9], [10**9 + 1]])
    found = K.log_error(jax.random.key(0), np.float32(2), 2, None, 1000, centers=centers)
    assert found.stderr < 0.01
    assert_agrees(found.log_error, found.stderr, np.log(Q(1)))


@slow
def test_a_density_that_float32_cannot_resolve_gives_nan():
    def laplace(loc):
        return jw.Density(
            lambda key, shape, loc: loc + jax.random.laplace(key, shape),
            lambda x, loc: -abs(x - loc).sum(-1),
            params={"loc": loc},
            independent=True,
        )

    lam, truth = np.float32(0.45), np.exp(-0.225) / 2
    assert K.bayes_error(lam, 2, density=D.laplace(loc=1e7)) == pytest.approx(truth, 1e-3)
    for kernel in (K.bayes_error, partial(K.smoothed_error, jax.random.key(0), n_samples=10**5)):
        assert_agrees(kernel(lam, 2, density=laplace(1e3)), 0.25 / 10**2.5, truth)
        assert np.isnan(kernel(lam, 2, density=laplace(1e7)))
