"""Checks a density, centres and priors together."""

from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.densities import gaussian
from jaxwgks.densities.audit import audit
from jaxwgks.densities.density import as_density
from jaxwgks.densities.families import family, gaussian_factors
from jaxwgks.frozen.geometry import layout
from jaxwgks.kernels.classes import Classes

MAX_CLASSES = 10**5  # for anything that draws or scores every class under a density
Centers = ArrayLike | str | None


def _in_float64(leaf: Any) -> Any:
    if isinstance(leaf, jax.core.Tracer):
        raise ValueError("the density's parameters are traced; under jit, vmap or grad use jaxwgks.kernels")
    array = np.asarray(leaf)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"a density's params must be numbers or arrays; got {leaf!r:.60}")
    return array.astype(float) if array.dtype.kind == "f" else array


def classes_for(k: Floats | int, density: Any, centers: Centers, priors: ArrayLike | None) -> list[Classes]:
    """The classes for each distinct k, rising, with NumPy leaves. No density means the white Gaussian."""
    weights = checks.priors(priors, k)
    if centers is not None and np.ndim(k):
        raise ValueError(f"centers need a scalar k; got k of shape {np.shape(k)}")
    density = jax.tree.map(_in_float64, gaussian() if density is None else as_density(density))
    settings = []
    for count in map(int, np.unique(k)):
        if not (centers is None and priors is None and gaussian_factors(density)):
            check_size(count)
        classes = Classes(density, _centers(centers, count, density.dim), weights, count)
        if density.dim not in (None, classes.dim):
            where = f"the simplex of {count} classes has" if centers is None else "the centres have"
            raise ValueError(
                f"the density has {density.dim} dimensions, but {where} {classes.dim}; pass centers of shape "
                f"({count}, {density.dim}), or 'circle' or 'grid'"
            )
        if family(density) is None:
            audit(density, classes.dim)
        settings.append(classes)
    return settings


def check_size(k: int) -> None:
    if k > MAX_CLASSES:
        raise ValueError(f"k must be at most {MAX_CLASSES:,} where every class is drawn or scored; got {k:,}")


def _centers(centers: Centers, k: int, dim: int | None) -> Floats | None:
    if centers is None or isinstance(centers, str):
        return None if centers is None else layout(centers, k, dim)
    points = checks.numbers("centers", centers)
    if points.ndim != 2 or len(points) != k or not points.size:
        raise ValueError(f"centers must have shape ({k}, d), a row for each class; got {points.shape}")
    checks.require("centers", points, np.isfinite(points), "finite")
    return points


def is_symmetric(classes: Classes) -> bool:
    """Whether every class has the same error, under the nearest-centre rule."""
    equal = classes.priors is None or np.ptp(classes.priors) == 0
    return bool(classes.density.spherical and classes.centers is None and equal)


def class_priors(classes: Classes) -> Floats:
    return np.full(classes.k, 1 / classes.k) if classes.priors is None else classes.priors


def error_floor(classes: Classes) -> float:
    """The error as λ grows without end: only classes that share a centre stay confused."""
    if classes.centers is None:
        return 0.0
    priors, place = class_priors(classes), np.unique(classes.centers, axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((priors, place))
    return float(priors[order][:-1][np.diff(place[order]) == 0].sum())
