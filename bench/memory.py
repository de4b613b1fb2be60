"""A long-lived process: 300 different shapes, densities and k, which must end near where the first 30 did.

`python -m bench.memory 60 kernels` runs fewer cases, through one entry point.
"""

import gc
import sys
import time
import warnings
from pathlib import Path

from bench.harness import in_fresh_process, target

CASES, FIRST = 300, 30


def _density(i):
    """Every other one has functions of its own, as a loop in a notebook makes them."""
    import jax

    from jaxwgks import Density, densities

    scale = 1 + i / 1000
    if i % 2:
        return Density(
            lambda key, shape: scale * jax.random.laplace(key, shape), lambda x: -abs(x).sum(-1) / scale
        )
    return (densities.laplace(scale), densities.student_t(4 + scale), densities.uniform(-scale))[i // 2 % 3]


def make_wgks(i):
    """Enough rows to be drawn by JAX."""
    import jaxwgks as jw

    jw.make_wgks(4e6 // (20 + i), n_classes=2 + i % 17, n_features=20 + i, random_state=i)


def estimate_error(i):
    import jaxwgks as jw

    jw.estimate_error([1.0, 2.0], 2 + i, density=_density(i), n_samples=2000, progress=False)


def solve_edge_length(i):
    import jaxwgks as jw

    jw.solve_edge_length(0.3, 2 + i, density=_density(i), error_tol=0.05, progress=False)


def kernels(i):
    import jax
    import numpy as np

    from jaxwgks import kernels

    key, lam = jax.random.key(i), np.linspace(1, 4, 2 + i)
    calls = (
        lambda: kernels.smoothed_error(key, 2.0, 2 + i, _density(i // 5), 1000 + i),
        lambda: kernels.log_error(key, 2.0, 2 + i, _density(i // 5), 1000 + i),
        lambda: kernels.bayes_error(lam, 2 + i),
        lambda: kernels.extreme_error(key, lam, 2 + i, 1000 + i),
        lambda: kernels.orthant_error(key, lam, 2 + i, 1000 + i),
    )
    jax.block_until_ready(calls[i % len(calls)]())


ENTRY_POINTS = {each.__name__: each for each in (make_wgks, estimate_error, solve_edge_length, kernels)}


def held():
    """Resident megabytes and memory maps, of which Linux allows 65,530."""
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) * 1024 / 1e6, len(
        Path("/proc/self/maps").read_bytes().splitlines()
    )


def held_over(cases, first, names):
    """What is held after the first cases and after all."""
    from jaxwgks import AccuracyWarning

    warnings.simplefilter("ignore", AccuracyWarning)
    began, marks = time.perf_counter(), {}
    for i in range(cases):
        ENTRY_POINTS[names[i % len(names)]](i // len(names))
        if (i + 1) % first == 0 or i + 1 == cases:
            megabytes, maps = marks[i + 1] = held()
            label = f"after {i + 1} cases, {maps:,} maps"
            print(f"  {label:<50}{time.perf_counter() - began:10.3f}{'':10}{megabytes:10.0f}", flush=True)
    return marks[first], marks[cases]


def main(cases=CASES, *names):
    if sys.platform != "linux":
        return print("  skipped: it reads /proc")
    first = min(FIRST, max(1, int(cases) // 3))
    early, late = in_fresh_process(held_over, int(cases), first, names or tuple(ENTRY_POINTS))
    target(f"resident MB gained after the first {first} cases", late[0] - early[0], at_most=300)
    return target("memory maps gained", late[1] - early[1], at_most=3000)


if __name__ == "__main__":
    main(*sys.argv[1:])
