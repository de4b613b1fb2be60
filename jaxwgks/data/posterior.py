"""The true posteriors of the labels as delivered."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from jaxwgks.base import checks, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp, namespace
from jaxwgks.data.dataset import Model, is_distribution
from jaxwgks.data.noise import NO_PROBABILITIES
from jaxwgks.data.rows import on_device, prefers_numpy, tile_rows
from jaxwgks.models.gaussians import Gaussians
from jaxwgks.models.model import Points, log_total
from jaxwgks.models.white import WhiteSimplex
from jaxwgks.transforms.maps import undo_all

_MOST_IN_NUMPY = 2**19  # scores
_NUMPY_TILE = 2**16


def _log_posterior(model: Model, x: Any) -> Any:
    """(n, k)."""
    origin = namespace(x).zeros((model.classes.dim, 1), x.dtype)
    return log_posterior_at(model, Points(None, origin, undo_all(model.maps, x).T), x)


def log_posterior_at(model: Model, points: Points, x: Any) -> Any:
    """Returns the (n, k) log posteriors of points, which the transforms turn into the rows x."""
    xp, noise, k = namespace(x), model.label_noise, model.classes.k
    scores = model.classes.log_joint(model.lam, points)
    scores = scores - scores.max(0)
    clean = (scores - log_total(scores, 0)).T
    if noise is None:
        return clean
    if callable(noise):
        chances = noise(x).astype(x.dtype)
        log_p = log_total(clean[:, :, None] + xp.log(chances / chances.sum(2, keepdims=True)), 1)
        return xp.where(is_distribution(chances).all(1, keepdims=True), log_p, np.nan)
    if np.ndim(noise):
        return log_total(clean[:, :, None] + xp.log(noise), 1)
    stray = noise / (k - 1)
    return xp.logaddexp(clean + xp.log1p(-k * stray), xp.log(stray))


log_posterior = compiled()(_log_posterior)


def _values_a_row(model: Model) -> int:
    """Returns the size of a row's largest array on the way to its posteriors."""
    classes, noise = model.classes, model.label_noise
    return max(classes.values_scored, classes.k**2 if callable(noise) or np.ndim(noise) else 1)


def scores_in_numpy(model: Model) -> bool:
    return isinstance(model.classes, WhiteSimplex | Gaussians) and not callable(model.label_noise)


def over_rows(model: Model, x: Floats, width: int, finish: Callable[[Floats], Any]) -> Any:
    """`finish` of the log posteriors, a tile at a time. It keeps `width` values a row."""
    n, each = len(x), _values_a_row(model)
    checks.fits_memory(f"the posteriors of {n:,} rows", 16 * n * width, "pass fewer rows at a time")

    def checked(log_p: Floats) -> Any:
        if np.isnan(log_p).any():
            cause = f"{NO_PROBABILITIES}; or " if callable(model.label_noise) else ""
            raise ValueError(
                f"{cause}a row of X is too far out for float64, or the density's log_prob is NaN there"
            )
        return finish(log_p)

    if not n:
        return finish(np.empty((0, model.classes.k)))
    if n * each <= _MOST_IN_NUMPY and scores_in_numpy(model) and prefers_numpy():
        size = max(16, _NUMPY_TILE // each)
        with np.errstate(all="ignore"):
            tiles = [checked(_log_posterior(model, x[i : i + size])) for i in range(0, n, size)]
        return np.ascontiguousarray(np.concatenate(tiles))
    there, size = on_device(model), tile_rows(n, max(each, x.shape[1]))
    return runtime.in_slices(lambda rows: checked(np.asarray(log_posterior(there, rows))), size, x)


def traced_log_posterior(model: Model, X: Any, n_features: int) -> Array:
    """Inside the caller's `jit`, `vmap` or `grad`: in JAX's default float type, with only the shape checked."""
    x = jnp.asarray(X, float)
    if x.ndim != 2 or x.shape[1] != n_features:
        raise ValueError(
            f"X must have shape (rows, {n_features}); got {x.shape}, so for one row pass x[None]"
        )
    with callers_floats():
        return log_posterior(in_own_units(model), x)


def in_own_units(model: Model) -> Model:
    """Returns the model with λ = 1, if it has centres. Only their product with λ need then lie in float32's range."""
    if model.classes.centers is None or not model.lam:
        return model
    classes = replace(model.classes, centers=model.lam * model.classes.centers).prepared()
    return model._replace(classes=classes, lam=1.0)


@contextmanager
def callers_floats() -> Iterator[None]:
    """Sets what our formulas need of JAX's settings, and leaves the float type to the caller."""
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
    ):
        yield
