"""The one-class shortcut for a spherical density that falls with distance, on the simplex."""

import math

import jax.numpy as jnp
from jax import Array


def margin(noise: Array) -> Array:
    """For (n, k - 1) noise, the λ below which each sample is nearer to another vertex than to its own.

    The density looks the same in every frame, so take the one where k - 1 vertices lie along the axes, less
    a common shift. The last vertex then lies along the diagonal.
    """
    last = noise.sum(1) / (math.sqrt(noise.shape[1] + 1) - 1)
    # The own column stays out: XLA may compute it twice, and at λ = 0 a last bit would then decide.
    rival = noise[:, 1:].max(1, initial=-jnp.inf)
    return math.sqrt(2) * (jnp.maximum(rival, last) - noise[:, 0])
