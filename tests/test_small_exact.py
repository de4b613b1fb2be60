"""Small exact values run in NumPy, and agree with the JAX kernels that serve large ones."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import special

import jaxwgks as jw
from jaxwgks.base import plans, runtime
from jaxwgks.base.random.quantile import upper_quantile
from jaxwgks.models import white_error as exact
from jaxwgks.special import gaussian_error as formulas
from jaxwgks.special import normal


def test_small_values_and_their_commands_do_not_import_jax():
    script = """
import sys, jaxwgks as jw
from jaxwgks.cli import main
jw.bayes_error(jw.edge_length([0.1, 0.2], 3, priors=[0.2, 0.3, 0.5]), 3, priors=[0.2, 0.3, 0.5])
for line in ("lambda --error 0.1 --json", "error --lam 4 --device cpu", "lambda --error 0.1 --table"):
    assert "scipy" not in sys.modules
    sys.argv[1:] = [*line.split(), "--k", "10"]
    assert main() == 0
assert "jax" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "") and "4.21849" in done.stdout


def test_formulas_match_scipy_in_numpy_without_warnings():
    x = np.array([-1e200, -40, -20.1, -3, 0, 3, 7.9, 19])
    np.testing.assert_allclose(normal.log_cdf(x), special.log_ndtr(x), rtol=1e-12)
    p = np.array([0, 1e-300, 1e-12, 0.01, 0.3, 0.5, 0.99, 1])
    np.testing.assert_allclose(upper_quantile(p), -special.ndtri(p), rtol=1e-14)
    assert upper_quantile(np.float32([0.2])).dtype == np.float32


@pytest.mark.parametrize(
    ("priors", "plan"),
    [
        (None, "gpu"),
        *(
            pytest.param(priors, plan, marks=pytest.mark.slow)
            for priors in ([0.1, 0.2, 0.7], [1 - 1e-9, 5e-10, 5e-10], [0.4999, 0.4999, 0.0002])
            for plan in ("cpu", "gpu")
        ),
    ],
)
def test_numpy_and_jax_agree(priors, plan, monkeypatch):
    rng, n = np.random.default_rng(0), 150 if priors is None else 12
    k = np.rint(2 * 10 ** rng.uniform(0, 14.6, 3 * n)) if priors is None else 3
    chance = (k - 1) / k if priors is None else sum(sorted(priors)[:-1])
    shares = [10 ** -(290 ** rng.random(n)), 0.99 * rng.random(n), 1 - 10 ** -rng.uniform(2, 16, n)]
    error = chance * np.concatenate(shares)
    lam = jw.edge_length(error, k, priors=priors)
    back = jw.bayes_error(lam, k, priors=priors)
    np.testing.assert_allclose(back, error, rtol=1e-11)
    monkeypatch.setattr(exact, "_MOST_IN_NUMPY", 0)
    monkeypatch.setenv("JAXWGKS_PLAN", plan)
    np.testing.assert_allclose(jw.bayes_error(lam, k, priors=priors), back, rtol=1e-12)
    clear = slice(2 * n)  # next to chance, the last bit of the error moves λ by more than this
    there = jw.edge_length(error, k, priors=priors)
    np.testing.assert_allclose(there[clear], lam[clear], rtol=1e-12)
    np.testing.assert_allclose(jw.bayes_error(there, k, priors=priors), error, rtol=1e-11)


@pytest.mark.parametrize("priors", [None, np.array([0.2, 0.8])])
def test_on_a_gpu_the_inverse_has_only_counted_loops(priors):
    with runtime.pinned(), plans.using(plans.Plan(wide=True, on_cpu=False)):
        trace = jax.make_jaxpr(exact._over_cells, static_argnums=0)
        assert "while[" not in str(trace(formulas.edge_length, priors, np.ones(2), np.ones(2)))


@pytest.mark.slow
@pytest.mark.parametrize("n_priors", [None, 3, 10**4, 10**6])
def test_a_gpus_slices_are_wide_and_fit_in_2_gb(n_priors):
    with runtime.pinned(), plans.using(plans.Plan(wide=True, on_cpu=False)):
        size = exact.slice_size(10**7, n_priors)
        cells, priors = np.ones(size), n_priors and np.ones(n_priors)
        program = jax.jit(lambda e, k, p: jw.kernels.edge_length(e, k, priors=p)).lower(cells, cells, priors)
        assert program.compile().memory_analysis().temp_size_in_bytes < 2e9
    assert size * 320 * (n_priors or 1) > 2**22
