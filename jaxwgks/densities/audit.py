"""Checks a user's density before any number rests on it, and finds the symmetries that it has not declared."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import jax
from jaxwgks.densities.density import Density, log_terms, refreshed
from jaxwgks.densities.precision import repeated
from jaxwgks.densities.probe import held_arrays, hints, log_prob_at, probe_samples

_VALUES = 2**19  # coordinates in a test sample
_SIGMAS = 6.0  # a right density fails one of the tests less than once in a million
_LEAST_ROWS = 2**9  # Fewer test little, so a density with more features is also tested on a few.
_MOST_EQUAL = 24  # values in a test sample; even float32 draws repeat one at most about eight times
_CONTINUOUS = (
    "a density must be continuous: values on a lattice, once shifted by lam, give away their class, and no "
    "stated Bayes error would hold. Add uniform noise of the lattice's spacing to both of its functions"
)

_log_terms = compiled()(log_terms)


class Symmetries(NamedTuple):
    """As the promises of `Density`."""

    independent: bool
    spherical: bool


def is_sum_at(density: Density, dim: int) -> bool:
    """Tells from a few rows whether a density that is independent in fewer features is so in `dim` of them."""
    n = int(np.clip(2 * _VALUES // dim, 2, 64))
    x, first, second = probe_samples(density, 3 * n, dim).reshape(3, n, dim)
    with runtime.pinned():
        return _is_sum(density, x, first - second)


def audit(density: Density, dim: int, constant: bool) -> Symmetries:
    """Returns the symmetries that the density proves to have. Call it under `runtime.pinned`.

    It raises a ValueError unless the density has the right shapes, no NaN, functions that agree, whatever it
    declares, and with `constant` an integral of 1.
    """
    _check_shapes(density, dim)
    n = min(2**16, max(_VALUES // dim, min(_LEAST_ROWS, 16 * _VALUES // dim), 2))
    samples = probe_samples(density, 3 * n, dim)
    if not np.isfinite(samples).all():
        raise ValueError("the density's sample gave NaN or infinite values; check its parameters")

    def log_prob(points: Floats) -> Floats:
        value = log_prob_at(density, points)
        if np.isnan(value).any():
            raise ValueError(
                f"the density's log_prob is NaN at {np.array2string(points[np.isnan(value)][0], threshold=6)}; "
                "it must be -inf where the density is zero (use jnp.where)"
            )
        return value

    x, first, second = samples.reshape(3, n, dim)
    here = log_prob(x)
    if np.isneginf(here).mean() > 1e-3:
        raise ValueError("the density's sample and log_prob disagree: log_prob is -inf at its own samples")
    if (first == second).all(1).mean() > 0.5:
        raise ValueError("the density's sample repeats itself; it must use its key, and be continuous")
    _check_atoms(samples)
    _check_balance(x, here, first - second, log_prob)
    if density.spherical:
        _check_spherical(density, x)
    if constant:
        _check_constant(x, here, first, log_prob)
    independent = _is_sum(density, x, first - second)
    if density.independent and not independent:
        raise ValueError(
            "the density is declared independent, but log_prob is not the sum of what it gives for each "
            "coordinate alone, as a last axis of 1"
        )
    spherical = density.spherical or _is_spherical(density, samples.reshape(3, n, dim))
    if (independent or spherical) and n < _LEAST_ROWS and density.dim is None:
        spherical &= audit(refreshed(density, 16), 16, constant).spherical
    return Symmetries(independent, spherical)


def _check_atoms(samples: Floats) -> None:
    """Refuses samples in which one value has a probability of its own."""
    values, atoms = repeated(samples.ravel()[: 4 * _VALUES], _MOST_EQUAL)
    if not atoms.any():
        return
    places, counts = np.unique(values[atoms], return_counts=True)
    if np.isin(np.nextafter(commonest := places[counts.argmax()], np.inf), values):
        raise ValueError(
            f"the density lies too far from the origin for its spread: near {commonest:.6g} float64 has too few "
            "values for its samples; subtract its location from both of its functions"
        )
    raise ValueError(
        f"the density has atoms: its sample gave {commonest:.6g} in {counts.max() + _MOST_EQUAL:,} of "
        f"{values.size + _MOST_EQUAL:,} values, but {_CONTINUOUS}"
    )


def _is_sum(density: Density, x: Floats, jump: Floats) -> bool:
    """Tells whether the terms add up to log_prob, but for a constant, in the bulk and far from it."""
    n, dim = x.shape
    reach = np.geomspace(1e-2, 1e4, n)[:, None] * jump
    points = [x, x + reach, x + reach * (np.arange(dim) == np.arange(n)[:, None] % dim)]
    try:
        terms = np.concatenate([_log_terms(density, p.T) for p in points], axis=1)
    except Exception:  # a log_prob for `dim` features alone may fail in any way on one
        return False
    whole = np.concatenate([log_prob_at(density, p) for p in points])
    with np.errstate(invalid="ignore", over="ignore"):
        total = terms.sum(0)
        gap, slack = whole - total, 1e-9 * (1 + np.abs(terms).sum(0))
        same = np.isfinite(gap) & (np.abs(gap - np.median(gap[:n])) <= slack)
        # XLA's loops differ in where they overflow, so past 1e300 only the sign counts.
        beyond = (np.minimum(np.abs(whole), np.abs(total)) > 1e300) & (whole * total > 0)
        return bool((same | beyond | np.isnan(whole)).all())


def _check_constant(x: Floats, here: Floats, others: Floats, log_prob: Callable[[Floats], Floats]) -> None:
    """Its overlap with a fitted t density is the same from either side only if both integrate to 1."""
    from scipy import stats

    middle, reach = np.median(others, axis=0), np.ptp(np.quantile(others, [0.02, 0.98], axis=0), axis=0)
    cov = np.atleast_2d(np.cov(np.clip((others - middle) / reach, -1, 1).T)) + 1e-9 * np.eye(x.shape[1])
    fitted = stats.multivariate_t(shape=cov, df=4 + x.shape[1], seed=0)
    draws, volume = fitted.rvs(len(x)).reshape(x.shape), np.log(reach).sum()
    sides = [
        np.exp(np.minimum(0, fitted.logpdf((x - middle) / reach) - volume - here)),
        np.exp(np.minimum(0, log_prob(middle + reach * draws) - fitted.logpdf(draws) + volume)),
    ]
    if abs(sides[0].mean() - sides[1].mean()) > _SIGMAS * np.sqrt(
        (np.var(sides, axis=1).sum() + 1e-4) / len(x)
    ):
        raise ValueError(
            "the density is declared normalized, but does not integrate to 1; include its constant in log_prob"
        )


def _check_shapes(density: Density, dim: int) -> None:
    shape = (dim + 2 if dim < 100 else 3, dim)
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
            raise ValueError(f"the density's {name} gives {result.dtype}, but {_CONTINUOUS}")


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


@np.errstate(invalid="ignore", over="ignore")  # Two infinities count as equal.
def _unlike_a_sphere(density: Density, points: Floats, tolerance: float) -> tuple[float, float]:
    """Returns the shares of the points where log_prob differs from that on the first axis, and where that has risen."""
    radius = np.linalg.norm(points, axis=1)
    here, on_axis = (
        log_prob_at(density, each) for each in (points, radius[:, None] * np.eye(1, points.shape[1]))
    )
    slack = tolerance * (1 + np.abs(np.nan_to_num(on_axis, posinf=0, neginf=0)))
    order = np.argsort(radius)
    rises = on_axis[order] > np.minimum.accumulate(on_axis[order]) + slack[order]
    return float(np.mean((here != on_axis) & ~(np.abs(here - on_axis) <= slack))), float(rises.mean())


def _check_spherical(density: Density, x: Floats) -> None:
    """Holds a density to its promise, with room for constants that were rounded to float32."""
    inward = np.linspace(0.01, 1, len(x))[:, None] * x
    by_direction, rising = np.max([_unlike_a_sphere(density, points, 1e-5) for points in (x, inward)], axis=0)
    if by_direction > 1e-3:
        raise ValueError("the density is declared spherical, but log_prob depends on the direction")
    if rising > 1e-3:
        raise ValueError("the density is declared spherical, but log_prob rises with the distance somewhere")


def _is_spherical(density: Density, samples: Floats) -> bool:
    """Tells whether no point at all speaks against it: among (3, n, dim) samples, far from them, or at its hints."""
    _, n, dim = samples.shape

    def batches() -> Iterator[Floats]:
        """Each has n rows, so that one program serves them all."""
        yield from samples
        stretched = np.geomspace(1e-3, 1e4, n)[:, None] * samples[0]
        yield stretched
        yield stretched * (np.arange(dim) == np.arange(n)[:, None] % dim)
        arrays = held_arrays(density, dim)
        numbers = hints(arrays)[: n // 4, None]
        vectors = [
            sign * row
            for each in arrays
            if not each.size % dim
            for row in each.reshape(-1, dim)[:8]
            for sign in (1, -1)
        ]
        hinted = np.vstack([numbers * np.ones(dim), numbers * np.eye(1, dim), *vectors])[:n]
        yield np.vstack([np.nan_to_num(hinted, posinf=0, neginf=0), samples[1, len(hinted) :]])

    return not any(any(_unlike_a_sphere(density, points, 1e-9)) for points in batches())
