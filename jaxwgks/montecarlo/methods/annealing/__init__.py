"""The method `annealing`: sequential Monte Carlo from λ = 0, for the rare errors of any classes."""

from jaxwgks.montecarlo.methods.annealing.method import METHOD

__all__ = ["METHOD"]
