"""A differentiable Monte Carlo estimate of the mutual information."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwgks.base.compiled import compiled
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.kernels.reduce import sample_count
from jaxwgks.kernels.smoothed import checked_model, is_valid, sample_moments
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers
from jaxwgks.models.model import log_total
from jaxwgks.montecarlo.statistics.information import divergence


def mutual_information(
    key: Array,
    lam: ArrayLike,
    k: int,
    density: Any,
    n_samples: int,
    *,
    centers: Centers = None,
    priors: ArrayLike | None = None,
) -> Array:
    """I(X; Y) in nats, as the mean divergence of the samples' posteriors from the priors.

    It is unbiased, and differentiable as `smoothed_error` is.

    Args:
        key: a JAX key.
        lam: one edge length.
        k, n_samples: static.
        density, centers, priors: as in `estimate_error`, but taken on trust.

    Returns:
        The information.
    """
    lam, model = checked_model("mutual_information", lam, k, density, centers, priors)
    return _mutual_information(sample_count(n_samples), key, lam, model)


@compiled(1)
def _mutual_information(n: int, key: Array, lam: Array, model: ClassModel) -> Array:
    priors = jnp.asarray(model.class_priors, lam.dtype)

    def value(scores: Array) -> Array:
        scores -= scores.max(0, keepdims=True)
        return divergence(scores - log_total(scores, 0)[None], jnp.log(priors / priors.sum())[:, None])

    return nan_unless(is_valid(lam, model), sample_moments(value, n, key, lam, model)[0])
