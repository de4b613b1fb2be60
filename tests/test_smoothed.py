import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, D
from scipy import stats
from truth import assert_agrees, overlap_error, simplex, student_t_error

import jaxwgks as jw
from jaxwgks import kernels as K

KEY = jax.random.key(1)
N = 4000


def assert_unbiased(f, x, truth):
    """f(x, key), averaged over keys."""
    values = np.asarray(jax.jit(jax.vmap(f, (None, 0)))(x, jax.random.split(KEY, 100)), float)
    assert (stats.sem(values) < np.abs(truth) / 10).all()
    assert_agrees(values.mean(0), stats.sem(values), truth)


def slope(f, x):
    return (f(x + 1e-3) - f(x - 1e-3)) / 2e-3


def test_temperature_0_and_its_gradient_are_unbiased():
    def both(lam, key):
        return jnp.stack(jax.value_and_grad(K.smoothed_error, 1)(key, lam, 5, NORMAL, N))

    assert_unbiased(both, 3.0, np.array([jw.bayes_error(3, 5), slope(lambda v: jw.bayes_error(v, 5), 3)]))


def test_smoothing_overstates_the_error_and_bad_values_give_nan():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        f = jax.jit(jax.vmap(lambda lam, t: K.smoothed_error(KEY, lam, 5, D.gaussian(), N, temperature=t)))
        arguments = jnp.array([3.0, 3, 3, 3, -1, 3]), jnp.array([1, 0.5, 0.2, 0, 0, -1])
        errors = np.asarray(f(*arguments))
        assert jax.export.export(f, platforms=["cuda"])(*arguments).platforms == ("cuda",)
    assert (np.diff(errors[:4]) < 0).all() and np.isnan(errors[4:]).all()


@pytest.mark.slow
def test_pathwise_gradients_match_finite_differences():
    @jax.jit
    def f(x):
        lam, scale, centers, temperature = x[0], x[1], x[3:].reshape(3, 2), x[2]
        return K.smoothed_error(
            KEY, lam, 3, D.student_t(4, scale=scale), N, centers=centers, temperature=temperature
        )

    x = np.array([2.0, 1.3, 0.4, *simplex(3).ravel()])
    with jax.enable_x64(True):
        differences = [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(x.size)]
        np.testing.assert_allclose(jax.grad(f)(x), differences, rtol=1e-5, atol=1e-9)


@pytest.mark.slow
def test_gradients_in_parameters_that_move_no_sample():
    def mixed(x, key):
        parts = [D.gaussian(loc=x[1], scale=0.5), D.gaussian(loc=2, scale=0.5)]
        return K.smoothed_error(key, 4.0, 2, D.mixture(parts, [x[0], 1 - x[0]]), N)

    def overlap(w, loc):
        return overlap_error(
            lambda x: w * stats.norm.pdf(x, loc, 0.5) + (1 - w) * stats.norm.pdf(x, 2, 0.5), 4
        )

    truth = [slope(lambda w: overlap(w, -1.5), 0.3), slope(lambda loc: overlap(0.3, loc), -1.5)]
    assert_unbiased(jax.grad(mixed), jnp.array([0.3, -1.5]), np.array(truth))
    assert_unbiased(
        jax.grad(lambda df, key: K.smoothed_error(key, 4.0, 3, D.student_t(df), N)),
        3.0,
        slope(lambda df: student_t_error(4, 3, df, jw.bayes_error), 3),
    )
    assert_unbiased(
        jax.grad(lambda p, key: K.smoothed_error(key, 1.0, 2, NORMAL, N, priors=jnp.stack([p, 1 - p]))),
        0.2,
        slope(lambda p: jw.bayes_error(1, 2, priors=[p, 1 - p]), 0.2),
    )


@pytest.mark.parametrize("temperature", [0.0, 0.3])
@pytest.mark.slow
def test_gradients_are_finite_and_right_where_the_density_is_zero(temperature):
    """A triangle, whose log_prob has a NaN gradient outside. Two of them overlap by (1 - λ/2)²."""
    triangle = jw.Density(
        lambda key, shape: jax.random.triangular(key, -1.0, 0.0, 1.0, shape),
        lambda x: jnp.log((1 - jnp.abs(x)) * (jnp.abs(x) < 1)).sum(-1),
    )
    gradient = jax.grad(lambda lam, key: K.smoothed_error(key, lam, 2, triangle, N, temperature=temperature))
    if temperature:
        assert -1 < gradient(1.0, KEY) < 0
    else:
        assert_unbiased(gradient, 1.0, np.array(-0.25))
