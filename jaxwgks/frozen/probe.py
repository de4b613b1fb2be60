"""Samples that no seed affects. `Warp` is fitted to them, and a stored custom density is known by them."""

from typing import Any

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array
from jaxwgks.frozen.bits import rows_from
from jaxwgks.frozen.classes import noise
from jaxwgks.frozen.streams import named_stream


@compiled(2)
def _draw(n: int, dim: int, density: Any, stream: Array) -> Array:
    return noise(density, rows_from(stream, 0, n), dim, float)


def probe_samples(density: Any, n: int, dim: int) -> Floats:
    """(n, dim). A larger n gives the same rows, and more."""
    with runtime.pinned():
        return np.asarray(_draw(n, dim, density, named_stream(0, "audit")))
