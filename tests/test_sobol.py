"""Scrambled Sobol points: the sequence, the key that users' samplers get, and the estimates made from them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from examples import NORMAL, D, half_square
from scipy import stats
from truth import assert_agrees, assert_covers

import jaxwgks as jw
from jaxwgks.base.random import bits, sobol
from jaxwgks.densities.noise import noise
from jaxwgks.montecarlo.engine import run as engine

pytestmark = pytest.mark.filterwarnings("ignore:.*do not resolve")


def test_the_direction_numbers_give_scipys_points():
    number = np.arange(2**11)
    gray = (number ^ number >> 1)[:, None, None] >> np.arange(32) & 1
    ours = np.bitwise_xor.reduce(sobol.direction_numbers() * gray.astype(np.uint32), axis=2) / 2**32
    np.testing.assert_array_equal(ours, stats.qmc.Sobol(sobol.DIMENSIONS, scramble=False).random(2**11))


def test_scrambled_points_keep_one_in_each_box():
    rows = bits.as_sobol(bits.rows_from(jnp.array([5, 6], jnp.uint32), 0, 2**17), 1)
    words = np.asarray(jax.jit(lambda rows: rows.many_words(0, 40, 0)[0])(rows))
    assert [np.unique(each >> 15).size == 2**17 for each in words] == [True] * 37 + [False] * 3
    assert np.unique(words[0] >> 23 << 8 | words[1] >> 24).size == 2**17


def _many_draws(key, shape):
    """Uniform values by every route, some of which use one key twice as JAX allows."""
    first, second = jax.random.split(key)
    draws = [
        jax.random.uniform(key, (2,)),
        jax.random.uniform(key, (1,), jnp.float32),
        jax.random.uniform(first, (2,)),
        jax.vmap(jax.random.uniform)(jax.random.split(second, 2)),
        jax.random.uniform(jax.random.fold_in(key, 7), (1,)),
        jax.random.uniform(second, (50,))[-1:],
    ]
    return jnp.concatenate(draws).reshape(shape)


def test_one_rows_draws_are_independent_and_uniform_over_the_scramblings():
    """This is what makes every estimate unbiased, at any number of samples."""
    with jax.enable_x64(True):
        rows = bits.as_sobol(bits.rows_from(jnp.array([1, 2], jnp.uint32), 3 * 2**15, 2**15), 2**15)
        u = np.asarray(
            jax.jit(lambda rows: noise(jw.Density(_many_draws, half_square), rows, 9, float))(rows)
        )
    cells = (u * 8).astype(int)
    pairs = [np.bincount(8 * cells[:, i] + cells[:, j], minlength=64) for i in range(9) for j in range(i)]
    assert stats.chisquare(pairs, axis=1).pvalue.min() > 1e-8


def scatter(points, seeds=40, **arguments):
    runs = [jw.estimate_error(**arguments, points=points, seed=seed) for seed in range(seeds)]
    assert {run.points for run in runs} == {points}
    return np.array([(run.error, run.stderr, run.low, run.high) for run in runs]).T


@pytest.mark.parametrize(
    ("arguments", "gain"),
    [
        ({"method": "extreme"}, 10),
        ({"method": "posterior", "density": NORMAL}, 10),
        pytest.param({"method": "orthant"}, 1, marks=pytest.mark.slow),
        pytest.param({"method": "tilted"}, 100, marks=pytest.mark.slow),
        pytest.param({"method": "posterior"}, 4, marks=pytest.mark.slow),
        pytest.param({"method": "paths", "density": D.gaussian()}, 10, marks=pytest.mark.slow),
        pytest.param({"method": "halfspace"}, 2, marks=pytest.mark.slow),
    ],
    ids=lambda value: value["method"] if isinstance(value, dict) else "",
)
def test_the_scatter_is_smaller_and_the_standard_error_tells_it(arguments, gain):
    truth, n = jw.bayes_error(2, 3), 2**14
    error, stderr, low, high = scatter("sobol", lam=2, k=3, n_samples=n, **arguments)
    assert_agrees(error.mean(), stats.sem(error), truth)
    assert_covers(((low <= truth) & (truth <= high)).sum(), len(error))
    assert error.std() < 1.6 * np.sqrt(np.mean(stderr**2))  # five standard errors of that ratio
    independent = jw.estimate_error(2, 3, n_samples=n, points="random", **arguments)
    assert 0 < np.mean(stderr**2) < independent.stderr**2 / gain


@pytest.mark.parametrize("n", [2, 23, 300])
def test_few_samples_are_unbiased_and_keep_the_counts_own_interval(n):
    error, stderr, low, high = scatter("sobol", 150, lam=2, k=3, n_samples=n, method="extreme")
    assert_agrees(error.mean(), stats.sem(error), jw.bayes_error(2, 3))
    exact = stats.binomtest(round(error[0] * n), n).proportion_ci()
    assert (low[0], high[0]) == pytest.approx(exact) and stderr.min() > 0


def test_a_grid_too_large_to_keep_its_scramblings_gives_the_same_errors(monkeypatch):
    apart = jw.estimate_error([1, 2], 3, n_samples=2**14)
    monkeypatch.setattr(engine, "_MOST_APART", 1)
    pooled = jw.estimate_error([1, 2], 3, n_samples=2**14)
    assert pooled.error.tolist() == apart.error.tolist() and (pooled.stderr > 2 * apart.stderr).all()


def _with_poisson(key, shape):
    first, second = jax.random.split(key)
    return jax.random.normal(first, shape) * (1 - 2 * (jax.random.poisson(second, 1.0, shape) % 2))


def _with_its_own_key(key, shape):
    return jax.random.normal(jax.random.key(jax.random.key_data(key)[-1]), shape)


@pytest.mark.parametrize("sample", [_with_poisson, _with_its_own_key])
@pytest.mark.slow
def test_a_sampler_that_cannot_take_our_key_gets_independent_points(sample):
    density = jw.Density(sample, half_square)
    found = jw.estimate_error(2, 2, density=density, n_samples=10_000)
    assert found.points == "random"
    assert found.high == jw.estimate_error(2, 2, density=density, n_samples=10_000, points="random").high
    assert_agrees(found.error, found.stderr, stats.norm.sf(1))


def test_a_checkpoint_keeps_its_kind_of_points(tmp_path):
    def run(n, name=None, **options):
        found = jw.estimate_error([1, 2], 3, n_samples=n, checkpoint=name and tmp_path / name, **options)
        return found.points, found.error.tolist(), found.stderr.tolist()

    run(5003, "sobol"), run(5003, "random", points="random")
    assert run(20_001, "sobol") == run(20_001)
    assert run(20_001, "random") == run(20_001, points="random")
    with pytest.raises(ValueError, match="another kind of points"):
        run(30_000, "sobol", points="random")
    with pytest.raises(ValueError, match="points must be one of sobol, random"):
        run(100, points="halton")


def test_a_table_stops_at_its_standard_error_and_interpolates_close_rows():
    table = jw.build_table(range(2, 20_001), shift_stderr=2e-4)
    # Independent points would take 1.6e8.
    assert table.n_samples < 2**22 and table.shift_stderr.max() <= 2e-4
    some = np.unique(np.geomspace(1, 19_998, 60).astype(int))
    assert_agrees(table.shift[some], 2e-4, jw.edge_length(0.5, table.k[some]))


def test_command_line(cli):
    sobol, random = (
        cli.json(f"error --k 3 --lam 2 --samples 16384 {flag}") for flag in ("", "--points random")
    )
    assert (sobol["points"], random["points"]) == ("sobol", "random") and sobol["stderr"] < random[
        "stderr"
    ] / 2
    table = cli.json("table --k-max 1000 --points 5 --points random --stderr 0.01")
    assert table["rows"] == 5 and table["max_shift_stderr"] > 0.005
    cli.refuses("table --k-max 10 --points halton", "a number of rows, sobol or random")
    cli.refuses("table --density laplace --k-max 1e15", "k must be at most 1,000,000")
