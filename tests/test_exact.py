import jax
import numpy as np
import pytest
from scipy.special import ndtr
from truth import gaussian_error, gaussian_error_with_priors

import jaxwgks as jw


@pytest.mark.parametrize("k", [2, 3, 1000, 10**7, 10**12, 10**15])
def test_error_and_inverse_match_mpmath(k):
    assert not jax.config.jax_enable_x64
    for target in (0.999 * (k - 1) / k, 0.49, 1e-3, 1e-14, 1e-300):
        lam = jw.edge_length(target, k)
        truth = float(gaussian_error(lam, k))
        assert truth == pytest.approx(target, rel=1e-10, abs=0)
        assert jw.bayes_error(lam, k) == pytest.approx(truth, rel=1e-10, abs=0)


def test_inverse_holds_over_the_whole_domain():
    rng = np.random.default_rng(0)
    k = np.rint(2 * 10 ** rng.uniform(0, 14.6, 6000))
    share = np.concatenate(
        [10 ** -(300 ** rng.random(2000)), rng.random(2000), 1 - 10 ** -rng.uniform(0, 16, 2000)]
    )
    error = share * (k - 1) / k
    np.testing.assert_allclose(jw.bayes_error(jw.edge_length(error, k), k), error, rtol=1e-10)


def test_closed_forms_and_published_values():
    lam = np.linspace(0, 74, 75)
    np.testing.assert_allclose(jw.bayes_error(lam, 2), ndtr(-lam / 2), rtol=1e-11)
    assert jw.edge_length(0.1, 4) / 2 == pytest.approx(1.734, abs=5e-4)  # Dunnett's one-sided value
    assert jw.bayes_error(0, 7) == 6 / 7
    assert jw.edge_length(6 / 7, 7) == 0
    assert jw.edge_length(1 - 1 / 3, 3) == 0
    assert jw.bayes_error([100, 1e300], 5).tolist() == [0, 0]


@pytest.mark.parametrize(
    "priors",
    [[0.1, 0.2, 0.7], [1 - 1e-9, 5e-10, 5e-10], [0.4999, 0.4999, 0.0002], [0.2] + [0.8 / 999] * 999],
    ids=["mild", "lopsided", "tied", "many"],
)
@pytest.mark.slow
def test_priors_match_mpmath(priors):
    k, chance = len(priors), sum(sorted(priors)[:-1])
    for target in (chance * (1 - 1e-6), chance / 3, 1e-290):
        lam = jw.edge_length(target, k, priors=priors)
        truth = float(gaussian_error_with_priors(lam, priors))
        assert truth == pytest.approx(target, rel=1e-10, abs=0)
        assert jw.bayes_error(lam, k, priors=priors) == pytest.approx(truth, rel=1e-10, abs=0)


def test_two_class_priors_match_their_closed_form():
    lam = np.geomspace(1e-4, 60, 80)
    for p in (0.5, 0.49999, 0.1, 1e-6, 1e-30):
        cut = np.log((1 - p) / p) / lam
        truth = p * ndtr(cut - lam / 2) + (1 - p) * ndtr(-cut - lam / 2)
        np.testing.assert_allclose(jw.bayes_error(lam, 2, priors=[p, 1 - p]), truth, rtol=1e-10)


def test_chance_with_priors_allows_for_rounding():
    assert jw.edge_length([0.1, 1 - 0.9], 2, priors=[0.9, 0.1]).tolist() == [0, 0]
    assert jw.bayes_error(0, 2, priors=[0.9, 0.1]) == pytest.approx(0.1, rel=1e-15)


def test_shapes():
    assert isinstance(jw.bayes_error(1, 3), float)
    assert jw.bayes_error([], 3).shape == (0,)
    grid = jw.edge_length([0.3, 0.1, 0.3], np.array([[9], [2]]))
    assert grid.dtype == np.float64
    assert grid[1, 1] == pytest.approx(jw.edge_length(0.1, 2), rel=1e-13)


def test_float64_inside_a_callers_float32_trace():
    seen = []
    jax.jit(lambda x: (seen.append(jw.bayes_error(40, 2)), x)[1])(1.0)
    assert seen[0] == pytest.approx(ndtr(-20), rel=1e-11, abs=0)
    with pytest.raises(ValueError, match=r"jaxwgks\.kernels"):
        jax.jit(lambda lam: jw.bayes_error(lam, 2))(1.0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: jw.bayes_error(1, 1), "k must be a whole number"),
        (lambda: jw.bayes_error(1, [3, 2.5]), "got 2.5"),
        (lambda: jw.bayes_error(1, 10**30), "from 2 to 1e"),
        (lambda: jw.bayes_error(-1, 3), "lam must be finite and at least 0"),
        (lambda: jw.bayes_error(np.nan, 3), "got nan"),
        (lambda: jw.bayes_error("1", 3), "real number"),
        (lambda: jw.bayes_error([1, 2], [3, 4, 5]), "does not broadcast"),
        (lambda: jw.bayes_error(np.ones(10**5), np.full((10**5, 1), 3)), "GB"),
        (lambda: jw.edge_length(0, 3), r"\(0, 0.66"),
        (lambda: jw.edge_length(0.6, [3, 2]), r"\(0, 0.5\].*k = 2"),
        (lambda: jw.edge_length(np.nan, 3), "got nan"),
        (lambda: jw.edge_length(0.2, 2, priors=[0.9, 0.1]), r"\(0, 0.1\]"),
        (lambda: jw.bayes_error(1, 3, priors=[0.5, 0.5]), "3 numbers"),
        (lambda: jw.bayes_error(1, 2, priors=[0.5, 0.6]), "sum to 1.1"),
        (lambda: jw.bayes_error(1, 2, priors=[1.5, -0.5]), "positive"),
        (lambda: jw.bayes_error(1, [2, 2], priors=[0.5, 0.5]), "scalar k"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
