"""What is found out about a density, and that nothing stale is kept of it."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import BUMPS, EXPONENTIAL, GUMBEL, NORMAL, D
from jax import lax
from scipy import stats
from truth import assert_agrees, student_t_error

import jaxwgks as jw
from jaxwgks.densities.density import refreshed
from jaxwgks.densities.facts import audited, facts_of

slow = pytest.mark.slow
SETTINGS = SimpleNamespace(value=1.0)


def _normal(key, shape):
    return jax.random.normal(key, shape)


def _in_a_root(x):
    scale = lax.custom_root(lambda s: s - SETTINGS.value, 1.0, lambda f, s: s - f(s), lambda g, y: y / g(1.0))
    return -((x / scale) ** 2).sum(-1) / 2


def _in_a_forward_rule(x):
    square = jax.custom_jvp(lambda x: x * x)
    square.defjvp(lambda x, dx: (x[0] * x[0], SETTINGS.value * x[0] * dx[0]))
    return -square(x).sum(-1) / 2


def _in_a_backward_rule(x):
    square = jax.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x, x), lambda x, g: (SETTINGS.value * x * g,))
    return -square(x).sum(-1) / 2


def _in_a_direction(x):
    scale = lax.scan(lambda _, s: (s, None), 0.0, jnp.array([1.0, 2.0]), reverse=SETTINGS.value == 1)[0]
    return -((x / scale) ** 2).sum(-1) / 2


def _in_a_branch_result(x):
    return -(x * x).sum(-1) * lax.cond(x.sum() > 0, lambda: SETTINGS.value, lambda: 1.0)


def _in_a_large_array(x):
    return -(x * x).sum(-1) * jnp.asarray(np.insert(np.ones(10_000), 5000, SETTINGS.value)).max()


def _in_three_features_only(x):
    return -((x @ np.diag([1, 1, SETTINGS.value])) ** 2).sum(-1) / 2


@pytest.mark.parametrize(
    "log_prob",
    [
        _in_a_root,
        _in_a_forward_rule,
        _in_a_backward_rule,
        _in_a_direction,
        _in_a_branch_result,
        _in_a_large_array,
        _in_three_features_only,
    ],
)
def test_a_fingerprint_changes_with_whatever_a_density_reads_and_with_nothing_else(log_prob, monkeypatch):
    density = jw.Density(_normal, log_prob)
    before = refreshed(density, 3).fingerprint
    assert isinstance(before.digest, str) and refreshed(density, 3).fingerprint == before
    monkeypatch.setattr(SETTINGS, "value", 2.0)
    assert refreshed(density, 3).fingerprint != before


@slow
def test_an_error_follows_a_global_inside_custom_root(monkeypatch):
    density = jw.Density(lambda key, shape: SETTINGS.value * _normal(key, shape), _in_a_root)
    for scale in (1.0, 2.0):
        monkeypatch.setattr(SETTINGS, "value", scale)
        assert jw.bayes_error(2, 2, density=density) == pytest.approx(stats.norm.sf(1 / scale), rel=1e-3)


def _sample_t(key, shape):
    z = jax.random.normal(key, (*shape[:-1], shape[-1] + 4))
    return z[..., 4:] / jnp.sqrt((z[..., :4] ** 2).mean(-1, keepdims=True))


OWN_T = jw.Density(_sample_t, lambda x: -(4 + x.shape[-1]) / 2 * jnp.log1p((x * x).sum(-1) / 4))


def test_a_spherical_density_is_found_unasked_and_gets_the_fast_method():
    found = jw.estimate_error(6, 20, density=OWN_T, n_samples=50_000)
    assert found.method == "orthant"
    assert_agrees(found.error, found.stderr, student_t_error(6, 20, 4, jw.bayes_error))


def _as_own(density):
    return jw.Density(lambda key, shape: density.sample(key, shape), lambda x: density.log_prob(x))


def _ring(key, shape):
    z = _normal(key, shape)
    radius = jnp.sqrt(jax.random.chisquare(jax.random.fold_in(key, 1), shape[-1] + 2, (*shape[:-1], 1)))
    return radius * z / jnp.linalg.norm(z, axis=-1, keepdims=True)


@slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: _as_own(D.gaussian(loc=1e-4)),
        lambda: _as_own(D.gaussian(scale=np.array([1, 1, 1 + 1e-5]))),
        lambda: _as_own(
            D.mixture([D.gaussian(), D.gaussian(loc=np.array([9.0, -30, 2]), scale=0.01)], [1 - 1e-9, 1e-9])
        ),
        lambda: jw.Density(_ring, lambda x: jnp.log((x * x).sum(-1)) - (x * x).sum(-1) / 2),
    ],
    ids=["moved", "stretched", "a bump that no sample meets", "hollow"],
)
def test_a_density_that_is_nearly_spherical_is_not_taken_for_it(make):
    assert not audited(make(), 3).spherical


@slow
@pytest.mark.parametrize("density", [D.gaussian(), D.laplace(), D.uniform(), D.student_t(3)], ids=repr)
def test_built_in_densities_declare_what_the_audit_finds(density):
    declared, found = facts_of(density, 3), facts_of(own := audited(_as_own(density), 3), 3)
    assert (own.independent, own.spherical) == (density.independent, density.spherical)
    assert found.is_rough == declared.is_rough and found.bumps(np.eye(3)) == declared.bumps(np.eye(3))


@slow
def test_bumps_and_jumps_are_found_alike_along_a_coordinate_and_along_lines():
    for density, one_bump, jumps in (
        (NORMAL, True, False),
        (GUMBEL, True, False),
        (EXPONENTIAL, True, True),
        (BUMPS, False, False),
    ):
        facts = facts_of(refreshed(density, 1), 1)
        assert facts.survey.one_bump == facts.bumps(np.eye(1)).one_bump == one_bump
        assert facts.survey.has_jumps == facts.is_rough == jumps
