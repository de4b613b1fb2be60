"""The built-in densities. A parameter is a number, or one number for each feature, and may be traced."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxwgks.base import checks
from jaxwgks.base.lazy import is_traced, jnp
from jaxwgks.base.results import warn
from jaxwgks.densities import draws
from jaxwgks.densities.density import Density, as_density
from jaxwgks.densities.precision import is_coarse, rounding_at

_LEAST_DF = 0.1  # heavier tails overflow float64


def gaussian(
    cov: ArrayLike | None = None, *, loc: ArrayLike | None = None, scale: ArrayLike = 1.0
) -> Density:
    """The normal density: loc + scale·z.

    Args:
        cov: the covariance of z: a matrix, the variances, or the identity by default.
        loc: the centre; 0 by default.
        scale: multiplies the distance from the centre.

    Returns:
        The density.
    """
    scale = _parameter("scale", scale, least=0)
    if cov is not None and np.ndim(cov) < 2:
        cov, scale = None, scale * _parameter("cov", cov, least=0) ** 0.5
    if cov is not None and not is_traced(cov):
        cov = checks.covariance("cov", cov)
        if checks.rank(cov) < len(cov):
            raise ValueError("cov must be positive definite; for data of lower rank, use transforms.Embed")
    params = {"cov": cov, "loc": _location(loc), "scale": scale}
    spherical = cov is None and params["loc"] is None and np.ndim(scale) == 0
    return _density(draws.sample_gaussian, draws.log_gaussian, params, spherical, independent=cov is None)


def student_t(df: float = 3.0, *, loc: ArrayLike | None = None, scale: ArrayLike = 1.0) -> Density:
    """The multivariate t, whose coordinates share one χ² factor.

    Args:
        df: the degrees of freedom, above 0.1; 1 gives Cauchy tails.
        loc: the centre; 0 by default.
        scale: multiplies the distance from the centre.

    Returns:
        The density.
    """
    if np.ndim(df):
        raise ValueError(f"df must be one number; got shape {np.shape(df)}")
    params = {
        "df": _parameter("df", df, _LEAST_DF),
        "loc": _location(loc),
        "scale": _parameter("scale", scale, 0),
    }
    spherical = params["loc"] is None and np.ndim(scale) == 0
    return _density(draws.sample_student_t, draws.log_student_t, params, spherical, independent=False)


def laplace(scale: ArrayLike = 1.0, *, loc: ArrayLike | None = None) -> Density:
    """Independent coordinates with density exp(-|x - loc|/scale)/(2·scale).

    Args:
        loc: the centre; 0 by default.
        scale: multiplies the distance from the centre.

    Returns:
        The density.
    """
    params = {"loc": _location(loc), "scale": _parameter("scale", scale, least=0)}
    return _density(draws.sample_laplace, draws.log_laplace, params)


def uniform(low: ArrayLike = -1.0, high: ArrayLike = 1.0) -> Density:
    """A box.

    Args:
        low, high: its corners.

    Returns:
        The density.
    """
    params = {"low": _parameter("low", low), "high": _parameter("high", high)}
    density = _density(draws.sample_uniform, draws.log_uniform, params)
    _parameter("high - low", params["high"] - params["low"], least=0)
    return density


def mixture(components: Sequence[Any], weights: ArrayLike | None = None) -> Density:
    """Each sample comes from one of several densities.

    Args:
        components: normalised densities.
        weights: their probabilities, which sum to 1; equal by default.

    Returns:
        The density.
    """
    if not isinstance(components, Sequence) or not components:
        raise ValueError("mixture takes a list of densities, and then their weights")
    parts = tuple(as_density(component) for component in components)
    if not all(part.normalized for part in parts):
        raise ValueError(
            "a mixture's components must be normalised, or its weights mean nothing; include the constant in "
            "log_prob and pass normalized=True"
        )
    if weights is None:
        weights = np.full(len(parts), 1 / len(parts))
    weights = jnp.asarray(weights) if is_traced(weights) else checks.priors(weights, len(parts), "weights")
    dim = _common_dim([part.dim for part in parts])
    params = {"components": parts, "weights": weights}
    spherical = all(part.spherical for part in parts)
    return Density(
        draws.sample_mixture, draws.log_mixture, params=params, dim=dim, spherical=spherical, normalized=True
    )


def _parameter(name: str, value: Any, least: float = -np.inf) -> Any:
    if is_traced(value):
        return jnp.asarray(value)
    value = checks.numbers(name, value)
    if value.ndim > 1 or not value.size:
        raise ValueError(f"{name} must be a number, or one for each feature; got shape {value.shape}")
    rule = "finite" if least == -np.inf else f"finite and above {least:g}"
    checks.require(name, value, (value > least) & (value < np.inf), rule)
    return value


def _location(loc: Any) -> Any:
    if loc is None:
        return None
    loc = _parameter("loc", loc)
    return loc if is_traced(loc) or loc.ndim or loc != 0 else None


def _common_dim(dims: Sequence[int | None]) -> int | None:
    fixed = sorted({dim for dim in dims if dim is not None})
    if len(fixed) > 1:
        raise ValueError(f"the density's parts disagree on the number of features: {fixed}")
    return fixed[0] if fixed else None


def _warn_if_unresolved(params: dict[str, Any]) -> None:
    """Warns of a density so far from the origin, beside its spread, that float64 has few values inside it."""
    if is_traced(params) or (loc := params.get("loc", params.get("low"))) is None:
        return
    spread = params["high"] - loc if "high" in params else params["scale"]
    if params.get("cov") is not None:
        spread = spread * np.sqrt(np.diag(params["cov"]))
    if ((spread > 0) & is_coarse(rounding_at(loc, float), spread)).any():
        warn(
            "this density lies so far from the origin, beside its spread, that float64 cannot resolve it, and "
            "rounding may change any result; subtract its location from every class"
        )


def _density(
    sample: Any, log_prob: Any, params: dict[str, Any], spherical: bool = False, independent: bool = True
) -> Density:
    dim = _common_dim([len(value) for value in params.values() if np.ndim(value)])
    _warn_if_unresolved(params)
    facts: dict[str, Any] = {"spherical": spherical, "normalized": True, "independent": independent}
    return Density(sample, log_prob, params=params, dim=dim, **facts)


# gaussian(), made without importing JAX.
STANDARD_NORMAL = Density.tree_unflatten(
    ((draws.sample_gaussian, draws.log_gaussian), None, True, True, True, None),
    ({"cov": None, "loc": None, "scale": np.ones(())},),
)
