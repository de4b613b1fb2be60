import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import BUMPS, GUMBEL, NORMAL, ROUND_NORMAL, D, bumps_pdf, half_square
from scipy import stats
from truth import assert_agrees, overlap_error, simplex, student_t_error

import jaxwgks as jw
from jaxwgks.densities.facts import audited
from jaxwgks.models.build import as_model
from jaxwgks.models.geometry import layout

N = 2**16
COV = np.array([[2.0, 0.9], [0.9, 1.0]])


def estimate(lam, k, **options):
    est = jw.estimate_error(lam, k, n_samples=N, **options)
    return est.error, est.stderr


@pytest.mark.parametrize(
    ("density", "marginal", "log_pdf"),
    [
        (D.gaussian(COV, loc=[1, 2]), stats.norm(2), stats.multivariate_normal([1, 2], COV).logpdf),
        (D.student_t(0.7, scale=2), stats.t(0.7, scale=2), stats.multivariate_t([0, 0], 4, 0.7).logpdf),
        (D.laplace(3, loc=1), stats.laplace(1, 3), lambda x: stats.laplace.logpdf(x, 1, 3).sum(-1)),
        (D.uniform([0, 1], 3), stats.uniform(1, 2), lambda x: np.full(len(x), -np.log(6))),
        (
            D.mixture([D.uniform(0, 1), D.uniform(1, 4)], [0.25, 0.75]),
            stats.uniform(0, 4),
            lambda x: np.log(np.where(x[:, 0] < 1, 0.25, 0.75 / 9)),
        ),
    ],
    ids=["gaussian", "t", "laplace", "uniform", "mixture"],
)
def test_built_ins_match_scipy(density, marginal, log_pdf):
    with jax.enable_x64(True):
        x = np.asarray(jax.jit(lambda d: d.sample(jax.random.key(0), (N, 2)))(density))
        np.testing.assert_allclose(jax.jit(lambda d: d.log_prob(x[:99]))(density), log_pdf(x[:99]), rtol=1e-9)
    assert stats.kstest(x[:, 1], marginal.cdf).pvalue > 1e-6


@pytest.mark.parametrize("method", ["confusion", "posterior"])
def test_a_custom_gaussian_with_priors_matches_the_quadrature(method):
    lam, priors = np.array([3.0, 0.0, 1.0, 3.0]), np.array([0.1, 0.2, 0.7])
    est = jw.estimate_error(lam, 3, density=NORMAL, priors=priors, method=method, n_samples=N)
    assert_agrees(est.error, est.stderr, jw.bayes_error(lam, 3, priors=priors))
    np.testing.assert_allclose(est.class_error @ priors, est.error, rtol=1e-10)
    z, a = np.linspace(-9, 9, 1801), 3 / 2**0.5
    wins = [np.prod([stats.norm.cdf(z + a + np.log(p / q) / a) for q in priors if q != p], 0) for p in priors]
    assert_agrees(est.class_error[0], est.class_stderr[0], 1 - np.array(wins) @ stats.norm.pdf(z) / 100)


@pytest.mark.slow
def test_spherical_densities_take_the_one_class_paths(compilations):
    lam, k = np.array([0.0, 2.0, 5.0]), np.array([30, 2, 300])[:, None]
    est = jw.estimate_error(lam, k, density=ROUND_NORMAL, n_samples=N // 4)
    assert est.method == "orthant"
    assert_agrees(est.error, est.stderr, jw.bayes_error(lam, k))

    truth = np.array([student_t_error(value, 4, 3, jw.bayes_error) for value in lam])
    for method in ("extreme", "orthant", "posterior"):
        assert_agrees(*estimate(lam, 4, density=D.student_t(3), method=method), truth)
    with compilations() as seen:
        huge = estimate(9.0, 10**9, density=D.student_t(5, scale=0.5), seed=1)
    assert not seen
    assert_agrees(*huge, student_t_error(18, 10**9, 5, jw.bayes_error))


@pytest.mark.slow
def test_closed_forms():
    lam = np.arange(6.0)
    assert_agrees(*estimate(lam, 4, density=GUMBEL, centers=np.eye(4)), 1 - 1 / (1 + 3 * np.exp(-lam)))
    assert_agrees(*estimate(lam, 2, density=BUMPS), np.array([overlap_error(bumps_pdf, v) for v in lam]))
    distance = lam * np.sqrt(np.linalg.inv(COV).sum())
    assert_agrees(
        *estimate(lam, 2, density=D.gaussian(COV), centers=[[0, 0], [1, 1]]), stats.norm.sf(distance / 2)
    )


@pytest.mark.slow
def test_laplace_classes_differ_as_brute_force_says():
    rng, centers = np.random.default_rng(0), 3 * simplex(5)
    rule = [np.abs(c + rng.laplace(size=(N, 1, 4)) - centers).sum(-1).argmin(1) for c in centers]
    counted = (np.array(rule) != np.arange(5)[:, None]).mean(1)
    est = jw.estimate_error(3, 5, density=D.laplace(), n_samples=4 * N)
    assert_agrees(est.class_error, np.hypot(est.class_stderr, 0.5 / N**0.5), counted)
    assert np.ptp(est.class_error) > 0.04


@pytest.mark.parametrize(
    ("name", "k", "dim"), [("circle", 7, None), ("grid", 10, None), ("grid", 27, 3), ("grid", 4, 1)]
)
def test_layouts_put_neighbours_one_apart(name, k, dim):
    points = layout(name, k, dim)
    distances = np.linalg.norm(points[:, None] - points, axis=-1) + 9 * np.eye(k)
    assert points.shape == (k, dim or 2)
    np.testing.assert_allclose(distances.min(1), 1)


def test_the_factor_of_a_t_is_an_inverse_chi():
    factor, x = as_model(3, D.student_t(4, scale=2), None, None).gaussian_factor, np.array([0.5, 2, 9])
    squares = stats.invgamma(2, scale=8)
    assert np.ptp(factor.log_prob(x[:, None]) - squares.logpdf(x**2) - np.log(x)) < 1e-4
    assert stats.kstest(factor.sample(jax.random.key(0), (2000,)) ** 2, squares.cdf).pvalue > 1e-6


@pytest.mark.slow
def test_other_libraries_distributions():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        numpyro = pytest.importorskip("numpyro.distributions")
        distrax = pytest.importorskip("distrax")
        tfp = pytest.importorskip("tensorflow_probability.substrates.jax").distributions
        for exponential in (numpyro.Exponential(1.0), distrax.Gamma(1.0, 1.0), tfp.Exponential(1.0)):
            assert_agrees(*estimate(1.0, 2, density=exponential), np.exp(-1) / 2)
        for normal in (numpyro.MultivariateNormal(jnp.zeros(2), jnp.eye(2)), distrax.Normal(0.0, 1.0)):
            assert_agrees(*estimate(2.0, 3, density=normal), jw.bayes_error(2, 3))
            assert_agrees(
                jw.kernels.smoothed_error(jax.random.key(0), 2.0, 3, normal, N),
                0.5 / N**0.5,
                jw.bayes_error(2, 3),
            )
        with pytest.raises(ValueError, match="to_event"):
            estimate(1.0, 3, density=numpyro.Normal(jnp.zeros(2), 1.0))


@pytest.mark.parametrize(
    ("density", "cause"),
    [
        (stats.skewnorm(4), "skew-normal"),
        (D.laplace, r"laplace\(\)"),
        (D.gaussian(np.eye(5)), "5 dimensions"),
        (jw.Density(jax.random.normal, lambda x: -x * x), r"must give shape \(4,\)"),
        (jw.Density(lambda key, shape: np.random.normal(key), half_square), "fails under JAX"),
        (jw.Density(jax.random.exponential, lambda x: (jnp.log(x) - x).sum(-1)), "NaN"),
        (jw.Density(jax.random.normal, lambda x: half_square(x / 1.15)), "same distribution"),
        (jw.Density(jax.random.normal, lambda x: half_square(x - 0.1)), "same distribution"),
        (jw.Density(jax.random.exponential, lambda x: -jnp.abs(x).sum(-1)), "same distribution"),
        (
            jw.Density(BUMPS.sample, D.mixture(BUMPS.params["components"], [0.4, 0.6]).log_prob),
            "same distribution",
        ),
        (jw.Density(jax.random.laplace, lambda x: -jnp.abs(x).sum(-1), spherical=True), "direction"),
    ],
)
def test_a_bad_density_is_refused(density, cause):
    with pytest.raises(ValueError, match=cause):
        jw.estimate_error(1, 3, density=density)


def test_a_spherical_density_must_fall_with_distance():
    with pytest.raises(ValueError, match="rises"):
        audited(jw.Density(BUMPS.sample, BUMPS.log_prob, spherical=True), 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: D.gaussian([[1, 2], [0, 1]]), "symmetric"),
        (lambda: D.gaussian([[1, 1], [1, 1]]), "positive definite"),
        (lambda: D.laplace(-1), "scale"),
        (lambda: D.uniform(1, 0), "high - low"),
        (lambda: D.mixture([NORMAL, D.laplace()]), "normalised"),
        (lambda: D.mixture([D.laplace()] * 2, [1, 1]), "sum to 1"),
        (
            lambda: jw.estimate_error(1, 3, density=D.laplace(), method="orthant"),
            "use posterior or confusion",
        ),
        (lambda: jw.estimate_error(1, 3, centers=np.eye(2)), r"shape \(3, d\)"),
        (lambda: jw.estimate_error(1, [3, 4], centers=np.eye(3)), "scalar k"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
