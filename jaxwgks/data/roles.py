"""What each feature does: first in the classes' own coordinates, and then traced through the maps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.data.dataset import Model
from jaxwgks.data.posterior import over_rows
from jaxwgks.data.rows import Draw
from jaxwgks.densities.families import covariance, mean, runs_in_numpy
from jaxwgks.models import ClassModel
from jaxwgks.models.clusters import unit_centers
from jaxwgks.transforms.maps import Affine, Map, Select, Waves

Flags = NDArray[np.bool_]

_ROUNDING = 1e-10  # An inverse or a correlation leaves less than this where it should have a zero.
# Rounding moves a log posterior by less than this share of itself, plus the second share of the row's largest.
_NO_CHANGE, _SPILL = 1e-8, 1e-14
_PROBE_VALUES = 2**18  # The rows that are probed hold about this many values.
_LEAST_ROWS, _MOST_ROWS = 256, 2**14  # The edges of a bounded density show only in many rows.
_FEW_ROWS = 16  # These already show most of the coordinates that are read.
_SIGMAS = 5  # A sample correlation within this many standard errors of 0 counts as none.


class _Roles(NamedTuple):
    read: Flags  # The Bayes rule reads the column.
    related: Flags  # The column depends on the label or on a column that is read.
    repeated: Flags  # The column is a copy of another.


def _coordinates_read(x: Floats, labels: Integers, log_posterior: Callable[[Floats], Floats]) -> Flags:
    """Finds the coordinates that change some row's posterior when swapped with another row of the same class."""
    order = np.argsort(labels, kind="stable")
    partner = np.arange(len(x))
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        partner[rows] = np.roll(rows, 1)
    before = log_posterior(x)
    size = np.where(np.isfinite(before), np.abs(before), 0)
    tolerance = _NO_CHANGE * (1 + size) + _SPILL * size.max(1, keepdims=True)

    def matters(coordinates: Any, n: int) -> bool:
        swapped = x[:n].copy()
        swapped[:, coordinates] = x[partner[:n]][:, coordinates]
        with np.errstate(invalid="ignore"):  # Where both are -inf, the difference is NaN and counts as none.
            return bool((np.abs(log_posterior(swapped) - before[:n]) > tolerance[:n]).any())

    read = np.array([matters(j, _FEW_ROWS) for j in range(x.shape[1])])
    if not read.all() and matters(~read, len(x)):
        read[~read] = [matters(j, len(x)) for j in np.flatnonzero(~read)]
    return read


def _links(classes: ClassModel, lam: float, x: Floats, labels: Integers) -> tuple[Flags, Flags]:
    """Finds the (d, d) pairs of coordinates that correlate within a class, and those whose mean differs by class.

    Both are exact for Gaussians. For other densities they come from the probe rows.
    """
    dim = x.shape[1]
    if all(map(runs_in_numpy, classes.densities)):
        covariances = np.array([covariance(density, dim) for density in classes.densities])
        clusters = np.arange(classes.k * classes.m)
        centers = lam * unit_centers(classes.centers, classes.k, clusters, float).reshape(classes.k, -1, dim)
        apart = (centers - centers.mean(1, keepdims=True)).reshape(-1, dim)  # Clusters link coordinates too.
        covariances = np.abs(covariances) + np.abs(apart.T @ apart) / len(apart)
        spreads = np.sqrt(np.einsum("cii->ci", covariances))
        linked = (np.abs(covariances) > _ROUNDING * spreads[:, :, None] * spreads[:, None]).any(0)
        means = np.array([mean(density, dim) for density in classes.densities])
        means = means - means[0] + centers.mean(1)
        return linked, np.ptp(means, axis=0) > _ROUNDING * spreads.max(0)
    ranks = x.argsort(0).argsort(0)  # Heavy tails have no correlation.
    correlated = np.abs(np.corrcoef(np.column_stack([ranks, labels]).T)) > _SIGMAS / np.sqrt(len(x))
    return correlated[:-1, :-1], correlated[-1, :-1]


def _own_roles(classes: ClassModel, lam: float) -> tuple[Flags, Flags]:
    """Finds the coordinates that the Bayes rule reads, and those related to them, before any map."""
    if classes.shared and not (lam and classes.centers is not None):
        # The simplex uses every coordinate, unless it is a point.
        read = np.full(classes.dim, lam > 0)
        return read, read.copy()
    if classes.shared and classes.densities[0].independent:
        read = np.ptp(classes.centers, axis=(0, 1)) > 0
        # A coordinate on which every class has the same clusters may matter, as in XOR, or may not.
        if np.ptp(np.sort(classes.centers, axis=1), axis=0).any(0)[read].all():
            return read, read.copy()
    n = int(np.clip(_PROBE_VALUES // max(classes.dim, classes.k), _LEAST_ROWS, _MOST_ROWS))
    model, x, labels = Model(classes, lam, (), None), np.empty((n, classes.dim)), np.empty(n, np.int64)
    Draw(model, classes.dim, n, 0, False, x.dtype).fill(x, labels)
    read = _coordinates_read(x, labels, lambda x: over_rows(model, x, classes.k, np.asarray))
    if read.all() or not read.any():
        return read, read.copy()
    linked, differs = _links(classes, lam, x, labels)
    return read, read | differs | linked[read].any(0)


def _through_affine(step: Affine, roles: _Roles) -> _Roles:
    roles = _Roles(*(np.pad(flags, (0, step.n_noise)) for flags in roles))
    if step.matrix is None or step.matrix.ndim == 1:
        return roles
    size = np.linalg.norm(step.matrix, axis=0)
    reads = np.abs(step.inverse[:, roles.read]) * size[:, None]
    read = (reads > _ROUNDING * reads.max(0)).any(1)
    return _Roles(read, (np.abs(step.matrix[roles.related]) > _ROUNDING * size).any(0), np.zeros_like(read))


def _through_waves(step: Waves, roles: _Roles) -> _Roles:
    read, related = roles.read.copy(), roles.related.copy()
    for partner, moves in zip(step.partner, step.amplitude != 0, strict=True):
        read[partner[read & moves]] = True  # A move can be undone only with the partner at hand.
        related |= moves & related[partner]
    return _Roles(read, related, np.zeros_like(read))


def _through_select(step: Select, roles: _Roles) -> _Roles:
    is_copy = step.origin[step.index] != np.arange(len(step.index))
    read, related, repeated = (flags[step.index] for flags in roles)
    return _Roles(read & ~is_copy, related, repeated | is_copy)


def feature_roles(classes: ClassModel, lam: float, maps: tuple[Map, ...]) -> list[str]:
    """Returns the role of each column that the maps make of the classes' own coordinates."""
    read, related = _own_roles(classes, lam)
    roles = _Roles(read, related, np.zeros_like(read))
    for step in maps:
        if isinstance(step, Select):
            roles = _through_select(step, roles)
        elif isinstance(step, Waves):
            roles = _through_waves(step, roles)
        else:
            roles = _through_affine(step, roles)
    names = np.select(
        [roles.read, roles.repeated, roles.related], ["informative", "repeated", "redundant"], "noise"
    )
    return list(names.tolist())
