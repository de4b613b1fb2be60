"""`Solution.gradient`, `log_error`, and samplers that make discrete choices."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import EXPONENTIAL, D
from scipy import optimize, special, stats
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks import kernels as K

slow = pytest.mark.slow
KEYS = jax.random.split(jax.random.key(3), 50)


def middleton(xp, A):
    m = np.arange(6.0)
    return m * xp.log(A) - special.gammaln(m + 1), (m / A + 0.1) / 1.1


def _sample(key, shape, A):
    log_weights, variances = middleton(jnp, A)
    first, second = jax.random.split(key)
    return jax.random.normal(first, shape) * jnp.sqrt(
        jnp.asarray(variances)[jax.random.categorical(second, log_weights, shape=shape)]
    )


def _log_prob(x, A):
    """Without its constant, which depends on A."""
    log_weights, variances = middleton(jnp, A)
    return jax.nn.logsumexp(log_weights - jnp.log(variances) / 2 - x[..., None] ** 2 / variances / 2, -1).sum(
        -1
    )


def middleton_error(lam, A):
    log_weights, variances = middleton(np, A)
    return special.softmax(log_weights) @ stats.norm.sf(lam / 2 / np.sqrt(variances))


def slope(f, x, step=1e-5):
    return (f(x + step) - f(x - step)) / (2 * step)


def implicit(error, lam, theta):
    return -slope(lambda v: error(lam, v), theta) / slope(lambda v: error(v, theta), lam)


@slow
def test_middleton_noise():
    assert implicit(
        middleton_error, optimize.brentq(lambda v: middleton_error(v, 0.3) - 0.05, 1, 9), 0.3
    ) == pytest.approx(2.849, abs=1e-3)
    found = jw.solve_edge_length(0.05, 2, density=jw.Density(_sample, _log_prob, params={"A": 0.3}))
    assert_agrees(found.gradient["A"], found.gradient_stderr["A"], implicit(middleton_error, found.lam, 0.3))
    assert found.gradient_stderr["A"] < 0.05

    def error(A, key):
        return K.smoothed_error(key, 3.216, 2, jw.Density(_sample, _log_prob, params={"A": A}), 10**4)

    values = np.asarray(jax.vmap(jax.grad(error), (None, 0))(0.3, KEYS))
    truth = slope(lambda A: middleton_error(3.216, A), 0.3)
    assert_agrees(values.mean(), stats.sem(values), truth)
    assert stats.sem(values) < truth / 20


@slow
def test_gradients_have_the_targets_shape_and_reach_rare_errors():
    found = jw.solve_edge_length([0.1, 1e-7], 2, density=D.laplace(2), error_tol=None)
    assert found.gradient["loc"] is None
    assert_agrees(found.gradient["scale"], found.gradient_stderr["scale"] + 1e-9, found.lam / 2)
    assert pickle.loads(pickle.dumps(found)).gradient["scale"].tolist() == found.gradient["scale"].tolist()

    found = jw.solve_edge_length(0.01, 2, density=D.student_t(3))
    truth = implicit(lambda lam, df: stats.t.sf(lam / 2, df), found.lam, 3)
    assert_agrees(found.gradient["df"], found.gradient_stderr["df"], truth)


@slow
def test_gradients_of_a_covariance_and_of_a_list():
    cov = np.array([[2, 0.6], [0.6, 1]])
    found = jw.solve_edge_length(1e-12, 2, density=D.gaussian(cov), centers=[[0, 0], [1, 0]])
    w = np.linalg.solve(cov, [1, 0])
    assert_agrees(
        found.gradient["cov"], found.gradient_stderr["cov"], found.lam * np.outer(w, w) / (2 * w[0])
    )

    def error(lam, scale):
        x = np.linspace(-40, 40, 800_001)
        return np.trapezoid(np.minimum(stats.norm.pdf(x), stats.laplace.pdf(x, lam, scale)), x) / 2

    found = jw.solve_edge_length(0.1, 2, density=[D.gaussian(), D.laplace(1.5)])
    assert_agrees(
        found.gradient[1]["scale"], found.gradient_stderr[1]["scale"], implicit(error, found.lam, 1.5)
    )


def test_white_gaussians_have_an_exact_gradient():
    found = jw.solve_edge_length(0.1, 10**9, density=D.gaussian(scale=2))
    assert (found.gradient["scale"], found.gradient_stderr["scale"]) == (jw.edge_length(0.1, 10**9), 0)


@slow
def test_a_density_with_a_jump_has_its_gradient():
    """Two exponentials have an error of exp(-rate·λ)/2."""
    one_sided = jw.Density(
        lambda key, shape, rate: EXPONENTIAL.sample(key, shape) / rate,
        lambda x, rate: EXPONENTIAL.log_prob(x * rate),
        params={"rate": 2.0},
    )
    found = jw.solve_edge_length(0.1, 2, density=one_sided)
    assert found.gradient_stderr["rate"] < 0.01
    assert_agrees(found.gradient["rate"], found.gradient_stderr["rate"], -found.lam / 2)


def log_grid_error(lam):
    log_p = np.log(1.5) + stats.norm.logsf(lam / 2)
    return log_p + np.log(2 - np.exp(log_p))


@slow
def test_log_error_is_finite_and_differentiable_in_float32():
    def both(key, lam):
        return jax.value_and_grad(
            lambda lam: K.log_error(key, lam, 16, D.gaussian(), 2000, centers="grid")[0]
        )(lam)

    run = jax.jit(jax.vmap(both, (0, None)))
    for lam in (3.0, 12.4, 40.0):
        value, gradient = np.asarray(run(KEYS, lam), float)
        assert_agrees(value.mean(), stats.sem(value) + 1e-4, log_grid_error(lam))
        assert_agrees(gradient.mean(), stats.sem(gradient), slope(log_grid_error, lam))


@slow
def test_log_error_in_centres_priors_and_scale():
    def ours(x, key):
        centers, priors = jnp.stack([jnp.zeros(2), x[:2]]), jnp.stack([x[2], 1 - x[2]])
        return K.log_error(
            key, 10.0, 2, D.gaussian(scale=x[3]), 2000, centers=centers, priors=priors
        ).log_error

    def truth(x):
        return np.log(jw.bayes_error(10 * np.hypot(*x[:2]) / x[3], 2, priors=[x[2], 1 - x[2]]))

    x = np.array([1, 0.5, 0.2, 0.9])
    values = np.asarray(jax.vmap(jax.grad(ours), (None, 0))(jnp.asarray(x), KEYS), float)
    assert_agrees(values.mean(0), stats.sem(values), optimize.approx_fprime(x, truth, 1e-6))


@slow
def test_log_error_of_other_densities_is_nan_where_it_is_unresolved():
    common, rare = (K.log_error(KEYS[0], lam, 2, D.laplace(), 10**4) for lam in (4.0, 30.0))
    assert_agrees(common.log_error, common.stderr, -2 - np.log(2))
    assert np.isnan(rare).all()
