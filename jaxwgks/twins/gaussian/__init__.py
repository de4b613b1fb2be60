"""A twin with a Gaussian, or a mixture of them, for each class."""
