"""Compiles each program for an H100, with no GPU present, and holds it to the GPU plan's limits.

These are counts of what the card would be told to do. None of them is a speed.
"""

import importlib.util
import itertools
import os
import re

from bench.harness import in_fresh_process

_INSTALL = "pip install jax==0.11.2 jax-cuda13-plugin==0.11.2 jax-cuda13-pjrt==0.11.2 nvidia-cuda-nvcc"
_SHAPES = 45  # programs drawn at random, five for each kind of model; their names start with ?
# Six of these belong to the loop over k, and three make the Sobol points.
_MOST_KERNELS = {"orthant": 28, "extreme": 28}
# The limit on compiling is to catch one kernel that was unrolled. Sound ones take about 0.13 s each, and a gradient
# or a recursion has hundreds of them.
_SECONDS, _SECONDS_A_KERNEL = 10, 0.15


def _misses():
    from bench import h100  # noqa: I001

    from bench.programs import OTHERS, SEARCHING, SWEEPS, drawn
    from jaxwgks.base import runtime

    print(f"  {'':<58}{'tile':>10}{'kernels':>9}{'waits':>7}{'atomics':>9}{'MB':>7}{'compile, s':>12}")
    misses = []
    random = (drawn(number) for number in range(int(os.environ.get("SHAPES", _SHAPES))))
    for name, make in itertools.chain(
        SWEEPS.items(), OTHERS.items(), ((f"? {name}", make) for name, make in random)
    ):
        if not re.search(os.environ.get("PROGRAM", ""), name):
            continue
        with runtime.pinned():
            function, *arguments = make()
            found = h100.counts(function, *arguments)
        # A sweep's loop over its tiles is the one that may wait, and a search may after each pass.
        waits = found.waits if name in SEARCHING else int(name not in OTHERS)
        seconds = _SECONDS + _SECONDS_A_KERNEL * found.kernels
        limits = h100.Counts(_MOST_KERNELS.get(name, found.kernels), waits, 0, 2000, seconds)
        over = [
            field for field, value, most in zip(found._fields, found, limits, strict=True) if value > most
        ]
        row = "{:9}{:7}{:9}{:7.0f}{:12.1f}".format(*found)
        print(
            f"  {name:<58}{getattr(function, 'tile', ''):>10}{row}  {'OVER: ' * bool(over)}{', '.join(over)}",
            flush=True,
        )
        misses += [name] * bool(over)
    return misses


def main():
    if not any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13)):
        return print(f"  skipped: it needs the CUDA plug-in, under Python 3.12 or later\n    {_INSTALL}")
    if misses := in_fresh_process(_misses):
        raise SystemExit(f"over a limit of the GPU plan: {'; '.join(misses)}")
    return None
