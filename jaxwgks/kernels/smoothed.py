"""A differentiable Monte Carlo error for any classes."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxwgks.base.operations import matmul
from jaxwgks.kernels.domain import nan_unless
from jaxwgks.kernels.means import Inputs, Mean, checked_model
from jaxwgks.kernels.reduce import sampling
from jaxwgks.models import ClassModel
from jaxwgks.models.build import Centers


def smoothed_error(
    key: Array,
    lam: ArrayLike,
    k: int,
    density: Any,
    n_samples: int,
    *,
    temperature: ArrayLike = 0.0,
    centers: Centers = None,
    priors: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    points: str = "sobol",
) -> Array:
    """The mean of 1 - Σ p·softmax(log p / temperature) over samples with posteriors p.

    It is differentiable in `lam`, `centers`, `priors`, `cost`, the density's parameters and any traced values that its
    functions close over. That holds also where the density jumps or its sampler makes discrete choices. At `lam` = 0
    the slope is that from the right, and second derivatives are NaN.

    Args:
        key: a JAX key.
        lam: one edge length.
        k, n_samples, points: static; `points` is as in `estimate_error`.
        density, centers, priors: as in `estimate_error`, but taken on trust.
        temperature: at 0 this is method B, which is unbiased; any other overstates the error.
        cost: a (k, k) matrix, whose entry [c, j] is the cost of predicting j for a row of class c. The result is then
            the least expected cost. A temperature weights each prediction by its expected saving, in place of p.

    Returns:
        The error, or NaN for invalid values.
    """
    lam, model = checked_model("smoothed_error", lam, k, density, centers, priors)
    cost = None if cost is None else jnp.asarray(cost, lam.dtype)
    if cost is not None and cost.shape != (k, k):
        raise ValueError(f"cost must have shape ({k}, {k}); got {cost.shape}")
    is_sharp = isinstance(temperature, int | float) and temperature == 0
    if (
        cost is not None
    ):  # Only what a prediction costs beyond the best needs sampling, in units that keep it under 1.
        least = lax.stop_gradient(cost.min(1, keepdims=True))
        unit = lax.stop_gradient((cost - least).max())
        unit, shares = jnp.where(unit == 0, 1, unit), jnp.asarray(model.class_priors, cost.dtype)
        offset, cost = (shares * least[:, 0]).sum() / shares.sum(), (cost - least) / unit
    options = None if is_sharp else jnp.asarray(temperature, lam.dtype), cost
    mean = MeanRisk(sampling(n_samples, points, model))(Inputs(key, lam, model, options))[0]
    return mean if cost is None else offset + unit * mean


@dataclass(frozen=True)
class MeanRisk(Mean):
    """The mean of each sample's chance of an error. Any options are a temperature and costs, each of them or None."""

    def values(self, scores: Array, inputs: Inputs) -> Array:
        temperature, cost = inputs.options or (None, None)
        if cost is None:
            risk, merits = 1 - 1 / jnp.exp(scores - scores.max(0, keepdims=True)).sum(0), scores
            risks = 1 - jax.nn.softmax(scores, axis=0)
        else:
            risks = matmul(cost.T, jax.nn.softmax(scores, axis=0))
            risk = nan_unless(~jnp.isnan(risks).any(0), risks.min(0))  # XLA's minimum may drop a NaN.
            merits = jnp.log(jnp.maximum(1 - risks, 1e-30))
        if temperature is None:
            return risk
        outside = jnp.isneginf(merits)
        gaps = jnp.where(outside, 0, merits - lax.stop_gradient(merits.max(0, keepdims=True)))
        sharpened = jnp.where(outside, -jnp.inf, gaps / jnp.where(temperature > 0, temperature, 1))
        soft = (risks * jax.nn.softmax(sharpened, axis=0)).sum(0)
        return nan_unless(temperature >= 0, jnp.where(temperature > 0, soft, risk))

    def room(self, mean: Array, model: ClassModel) -> Array:
        return jnp.minimum(mean, 1 - mean)
