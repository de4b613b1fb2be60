"""Batches in a data loader's forked workers, and the arithmetic that makes warped batches fast."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxwgks as jw
from jaxwgks.base import runtime

FORKING = """
import multiprocessing, warnings
import numpy as np
import jaxwgks as jw

warnings.simplefilter("ignore")
gaussian = jw.Problem(5, lam=3, transforms=[jw.transforms.Warp()])
laplace = jw.Problem(3, lam=3, density=jw.densities.laplace())
options = {"shard": (1, 2), "seed": 0, "posteriors": True}
expected = next(gaussian.batches(None, 64, **options))
twin, begun, heavy = (problem.batches(None, 50_000, seed=0) for problem in (gaussian, gaussian, laplace))
next(twin), next(begun), next(heavy)
later = [next(twin) for _ in range(4)]

def worker():
    drawn = [next(gaussian.batches(None, 64, **options)), *(next(begun) for _ in later)]
    for found, wanted in zip(drawn, [expected, *later], strict=True):
        for a, b in zip(found, wanted, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-12)
    for call in (
        lambda: laplace.batches(None, 64),
        lambda: [next(heavy) for _ in range(9)],
        lambda: gaussian.sample_jax(9),
        lambda: jw.estimate_error(1, 3, n_samples=100),
    ):
        try:
            call()
        except RuntimeError as error:
            print("refused" if '"spawn"' in str(error) else error, flush=True)

child = multiprocessing.get_context("fork").Process(target=worker, daemon=True)
child.start()
child.join(60)
child.kill()
print(child.exitcode)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_worker_draws_gaussian_batches_and_refuses_jax():
    run = subprocess.run(
        [sys.executable, "-c", FORKING], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert run.stdout.split() == [*["refused"] * 4, "0"], run.stderr


def all_layers_at_once(warp, x):
    """The warp as the first release wrote it."""
    z = jnp.sinh(jnp.arcsinh((x - warp.middle) / warp.spread) + 1 * warp.skew)
    for layer in range(len(warp.partner)):
        source = 3.0 * jnp.tanh(z[:, warp.partner[layer]] / 3.0)
        z = z + warp.amplitude[layer] * jnp.sin(warp.frequency[layer] * source + warp.phase[layer])
    return warp.middle + warp.spread * z


@pytest.mark.filterwarnings("ignore:Warp leaves")
@pytest.mark.parametrize("d", [1, 5])
def test_a_warp_by_layers_is_the_same_map_and_the_fused_one_keeps_its_bits(d):
    (warp,) = jw.Problem(d + 1, lam=3, transforms=[jw.transforms.Warp()]).definition.source.placement.maps
    x, apply = np.random.default_rng(0).normal(size=(64, d)), jax.jit(lambda warp, x: warp.apply(x, None))
    with runtime.pinned():
        expected = np.asarray(jax.jit(all_layers_at_once)(warp, x))
        np.testing.assert_array_equal(apply(replace(warp, fused=True), x), expected)
        for found in (apply(warp, x), warp.apply(x, None)):
            np.testing.assert_allclose(found, expected, atol=1e-13)
