"""What is known of a built-in density beyond its two functions."""

from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.densities import draws

_NAMES = {
    (draws.sample_gaussian, draws.log_gaussian): "gaussian",
    (draws.sample_student_t, draws.log_student_t): "student_t",
    (draws.sample_laplace, draws.log_laplace): "laplace",
    (draws.sample_uniform, draws.log_uniform): "uniform",
    (draws.sample_mixture, draws.log_mixture): "mixture",
}


def family(density: Any) -> str | None:
    """Returns the name of its constructor, or None if any part of it is the user's."""
    name = _NAMES.get(density.functions)
    return None if name == "mixture" and not all(map(family, density.params["components"])) else name


def spherical_family(density: Any) -> str | None:
    """Returns `gaussian` or `student_t`, if the density is a spherical one of those."""
    name = family(density)
    return name if density.spherical and name != "mixture" else None


def runs_in_numpy(density: Any) -> bool:
    """Tells whether it is a Gaussian or a mixture of them, whose `sample` takes `bits.RowKeys`."""
    name = family(density)
    return all(map(runs_in_numpy, density.params["components"])) if name == "mixture" else name == "gaussian"


def is_mixture(density: Any) -> bool:
    """Tells whether `densities.mixture` made it, from any components."""
    return _NAMES.get(density.functions) == "mixture"


def parts_at_once(density: Any) -> int:
    """Returns the number of components that a mixture evaluates side by side, or else 1."""
    return sum(map(parts_at_once, density.params["components"])) if is_mixture(density) else 1


def _check_moment(density: Any, moment: str, order: int) -> str:
    name = family(density)
    if name is None:
        raise ValueError(
            f"the {moment} of a custom density is unknown; match_covariance can fix one sample's"
        )
    if name == "student_t" and density.params["df"] <= order:
        raise ValueError(f"a Student t has no {moment} unless df exceeds {order}")
    return name


def mean(density: Any, dim: int) -> Floats:
    name, params = _check_moment(density, "mean", 1), density.params
    if name == "mixture":
        return params["weights"] @ np.array([mean(part, dim) for part in params["components"]])
    middle = (params["low"] + params["high"]) / 2 if name == "uniform" else params["loc"]
    return np.zeros(dim) + (0 if middle is None else middle)


def covariance(density: Any, dim: int) -> Floats:
    name, params = _check_moment(density, "covariance", 2), density.params
    if name == "mixture":
        parts = zip(params["weights"], params["components"], strict=True)
        offsets = np.array([mean(part, dim) for part in params["components"]]) - mean(density, dim)
        return offsets.T * params["weights"] @ offsets + sum(w * covariance(part, dim) for w, part in parts)
    if name == "uniform":
        return np.eye(dim) * (params["high"] - params["low"]) ** 2 / 12
    scale = params["scale"] * np.ones(dim)
    factor = params["df"] / (params["df"] - 2) if name == "student_t" else 2 if name == "laplace" else 1
    return factor * np.outer(scale, scale) * (np.eye(dim) if params.get("cov") is None else params["cov"])
