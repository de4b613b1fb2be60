"""Where the classes sit at an edge length of 1."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYOUTS = ("circle", "grid", "axes")
AXIS_LENGTH = math.sqrt(0.5)  # puts the classes of `axes` 1 apart


def simplex_steps(k: int) -> NDArray[np.float64]:
    j = np.arange(1.0, k)
    return 1 / np.sqrt(2 * j * (j + 1))


def vertices(c: Any, k: int, dtype: Any) -> Any:
    """Returns the regular simplex's vertices c, a NumPy or JAX array, with a last axis of k - 1 coordinates.

    Coordinate j (from 1) is h/√(2j(j + 1)), with h = 1 for c < j, -j for c = j, and 0 for c > j.
    """
    xp = c.__array_namespace__()
    j, steps = (
        xp.expand_dims(v, tuple(range(c.ndim))) for v in (xp.arange(1, k, dtype=dtype), simplex_steps(k))
    )
    c = c.astype(dtype)[..., None]
    return xp.where(c < j, 1, xp.where(c == j, -j, 0)) * steps.astype(dtype)


def layout(name: str, k: int, dim: int | None) -> NDArray[np.float64]:
    """Returns k centres whose nearest neighbours are 1 apart.

    A circle or a grid lies around the origin in `dim` dimensions, 2 by default. The axes take k dimensions.
    """
    dim = dim or 2
    if name not in LAYOUTS:
        raise ValueError(
            f"centers must be an array of shape (k, d) or (k, m, d), 'circle', 'grid' or 'axes'; got {name!r}"
        )
    if name == "axes":
        return np.eye(k) * AXIS_LENGTH
    if name == "circle":
        if dim < 2:
            raise ValueError("a circle of centres needs at least 2 features; use 'grid' for one")
        angle = 2 * np.pi * np.arange(k) / k
        points = np.stack([np.cos(angle), np.sin(angle)], axis=1) / (2 * math.sin(math.pi / k))
        return np.pad(points, ((0, 0), (0, dim - 2)))
    side = max(2, int(k ** (1 / dim)))
    side += side**dim < k
    points, rest = np.zeros((k, dim)), np.arange(k)
    for axis in range(dim):
        rest, points[:, axis] = np.divmod(rest, side)
    return points - points.mean(0)
