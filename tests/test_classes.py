"""Densities for each class, clusters, and the models with faster scores."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import EXPONENTIAL, GUMBEL, NORMAL, D
from scipy import special, stats
from truth import assert_agrees, overlap_error, simplex

import jaxwgks as jw
from jaxwgks.base import runtime
from jaxwgks.models import ClassModel
from jaxwgks.models.build import as_model
from jaxwgks.models.model import Points

slow = pytest.mark.slow
XOR = [[[0, 0], [1, 1]], [[0, 1], [1, 0]]]
COV = np.array([[2, 0.6], [0.6, 1]])


def two_scales(s, d):
    t = d * s * s * np.log(s * s) / (s * s - 1)
    return np.array([stats.chi2.sf(t, d), stats.chi2.cdf(t / s / s, d)])


def test_the_white_density_is_no_density():
    named, plain = (jw.estimate_error(12, 2, density=density) for density in (D.gaussian(), None))
    assert (named.method, named.error) == ("tilted", plain.error)
    assert_agrees(named.error, named.stderr, stats.norm.sf(6))
    assert jw.solve_edge_length(1e-9, 10).lam == pytest.approx(12.690058)


@pytest.mark.parametrize("method", ["posterior", pytest.param("confusion", marks=slow)])
def test_unequal_covariances(method):
    est = jw.estimate_error(
        0, 2, density=[D.gaussian(), D.gaussian(scale=2)], centers=np.zeros((2, 3)), method=method
    )
    assert_agrees(est.error, est.stderr, two_scales(2, 3).mean())
    assert_agrees(est.class_error, est.class_stderr, two_scales(2, 3))


@slow
def test_xor_and_complex_centres():
    p = stats.norm.sf(1.5)
    for density in (None, NORMAL):
        est = jw.estimate_error(3, 2, centers=XOR, density=density)
        assert_agrees(est.error, est.stderr, 2 * p * (1 - p))
    est = jw.estimate_error(3, 4, centers=np.array([0, 1, 1j, 1 + 1j]))
    assert_agrees(est.error, est.stderr, 2 * p - p * p)
    found = jw.solve_edge_length(2 * p * (1 - p), 2, centers=XOR)
    assert_agrees(found.lam, found.lam_stderr, 3)
    values = [
        jw.kernels.smoothed_error(jax.random.key(i), 3.0, 2, None, 10**4, centers=XOR) for i in range(20)
    ]
    assert_agrees(np.mean(values), stats.sem(values), 2 * p * (1 - p))


@slow
def test_a_list_of_other_families_and_its_reachable_range():
    densities = [D.laplace(), D.student_t(3, scale=3)]

    def truth(lam):
        x = np.linspace(-2000, 2000, 4_000_001)
        return np.trapezoid(np.minimum(stats.laplace.pdf(x - lam / 2), stats.t.pdf(x, 3, -lam / 2, 3)), x) / 2

    found = jw.solve_edge_length(0.1, 2, density=densities)
    assert found.converged
    assert_agrees(found.error, found.error_stderr, truth(found.lam))
    with pytest.raises(ValueError, match=rf"\(0, {str(truth(0))[:3]}.* at lam = 0"):
        jw.solve_edge_length(0.45, 2, density=densities)


def test_two_gaussians_with_one_covariance_are_exact():
    gap = np.array([1.0, 2.0])
    found = jw.solve_edge_length([0.1, 1e-30], 2, density=D.gaussian(COV), centers=[0 * gap, gap])
    distance = found.lam * np.sqrt(gap @ np.linalg.solve(COV, gap))
    np.testing.assert_allclose(stats.norm.sf(distance / 2), [0.1, 1e-30], rtol=1e-9)
    assert found.solver == "exact" and not found.lam_stderr.any()


@pytest.mark.parametrize(
    ("density", "centers", "kind"),
    [
        (None, None, "WhiteSimplex"),
        (D.student_t(2, scale=3), None, "StudentSimplex"),
        (D.laplace([1, 2], loc=[0, 1]), None, "IndependentSimplex"),
        (D.uniform(-3, 3), None, "IndependentSimplex"),
        (EXPONENTIAL, None, "IndependentSimplex"),
        (D.gaussian(COV, loc=1), "circle", "Gaussians"),
        (
            [D.gaussian(COV), D.mixture([D.gaussian(loc=1), D.gaussian(2 * COV)]), D.gaussian([1, 3])],
            None,
            "Gaussians",
        ),
    ],
)
@slow
def test_fast_scores_equal_log_prob_at_every_centre(density, centers, kind):
    model, x = as_model(3, density, centers, [0.2, 0.3, 0.5]), np.random.default_rng(0).normal(1, 2, (50, 2))
    places = 1.5 * (simplex(3) if centers is None else model.centers[:, 0])
    with runtime.pinned():
        direct = np.array(
            [model.densities[c % len(model.densities)].log_prob(x - places[c]) for c in range(3)]
        )
        fast = np.asarray(
            model.log_joint(jnp.asarray(1.5), Points(None, jnp.zeros((2, 1)), jnp.asarray(x.T)))
        )
    seen = np.isfinite(direct).any(0)
    assert type(model).__name__ == kind and seen.sum() > 20
    expected = special.softmax(direct[:, seen] + np.log([[0.2], [0.3], [0.5]]), 0)
    np.testing.assert_allclose(special.softmax(fast[:, seen], 0), expected, atol=1e-12)


@slow
def test_laplace_at_large_k():
    """The reference is a NumPy run of the same identity."""
    est = jw.estimate_error(8, 1000, density=D.laplace(), n_samples=1e4)
    assert_agrees(est.error, np.hypot(est.stderr, 0.0008), 0.7047)
    assert est.class_error.mean() == pytest.approx(est.error)
    huge = jw.estimate_error(6, 10**6, density=NORMAL, n_samples=200)
    assert_agrees(huge.error, huge.stderr, jw.bayes_error(6, 10**6))
    assert huge.class_error.shape == (10**6,)


@slow
def test_independence_is_audited_and_found_unasked():
    def linked(x):
        return -(x * x).sum(-1) / 2 - jnp.where(jnp.abs(x).max(-1) > 30, jnp.abs(x).max(-1) ** 2, 0)

    assert type(as_model(4, GUMBEL, None, None)).__name__ == "IndependentSimplex"
    assert type(as_model(4, jw.Density(jax.random.normal, linked), None, None)) is ClassModel
    t = D.student_t(3)
    with pytest.raises(ValueError, match="declared independent"):
        jw.estimate_error(1, 4, density=jw.Density(t.sample, t.log_prob, independent=True))


@slow
def test_a_list_must_be_normalised():
    for other, cause in (
        (NORMAL, "class 1 must be normalised"),
        (jw.Density(*NORMAL.functions, normalized=True), "does not integrate to 1"),
    ):
        with pytest.raises(ValueError, match=cause):
            jw.estimate_error(1, 2, density=[D.laplace(), other])
    with pytest.raises(ValueError, match="one for each of the 3 classes"):
        jw.estimate_error(1, 3, density=[D.laplace()] * 2)


@slow
def test_supports_that_other_libraries_misreport():
    numpyro, distrax = pytest.importorskip("numpyro.distributions"), pytest.importorskip("distrax")
    shifted = numpyro.TransformedDistribution(
        numpyro.Uniform(0.0, 1.0), numpyro.transforms.AffineTransform(1.0, 2.0)
    )
    for density, truth in (
        (shifted, 0.375),
        (
            distrax.VonMises(0.0, 1.0),
            overlap_error(lambda x: stats.vonmises.pdf(x, 1) * (abs(x) < np.pi), 0.5),
        ),
    ):
        est = jw.estimate_error(0.5, 2, density=density, n_samples=10**5)
        assert_agrees(est.error, est.stderr, truth)
        assert_agrees(jw.kernels.smoothed_error(jax.random.key(0), 0.5, 2, density, 10**5), est.stderr, truth)


@slow
def test_command_line(cli):
    found = cli.json("error --k 2 --lam 0 --density [gaussian,gaussian(scale=2)] --centers [[0,0,0],[1,0,0]]")
    assert_agrees(found["error"], found["stderr"], two_scales(2, 3).mean())
    found = cli.json("error --k 2 --lam 3 --centers [[0,1+1j],[1j,1]]")
    assert_agrees(found["error"], found["stderr"], 2 * stats.norm.sf(1.5) * stats.norm.cdf(1.5))
