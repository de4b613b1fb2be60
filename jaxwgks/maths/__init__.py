"""The formulas of the normal distribution and of the exact Gaussian error, each written once."""
