"""What is known of a built-in density beyond its two functions."""

from jaxwgks.densities import draws
from jaxwgks.densities.density import Density

_NAMES = {
    (draws.sample_gaussian, draws.log_gaussian): "gaussian",
    (draws.sample_student_t, draws.log_student_t): "student_t",
    (draws.sample_laplace, draws.log_laplace): "laplace",
    (draws.sample_uniform, draws.log_uniform): "uniform",
    (draws.sample_mixture, draws.log_mixture): "mixture",
}


def family(density: Density) -> str | None:
    """The name of its constructor, or None if any part of it is the user's."""
    name = _NAMES.get(density.functions)
    return None if name == "mixture" and not all(map(family, density.params["components"])) else name


def gaussian_factors(density: Density) -> Density | None:
    """For a white Gaussian times a random factor, something whose `sample` draws that factor."""
    name, params = family(density) if density.spherical else None, density.params
    if name == "student_t":
        return Density(draws.sample_t_factor, abs, params={"df": params["df"], "scale": params["scale"]})
    if name == "gaussian":
        return Density(draws.sample_constant, abs, params={"scale": params["scale"]})
    return None
