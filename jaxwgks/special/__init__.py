"""The formulas of the normal distribution and of the exact Gaussian error, each written once.

They compute in JAX when given a JAX array, and otherwise in NumPy, without importing JAX.
"""
