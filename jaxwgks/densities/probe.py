"""Evaluates a density from the host.

Its samples here depend on no seed. `Warp` is fitted to them, and a stored custom density is known by them.
"""

from typing import Any

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax
from jaxwgks.base.random.bits import Rows, as_sobol, rows_from
from jaxwgks.base.random.sobol import DIMENSIONS
from jaxwgks.base.random.streams import named_stream
from jaxwgks.base.traces import constants, traced
from jaxwgks.densities.density import Density, log_density, takes_sobol
from jaxwgks.densities.families import family, runs_in_numpy
from jaxwgks.densities.noise import noise, noise_in_numpy

_MOST_IN_NUMPY = 2**23  # values
_TILE = 2**15  # values that are drawn in one call, so that every n shares one program
SLICE = 36 * 192  # points along a coordinate in one call, likewise: those of one step of the quadrature
_MOST_HINTS = 2**10  # numbers in a density; one with more is a table, which has no hidden bump

_log_density = compiled()(log_density)


@compiled(3)
def _draw(size: int, dim: int, own_key: bool, density: Any, stream: Array, first: Array) -> Array:
    rows = rows_from(stream, first, size)
    return noise(density, as_sobol(rows, 1) if own_key else rows, dim, float, dimension=DIMENSIONS)


def probe_samples(density: Any, n: int, dim: int, *, lasting: bool = False) -> Floats:
    """Returns (n, dim) independent samples. A larger n gives the same rows, and more.

    Only `lasting` ones stay the same in every release. The others give a user's sampler our own type of key, past
    its last dimension, since that compiles in a third of the time that JAX's takes.
    """
    size, stream = runtime.power_of_two(_TILE / dim), named_stream(0, "audit")
    own_key = not (lasting or family(density)) and takes_sobol(density, dim)
    with runtime.pinned():
        tiles = [_draw(size, dim, own_key, density, stream, np.uint32(first)) for first in range(0, n, size)]
        return np.concatenate(tiles)[:n]


def probe_by_class(densities: tuple[Any, ...], labels: Integers, dim: int) -> Floats:
    """Row i is that of the lasting `probe_samples` of class labels[i]. One density may serve all the classes."""
    n = len(labels)
    if n * dim <= _MOST_IN_NUMPY and all(map(runs_in_numpy, densities)):
        fields: Any = named_stream(0, "audit"), np.arange(n)
        return noise_in_numpy(densities, Rows(*fields), labels, dim)
    if len(densities) == 1:
        return probe_samples(densities[0], n, dim, lasting=True)
    x = np.empty((n, dim))
    for label in np.unique(labels):
        x[labels == label] = probe_samples(densities[label], n, dim, lasting=True)[labels == label]
    return x


def log_prob_at(density: Density, points: Floats) -> Floats:
    """Returns the log-density of each row."""
    with runtime.pinned():
        return np.asarray(_log_density(density, points.T))


def log_prob_along(density: Density, x: Floats) -> Floats:
    """Returns the log-density of one coordinate at these points. Call it under `runtime.pinned`."""
    slices = np.concatenate([x, x[:1].repeat(-len(x) % SLICE)]).reshape(-1, 1, SLICE)
    return np.concatenate([_log_density(density, each) for each in slices])[: len(x)]


def held_arrays(density: Density, dim: int) -> list[Floats]:
    """Returns its parameters and the constants in its log_prob, each flat.

    A bump that is too rare to sample and too narrow to meet by scanning most often sits at one of them.
    """
    with runtime.pinned():
        held = *jax.tree.leaves(density), *constants(traced(density.log_prob, np.zeros((1, dim))))
        return [np.ravel(each)[: max(dim, _MOST_HINTS)].real.astype(float) for each in held]


def hints(arrays: list[Floats]) -> Floats:
    """Returns the numbers in `held_arrays` with either sign, and those halfway between, which lie inside any box."""
    values = np.unique(np.concatenate([np.zeros(1), *arrays]))
    values = values[np.abs(values) < 1e150][:_MOST_HINTS]
    values = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    return np.concatenate([values, -values])
