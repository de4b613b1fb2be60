"""Class densities. The built-in ones draw from raw random bits, so their data replay under any JAX."""

from jaxwgks.densities.builtin import gaussian, laplace, mixture, student_t, uniform

__all__ = ["gaussian", "laplace", "mixture", "student_t", "uniform"]
