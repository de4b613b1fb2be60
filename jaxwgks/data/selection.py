"""The problem that is left when only some columns are seen.

Under affine transforms the chosen columns are x = z·A + noise·B + offset, where z is the classes' own space. A linear
image of a Gaussian is a Gaussian, so the result is again a problem of the same form, in new coordinates u.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.data.classes import ClassSource, define
from jaxwgks.data.columns import find_names
from jaxwgks.data.source import Definition, Labels
from jaxwgks.densities import gaussian, mixture
from jaxwgks.densities.families import covariance, family, mean, runs_in_numpy
from jaxwgks.models.clusters import unit_centers
from jaxwgks.transforms.maps import Affine, Map, Select
from jaxwgks.transforms.steps import Mix

# A unit column that adds less than this to the others is their combination, but for rounding.
_DEPENDENT = 1e-13


def column_numbers(columns: Any, names: list[str]) -> Integers:
    """Returns the place of each column that is given by name, by number from 0, or by a mask of booleans."""
    given: Any = [columns] if isinstance(columns, str) or not np.iterable(columns) else list(columns)
    if given and all(isinstance(column, bool | np.bool_) for column in given):
        if len(given) != len(names):
            raise ValueError(f"a mask of columns must have {len(names)} values; got {len(given)}")
        given = np.flatnonzero(given).tolist()
    place, numbers = {name: j for j, name in enumerate(names)}, []
    for column in given:
        is_whole = np.ndim(column) == 0 and np.asarray(column).dtype.kind in "iu"
        if is_whole and -len(names) <= column < len(names):
            numbers.append(int(column) % len(names))
        elif isinstance(column, str) and (name := find_names([column], names)[0]) is not None:
            numbers.append(place[name])
        else:
            raise ValueError(
                f"the problem has no column {column!r:.40}; give numbers from 0 to {len(names) - 1}, or names "
                f"from {names!r:.80}"
            )
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"select needs at least one column, and each only once; got {given!r:.60}")
    return np.array(numbers)


class _Image(NamedTuple):
    """The chosen columns are z·of_classes + noise·of_noise + offset, for standard normal noise."""

    of_classes: Floats
    of_noise: Floats
    offset: Floats


def _image(maps: tuple[Map, ...], n_features: int, chosen: Integers) -> _Image:
    """Goes through the maps backwards, so that no matrix is wider than the choice."""
    matrix, offset = np.zeros((n_features, len(chosen))), np.zeros(len(chosen))
    matrix[chosen, np.arange(len(chosen))] = 1
    of_noise = [matrix[:0]]
    for step in reversed(maps):
        if isinstance(step, Select):
            matrix, after = np.zeros((len(step.origin), len(chosen))), matrix
            np.add.at(matrix, step.index, after)
        elif isinstance(step, Affine):
            if step.offset is not None:
                offset = offset + step.offset @ matrix
            if step.matrix is not None:
                matrix = step.matrix[:, None] * matrix if step.matrix.ndim == 1 else step.matrix @ matrix
            matrix, noise = np.split(matrix, [len(matrix) - step.n_noise])
            of_noise.append(noise)
        else:
            raise ValueError(
                "select needs affine transforms: after Warp, some columns alone are not Gaussian"
            )
    return _Image(matrix, np.vstack(of_noise), offset)


def _orthonormal(vectors: Floats, order: Integers) -> tuple[Floats, list[int]]:
    """Returns a basis for the unit columns by Gram-Schmidt in the given order, and the columns that each added to
    it.
    """
    basis: Floats = np.empty((len(vectors), min(vectors.shape)), order="F")
    pivots: list[int] = []
    for j in order.tolist():
        known, rest = basis[:, : len(pivots)], vectors[:, j]
        for _ in range(2):  # A second pass removes the rounding of the first.
            rest = rest - known @ (rest @ known)
        if (length := np.linalg.norm(rest)) > _DEPENDENT * len(vectors) ** 0.5:
            basis[:, len(pivots)] = rest / length
            pivots.append(j)
    return basis[:, : len(pivots)], pivots


def _projected(density: Any, matrix: Floats, origin: Floats, added: Floats) -> Any:
    """Returns the density of (z - origin)·matrix plus independent Gaussian noise whose covariance is `added`."""
    if family(density) == "mixture":
        parts = [_projected(part, matrix, origin, added) for part in density.params["components"]]
        return mixture(parts, density.params["weights"])
    cov = matrix.T @ covariance(density, len(matrix)) @ matrix + added
    return gaussian((cov + cov.T) / 2, loc=(mean(density, len(matrix)) - origin) @ matrix)


def selected(source: ClassSource, labels: Labels, chosen: Integers) -> Definition:
    """Defines the problem that has only the chosen columns of this one."""
    classes, dim = source.classes, source.classes.dim
    if not all(map(runs_in_numpy, classes.densities)):
        raise ValueError(
            "select needs densities.gaussian or mixtures of them: for other densities, the density of some "
            "columns alone has no exact form"
        )
    if callable(labels.noise):
        raise ValueError(
            "select cannot keep a label_noise function, which reads every column; use without_noise()"
        )
    size = 8 * (dim * (3 * dim + classes.k * classes.m) + 4 * len(chosen) * (source.n_features + dim))
    checks.fits_memory(f"selecting {len(chosen):,} columns of classes in {dim:,} dimensions", size)
    image = _image(source.placement.maps, source.n_features, chosen)

    # Measuring z and x in their own spreads makes the rank independent of units.
    origin = np.mean([mean(density, dim) for density in classes.densities], axis=0)
    spread = np.sqrt(np.mean([np.diag(covariance(density, dim)) for density in classes.densities], axis=0))
    vectors = np.vstack([spread[:, None] * image.of_classes, image.of_noise])
    scale = np.hypot.reduce(vectors, axis=0)
    # Informative columns come first, so that the Bayes rule goes on reading those and not their combinations.
    order = np.argsort(np.array(source.feature_roles())[chosen] != "informative", kind="stable")
    basis, pivots = _orthonormal(vectors / scale, order)
    to_u, added = basis[:dim] / spread[:, None], basis[dim:].T @ basis[dim:]

    densities = [_projected(density, to_u, origin, added) for density in classes.densities]
    centers = unit_centers(classes.centers, classes.k, np.arange(classes.k * classes.m), float) @ to_u
    columns = Mix(basis.T @ vectors / scale, pivots, scale, image.offset + origin @ image.of_classes)
    return define(
        "lam",
        source.lam,
        k=classes.k,
        priors=labels.priors,
        density=densities[0] if classes.shared else densities,
        centers=centers.reshape(classes.k, classes.m, -1),
        label_noise=labels.noise,
        transforms=[columns],
        error_tol=source.error_tol,
        progress=source.progress,
        points=source.points,
    )
