"""Bayes errors without sampling, for independent coordinates and for mixtures of spherical Gaussians."""
