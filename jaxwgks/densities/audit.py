"""Checks a user's density before any number rests on it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.densities.density import Density
from jaxwgks.frozen.bits import rows_from
from jaxwgks.frozen.streams import named_stream
from jaxwgks.kernels.classes import log_density, noise

_VALUES = 2**19  # coordinates in a test sample
_SIGMAS = 6.0  # a right density fails one of the tests less than once in a million


@partial(jax.jit, static_argnums=(2, 3))
def _draw(density: Density, stream: Array, n: int, dim: int) -> Array:
    return noise(density, rows_from(stream, 0, n), dim, float)


_log_density = jax.jit(log_density)


def probe_samples(density: Density, n: int, dim: int) -> Floats:
    """(n, dim) samples that no seed affects."""
    with runtime.pinned():
        return np.asarray(_draw(density, named_stream(0, "audit"), n, dim))


def fingerprint(density: Density, dim: int, points: Any = None) -> dict[str, Any]:
    """A few points, its own samples by default, and the log-density at each less that at the first."""
    points = probe_samples(density, 4, dim) if points is None else np.array(points)
    with runtime.pinned(), np.errstate(invalid="ignore"):
        values = np.asarray(_log_density(density, points.T))
        return {"points": points.tolist(), "log_ratios": (values - values[0]).tolist()}


def audit(density: Density, dim: int) -> None:
    """Raises a ValueError unless the density has the right shapes, no NaN, and functions that agree."""
    with runtime.pinned():
        _check_shapes(density, dim)
        n = min(2**16, max(2**9, _VALUES // dim))
        samples = probe_samples(density, 3 * n, dim)
        if not np.isfinite(samples).all():
            raise ValueError("the density's sample gave NaN or infinite values; check its parameters")

        def log_prob(points: Floats) -> Floats:
            value = np.asarray(_log_density(density, points.T))
            if np.isnan(value).any():
                raise ValueError(
                    f"the density's log_prob is NaN at {np.array2string(points[np.isnan(value)][0], threshold=6)}; "
                    "it must be -inf where the density is zero (use jnp.where)"
                )
            return value

        x, first, second = samples.reshape(3, n, dim)
        here = log_prob(x)
        if np.isneginf(here).mean() > 1e-3:
            raise ValueError(
                "the density's sample and log_prob disagree: log_prob is -inf at its own samples"
            )
        if (first == second).all(1).mean() > 0.5:
            raise ValueError("the density's sample repeats itself; it must use its key, and be continuous")
        _check_balance(x, here, first - second, log_prob)
        if density.spherical:
            _check_spherical(x, here, log_prob)


def _check_shapes(density: Density, dim: int) -> None:
    shape = (dim + 2, dim)
    calls: list[tuple[str, Callable[[], Any], tuple[int, ...]]] = [
        (f"sample(key, {shape})", lambda: density.sample(jax.random.key(0), shape), shape),
        (
            f"log_prob(x), for x of shape {shape},",
            lambda: density.log_prob(jax.numpy.zeros(shape)),
            shape[:1],
        ),
    ]
    for name, call, expected in calls:
        try:
            result = jax.eval_shape(call)
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise ValueError(f"the density's {name} fails under JAX tracing, with {cause}") from error
        if getattr(result, "shape", None) != expected:
            raise ValueError(
                f"the density's {name} must give shape {expected}, not {getattr(result, 'shape', result)}; "
                "sample's shape includes the feature axis, and log_prob sums over it"
            )
        if not np.issubdtype(result.dtype, np.floating):
            raise ValueError(
                f"the density's {name} must give floats, not {result.dtype}: it must be continuous"
            )


def _check_balance(x: Floats, here: Floats, jump: Floats, log_prob: Callable[[Floats], Floats]) -> None:
    """One Metropolis step from samples of the right density gives pairs that look the same either way round.

    That needs no constant, derivative or moment. The jumps are differences of other samples, so they suit any
    scale and reach across the gaps of a mixture.
    """
    rng = np.random.default_rng(0)
    n, dim = x.shape
    axis = rng.integers(dim, size=(n,))
    middle = np.median(x, axis=0)
    spread = np.median(np.abs(x - middle), axis=0) + np.finfo(float).tiny

    def features(points: Floats) -> Floats:
        u = np.arcsinh((points[np.arange(n), axis] - middle[axis]) / spread[axis])
        return np.stack([np.tanh(u), np.tanh(u * u), np.tanh(u * u / 8)])

    for move in (jump * (np.arange(dim) == axis[:, None]), jump / np.sqrt(dim), jump):
        there = log_prob(x + move)
        with np.errstate(invalid="ignore"):  # between two infinities nothing is accepted
            gain = there - here
        accepted = np.log1p(-rng.random(n)) < gain
        change = np.vstack([features(x + move) - features(x), np.tanh(gain)])[:, accepted]
        z = np.abs(change.sum(1)) / np.sqrt((change**2).sum(1) + 1e-9)
        if z.max() > _SIGMAS:
            raise ValueError(
                f"the density's sample and log_prob do not describe the same distribution (off by {z.max():.0f} "
                "standard errors); compare their scale, location and support"
            )


def _check_spherical(x: Floats, here: Floats, log_prob: Callable[[Floats], Floats]) -> None:
    radius = np.linalg.norm(x, axis=1, keepdims=True)
    on_axis = -radius * np.sign(x[:, :1]) * np.eye(1, x.shape[1])
    inward = np.linspace(0.01, 1, len(x))[:, None] * x
    slack = 1e-5 * (1 + np.abs(np.nan_to_num(here)))
    with np.errstate(invalid="ignore"):
        if (np.abs(log_prob(on_axis) - here) > slack).mean() > 1e-3:
            raise ValueError("the density is declared spherical, but log_prob depends on the direction")
        if (log_prob(inward) < here - slack).mean() > 1e-3:
            raise ValueError(
                "the density is declared spherical, but log_prob rises with the distance somewhere"
            )
