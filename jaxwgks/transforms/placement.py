"""Fits a problem's transforms to its classes, and checks that the result can be undone."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.random.host_random import HostRandom
from jaxwgks.densities.families import covariance, mean, runs_in_numpy
from jaxwgks.densities.precision import is_coarse
from jaxwgks.densities.probe import log_prob_at, probe_by_class
from jaxwgks.models.clusters import unit_centers
from jaxwgks.models.distances import products_keep_digits
from jaxwgks.models.geometry import simplex_steps
from jaxwgks.transforms.maps import Map, undo_all
from jaxwgks.transforms.stack import Stack
from jaxwgks.transforms.steps import Transform, Warp

# The probe is a few rows that go through the transforms. `Warp` is fitted to them, and they show what rounding does.
_WARP_ROWS = 256  # Stored problems with a `Warp` depend on this number.
_FEW_ROWS, _LEAST_ROWS = 32, 8  # Without a `Warp`, the probe need only have quartiles.
_PROBE_VALUES = 2**20  # A wide problem gets fewer rows, so that its probe takes about 8 MB.
# Rounding by this share of a class's spread changes no Bayes error in its first digits.
_MOST_ROUNDING = 1e-6


def _mean(classes: Any, lam: float) -> Floats:
    """Returns the mean of the whole distribution before any transform."""
    priors, dim = classes.class_priors, classes.dim
    if classes.centers is None:
        center = simplex_steps(classes.k) * (np.cumsum(priors)[:-1] - np.arange(1, classes.k) * priors[1:])
    else:
        center = priors @ classes.centers.mean(1)
    own = np.array([mean(density, dim) for density in classes.densities])
    return (own[0] if len(own) == 1 else priors @ own) + lam * center


def _covariance(classes: Any, lam: float) -> Floats:
    """Returns the covariance of the whole distribution before any transform."""
    m, dim, densities, priors = classes.m, classes.dim, classes.densities, classes.class_priors
    means = lam * unit_centers(classes.centers, classes.k, np.arange(classes.k * m), float)
    within: Any
    if len(densities) == 1:
        within = covariance(densities[0], dim)
    else:
        within = sum(p * covariance(density, dim) for p, density in zip(priors, densities, strict=True))
        means += np.repeat([mean(density, dim) for density in densities], m, axis=0)
    weights = np.repeat(priors / m, m)
    means -= weights @ means
    return within + means.T * weights @ means


_DENSITY_ROWS = 2**12  # enough to see a share of 1e-3
_NOTICEABLE = 1e-3  # of the rows, which is the default tolerance on a stated error
_MOST_DENSITIES = 32  # of a list that are tried, since each takes a call


def widest(classes: Any, transforms: tuple[Transform, ...]) -> int:
    """Returns the largest number of features that the data have at any step."""
    return int(max([classes.dim, *(getattr(t, "n_features", 0) for t in transforms)]))


def _probe(classes: Any, lam: float, transforms: tuple[Transform, ...]) -> tuple[Floats, Floats]:
    """Returns the probe rows' offsets from their centres, and the rows themselves."""
    m, dim = classes.m, classes.dim
    width, n = widest(classes, transforms), _WARP_ROWS
    if not any(isinstance(t, Warp) for t in transforms):
        n = max(_LEAST_ROWS, min(_FEW_ROWS, _PROBE_VALUES // width))
    checks.fits_memory(f"fitting the transforms to {width:,} features", 80 * n * width, "use fewer features")
    labels = np.searchsorted(np.cumsum(classes.class_priors), (np.arange(n) + 0.5) / n)
    noise = probe_by_class(classes.densities, labels, dim)
    return noise, noise + lam * unit_centers(classes.centers, classes.k, labels * m + np.arange(n) % m, float)


@np.errstate(all="ignore")  # An overflow shows as an infinite rounding error.
def _rounding_error(noise: Floats, probe: Floats, maps: tuple[Map, ...], rounded: Floats) -> float:
    """Returns how far rounding moves a point, in units of its class's spread, at the 90th percentile of the probe."""
    lower, middle, upper = np.sort(noise, axis=0)[[len(noise) * i // 4 for i in (1, 2, 3)]]
    moved = np.abs(undo_all(maps, rounded) - probe) / (upper - lower + np.abs(noise - middle))
    return float(np.nan_to_num(np.sort(moved.max(1))[len(noise) * 9 // 10], nan=np.inf))


@dataclass(frozen=True)
class Placement:
    """A problem's transforms as maps, with the classes and the λ that they were fitted to."""

    maps: tuple[Map, ...]
    n_features: int
    classes: Any
    lam: float
    known_rounding: float | None = None

    def is_too_coarse(self, dtype: Any) -> bool:
        """Tells whether rounding the rows to this float type may change their Bayes error."""
        if dtype == np.float32:
            return is_coarse(self._float32_rounding) or self._float32_changes_density
        return dtype is not None and is_coarse(self._float64_rounding)

    @cached_property
    def _float64_rounding(self) -> float:
        """How far rounding to float64 moves a point that may be confused, in units of its class's spread.

        Only centres that are close together, beside their distance from the origin, need a probe.
        """
        centers = self.classes.centers
        if centers is None or products_keep_digits(centers.reshape(-1, self.classes.dim)):
            return 0.0
        noise, probe = _probe(self.classes, self.lam, ())
        return _rounding_error(noise, probe, (), probe + np.spacing(probe)) / 2

    @cached_property
    def _float32_rounding(self) -> float:
        """How far rounding to float32 moves a point, in units of its class's spread."""
        if self.known_rounding is not None:
            return self.known_rounding
        noise, probe = _probe(self.classes, self.lam, ())
        with np.errstate(over="ignore"):
            return _rounding_error(noise, probe, (), probe.astype(np.float32))

    @cached_property
    @np.errstate(all="ignore")
    def _float32_changes_density(self) -> bool:
        """Whether rounding to float32 changes the density at a noticeable share of the rows.

        However small a move is beside the class's spread, it can leave a pole or cross the end of a support.
        """
        classes = self.classes
        if all(map(runs_in_numpy, classes.densities)):  # Gaussians have neither, and need no JAX
            return False
        n = max(_LEAST_ROWS, min(_DENSITY_ROWS, _PROBE_VALUES // max(self.n_features, classes.dim)))
        labels = np.arange(n) * classes.k // n
        noise = probe_by_class(classes.densities, labels, classes.dim)
        centers = self.lam * unit_centers(classes.centers, classes.k, labels * classes.m, float)
        x = centers + noise
        for step in self.maps:
            x = step.apply(x, np.zeros((n, step.n_noise)))
        rounded = undo_all(self.maps, x.astype(np.float32).astype(float)) - centers
        changed = 0
        for label, density in enumerate(classes.densities[:_MOST_DENSITIES]):
            change = np.abs(log_prob_at(density, rounded) - log_prob_at(density, noise))
            changed += (~(change < 0.5) & ((labels == label) | classes.shared)).sum()
        return bool(changed > max(1, _NOTICEABLE * n))


@np.errstate(all="ignore")
def place(classes: Any, lam: float, transforms: tuple[Transform, ...], seed: int) -> Placement:
    """Fits the transforms to the classes at this λ, and refuses them if float64 cannot undo them."""
    if not transforms:
        return Placement((), classes.dim, classes, lam)
    noise, probe = _probe(classes, lam, transforms)
    stack = Stack(probe, partial(_mean, classes, lam), partial(_covariance, classes, lam))
    for position, transform in enumerate(transforms):
        try:
            transform.act(stack, HostRandom(seed, f"transform {position}"))
        except ValueError as error:
            raise ValueError(f"{type(transform).__name__}: {error}") from None
    try:
        moved = stack.probe()
    except np.linalg.LinAlgError:
        moved = None
    maps = tuple(stack.maps)
    if moved is None or _rounding_error(noise, probe, maps, moved) > _MOST_ROUNDING:
        raise ValueError(
            "rounding to float64 would blur the classes and change the Bayes error. Either the data lie too far "
            "from the origin for their spread, or the transforms are too extreme; move the data to the origin, "
            "or use a smaller scale, sigma, count or strength"
        )
    coarse = _rounding_error(noise, probe, maps, moved.astype(np.float32).astype(float))
    return Placement(maps, stack.n_features, classes, lam, coarse)
