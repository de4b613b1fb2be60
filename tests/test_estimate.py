import jax
import numpy as np
import pytest
from scipy import stats
from truth import assert_agrees, assert_covers

import jaxwgks as jw
from jaxwgks.base import runtime
from jaxwgks.base.random.streams import named_stream
from jaxwgks.curves.tables.build import table_methods
from jaxwgks.models.build import as_model
from jaxwgks.montecarlo.engine import run as engine
from jaxwgks.montecarlo.engine import stopping
from jaxwgks.montecarlo.methods import METHODS
from jaxwgks.montecarlo.sampling.intervals import Proportion
from jaxwgks.montecarlo.sampling.method import Request

LAM = np.array([4.0, 0.0, 1.5, 4.0, 7.0])
KS = np.array([30, 2, 9, 30])[:, None]
N = 20_001
WHITE = table_methods()
pytestmark = pytest.mark.filterwarnings("ignore:.*do not resolve")


@pytest.mark.parametrize("method", WHITE)
def test_methods_agree_with_the_quadrature_on_an_untidy_grid(method, compilations):
    est = jw.estimate_error(LAM, KS, method=method, n_samples=N)
    assert (est.method, est.n_samples, est.error.shape) == (method, N, (4, 5))
    assert_agrees(est.error, est.stderr, jw.bayes_error(LAM, KS))
    assert (
        (est.converged == est.resolved).all()
        and (est.low <= est.error).all()
        and (est.error <= est.high).all()
    )
    assert est.error[0, 0] == est.error[3, 3]
    with compilations() as seen:
        other = jw.estimate_error(LAM + 0.1, KS, method=method, n_samples=N, seed=2**70)
    assert not seen
    assert_agrees(other.error, other.stderr, jw.bayes_error(LAM + 0.1, KS))


def test_the_compilation_counter_counts(compilations):
    with compilations() as seen:
        list(runtime.pipeline(jax.jit(lambda x: x + 1), [1]))
    assert seen


@pytest.mark.parametrize("method", WHITE)
def test_a_cell_depends_on_neither_the_grid_nor_the_chunks(method, monkeypatch):
    grid = jw.estimate_error(LAM, KS, method=method, n_samples=N)
    monkeypatch.setattr(engine, "_tile_size", lambda *_: 512)
    alone = jw.estimate_error(1.5, 9, method=method, n_samples=N)
    assert alone.error == pytest.approx(grid.error[2, 2], rel=1e-12)
    assert isinstance(alone.error, float)


@pytest.mark.parametrize("method", ["extreme", "tilted"])
def test_huge_k(method):
    k = np.array([10**4, 10**8, 10**12, 10**15])[:, None]
    errors = np.array([0.999, 0.7, 0.5, 0.1, 0.003])
    est = jw.estimate_error(jw.edge_length(errors, k), k, method=method, n_samples=2**17)
    assert_agrees(est.error, est.stderr, errors)


def test_tilted_gives_one_percent_at_1e_minus_100():
    k = np.array([2, 10, 10**12])
    est = jw.estimate_error(jw.edge_length(1e-100, k), k, method="tilted", n_samples=1e5)
    assert_agrees(est.error, est.stderr, 1e-100)
    assert (est.high - est.low < 2 * 0.01 * 1e-100).all()


def test_swapping_the_roles_of_lam_and_k_changes_no_count():
    k = np.arange(2, 3000)
    many = jw.estimate_error([3.0, 5.0], k[:, None], method="extreme", n_samples=N)
    few = jw.estimate_error([3.0, 5.0], k[::500, None], method="extreme", n_samples=N)
    np.testing.assert_array_equal(many.error[::500], few.error)


@pytest.mark.parametrize("method", ["orthant", "extreme"])
def test_shared_draws_keep_the_error_monotone(method):
    error = jw.estimate_error(
        np.linspace(0, 8, 40), np.arange(2, 22)[:, None], method=method, n_samples=N
    ).error
    assert (np.diff(error, axis=1) <= 0).all() and (np.diff(error, axis=0) >= 0).all()


@pytest.mark.parametrize("method", WHITE)
@pytest.mark.slow
def test_intervals_cover_at_the_edges_and_standard_errors_are_honest(method):
    k = np.array([2, 5, 12, 10**9 if method in ("extreme", "tilted") else 20])[:, None]
    lam = np.array([0, 0.3, 3, 8, 11])
    truth = jw.bayes_error(lam, k)
    runs = [jw.estimate_error(lam, k, method=method, n_samples=1000, seed=seed) for seed in range(300)]
    assert_covers(sum((est.low <= truth) & (truth <= est.high) for est in runs), 300)
    z = [(est.error[1, 2] - truth[1, 2]) / est.stderr[1, 2] for est in runs]
    assert np.std(z) == pytest.approx(1, abs=5 / 600**0.5)


@pytest.mark.parametrize("rtol", [0.9, 0.5, 0.2])
def test_stopping_by_itself_keeps_the_coverage(rtol):
    """Follows every path of the count through the looks, so the coverage is exact."""
    for p in np.geomspace(2e-4, 0.05, 25):
        n, running, covered = stopping.FIRST_LOOK, stats.binom.pmf(np.arange(700), stopping.FIRST_LOOK, p), 0
        while running.sum() > 1e-4:
            counts = Proportion(np.arange(700.0), n)
            low, high = counts.interval(stopping.ALPHA_A_LOOK)
            stops = np.maximum(high - counts.mean, counts.mean - low) <= rtol * counts.mean
            covered += running[stops & (low <= p) & (p <= high)].sum()
            running = np.convolve(running * ~stops, stats.binom.pmf(np.arange(700), n, p))[:700]
            n *= 2
        assert covered >= 0.95


@pytest.mark.slow
def test_method_b_has_less_variance_than_a():
    a, b = (
        [
            jw.estimate_error(LAM, KS, method=method, n_samples=1000, seed=seed).error[2, 2]
            for seed in range(200)
        ]
        for method in ("confusion", "posterior")
    )
    assert np.var(a) / np.var(b) > stats.f.isf(1e-6, 199, 199)


def test_rtol_stops_and_auto_says_what_it_chose():
    for error, method in ((0.3, "extreme"), (1e-7, "tilted"), (1e-250, "tilted")):
        est = jw.estimate_error(jw.edge_length(error, 10), 10)
        assert est.method == method and est.converged
        assert 0.99 * est.error <= est.low < est.high <= 1.01 * est.error
        assert_agrees(est.error, est.stderr, error)
    assert jw.estimate_error(LAM, KS, n_samples=N).method == "tilted"
    assert jw.estimate_error(LAM / 2, KS, n_samples=N).method == "extreme"
    beyond_floats = jw.estimate_error(1e300, 10)
    assert beyond_floats.error == 0 < beyond_floats.high


def test_the_cap_is_reported_cell_by_cell():
    with pytest.warns(jw.AccuracyWarning, match="cap of 50,000 .* 1 of 2 cells, first at lam = 20"):
        est = jw.estimate_error([1, 20], 3, method="extreme", rtol=0.05, max_samples=50_000)
    assert est.converged.tolist() == [True, False]
    assert est.n_samples == 50_000 and est.error[1] == 0 < est.high[1]


def test_counts_stay_right_past_two_to_the_32(monkeypatch):
    monkeypatch.setenv("JAXWGKS_PLAN", "cpu")  # whose totals this sets by hand
    model, stream = as_model(2, None, None, None), named_stream(0, "test")
    sampler = METHODS["extreme"].sampler(Request(model, np.array([0.0, 50.0]), np.array([1e15, 1e15])))
    run = engine.Run(sampler, stream, 2**33, False)
    run._state[1][0, 1] = 2**32 - 5000  # as if it had put that many samples between the two edges
    run._state = 2**32 - 5000, run._state[1]
    run.extend(2**32 + 5000)
    assert run.summary(sampler.summarize).count.tolist() == [2**32 + 5000, 0]

    sampler, errors = METHODS["extreme"].sampler(Request(model, np.linspace(0, 5, 50), np.full(50, 5.0))), []
    for start in (0, 2**32):
        run = engine.Run(sampler, stream, 2**33, True, start)
        run.extend(start + 5000)
        errors.append(run.summary(sampler.summarize).mean)
    assert 0 < np.abs(errors[0] - errors[1]).max() < 0.04


def test_seeds_and_the_callers_settings():
    def error(seed):
        return jw.estimate_error(LAM, KS, method="extreme", n_samples=N, seed=seed).error.tolist()

    assert error(5) == error(jax.random.key(5)) == error(jax.random.PRNGKey(5)) == error(np.int64(5))
    assert error(5) != error(2**32 + 5)
    expected = error(5)
    with jax.enable_x64(True), jax.threefry_partitionable(False), jax.numpy_dtype_promotion("strict"):
        assert error(5) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "best"}, "one of auto, extreme"),
        ({"n_samples": 10, "rtol": 0.1}, "not both"),
        ({"n_samples": 10.5}, "whole number"),
        ({"n_samples": 10, "max_samples": 5}, "exceeds"),
        ({"rtol": 0}, "positive"),
        ({"seed": -1}, "non-negative"),
        ({"seed": 1.5}, "non-negative"),
        ({"method": "orthant"}, "extreme and tilted"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(ValueError, match=cause):
        jw.estimate_error(1, 10**9, **options)
