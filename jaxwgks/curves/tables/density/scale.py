"""The scales on which a curve of λ against the error is nearly straight, and interpolation on them.

The depth of an error is logit(chance) - logit(error), which is 0 at λ = 0. λ grows in step with it under
exponential tails, and log λ under heavy ones, so λ goes by its inverse hyperbolic sine.
"""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats

_LEAST_STEP = 1e-5  # in depth; between two rows that lie closer, the rounding of λ would set the slope
_APART = 3  # points this far apart can be left out together, as a cubic depends on two to each side


def surplus(error: Any, k: Any) -> Any:
    """1/error - 1/chance. Its range is the same for every k, so curves are compared at equal values of it."""
    return np.maximum(1 / error - k / (k - 1), 0) * (error < (k - 1) / k)


def error_of(surplus: Any, k: Any) -> Any:
    return np.where(surplus > 0, 1 / (surplus + k / (k - 1)), (k - 1) / k)


def depth_of(error: Any, k: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.logaddexp(0, np.log(surplus(error, k)) + np.log(k - 1))


def error_at(depth: Any, k: Any) -> Any:
    return (k - 1) * np.exp(-depth) / (1 + (k - 1) * np.exp(-depth))


class Line:
    """λ for one k, by a monotone cubic through points at which the error falls and λ rises."""

    def __init__(self, k: float, error: Floats, lam: Floats, stderr: Floats) -> None:
        from scipy.interpolate import PchipInterpolator

        depth = depth_of(error, k)
        kept = (np.diff(depth, append=np.inf) > _LEAST_STEP) | (np.arange(depth.size) == 0)
        self._k, self._depth, self._spread, lam = k, depth[kept], (stderr / error)[kept], lam[kept]
        self._unit = float(np.interp(2, self._depth, lam))
        self._cubic = PchipInterpolator(self._depth, np.arcsinh(lam / self._unit))

    def lam(self, error: Floats) -> Floats:
        return self._unit * np.sinh(self._cubic(depth_of(error, self._k)))

    def slope(self, error: Floats) -> Floats:
        """Returns -dλ/d log(error)."""
        depth = depth_of(error, self._k)
        return self._unit * np.cosh(self._cubic(depth)) * self._cubic(depth, 1) / (1 - error)

    def spread(self, error: Floats) -> Floats:
        """Returns the relative standard error of the error."""
        return np.interp(depth_of(error, self._k), self._depth, self._spread)


def left_out_misses(k: float, error: Floats, lam: Floats) -> Floats:
    """Returns by what share of its error the line through the other points misses each one, and 0 for the two ends."""
    misses = np.zeros(lam.size)
    for first in range(1, min(_APART + 1, lam.size - 1)):
        left_out = np.arange(first, lam.size - 1, _APART)
        others = np.delete([error, lam, 0 * lam], left_out, axis=1)
        errors = np.geomspace(error[left_out - 1], error[left_out + 1], 65, axis=1)
        reached = list(map(np.interp, lam[left_out], Line(k, *others).lam(errors), errors))
        misses[left_out] = np.abs(reached / error[left_out] - 1)
    return misses
