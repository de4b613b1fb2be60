"""The exact Bayes error of white Gaussians, and its inverse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks, plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax
from jaxwgks.base.progress import progress_bar
from jaxwgks.special import gaussian_error as exact
from jaxwgks.special.quadrature import values_at_once

_MOST_IN_NUMPY = 512  # integrals, which take far less time than importing JAX and compiling


def bayes_error(
    lam: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None, progress: bool | None = None
) -> Any:
    """Checks a caller's arguments, and returns the error to 1e-10 relative."""
    k = checks.classes(k)
    weights = checks.priors(priors, k)
    lam, k = checks.cells("lam", checks.edge_lengths(lam), k)
    with np.errstate(under="ignore"):
        error = np.exp(_evaluate(exact.log_bayes_error, lam, k, weights, progress))
    chance = checks.chance(k, weights)
    return np.where(lam == 0, chance, np.minimum(error, chance))[()]


def edge_length(
    error: ArrayLike, k: ArrayLike, *, priors: ArrayLike | None = None, progress: bool | None = None
) -> Any:
    """Checks a caller's arguments, and returns the inverse of `bayes_error`."""
    k = checks.classes(k)
    weights = checks.priors(priors, k)
    return _evaluate(exact.edge_length, *checks.error_cells(error, k, weights), weights, progress)[()]


@compiled(1)
def _over_cells(formula: Callable[..., Any], priors: Array | None, values: Array, k: Array) -> Array:
    return jax.vmap(formula, (0, 0, None))(values, k, priors)


def _evaluate(
    formula: Callable[..., Any], values: Floats, k: Floats, priors: Floats | None, progress: bool | None
) -> Floats:
    """Evaluates a formula of `special.gaussian_error` in NumPy, or compiles it for a large request."""
    if not k.size:
        return np.empty(k.shape)
    # With priors, every step of the inverse takes the whole integral again.
    work = k.size * (1 if priors is None else priors.size * (4 if formula is exact.edge_length else 1))
    if work > _MOST_IN_NUMPY or runtime.accelerator_chosen():
        with progress_bar(k.size, "exact", progress, "cells") as bar:
            size = slice_size(k.size, None if priors is None else priors.size)
            kernel, cells = partial(_over_cells, formula, priors), (values.ravel(), k.ravel())
            return runtime.in_slices(kernel, size, *cells, advance=bar.update).reshape(k.shape)
    if priors is None:
        return formula(values[()], k[()], None)
    return np.reshape([formula(*cell, priors) for cell in zip(values.flat, k.flat, strict=True)], k.shape)


def slice_size(cells: int, n_priors: int | None) -> int:
    """Returns the number of cells in one call of a kernel."""
    plan = plans.current()
    if not plan.wide:
        return 1 if cells <= 16 else max(1, 256 // (n_priors or 1))
    # With priors a cell keeps many more arrays alive, so it gets half of a tile.
    most = plan.tile_values // values_at_once(n_priors) // (1 if n_priors is None else 2)
    return max(1, min(most, runtime.power_of_two(cells)))
