"""The error as a function of λ or another parameter, its inverse, and tables of both."""
