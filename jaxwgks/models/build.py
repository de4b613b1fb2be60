"""Turns a caller's arguments into a class model, once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import unseen
from jaxwgks.base.lazy import is_traced, jax, jnp, namespace
from jaxwgks.densities.audit import is_sum_at
from jaxwgks.densities.builtin import STANDARD_NORMAL
from jaxwgks.densities.closures import opened
from jaxwgks.densities.density import Density, altered, as_density, at_origin, refreshed
from jaxwgks.densities.facts import audited
from jaxwgks.densities.families import family
from jaxwgks.models import KINDS, ClassModel
from jaxwgks.models.distances import keeps_gaps
from jaxwgks.models.geometry import layout

Centers = ArrayLike | str | None

_MOST_AUDITED = 32  # features that get the whole audit. Any more are only tested for being like these.
_MOST_AXES = 5000  # whose centres take 200 MB


def assemble(densities: tuple[Density, ...], centers: Any, priors: Any, k: int) -> ClassModel:
    """Returns a model of the first kind that fits these fields, which are taken on trust and may be traced."""
    return next(model for kind in KINDS if (model := kind(densities, centers, priors, k)).fits()).prepared()


def traceable_model(k: int, density: Any, centers: Centers, priors: Any, dtype: Any) -> ClassModel:
    """Returns a model for the kernels, of which only the shapes are checked.

    No kernel depends on the origin, so the classes move to it before float32 rounds their places.
    """
    densities = unseen(_densities(density, k))
    densities = densities if len(densities) > 1 else (at_origin(densities[0]),)
    centers = _centers(centers, k, densities, jnp.asarray if is_traced(centers) else np.asarray)
    if isinstance(centers, np.ndarray):
        centers = centers - np.clip(0, centers.min((0, 1)), centers.max((0, 1)))
        if not keeps_gaps(centers.reshape(-1, centers.shape[2]), dtype):
            raise ValueError(
                f"{dtype} rounds away the gaps between centres this far out; use float64, or leave out the far classes"
            )
    centers, priors = (None if value is None else jnp.asarray(value, dtype) for value in (centers, priors))
    if priors is not None and priors.shape != (k,):
        raise ValueError(f"priors must have shape ({k},); got {priors.shape}")
    dim = k - 1 if centers is None else centers.shape[2]
    return assemble(tuple(opened(density, dim, dtype) for density in densities), centers, priors, k)


def as_model(k: int, density: Any, centers: Centers, priors: ArrayLike | None) -> ClassModel:
    """Returns a checked and audited model with NumPy leaves. No density means the white Gaussian."""
    weights, densities = checks.priors(priors, k), _checked_densities(density, k)
    points = _centers(centers, k, densities, _finite)
    if k > checks.MAX_PRIORS and not all(map(family, densities)):
        raise ValueError(f"k must be at most {checks.MAX_PRIORS:,} for a custom density; got {k:,}")
    return assemble(_audited(densities, k - 1 if points is None else points.shape[2]), points, weights, k)


def unplaced(
    k: int, density: Any, centers: Centers, priors: ArrayLike | None
) -> tuple[tuple[Density, ...], Any, Any]:
    """Returns the checked densities, centres and priors, without building the centres of a large k.

    The axes and a large grid stay names.
    """
    weights, densities = checks.priors(priors, k), _checked_densities(density, k)
    points = checked_centers(centers, k, densities)
    dim = (
        k - 1
        if points is None
        else {"axes": k, "grid": 2}[points]
        if isinstance(points, str)
        else points.shape[2]
    )
    audited_dim = densities[0].dim or min(dim, _MOST_AUDITED)
    densities = _audited(densities, audited_dim)
    if audited_dim < dim and not densities[0].dim:
        densities = tuple(_confirmed(each, min(dim, checks.MAX_PRIORS)) for each in densities)
    return densities, points, weights


def _confirmed(density: Density, dim: int) -> Density:
    """Returns the density, no longer `independent` if its later features depend on others or differ from them."""
    if family(density) or not density.independent:
        return density
    return altered(density, independent=is_sum_at(refreshed(density, dim), dim))


def checked_centers(centers: Centers, k: int, densities: tuple[Density, ...]) -> Any:
    """Returns (k, m, d) centres, None for the simplex, or the name of the axes or of a grid."""
    if isinstance(centers, str) and (
        centers == "grid" or (centers == "axes" and densities[0].dim in (None, k))
    ):
        return centers
    return _centers(centers, k, densities, _finite)


def _checked_densities(density: Any, k: int) -> tuple[Density, ...]:
    densities = (STANDARD_NORMAL,) if density is None else jax.tree.map(_in_float64, _densities(density, k))
    return densities[:1] if all(_is_equal(other, densities[0]) for other in densities[1:]) else densities


def _audited(densities: tuple[Density, ...], dim: int) -> tuple[Density, ...]:
    return tuple(audited(f, dim, constant=len(densities) > 1) for f in densities)


def check_setting(k: Floats, density: Any, centers: Centers, priors: ArrayLike | None) -> None:
    """Refuses arguments that fix the number of classes, where k is an array."""
    checks.priors(priors, k)
    if np.ndim(k) and (not isinstance(centers, str | None) or isinstance(density, list | tuple)):
        raise ValueError(
            f"an array of centers and a list of densities need a scalar k; got k of shape {np.shape(k)}"
        )


def _densities(density: Any, k: int) -> tuple[Density, ...]:
    if not isinstance(density, list | tuple):
        return (STANDARD_NORMAL if density is None else as_density(density),)
    if len(density) != k:
        raise ValueError(f"a list of densities must have one for each of the {k} classes; got {len(density)}")
    densities = tuple(map(as_density, density))
    if lacking := [c for c, each in enumerate(densities) if not each.normalized]:
        raise ValueError(
            f"the density of class {lacking[0]} must be normalised, or its missing constant would act as a prior; "
            "include the constant in log_prob and pass normalized=True"
        )
    return densities


def _is_equal(first: Density, second: Density) -> bool:
    (leaves, others), structures = zip(*map(jax.tree.flatten, (first, second)), strict=True)
    return len(set(structures)) == 1 and all(map(np.array_equal, leaves, others))


def _in_float64(leaf: Any) -> Any:
    if is_traced(leaf):
        raise ValueError("the density's parameters are traced; under jit, vmap or grad use jaxwgks.kernels")
    array = np.asarray(leaf)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"a density's params must be numbers or arrays; got {leaf!r:.60}")
    return array.astype(float) if array.dtype.kind == "f" else array


def _finite(centers: Any) -> Any:
    try:
        is_complex = np.iscomplexobj(centers)
    except (ValueError, TypeError):  # `numbers` names the cause
        is_complex = False
    points = np.asarray(centers, complex) if is_complex else checks.numbers("centers", centers)
    checks.require("centers", np.abs(points), np.isfinite(points), "finite")
    return points


def _centers(centers: Centers, k: int, densities: tuple[Density, ...], as_array: Any) -> Any:
    """Returns the centres with the shape (k, m, d), or None for the simplex."""
    dims = sorted({density.dim for density in densities if density.dim})
    if len(dims) > 1:
        raise ValueError(f"the classes' densities disagree on the number of features: {dims}")
    if isinstance(centers, str):
        checks.grid_size(k)
        if centers == "axes" and k > _MOST_AXES:
            raise ValueError(
                f"sampling on the axes takes k up to {_MOST_AXES:,}, as it holds all k² coordinates; got {k:,}. "
                "bayes_error and edge_length go further"
            )
        centers = layout(centers, k, dims[0] if dims else None)
    points = None if centers is None else as_array(centers)
    if points is not None:
        given, xp = points.shape, namespace(points)
        if xp.iscomplexobj(points):
            points = xp.stack([points.real, points.imag], axis=-1)
        if points.ndim not in (2, 3) or len(points) != k or not points.size:
            raise ValueError(
                f"centers must have shape ({k}, d), a row for each class, or ({k}, m, d) for m clusters a class; "
                f"complex ones have no axis d; got {given}"
            )
        points = points.reshape(k, -1, points.shape[-1])
    dim = k - 1 if points is None else points.shape[2]
    if dims not in ([], [dim]):
        where = f"the simplex of {k} classes has" if points is None else "the centres have"
        raise ValueError(
            f"the density has {dims[0]} dimensions, but {where} {dim}; pass centers of shape "
            f"({k}, {dims[0]}), or 'circle' or 'grid'"
        )
    return points
