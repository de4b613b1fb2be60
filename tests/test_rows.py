"""Every way to the rows and the posteriors: NumPy, both plans, streams, and the caller's own trace."""

import itertools
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from examples import D
from truth import assert_rate

import jaxwgks as jw
from jaxwgks.base import plans, runtime
from jaxwgks.data import posterior, rows
from jaxwgks.data.source import Request

T = jw.transforms
BUMPS = D.mixture([D.gaussian([[2, 1], [1, 1]], loc=1), D.gaussian(scale=[1, 3])], [0.3, 0.7])
PROBLEMS = {
    "white": lambda: jw.Problem(
        3,
        lam=3,
        priors=[0.2, 0.3, 0.5],
        label_noise=0.1,
        transforms=[T.Embed(5, noise=True), T.Rotate(), T.Warp()],
    ),
    "listed": lambda: jw.Problem(
        2,
        lam=2,
        density=[BUMPS, D.gaussian()],
        centers=[[1, -1], [1j, 2j + 1j]],
        label_noise=[[0.9, 0.1], [0.2, 0.8]],
    ),
    "columns": lambda: jw.make_classification(n_repeated=2, scale=None, random_state=0, return_problem=True)[
        2
    ],
    "t": lambda: jw.Problem(4, lam=3, density=D.student_t(3)),
}


def joined(batches):
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.slow
def test_numpy_and_both_plans_give_the_same_rows(name, monkeypatch):
    problem, found = PROBLEMS[name](), []
    for plan in ("", "cpu", "gpu"):
        monkeypatch.setenv(plans.VARIABLE, plan)
        sizes = [(255, True), (5000, True), (200, False)]
        found.append(
            joined(problem.sample(n, stratify=exact, clean_labels=True, seed=0) for n, exact in sizes)
        )
        found[-1].append(problem.posterior(found[0][0]))
    for other in found[1:]:
        for part, expected in zip(other, found[0], strict=True):
            np.testing.assert_allclose(part, expected, rtol=1e-10, atol=1e-10)


@pytest.mark.slow
def test_the_gpu_plan_has_no_loop_of_unknown_length(monkeypatch):
    monkeypatch.setenv(plans.VARIABLE, "gpu")
    for problem in (PROBLEMS["listed"](), PROBLEMS["t"]()):
        source, labels = problem.definition.source, problem.definition.labels
        draw = source.draw(labels, Request(100, 0, True, dtype := np.dtype(float)))
        with runtime.pinned(), plans.using(plans.current()):
            traces = [
                jax.make_jaxpr(rows.row_tile, (0, 1))(draw.size, dtype, *draw.operands(), 0),
                jax.make_jaxpr(posterior.log_posterior)(
                    source.model(labels), np.ones((8, problem.n_features))
                ),
            ]
        assert not any(word in str(trace) for trace in traces for word in ("while[", "cond["))


def test_small_gaussian_data_do_not_import_jax(tmp_path):
    script = f"""
import sys, jaxwgks as jw
from jaxwgks.cli import main
T = jw.transforms
X, y, problem = jw.make_classification(1000, 20, return_problem=True)
problem.posterior(X), jw.make_wgks(1000, n_features=20), jw.Problem(10**5, lam=6).bayes_error
problem = jw.Problem(3, bayes_error=0.1, label_noise=0.01, transforms=[T.FixCovariance(), T.Embed(4), T.Warp()])
problem.predict(problem.sample(1000, dtype="float32")[0])
command = "generate --seed 0 --k 3 --error 0.1 --samples 99 --rotate --posteriors --out"
assert main([*command.split(), {str(tmp_path / "d.csv")!r}]) == 0
assert "jax" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True, capture_output=True
    )


@pytest.mark.slow
def test_a_new_number_of_rows_compiles_nothing(compilations):
    if jax.default_backend() != "cpu":
        pytest.skip("an accelerator sizes its tiles to the request, and joins them in JAX")
    problem = jw.Problem(3, lam=2, density=D.laplace())
    problem.posterior(problem.sample(100, seed=0)[0]), problem.sample_jax(100, seed=0)
    with compilations() as seen:
        for n in (7, 1234, 200_001):
            problem.posterior(problem.sample(n, seed=0)[0]), problem.sample_jax(n, seed=0)
            next(problem.batches(1000 * n, n, start=3, shard=(1, 2), seed=0))
    assert not seen


def test_shards_and_restarts_divide_the_rows():
    problem = jw.Problem(3, lam=2, label_noise=0.1)
    whole = problem.sample(1003, seed=2, clean_labels=True)
    for i, start in itertools.product(range(3), (0, 2)):
        own = np.flatnonzero((np.arange(1003) // 50 % 3 == i) & (np.arange(1003) >= 150 * start))
        options = {"start": start, "shard": (i, 3), "posteriors": True, "clean_labels": True}
        X, y, p, clean = joined(problem.batches(1003, 50, seed=2, **options))
        assert all((part == full[own]).all() for part, full in zip((X, y, clean), whole, strict=True))
        np.testing.assert_allclose(p, problem.posterior(X))
    assert not list(problem.batches(1003, 50, start=21, seed=0))


@pytest.mark.slow
def test_an_endless_stream():
    problem = jw.Problem(3, bayes_error=0.2, priors=[0.2, 0.3, 0.5])

    def take(count, size, **options):
        return joined(itertools.islice(problem.batches(None, size, seed=0, **options), count))

    X, y = take(100, 1000)
    assert len(np.unique(X[:, 0])) == len(X)
    assert_rate(y == 0, 0.2)
    assert_rate(problem.predict(X) != y, 0.2)
    np.testing.assert_array_equal(take(3, 7, start=10)[0], X[70:91])
    np.testing.assert_array_equal(take(2, 10, start=1, shard=(2, 4))[0], np.r_[X[60:70], X[100:110]])
    far = take(1, 1000, start=2**32 // 1000)[0]  # across the end of a block of the generator
    np.testing.assert_array_equal(take(1, 8, start=2**29)[0], far[2**32 % 1000 :][:8])
    assert not np.intersect1d(far, X).size


@pytest.mark.parametrize(
    "name",
    ["white", pytest.param("listed", marks=pytest.mark.slow), pytest.param("t", marks=pytest.mark.slow)],
)
def test_posteriors_under_jit_and_grad(name):
    problem = PROBLEMS[name]()
    X = problem.sample(30, seed=0)[0]
    with jax.numpy_rank_promotion("raise"):
        p, labels = jax.jit(lambda x: (problem.posterior(x), problem.predict(x)))(X)
    np.testing.assert_allclose(p, problem.posterior(X), atol=1e-4)
    np.testing.assert_array_equal(labels, problem.predict(X))
    if name != "white":
        slope = jax.jit(jax.grad(lambda x: problem.log_posterior(x)[:, 0].sum()))(X)[:, 0]
        step = 1e-6 * np.eye(1, X.shape[1])
        change = (problem.log_posterior(X + step) - problem.log_posterior(X - step))[:, 0]
        np.testing.assert_allclose(slope, change / 2e-6, atol=1e-4)


def test_a_callers_float32_program_leaves_float64_calls_alone():
    problem = jw.Problem(3, lam=2, priors=[0.2, 0.3, 0.5], transforms=[jw.transforms.Rotate()])
    X = problem.sample(30, seed=0)[0]
    kept = jax.jit(problem.posterior)
    kept(X.astype(np.float32))
    many = problem.posterior(np.tile(X, (10_000, 1)))  # too many for NumPy
    np.testing.assert_allclose(many[:30], problem.posterior(X), rtol=1e-12)


def test_rows_under_jit_need_a_fixed_seed():
    problem = jw.Problem(2, lam=1)
    np.testing.assert_allclose(
        jax.jit(lambda: problem.sample_jax(5, seed=0)[0])(), problem.sample(5, seed=0)[0], rtol=1e-6
    )
    with pytest.raises(ValueError, match="seed is traced"):
        jax.jit(lambda key: problem.sample_jax(5, seed=key))(jax.random.key(0))


def test_rows_that_the_device_cannot_hold_are_refused(monkeypatch):
    class Device:
        def memory_stats(self):
            return {"bytes_limit": 10**6, "bytes_in_use": 0}

    monkeypatch.setattr(runtime, "device", Device)
    with pytest.raises(ValueError, match=r"the device has.*batches"):
        jw.Problem(2, lam=1).sample_jax(10**6, seed=0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shard": 2}, "a pair"),
        ({"shard": (2, 2)}, "from 0 to 1"),
        ({"start": -1}, "start"),
        ({"posteriors": 1}, "True"),
    ],
)
def test_bad_streams(options, cause):
    with pytest.raises(ValueError, match=cause):
        jw.Problem(2, lam=1).batches(None, 10, **options)
