"""`Problem.draw`, which makes rows inside a caller's `jit`, `vmap` and `scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import GUMBEL, D
from scipy import stats
from truth import assert_rate

import jaxwgks as jw

T, KEY = jw.transforms, jax.random.key(0)


def _flips(x):
    rate = jax.nn.sigmoid(x[:, 0])[:, None, None] / 4
    return (1 - rate) * jnp.eye(3) + rate * jnp.roll(jnp.eye(3), 1, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"priors": [0.2, 0.3, 0.5], "label_noise": 0.1, "transforms": [T.Embed(4), T.Warp(), T.Rotate()]},
        pytest.param({"density": GUMBEL, "label_noise": _flips}, marks=pytest.mark.slow),
        pytest.param(
            {
                "density": [D.gaussian(), D.laplace(), D.gaussian(scale=2)],
                "centers": np.random.default_rng(0).normal(size=(3, 2, 2)),
                "label_noise": np.eye(3) * 0.7 + 0.1,
            },
            marks=pytest.mark.slow,
        ),
    ],
    ids=["warped", "the user's functions", "clusters and a list"],
)
def test_rows_are_distributed_as_those_of_sample_and_come_with_their_posteriors(options):
    problem = jw.Problem(3, lam=2, **options)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        X, y, log_posterior = map(np.asarray, jax.jit(lambda key: problem.draw(key, 20_000))(KEY))
    assert X.dtype == np.float32
    np.testing.assert_allclose(np.exp(log_posterior), problem.posterior(X), atol=1e-3)
    assert_rate(log_posterior.argmax(1) != y, np.mean(1 - np.exp(log_posterior.max(1))))
    other, labels = problem.sample(20_000, seed=1, stratify=False)
    for c in range(3):
        assert_rate(y == c, np.mean(labels == c), stderr=0.004)
        assert stats.ks_2samp(X[y == c], other[labels == c]).pvalue.min() > 1e-7


def test_a_scan_may_change_the_edge_length_and_shares_no_rows():
    problem, lams = jw.Problem(2, lam=1e-3, centers=[[0], [1e3]]), np.float32([0, 1e-3, 4e-3, -1])

    def step(key, lam):
        key, own = jax.random.split(key)
        return key, problem.draw(own, 5000, lam=lam)

    X, y, log_posterior = map(np.asarray, jax.lax.scan(step, jax.random.PRNGKey(1), lams)[1])
    for i in range(3):
        assert_rate(log_posterior[i].argmax(1) != y[i], stats.norm.sf(500 * lams[i]))
    assert np.isnan(X[3]).all() and np.isnan(log_posterior[3]).all()
    assert np.unique(X[:3]).size > 0.99 * X[:3].size


def test_bad_arguments_are_refused():
    problem = jw.Problem(2, lam=1)
    with pytest.raises(ValueError, match="key must be a JAX key"):
        problem.draw(0, 10)
    with pytest.raises(ValueError, match="lam must be"):
        problem.draw(KEY, 10, lam=-1)
    with pytest.raises(ValueError, match="float32 is too coarse"):
        jw.Problem(2, lam=1, centers=[[1e9], [1e9 + 1]]).draw(KEY, 10)
