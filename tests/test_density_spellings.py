"""A density gives the same numbers however it is written, and one that cannot is refused."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import D
from scipy import stats
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks import kernels as K

slow = pytest.mark.slow
KEYS = jax.random.split(jax.random.key(0), 20)
SETTINGS = SimpleNamespace(b=1.0)


def _sample(key, shape):
    return SETTINGS.b * jax.random.laplace(key, shape)


def _log_prob(x):
    return -jnp.abs(x / SETTINGS.b).sum(-1)


@pytest.mark.parametrize("spelled", [float, pytest.param(lambda b: np.array([b]), id="array")])
@slow
def test_a_density_follows_the_attribute_that_it_reads(spelled, monkeypatch):
    kept, jitted = None, jax.jit(lambda density: K.smoothed_error(KEYS[0], 4.0, 2, density, 20_000))
    for b in (1.0, 2.0):
        monkeypatch.setattr(SETTINGS, "b", spelled(b))
        new = jw.Density(_sample, _log_prob)
        kept = kept or new
        for density in (new, kept):
            found = jw.estimate_error(4, 2, density=density, n_samples=20_000)
            assert_agrees(found.error, found.stderr, np.exp(-2 / b) / 2)
        if spelled is float:
            assert_agrees(jitted(new), found.stderr, np.exp(-2 / b) / 2)


@slow
def test_a_problem_refuses_a_density_that_changed_under_it(monkeypatch):
    problem = jw.Problem(3, lam=2, density=jw.Density(_sample, _log_prob))
    monkeypatch.setattr(SETTINGS, "b", 7.0)
    with pytest.raises(ValueError, match="has changed since"):
        problem.sample(10, seed=0)
    with pytest.raises(ValueError, match="has changed since"):
        assert problem.bayes_error


@slow
def test_gradients_through_distrax():
    distrax = pytest.importorskip("distrax")
    step = 1e-5
    truth = (jw.bayes_error(2 / (1 + step), 3) - jw.bayes_error(2 / (1 - step), 3)) / (2 * step)
    for make in (
        lambda s: distrax.Normal(0.0, s),
        lambda s: distrax.MultivariateNormalDiag(jnp.zeros(2), s * jnp.ones(2)),
        lambda s: distrax.MultivariateNormalFullCovariance(jnp.zeros(2), s * s * jnp.eye(2)),
    ):
        slope = jax.grad(lambda s, key, make=make: K.smoothed_error(key, 2.0, 3, make(s), 10**4))
        values = np.asarray(jax.vmap(slope, (None, 0))(1.0, KEYS))
        assert_agrees(values.mean(), stats.sem(values), truth)
        assert stats.sem(values) < truth / 100


def _poisson(key, shape):
    return jax.random.poisson(key, 30.0, shape).astype(float)


def _zero_inflated(key, shape):
    z, u = jax.random.normal(key, (2, *shape))
    return jnp.where(u > 3, 0.0, z)


@slow
@pytest.mark.parametrize(
    ("sample", "log_prob"),
    [
        (_poisson, lambda x: (x * np.log(30) - jax.lax.lgamma(jnp.abs(x) + 1)).sum(-1)),
        (lambda key, shape: jnp.round(jax.random.normal(key, shape), 2), lambda x: -(x * x).sum(-1) / 2),
        (_zero_inflated, lambda x: -(x * x).sum(-1) / 2),
    ],
    ids=["whole numbers", "rounded", "one atom"],
)
def test_atoms_are_refused(sample, log_prob):
    with pytest.raises(ValueError, match=r"has atoms.*give away their class"):
        jw.Problem(2, bayes_error=0.2, density=jw.Density(sample, log_prob))


@slow
def test_a_density_made_before_jax_was_imported_is_a_pytree():
    script = """
import jaxwgks as jw
problem = jw.Problem(3, lam=2)
import jax
assert jax.tree.leaves(problem.density) == [1]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("library", ["own", pytest.param("numpyro", marks=slow)])
def test_kernels_ask_for_exact_products_in_a_users_density(library):
    def error(root, key):
        density = jw.Density(
            lambda key, shape, root: jax.random.normal(key, shape) @ root,
            lambda x, root: -((x @ jnp.linalg.inv(root)) ** 2).sum(-1) / 2,
            params={"root": root},
        )
        if library == "numpyro":
            density = pytest.importorskip("numpyro.distributions").MultivariateNormal(
                jnp.zeros(2), scale_tril=root
            )
        return K.smoothed_error(key, 2.0, 3, density, 100)

    program = jax.jit(jax.grad(error)).trace(jnp.eye(2), KEYS[0]).lower(lowering_platforms=("cuda",))
    products = [line for line in program.as_text().splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


@slow
def test_a_mixture_of_many_gaussians_has_the_same_rows_in_numpy_and_jax(monkeypatch):
    rng = np.random.default_rng(0)
    parts = [D.gaussian(np.cov(rng.normal(size=(2, 9))), loc=rng.normal(size=2)) for _ in range(5)]
    problem = jw.Problem(3, lam=1, density=D.mixture([*parts, D.gaussian(scale=[1, 2])]))
    in_numpy = problem.sample(300, seed=0)[0]
    monkeypatch.setenv("JAXWGKS_PLAN", "cpu")
    np.testing.assert_allclose(problem.sample(300, seed=0)[0], in_numpy, atol=1e-12)


@slow
def test_a_built_in_density_is_never_traced_for_a_fingerprint(monkeypatch):
    monkeypatch.setattr("jaxwgks.densities.density.fingerprint", lambda *_: pytest.fail("that takes 0.1 s"))
    found = jw.estimate_error(2, 2, density=D.student_t(3), method="extreme", n_samples=2**12)
    assert_agrees(found.error, found.stderr, stats.t.sf(1, 3))
