"""What a GPU would meet, on stand-in devices."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from examples import D

import jaxwgks as jw
from jaxwgks.base import compiled, plans, runtime
from jaxwgks.data import posterior, rows
from jaxwgks.montecarlo.engine import run as engine

pytestmark = pytest.mark.filterwarnings("ignore:.*do not resolve")
slow = pytest.mark.slow
GPU = plans.Plan(wide=True, on_cpu=False)


def card(limit, in_use=0):
    return SimpleNamespace(
        platform="gpu", memory_stats=lambda: {"bytes_limit": limit, "bytes_in_use": in_use}
    )


@pytest.mark.parametrize(("limit", "in_use"), [(6e10, 0), (6e10, 5.95e10), (1e9, 0), (0, 0)])
def test_tiles_fit_the_free_memory(limit, in_use, monkeypatch):
    monkeypatch.delenv("JAXWGKS_PLAN", raising=False)
    monkeypatch.setattr(plans, "device", lambda: card(limit, in_use))
    room = min(limit - in_use if limit else np.inf, 2**31)
    assert room / 2 < 128 * plans.current().tile_values <= room


def test_sample_jax_names_its_rows_and_trusts_an_allocator_without_a_limit(monkeypatch):
    problem, device = jw.Problem(3, lam=1), runtime.device()
    monkeypatch.setattr(runtime, "on_cpu", lambda: True)
    monkeypatch.setattr(runtime, "device", lambda: card(1e6))
    with pytest.raises(ValueError, match=r"^1,000,000 rows"):
        problem.sample_jax(10**6, seed=0)
    monkeypatch.setattr(runtime, "device", lambda: card(0))
    assert problem.sample_jax(100, seed=0)[0].devices() == {device}


@pytest.mark.parametrize("n", [300, 8193, 10_000, 10**6, 10**9])
def test_a_tile_of_rows_is_under_twice_the_request(n):
    with plans.using(GPU):
        assert min(n, 2**22) <= rows.tile_rows(n, 4) < 2 * n


def test_tiles_count_the_whitened_copies():
    dense = [D.gaussian(np.eye(40) + 0.01 * c) for c in range(1, 33)]
    definition = jw.Problem(32, lam=1, density=dense, centers=np.eye(32, 40)).definition
    model = definition.source.model(definition.labels)
    assert posterior._values_a_row(model) >= 32 * 40


@slow
@pytest.mark.parametrize(
    "options",
    [{"lam": 30, "density": D.laplace(), "method": "annealing", "rtol": 0.015}, {"lam": 3, "rtol": 0.001}],
    ids=["annealing", "extreme"],
)
def test_looks_compute_under_twice_their_samples(options, monkeypatch):
    computed, draw = [], engine.Run._draw

    def counted(self, span):
        tile = self._layout.tile
        computed.append((-(-span[1] // tile) - span[0] // tile) * tile)
        return draw(self, span)

    monkeypatch.setattr(engine.Run, "_draw", counted)
    with plans.using(GPU):
        found = jw.estimate_error(k=2, **options)
    assert len(computed) > 3 and sum(computed) <= 2 * found.n_samples


def test_each_device_has_its_own_cap_on_a_chunk():
    run = object.__new__(engine.Run)
    layout = engine.Layout(None, None, 2**24, False, 1)
    vars(run).update(_state=(0, np.zeros((1, 9))), _layout=layout, _size=2**40, _devices=32, _mesh=object())
    assert next(run._spans(2**50)) == (0, 32 * 2**30)


@slow
def test_large_draws_go_into_a_jit_with_replicated_weights():
    script = """
import jax, numpy as np, jaxwgks as jw
from jaxwgks.base import runtime
runtime.on_cpu = lambda: False
X, y = jw.Problem(3, lam=1, density=jw.densities.laplace()).sample_jax(300_000)
weights = jax.device_put(np.ones(2), jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "d"), jax.P()))
assert jax.jit(lambda X, w: X @ w)(X, weights).shape == y.shape
"""
    subprocess.run([sys.executable, "-c", script], check=True, env={**os.environ, "JAX_NUM_CPU_DEVICES": "2"})


@slow
def test_a_sweep_over_more_k_than_the_cache_holds_compiles_each_once(monkeypatch, compilations):
    monkeypatch.setattr(compiled, "KEPT", 2)
    with compilations() as seen:
        found = jw.estimate_error(3, [2, 3, 4, 5], density=D.uniform(-4, 4), method="confusion", rtol=0.003)
    assert found.n_samples > 2**13 and len(seen) <= 4
