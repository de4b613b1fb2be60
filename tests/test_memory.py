"""Memory as the system counts it, which includes JAX's buffers and programs."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]


def printed(script):
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def test_a_large_estimate_takes_little_more_than_a_small_one():
    """Held at once, each large run's draws would take from 0.8 to 8 GB."""
    script = """
import re, jaxwgks as jw
def peak():  # getrusage would start from the parent's peak
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1e3
runs = [(2e8, 10, {"method": "extreme"}), (1e6, 1000, {"method": "orthant"})]
runs += [(1e5, 1000, {"density": jw.densities.laplace()})]
for share in (1e-3, 1):
    for n, k, options in runs:
        jw.estimate_error(3.0, k, n_samples=round(n * share), **options)
    print(peak())
"""
    small, large = printed(script)
    assert large - small < 300


def test_kernels_on_new_shapes_leave_no_programs_behind():
    script = """
import gc, jax.extend, numpy as np
from jaxwgks import kernels
from jaxwgks.base import compiled
compiled.KEPT = 2
for size in range(2, 8):
    kernels.bayes_error(np.linspace(1, 4, size), 5)
    gc.collect()
    print(len(jax.extend.backend.get_backend().live_executables()))
"""
    _, second, *_, last = printed(script)
    assert last <= second
