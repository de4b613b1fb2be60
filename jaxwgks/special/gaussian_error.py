"""The quadrature in terms of λ, out to the ends of its range. Shapes are as there, and values must be valid."""

import numpy as np

from jaxwgks.base.checks import chance_margins
from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.operations import stop_gradient
from jaxwgks.special import quadrature
from jaxwgks.special.normal import SQRT2


def chance(k: Array, priors: Array | None) -> Array:
    if priors is None:
        return (k - 1) / k
    xp = namespace(priors)
    return xp.where(xp.arange(priors.size) == xp.argmax(priors), 0, priors).sum()


def log_bayes_error(lam: Array, k: Array, priors: Array | None) -> Array:
    xp, largest = namespace(lam), float(np.finfo(lam.dtype).max) ** 0.5 / 8
    a = xp.minimum(lam, largest) / SQRT2
    value = quadrature.log_error(a, k) if priors is None else quadrature.log_error_with_priors(a, priors)
    return xp.where(lam > largest, -np.inf, value)


def edge_length(error: Array, k: Array, priors: Array | None) -> Array:
    xp, eps, limit = namespace(error), float(np.finfo(error.dtype).eps), chance(k, priors)
    at_chance = error >= chance_margins(limit, eps)[0]
    # Moves the value into the solver's range and leaves the gradient alone.
    target = stop_gradient(xp.minimum(error, xp.minimum(limit, 1 - eps))) + (error - stop_gradient(error))
    a = quadrature.offset(target, k) if priors is None else quadrature.offset_with_priors(target, priors)
    return SQRT2 * (a - stop_gradient(xp.where(at_chance, a, 0)))
