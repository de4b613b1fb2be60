"""Densities that several test files use. Sharing the functions shares their compiled code."""

import jax
import jax.numpy as jnp
from scipy import stats

import jaxwgks as jw

D = jw.densities


def half_square(x):
    return -(x * x).sum(-1) / 2


NORMAL = jw.Density(jax.random.normal, half_square)
ROUND_NORMAL = jw.Density(jax.random.normal, half_square, spherical=True)
GUMBEL = jw.Density(jax.random.gumbel, lambda x: -(x + jnp.exp(-x)).sum(-1))
EXPONENTIAL = jw.Density(jax.random.exponential, lambda x: jnp.where(x >= 0, -x, -jnp.inf).sum(-1))
BUMPS = D.mixture([D.gaussian(loc=-2, scale=0.5), D.gaussian(loc=2, scale=0.5)])


def bumps_pdf(x):
    return (stats.norm.pdf(x, -2, 0.5) + stats.norm.pdf(x, 2, 0.5)) / 2
