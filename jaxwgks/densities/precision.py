"""The one rule for when floats are too coarse for a density: rounding moves a point by 1% of its spread."""

from typing import Any

import numpy as np

from jaxwgks.base.lazy import namespace

_MOST_ROUNDING = 0.01  # of the spread; more may change the third digit of an error
_PAIRS = 32  # of samples, which tell the spread to within a factor of two


def is_coarse(rounding: Any, spread: Any = 1.0) -> Any:
    return rounding > _MOST_ROUNDING * spread


def rounding_at(x: Any, dtype: Any) -> Any:
    """Returns the most that rounding to this float type moves x."""
    return float(np.finfo(dtype).eps) / 2 * abs(x)


def resolves(samples: Any) -> Any:
    """Tells whether their float type resolves (d, n) samples, which it does not if most lie far from the origin."""
    first = samples[:, : _PAIRS + 1]
    close = is_coarse(rounding_at(first[:, 1:], first.dtype), abs(first[:, 1:] - first[:, :-1]))
    return (close.sum(1) <= _PAIRS // 2).all()


def repeated(samples: Any, most: int) -> tuple[Any, Any]:
    """Sorts the samples, and marks those that occur over `most` times: atoms, or places where floats are too few."""
    rising = namespace(samples).sort(samples.ravel())
    return rising[most:], rising[most:] == rising[:-most]
