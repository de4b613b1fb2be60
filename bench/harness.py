"""Times each case in a process of its own, so that first calls compile and peak memory is the case's."""

import math
import multiprocessing
import platform
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple


class Timing(NamedTuple):
    first: float
    warm: float
    megabytes: float
    result: object


def in_fresh_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _machine():
    import jax
    import numpy as np

    from jaxwgks.base import runtime

    return (
        f"device {runtime.device_name(shared=True)}, {runtime.cores()} {platform.machine()} cores, "
        f"Python {platform.python_version()}, JAX {jax.__version__}, NumPy {np.__version__}"
    )


def describe_machine():
    return in_fresh_process(_machine)


def _time(case, args, repeats):
    run = case(*args)
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Timing(times[0], min(times[1:] or times), peak / 1e6, result)


def measure(label, case, *args, repeats=5):
    """`case(*args)` does the imports and returns the call to time. The warm time is the best of `repeats`."""
    try:
        timing = in_fresh_process(_time, case, args, repeats)
    except ModuleNotFoundError as error:
        print(f"  {label:<50}skipped: {error.name} is not installed")
        return Timing(math.nan, math.nan, math.nan, None)
    warm = f"{timing.warm:10.3f}" if repeats else f"{'':10}"
    print(f"  {label:<50}{timing.first:10.3f}{warm}{timing.megabytes:10.0f}", flush=True)
    return timing


def target(label, value, *, at_least=None, at_most=None):
    if math.isnan(value):
        verdict = "skipped"
    elif at_least is not None:
        verdict = f"target ≥ {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    elif at_most is not None:
        verdict = f"target ≤ {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    else:
        verdict = ""
    print(f"  > {label:<58}{value:10.4g}  {verdict}", flush=True)
