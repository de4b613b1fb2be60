"""Samples that no seed affects. `Warp` is fitted to them, and a stored custom density is known by them."""

from typing import Any

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array
from jaxwgks.base.random.bits import Rows, rows_from
from jaxwgks.base.random.streams import named_stream
from jaxwgks.densities.families import runs_in_numpy
from jaxwgks.densities.noise import noise, noise_in_numpy

_MOST_IN_NUMPY = 2**23  # values


@compiled(2)
def _draw(n: int, dim: int, density: Any, stream: Array) -> Array:
    return noise(density, rows_from(stream, 0, n), dim, float)


def probe_samples(density: Any, n: int, dim: int) -> Floats:
    """Returns (n, dim) samples. A larger n gives the same rows, and more."""
    with runtime.pinned():
        return np.asarray(_draw(n, dim, density, named_stream(0, "audit")))


def probe_by_class(densities: tuple[Any, ...], labels: Integers, dim: int) -> Floats:
    """Row i is that of `probe_samples` for the density of class labels[i]; one density serves all the classes."""
    n = len(labels)
    if n * dim <= _MOST_IN_NUMPY and all(map(runs_in_numpy, densities)):
        fields: Any = named_stream(0, "audit"), np.arange(n)
        return noise_in_numpy(densities, Rows(*fields), labels, dim)
    if len(densities) == 1:
        return probe_samples(densities[0], n, dim)
    x = np.empty((n, dim))
    for label in np.unique(labels):
        x[labels == label] = probe_samples(densities[label], n, dim)[labels == label]
    return x
