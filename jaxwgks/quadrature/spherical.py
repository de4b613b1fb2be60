"""Errors of mixtures of centred spherical Gaussians, of which the t is one.

Between equally likely classes the nearest centre wins at every scale, so the error is the same mixture of the
Gaussian's errors.
"""

import math
from collections.abc import Callable
from typing import Any

from jaxwgks.base.lazy import namespace
from jaxwgks.base.operations import log_gamma, logsumexp, quiet, stop_gradient
from jaxwgks.densities.density import Density
from jaxwgks.densities.families import family

_SEPARATED = 4.5  # the log of an edge length at which no Gaussian error is above 1e-300


def is_scale_mixture(density: Density) -> bool:
    return bool(density.spherical and family(density))


def is_finite_mixture(density: Density) -> bool:
    """Tells whether it has so few scales that it needs no quadrature over them."""
    if family(density) == "mixture":
        return all(map(is_finite_mixture, density.params["components"]))
    return family(density) == "gaussian"


def scales(density: Density) -> list[Any]:
    """Returns the scale of each of its innermost components."""
    if family(density) == "mixture":
        return [scale for part in density.params["components"] for scale in scales(part)]
    return [density.params["scale"]]


@quiet
def log_error(density: Density, lam: Any, size: int, log_gaussian: Callable[[Any], Any]) -> Any:
    """Returns the log of the error at edge lengths of any shape, for centres whose nearest two are 1 apart.

    `log_gaussian` gives the white Gaussian's for edge lengths with one more axis, and `size` nodes serve a t.
    """
    params, xp = density.params, namespace(lam)
    if family(density) == "mixture":
        parts = xp.stack([log_error(part, lam, size, log_gaussian) for part in params["components"]], -1)
        weights = xp.asarray(params["weights"], lam.dtype)
        return logsumexp(parts + xp.broadcast_to(xp.log(weights / weights.sum()), parts.shape))
    lam = (lam / xp.asarray(params["scale"], lam.dtype))[..., None]
    if family(density) == "gaussian":
        return log_gaussian(lam)[..., 0]

    # The t multiplies λ by exp(y), where y has the density exp(df·(y - e^(2y)/2)) up to a constant. The
    # errors come from near `middle`, and from a tail below it that is as long as 1/df.
    df = xp.asarray(params["df"], lam.dtype)
    fixed, width = stop_gradient(lam), stop_gradient(1 / xp.sqrt(df))
    middle = -xp.log(xp.hypot(1, fixed * width / 2))
    above = xp.minimum(xp.minimum(8 * width, 4), _SEPARATED - xp.log(fixed + 1e-30)) - middle
    unit = xp.minimum(width, 0.5)
    ends = -xp.arcsinh((30 * width**2 + 8 * width) / unit), xp.arcsinh(xp.maximum(above, unit) / unit)
    u = ends[0] + (ends[1] - ends[0]) * xp.broadcast_to(
        xp.linspace(0, 1, size, dtype=lam.dtype), (*lam.shape[:-1], size)
    )
    y = middle + unit * xp.sinh(u)
    log_weights = df * (y - xp.expm1(2 * y) / 2) + xp.log(
        unit * xp.cosh(u) * (ends[1] - ends[0]) / (size - 1)
    )
    return logsumexp(log_weights + log_gaussian(lam * xp.exp(y))) + _log_constant(df)


def _log_constant(df: Any) -> Any:
    """Returns log(2·h^h·e^-h/Γ(h)) for h = df/2. For a large h, Stirling's series avoids its cancellation."""
    xp, h = namespace(df), df / 2
    small = xp.minimum(h, 10)

    series = xp.log(h / (2 * math.pi)) / 2 - (1 - 1 / (30 * h * h)) / (12 * h)
    return math.log(2) + xp.where(h < 10, small * xp.log(small) - small - log_gamma(small), series)
