"""Fits a problem's transforms to its classes, and checks that the result can be undone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.frozen.families import covariance, mean
from jaxwgks.frozen.geometry import simplex_steps, vertices
from jaxwgks.frozen.host_random import HostRandom
from jaxwgks.frozen.maps import Map, undo_all
from jaxwgks.frozen.probe import probe_samples
from jaxwgks.frozen.stack import Stack
from jaxwgks.frozen.transforms import Transform

_PROBE_ROWS = 256


@dataclass(frozen=True)
class Placement:
    maps: tuple[Map, ...]
    n_features: int
    float32_blur: float  # how far rounding to float32 moves a point, in units of its class's spread


def unit_centers(classes: Any, labels: Any) -> Floats:
    return vertices(labels, classes.k, float) if classes.centers is None else classes.centers[labels, 0]


def _mean(classes: Any, lam: float) -> Floats:
    priors = classes.class_priors
    if classes.centers is None:
        center = simplex_steps(classes.k) * (np.cumsum(priors)[:-1] - np.arange(1, classes.k) * priors[1:])
    else:
        center = priors @ classes.centers[:, 0]
    return mean(classes.densities[0], classes.dim) + lam * center


def _covariance(classes: Any, lam: float) -> Floats:
    within, priors = covariance(classes.densities[0], classes.dim), classes.class_priors
    centers = lam * unit_centers(classes, np.arange(classes.k))
    centers -= priors @ centers
    return within + centers.T * priors @ centers


def place(classes: Any, lam: float, transforms: tuple[Transform, ...], seed: int) -> Placement:
    noise = probe_samples(classes.densities[0], _PROBE_ROWS, classes.dim)
    spots = (np.arange(_PROBE_ROWS) + 0.5) / _PROBE_ROWS
    labels = np.searchsorted(np.cumsum(classes.class_priors), spots)
    probe = noise + lam * unit_centers(classes, labels)
    stack = Stack(probe, partial(_mean, classes, lam), partial(_covariance, classes, lam))
    with np.errstate(all="ignore"):  # an overflow shows as blur
        for position, transform in enumerate(transforms):
            try:
                transform.act(stack, HostRandom(seed, f"transform {position}"))
            except ValueError as error:
                raise ValueError(f"{type(transform).__name__}: {error}") from None
        spread = np.ptp(np.quantile(noise, [0.25, 0.75], axis=0), axis=0)

        def blur(dtype: type) -> float:
            try:
                rounded = stack.probe().astype(dtype).astype(float)
            except np.linalg.LinAlgError:
                return np.inf
            moved = np.abs(undo_all(tuple(stack.maps), rounded) - probe) / (
                spread + np.abs(noise - np.median(noise, 0))
            )
            return float(np.nan_to_num(np.quantile(moved.max(1), 0.9), nan=np.inf))

        if blur(np.float64) > 1e-6:
            raise ValueError(
                "these transforms are too extreme for float64: rounding would blur the classes and change the "
                "Bayes error; use a smaller scale, sigma, count or strength"
            )
        return Placement(tuple(stack.maps), stack.n_features, blur(np.float32))
