import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from truth import SIGMAS, assert_agrees, gaussian_error

import jaxwgks as jw
from jaxwgks import kernels as K
from jaxwgks.base.random import bits
from jaxwgks.base.random.quantile import upper_quantile

KEY = jax.random.key(7)
N = 100_001  # spills into a second, masked tile
SAMPLERS = {
    "orthant": lambda key, lam, k: K.orthant_error(key, lam, k, N, k_max=40),
    "extreme": lambda key, lam, k: K.extreme_error(key, lam, k, N),
    "tilted": lambda key, lam, k: K.tilted_error(key, lam, k, N),
}


@pytest.fixture(autouse=True)
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


def test_threefry_matches_the_random123_known_answer():
    key = jnp.array([0x13198A2E, 0x03707344], jnp.uint32)
    words = bits.threefry(key, np.uint32(0x243F6A88), np.uint32(0x85A308D3))
    assert [int(w) for w in words] == [0xC4923A9C, 0x483DF7A0]


def test_the_quantile_matches_scipy():
    p = np.concatenate([np.geomspace(1e-307, 0.4, 3000), np.linspace(0, 1, 3000)])
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(upper_quantile)(p), stats.norm.isf(p), rtol=5e-15)


def test_float32_normals_keep_both_tails():
    high = np.array([0, 0, 1, 2**31 - 1, 2**32 - 2, 2**32 - 1], np.uint32)
    low = np.array([0, 2**20, 0, 0, 2**32 - 1, 2**32 - 1], np.uint32)
    tail = stats.norm.isf([2.0**-65, 2.0**-44, 2.0**-32, 0.5])
    z = bits.normal((jnp.asarray(high), jnp.asarray(low)), jnp.float32)
    np.testing.assert_allclose(z, [*tail, -tail[2], -tail[0]], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.slow
def test_samplers_vmap_over_lam_and_traced_k(method, compilations):
    lam, k = jnp.array([0.0, 2.0, 5.0, -1.0]), jnp.array([2.0, 7.0, 40.0, 2.5])
    grid = jax.jit(jax.vmap(jax.vmap(SAMPLERS[method], (None, 0, None)), (None, None, 0)))
    error, stderr = map(np.asarray, grid(KEY, lam, k))
    assert error.dtype == np.float32
    assert_agrees(error[:3, :3], stderr[:3, :3], jw.bayes_error(lam[:3], np.array(k)[:3, None]))
    assert np.isnan(error[3]).all() and np.isnan(error[:, 3]).all()
    arguments = jax.random.key(8), lam + 0.5, k
    with compilations() as seen:
        grid(*arguments)
    assert not seen
    assert jax.export.export(grid, platforms=["cuda"])(KEY, lam, k).platforms == ("cuda",)


def test_float32_samplers_reach_huge_k_and_rare_errors():
    assert_agrees(*K.extreme_error(KEY, 11.0, 10**12, N), jw.bayes_error(11, 10**12))
    assert_agrees(*K.tilted_error(KEY, 24.0, np.int64(10**12), N), jw.bayes_error(24, 10**12))


def test_orthant_samples_have_the_papers_moments_and_are_the_ones_counted():
    u = np.asarray(K.sample_orthant(KEY, 3.0, 4, N, k_max=6), float)
    assert u.shape == (N, 5) and np.isposinf(u[:, 3:]).all()
    np.testing.assert_allclose(u[:, :3].mean(0), 3, atol=SIGMAS * 2 / N**0.5)
    np.testing.assert_allclose(np.cov(u[:, :3].T), 2 * (np.eye(3) + 1), atol=SIGMAS * 4 * (2 / N) ** 0.5)
    assert (u < 0).any(1).sum() == pytest.approx(float(K.orthant_error(KEY, 3.0, 4, N).error) * N, abs=1.5)


def test_orthant_needs_a_k_max_that_holds_k():
    with pytest.raises(ValueError, match="k_max"):
        jax.jit(lambda k: K.orthant_error(KEY, 1.0, k, 10))(3)
    assert np.isnan(K.orthant_error(KEY, 1.0, 5, 10, k_max=4).error)


@pytest.mark.slow
def test_exact_kernels_in_float32():
    error, k = np.float32([0.5, 0.3, 1e-4, 1e-30, 0.99]), np.float32([2, 10, 1e12, 1000, 1e6])
    lam = jax.vmap(K.edge_length)(error, k)
    assert lam.dtype == np.float32
    np.testing.assert_allclose(jw.bayes_error(lam, k), error, rtol=1e-4)
    np.testing.assert_allclose(jax.vmap(K.bayes_error)(lam, k), error, rtol=1e-4)
    assert np.isnan(
        jax.vmap(K.edge_length)(np.float32([0, 0.6, 0.1, np.nan, 0.1]), np.float32([2, 2, 1, 2, 2.5]))
    ).all()
    assert np.isnan(
        jax.vmap(K.bayes_error)(np.float32([-1, np.nan, 1, 1, 1]), np.float32([2, 2, 1, np.nan, 2.5]))
    ).all()
    for kernel in (K.bayes_error, K.edge_length):
        assert jax.export.export(jax.jit(kernel), platforms=["cuda"])(error, k).platforms == ("cuda",)


def test_log_error_goes_below_the_smallest_float():
    import mpmath

    with jax.enable_x64(True):
        value = float(K.log_bayes_error(120.0, 50))
    assert value == pytest.approx(float(mpmath.log(gaussian_error(120, 50))), abs=1e-10)


@pytest.mark.slow
def test_gradients():
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(K.bayes_error))
        for lam in (0.0, 1.0, 45.0):
            assert slope(lam, 2.0) == pytest.approx(-stats.norm.pdf(lam / 2) / 2, rel=1e-9, abs=0)
        inverse = jax.jit(jax.value_and_grad(K.edge_length))
        for error, k in ((0.5, 2.0), (0.9, 1e3), (0.1, 10.0), (1e-80, 1e12)):
            lam, gradient = inverse(error, k)
            assert float(gradient) * float(slope(float(lam), k)) == pytest.approx(1, rel=1e-8)

        keys = jax.random.split(KEY, 30)
        noisy = np.asarray(
            jax.vmap(jax.grad(lambda lam, key: K.tilted_error(key, lam, 10, 999).error), (None, 0))(9.0, keys)
        )
        assert_agrees(noisy.mean(), stats.sem(noisy), float(slope(9.0, 10.0)))


@pytest.mark.slow
def test_gradients_with_priors_match_finite_differences():
    priors, move = np.array([0.1, 0.2, 0.7]), np.array([1e-6, 0, -1e-6])
    with jax.enable_x64(True):
        by_error, by_priors = map(
            np.asarray, jax.grad(lambda e, p: K.edge_length(e, 3, priors=p), (0, 1))(0.1, priors)
        )
    assert by_error == pytest.approx(
        np.diff(jw.edge_length([0.1 - 1e-6, 0.1 + 1e-6], 3, priors=priors))[0] / 2e-6, rel=1e-6
    )
    change = jw.edge_length(0.1, 3, priors=priors + move) - jw.edge_length(0.1, 3, priors=priors - move)
    assert by_priors @ move == pytest.approx(change / 2, rel=1e-6)
