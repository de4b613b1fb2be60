"""Checks every kernel on JAX's default device, then times the sweep beside CuPy and PyTorch.

It is sized for a GPU, and shrinks so that it can be tried on a CPU.
"""

import math
import os

import numpy as np

from bench.engine import KS, LAMS, sweep, table, tuned_sweep
from bench.harness import in_fresh_process, measure, target


def _on_gpu():
    from jaxwgks.base import runtime

    return not runtime.on_cpu()


def _deviations():
    """Of each kernel from the truth, in standard errors or as a share of its tolerance."""
    from pathlib import Path

    import jax
    from scipy.special import ndtr

    import jaxwgks as jw

    K, key, n = jw.kernels, jax.random.key(0), 2**17
    lam, k = np.array([0.0, 2.0, 5.0]), np.array([[2.0], [30.0]])
    exact, far = jw.bayes_error(lam, k), np.linspace(0, 70, 50)
    huge = np.rint(np.geomspace(2, 1e12, 50))
    tolerances = {
        "bayes_error": np.abs(jw.bayes_error(far, 2) / ndtr(-far / 2) - 1) / 1e-10,
        "edge_length": np.abs(jw.bayes_error(jw.edge_length(1e-100, huge), huge) / 1e-100 - 1) / 1e-10,
        "kernels.bayes_error, float32": np.abs(np.asarray(K.bayes_error(lam, k)) / exact - 1) / 1e-4,
    }
    for recipe in sorted(Path(__file__).parents[1].glob("tests/stored/*.recipe.json")):
        tolerances[f"replay of {recipe.name}"] = 0 if jw.replay(recipe).reproduced else math.inf

    found = {
        f"kernels.{f.__name__}": f(key, lam, k, n) for f in (K.orthant_error, K.extreme_error, K.tilted_error)
    }
    white = jw.Density(jax.random.normal, lambda x: -(x * x).sum(-1) / 2, spherical=True)
    runs = [(method, None) for method in ("orthant", "extreme", "tilted", "confusion", "posterior")]
    runs += [
        ("orthant", white),
        ("confusion", white),
        ("posterior", white),
        ("extreme", jw.densities.gaussian()),
    ]
    for method, density in runs:
        estimate = jw.estimate_error(lam, k, method=method, density=density, n_samples=n, progress=False)
        found[method + ", with a density" * (density is not None)] = estimate.error, estimate.stderr
    sigmas = {
        name: np.abs(np.asarray(error) - exact) / np.asarray(stderr)
        for name, (error, stderr) in found.items()
    }
    sigmas["kernels.smoothed_error"] = (
        abs(float(K.smoothed_error(key, 2.0, 30, white, n)) - exact[1, 1]) * 2 * n**0.5
    )
    problem = jw.Problem(5, bayes_error=0.1, transforms=[jw.transforms.Rotate(), jw.transforms.Warp()])
    X, y = problem.sample(n)
    sigmas["Problem.predict"] = abs((problem.predict(X) != y).mean() - 0.1) / (0.09 / n) ** 0.5
    nearest = jw.study_nn(k=2, errors=0.2, n_per_class=1000, repeats=12, progress=False).summary
    z = np.linspace(-9, 9, 1801)
    densities = (
        np.exp(-((z + np.array([[1], [-1]]) * jw.edge_length(0.2, 2) / 2) ** 2) / 2) / (2 * np.pi) ** 0.5
    )
    limit = (densities.prod(0) / densities.sum(0)).sum() / 100  # 1-NN's error with unlimited rows
    sigmas["the 1-NN search"] = abs(nearest["mean"] - limit) / nearest["stderr"]
    return [{name: float(np.max(value)) for name, value in group.items()} for group in (tolerances, sigmas)]


def cupy_sweep(n):
    import cupy

    return lambda: tuned_sweep(cupy, n)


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
    tolerances, sigmas = in_fresh_process(_deviations)
    for name, value in tolerances.items():
        target(f"{name}: share of its tolerance", value, at_most=1)
    for name, value in sigmas.items():
        target(f"{name}: standard errors off", value, at_most=5)
    if not (all(v <= 1 for v in tolerances.values()) and all(v <= 5 for v in sigmas.values())):
        raise SystemExit("a kernel is wrong on this device")

    n = 2**24 if on_gpu else 2**17
    orthant, extreme = (measure(f"sweep, {m}, {n:,} samples", sweep, m, n) for m in ("orthant", "extreme"))
    peers = [measure("sweep, PyTorch", torch_sweep, n, "cuda" if on_gpu else "cpu", repeats=3)]
    peers += [measure("sweep, CuPy", cupy_sweep, n, repeats=3)] if on_gpu else []
    peers = [peer for peer in peers if peer.result is not None]
    for other in (extreme, *peers):
        np.testing.assert_allclose(other.result, orthant.result, atol=6 * 0.71 / math.sqrt(n))
    ratio = min((peer.warm for peer in peers), default=math.nan) / orthant.warm
    if not on_gpu:
        return target("orthant against PyTorch, on the CPU", ratio)
    rows = measure("table, every k to 1e6, standard error 1e-4", table, 1e-4, repeats=0)
    target("orthant, coordinates a second (target for an H100)", n * KS.max() / orthant.warm, at_least=1e11)
    target("orthant against the better of CuPy and PyTorch", ratio, at_least=3)
    return target("the table, seconds (target for an H100)", rows.first, at_most=60)
