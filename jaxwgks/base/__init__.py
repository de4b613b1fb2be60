"""What every layer above the kernels shares: input checks, seeds, JAX settings and progress."""
