"""The exact Bayes error of white Gaussians, and its inverse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks import kernels
from jaxwgks.base import checks, runtime
from jaxwgks.base.checks import Floats


def bayes_error(lam: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None) -> Any:
    """The Bayes error of k white Gaussians on a regular simplex of edge `lam`, to 1e-10 relative.

    `lam` broadcasts against `k`, and scalars give a scalar. `priors` has shape (k,) and sums to 1.
    An error below the smallest float is 0; `kernels.log_bayes_error` goes further.

    >>> print(f"{bayes_error(4.218496, 10):.6f}")
    0.100000
    """
    k = checks.classes(k)
    weights = checks.priors(priors, k)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), k)
    error = np.exp(_evaluate(kernels.log_bayes_error, lam, k, weights))
    chance = checks.chance(k, weights)
    return np.where(lam == 0, chance, np.minimum(error, chance))[()]


def edge_length(error: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None) -> Any:
    """The edge length whose Bayes error is `error`, in (0, chance]: the inverse of `bayes_error`.

    >>> edge_length(0.5, [10, 1000]).round(6).tolist()
    [2.085721, 4.576755]
    """
    k = checks.classes(k)
    weights = checks.priors(priors, k)
    return _evaluate(kernels.edge_length, *checks.error_cells(error, k, weights), weights)[()]


def _evaluate(kernel: Callable[..., Any], values: Floats, k: Floats, priors: Floats | None) -> Floats:
    if not k.size:
        return np.empty(k.shape)
    many = 256 if runtime.on_cpu() else 2**14
    size = 1 if k.size <= 16 else max(1, many // (1 if priors is None else priors.size))
    return runtime.in_slices(partial(kernel, priors=priors), size, values.ravel(), k.ravel()).reshape(k.shape)
