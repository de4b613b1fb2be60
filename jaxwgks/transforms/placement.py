"""Fits a problem's transforms to its classes, and checks that the result can be undone."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.densities.families import covariance, mean
from jaxwgks.densities.probe import probe_by_class
from jaxwgks.models.clusters import unit_centers
from jaxwgks.models.geometry import simplex_steps
from jaxwgks.random.host_random import HostRandom
from jaxwgks.transforms.maps import Map, undo_all
from jaxwgks.transforms.stack import Stack
from jaxwgks.transforms.steps import Transform, Warp

_WARP_ROWS = 256  # which `Warp` is fitted to; without one, the probe only shows what rounding does
_FEW_ROWS, _LEAST_ROWS, _PROBE_VALUES = 32, 8, 2**20


def _shape(classes: Any) -> tuple[int, int]:
    """The clusters in a class, and the features."""
    return (1, classes.k - 1) if classes.centers is None else classes.centers.shape[1:]


def _priors(classes: Any) -> Floats:
    return np.full(classes.k, 1 / classes.k) if classes.priors is None else classes.priors


def _mean(classes: Any, lam: float) -> Floats:
    priors, dim = _priors(classes), _shape(classes)[1]
    if classes.centers is None:
        center = simplex_steps(classes.k) * (np.cumsum(priors)[:-1] - np.arange(1, classes.k) * priors[1:])
    else:
        center = priors @ classes.centers.mean(1)
    own = np.array([mean(density, dim) for density in classes.densities])
    return (own[0] if len(own) == 1 else priors @ own) + lam * center


def _covariance(classes: Any, lam: float) -> Floats:
    (m, dim), densities, priors = _shape(classes), classes.densities, _priors(classes)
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


def widest(classes: Any, transforms: tuple[Transform, ...]) -> int:
    return int(max([_shape(classes)[1], *(getattr(t, "n_features", 0) for t in transforms)]))


def _probe(classes: Any, lam: float, transforms: tuple[Transform, ...]) -> tuple[Floats, Floats]:
    """A few rows' noise, and the rows themselves."""
    m, dim = _shape(classes)
    width, n = widest(classes, transforms), _WARP_ROWS
    if not any(isinstance(t, Warp) for t in transforms):
        n = max(_LEAST_ROWS, min(_FEW_ROWS, _PROBE_VALUES // width))
    checks.fits_memory(f"fitting the transforms to {width:,} features", 80 * n * width, "use fewer features")
    labels = np.searchsorted(np.cumsum(_priors(classes)), (np.arange(n) + 0.5) / n)
    noise = probe_by_class(classes.densities, labels, dim)
    return noise, noise + lam * unit_centers(classes.centers, classes.k, labels * m + np.arange(n) % m, float)


@np.errstate(all="ignore")  # an overflow shows as blur
def _blur(noise: Floats, probe: Floats, maps: tuple[Map, ...], rounded: Floats) -> float:
    """How far rounding moves a point, in units of its class's spread."""
    lower, middle, upper = np.sort(noise, axis=0)[[len(noise) * i // 4 for i in (1, 2, 3)]]
    moved = np.abs(undo_all(maps, rounded) - probe) / (upper - lower + np.abs(noise - middle))
    return float(np.nan_to_num(np.sort(moved.max(1))[len(noise) * 9 // 10], nan=np.inf))


@dataclass(frozen=True)
class Placement:
    maps: tuple[Map, ...]
    n_features: int
    classes: Any  # whose priors the maps were fitted to
    lam: float
    known_blur: float | None = None

    @cached_property
    def float32_blur(self) -> float:
        """How far rounding to float32 moves a point, in units of its class's spread."""
        if self.known_blur is not None:
            return self.known_blur
        noise, probe = _probe(self.classes, self.lam, ())
        with np.errstate(over="ignore"):
            return _blur(noise, probe, (), probe.astype(np.float32))


@np.errstate(all="ignore")
def place(classes: Any, lam: float, transforms: tuple[Transform, ...], seed: int) -> Placement:
    if not transforms:
        return Placement((), _shape(classes)[1], classes, lam)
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
    if moved is None or _blur(noise, probe, maps, moved) > 1e-6:
        raise ValueError(
            "these transforms are too extreme for float64: rounding would blur the classes and change the "
            "Bayes error; use a smaller scale, sigma, count or strength"
        )
    coarse = _blur(noise, probe, maps, moved.astype(np.float32).astype(float))
    return Placement(maps, stack.n_features, classes, lam, coarse)
