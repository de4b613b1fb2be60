"""Lookup tables: the erfcinv law for white Gaussians, and curves for any density."""
