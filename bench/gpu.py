"""Runs `jaxwgks check` on JAX's default device, then times the sweep beside CuPy and PyTorch.

It is sized for a GPU, and shrinks so that it can be tried on a CPU.
"""

import math
import os
import subprocess
import sys

import numpy as np

from bench.engine import KS, LAMS, maximum_sweep, sweep, table, tuned_sweep, words_sweep
from bench.harness import in_fresh_process, measure, target


def _on_gpu():
    from jaxwgks.base import runtime

    return not runtime.on_cpu()


def cupy_sweep(algorithm, n):
    import cupy

    return lambda: algorithm(cupy, n)


def torch_same_algorithm(method, n, device):
    """The minimum of raw words for `orthant`, or the maximum drawn directly for `extreme`, and then histograms."""
    import torch

    edges = torch.tensor(LAMS / math.sqrt(2), device=device)
    block = torch.empty((8, n // 2), dtype=torch.int64, device=device)  # each entry is two words

    def tails():
        if method == "extreme":
            exponential = torch.empty(n, dtype=torch.float64, device=device).exponential_()
            yield from (-torch.expm1(-exponential / (k - 1)) for k in KS.tolist())
            return
        lowest, seen = torch.full((n,), 2**31 - 1, dtype=torch.int32, device=device), 1
        for k in KS.tolist():
            for start in range(seen, k, len(block)):
                words = block[: k - start].random_(-(2**63), None).view(torch.int32)
                torch.minimum(lowest, words.amin(0), out=lowest)
            seen = k
            yield (lowest.double() + (2**31 + 0.5)) / 2**32

    def run():
        own, errors = torch.randn(n, dtype=torch.float64, device=device), []
        for tail in tails():
            bins = torch.bincount(
                torch.bucketize(-torch.special.ndtri(tail) - own, edges), minlength=LAMS.size + 1
            )
            errors.append(1 - bins.cumsum(0)[:-1] / n)
        return torch.stack(errors).cpu().numpy()

    return run


def torch_sweep(n, device):
    """Shared float32 draws, eight rivals to a launch, a running maximum, and one histogram for each k."""
    import torch

    edges = torch.tensor(LAMS / math.sqrt(2), dtype=torch.float32, device=device)
    block = torch.empty((8, n), device=device)

    def run():
        own, best = torch.randn(n, device=device), torch.full((n,), -math.inf, device=device)
        seen, errors = 1, []
        for k in KS.tolist():
            for start in range(seen, k, len(block)):
                torch.maximum(best, block[: k - start].normal_().amax(0), out=best)
            seen = k
            bins = torch.bincount(torch.bucketize(best - own, edges), minlength=LAMS.size + 1)
            errors.append(1 - bins.cumsum(0)[:-1] / n)
        return torch.stack(errors).cpu().numpy()

    return run


def main():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    on_gpu = in_fresh_process(_on_gpu)
    if subprocess.run([sys.executable, "-m", "jaxwgks", "check"]).returncode:
        raise SystemExit("a method is wrong on this device")

    n = 2**24 if on_gpu else 2**17
    orthant, extreme = (measure(f"sweep, {m}, {n:,} samples", sweep, m, n) for m in ("orthant", "extreme"))
    device, ratios = "cuda" if on_gpu else "cpu", {}
    for name, ours, algorithm in (("orthant", orthant, words_sweep), ("extreme", extreme, maximum_sweep)):
        peers = [measure(f"PyTorch on {name}'s algorithm", torch_same_algorithm, name, n, device, repeats=3)]
        peers += (
            [measure(f"CuPy on {name}'s algorithm", cupy_sweep, algorithm, n, repeats=3)] if on_gpu else []
        )
        if name == "orthant":  # on a GPU plain normal draws may be the faster way to the same numbers
            peers += [measure("PyTorch, normal draws", torch_sweep, n, device, repeats=3)]
            peers += [measure("CuPy, normal draws", cupy_sweep, tuned_sweep, n, repeats=3)] if on_gpu else []
        peers = [peer for peer in peers if peer.result is not None]
        for other in (ours, *peers):
            np.testing.assert_allclose(other.result, orthant.result, atol=6 * 0.71 / math.sqrt(n))
        ratios[name] = min((peer.warm for peer in peers), default=math.nan) / ours.warm
    target("extreme against its best peer", ratios["extreme"])
    if not on_gpu:
        return target("orthant against PyTorch, on the CPU", ratios["orthant"])
    rows = measure("table, every k to 1e6, standard error 1e-4", table, 1e-4, repeats=0)
    target("orthant, coordinates a second (target for an H100)", n * KS.max() / orthant.warm, at_least=1e11)
    target("orthant against the better of CuPy and PyTorch", ratios["orthant"], at_least=3)
    return target("the table, seconds (target for an H100)", rows.first, at_most=60)
