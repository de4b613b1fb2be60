"""Classes that several suites use. They import the package late, so that a suite can choose its version."""

import numpy as np


def _sample_bent(key, shape):
    import jax

    z = jax.random.normal(key, shape)
    return z.at[..., 1].add((z[..., 0] ** 2 - 1) / 2)


def _log_bent(x):
    z = x.at[..., 1].add(-(x[..., 0] ** 2 - 1) / 2)
    return -(z * z).sum(-1) / 2


def bent():
    """A Gaussian whose second feature follows a parabola in its first, from two plain functions."""
    import jaxwgks as jw

    return jw.Density(_sample_bent, _log_bent)


def logistic(**promises):
    import jax

    import jaxwgks as jw

    return jw.Density(jax.random.logistic, lambda x: (-x - 2 * jax.nn.softplus(-x)).sum(-1), **promises)


def random_centers(k, dim):
    """They lie about three standard deviations apart, whatever their number of features."""
    return np.random.default_rng([k, dim]).normal(size=(k, dim)) * 2.2 / min(dim, k) ** 0.5
