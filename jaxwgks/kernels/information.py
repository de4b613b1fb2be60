"""A differentiable Monte Carlo estimate of the mutual information."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxwgks.kernels.means import Inputs, Mean, checked_model
from jaxwgks.kernels.reduce import sampling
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
    points: str = "sobol",
) -> Array:
    """I(X; Y) in nats, as the mean divergence of the samples' posteriors from the priors.

    It is unbiased, and differentiable as `smoothed_error` is.

    Args:
        key: a JAX key.
        lam: one edge length.
        k, n_samples, points: static; `points` is as in `estimate_error`.
        density, centers, priors: as in `estimate_error`, but taken on trust.

    Returns:
        The information.
    """
    lam, model = checked_model("mutual_information", lam, k, density, centers, priors)
    return _Information(sampling(n_samples, points, model))(Inputs(key, lam, model))[0]


@dataclass(frozen=True)
class _Information(Mean):
    has_ties = False

    def values(self, scores: Array, inputs: Inputs) -> Array:
        scores -= scores.max(0, keepdims=True)
        log_priors = jnp.log(jnp.asarray(inputs.model.class_priors, scores.dtype))
        return divergence(scores - log_total(scores, 0)[None], log_priors[:, None])

    def room(self, mean: Array, model: ClassModel) -> Array:
        """Returns the entropy of the label given the features, up to half a nat."""
        priors = jnp.asarray(model.class_priors, mean.dtype)
        return jnp.clip(-(priors * jnp.log(priors)).sum() - mean, 0, 0.5)
