"""The GPU plan, run on whatever device there is, and the shape of what it lowers to."""

import re

import jax
import numpy as np
import pytest
from examples import GUMBEL, ROUND_NORMAL, D

import jaxwgks as jw
from bench.programs import GPU, OTHERS, SEARCHING, SWEEPS
from jaxwgks import kernels as K
from jaxwgks.base import plans, runtime
from jaxwgks.montecarlo.engine import run as engine

pytestmark = pytest.mark.filterwarnings("ignore:.*do not resolve")
slow = pytest.mark.slow

# 140 edges for one k and a few for the others, so that lines are split and padded.
LAM = np.append(np.linspace(0, 9, 140), [4.0, 0.0, 4.0, 1.5, 7.0, 2.0])
KS = np.append(np.full(140, 9), [30, 2, 30, 3, 70, 71])
N = 3001  # ends inside a tile


@pytest.fixture
def both(monkeypatch):
    def run(call):
        found = []
        for plan in ("cpu", "gpu"):
            monkeypatch.setenv("JAXWGKS_PLAN", plan)
            found.append(call())
        return found

    return run


@pytest.mark.parametrize(
    ("lam", "k", "options"),
    [
        (LAM, KS, {"method": "orthant"}),
        (LAM, KS, {"method": "extreme"}),
        pytest.param(np.linspace(0, 9, 700) ** 2 / 9, 5, {"method": "extreme"}, marks=slow, id="sorted"),
        pytest.param([[3.0], [5.0]], np.arange(2, 900), {"method": "extreme"}, marks=slow, id="swapped"),
        pytest.param(5.0, [2, 3, 4098, 10_001], {"method": "orthant"}, marks=slow, id="many blocks"),
        pytest.param(LAM, KS, {"method": "confusion"}, marks=slow),
        pytest.param(LAM, 7, {"density": D.student_t(3)}, marks=slow, id="t"),
        pytest.param(LAM, 7, {"density": ROUND_NORMAL, "method": "orthant"}, marks=slow, id="spherical"),
        pytest.param(LAM, 40, {"density": D.uniform(), "method": "confusion"}, marks=slow, id="ties"),
    ],
)
def test_counts_are_identical(lam, k, options, both, monkeypatch):
    monkeypatch.setattr(engine, "_tile_size", lambda *_: 1024)
    cpu, gpu = both(lambda: jw.estimate_error(lam, k, n_samples=N, **options).error)
    np.testing.assert_array_equal(cpu, gpu)
    assert 0 < cpu.mean() < 1


@pytest.mark.parametrize(
    ("k", "options"),
    [
        (KS[-9:], {"method": "tilted"}),
        (KS[-9:], {"method": "posterior"}),
        (4, {"method": "posterior", "density": GUMBEL, "priors": [0.1, 0.2, 0.3, 0.4]}),
        (9, {"method": "posterior", "density": D.laplace(), "centers": "grid"}),
        (3, {"method": "posterior", "density": [D.laplace(), D.gaussian(), D.laplace(2)]}),
        (9, {"method": "halfspace", "centers": "grid"}),
        (5, {"method": "genz", "centers": np.random.default_rng(0).normal(size=(5, 3))}),
        (3, {"method": "annealing", "density": D.laplace()}),
    ],
    ids=lambda value: value.get("method") if isinstance(value, dict) else "",
)
@slow
def test_sums_agree_to_rounding(k, options, both):
    cpu, gpu = both(lambda: jw.estimate_error(LAM[-9:], k, n_samples=N, **options))
    np.testing.assert_allclose(cpu.error, gpu.error, rtol=1e-10)
    if cpu.class_error is not None:
        np.testing.assert_allclose(cpu.class_error, gpu.class_error, rtol=1e-9, atol=1e-300)


@slow
def test_a_checkpoint_passes_between_the_plans(both, tmp_path):
    sizes = iter((7_001, 20_000))
    table = both(
        lambda: jw.build_table(range(2, 300), n_samples=next(sizes) + 5000, checkpoint=tmp_path / "run")
    )
    np.testing.assert_array_equal(
        table[1].shift, both(lambda: jw.build_table(range(2, 300), n_samples=25_000))[0].shift
    )


@slow
def test_kernels_agree_under_a_callers_jit_and_vmap(both):
    def call():
        def kernels(key):
            lam, k = LAM[-6:], KS[-6:]
            found = [f(key, lam, k, N).error for f in (K.orthant_error, K.extreme_error, K.tilted_error)]
            return *found, jax.grad(K.smoothed_error, 1)(key, 2.0, 5, D.laplace(), N)

        with jax.enable_x64(True):
            return jax.tree.map(
                np.asarray, jax.jit(jax.vmap(kernels))(jax.random.split(jax.random.key(0), 2))
            )

    for cpu, gpu in zip(*both(call), strict=True):
        np.testing.assert_allclose(cpu, gpu, rtol=1e-10)


def test_a_wrong_plan_is_refused(monkeypatch):
    monkeypatch.setenv("JAXWGKS_PLAN", "tpu")
    with pytest.raises(ValueError, match="JAXWGKS_PLAN must be cpu or gpu"):
        jw.estimate_error(1, 2, n_samples=10)


@slow
def test_like_grids_share_a_program_under_the_gpu_plan(monkeypatch, compilations):
    monkeypatch.setenv("JAXWGKS_PLAN", "gpu")
    jw.estimate_error(np.linspace(0, 8, 60), [[10], [100], [1000]], method="orthant", n_samples=N)
    with compilations() as seen:
        jw.estimate_error(np.linspace(1, 5, 64), [[12], [90], [980]], method="orthant", n_samples=N)
    assert not seen


def _waits_and_scatters(jaxpr):
    """A `while` is a loop whose length is not known, as JAX makes every other one a `scan`.

    A scatter counts only if it may write one place twice, which takes atomic operations.
    """
    patterns = r"= (while|cond)\[", r"= scatter[\w-]*\[[^\]]*unique_indices=False"
    return tuple(len(re.findall(pattern, str(jaxpr))) for pattern in patterns)


QUICK = ("orthant", "extreme", "extreme, 1e4 values of λ", "posterior, Laplace, k = 10", "halfspace")


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=slow) for name in SWEEPS]
)
def test_only_the_outermost_loop_waits_for_the_host(name):
    with runtime.pinned():
        function, *arguments = SWEEPS[name]()
        waits, scatters = _waits_and_scatters(jax.make_jaxpr(function)(*arguments))
    assert waits == 1 and scatters == 0


@pytest.mark.parametrize("name", OTHERS)
@slow
def test_a_kernel_lowered_for_a_gpu_takes_that_plan(name):
    def traced():
        function, *arguments = OTHERS[name]()
        return jax.jit(function).trace(*arguments)

    def loops_and_scatters(program):
        text = program.lower(lowering_platforms=("cuda",)).as_text()
        return text.count("stablehlo.while"), text.count("stablehlo.scatter")

    with runtime.pinned():
        unasked = traced()
        with plans.using(GPU):
            asked = traced()
        assert "= while[" not in str(asked.jaxpr) or name in SEARCHING
        assert loops_and_scatters(unasked) == loops_and_scatters(asked)
