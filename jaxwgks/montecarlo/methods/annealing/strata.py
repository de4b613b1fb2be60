"""Splits a mixture's noise by the component that it comes from, so that a rare component has particles of its own.

The error is the weighted sum of the errors that each component's noise causes, all scored under the whole mixture.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array, pytree
from jaxwgks.base.random.bits import Rows
from jaxwgks.densities.density import Density, altered
from jaxwgks.densities.families import is_mixture
from jaxwgks.models import ClassModel
from jaxwgks.models.model import Points

_RARE = 0.1  # of an equal share. Of a replica's particles, a commoner component of a few gets dozens
_MOST_RARE = 15  # strata, each of which costs a pass; more rare components share them


@pytree
@dataclass(frozen=True)
class Stratum(ClassModel):
    """Its `densities` draw the noise. `derived` holds their model, and then the whole one that scores the classes."""

    @property
    def values_scored(self) -> int:
        return int(self.derived[1].values_scored)

    @property
    def score_cost(self) -> float:
        return float(self.derived[1].score_cost)

    def noise(self, rows: Rows, labels: Array, dtype: Any) -> Array:
        return self.derived[0].noise(rows, labels, dtype)

    def log_likelihoods(self, lam: Array, points: Points, guarded: bool) -> Array:
        return self.derived[1].log_likelihoods(lam, points, guarded)

    def log_noise(self, points: Points, log_clusters: Array) -> Array:
        source = self.derived[0]
        return source.log_noise(points, source.with_log_priors(source.log_likelihoods(0.0, points, False)))


def _weights(density: Density) -> Floats:
    """Returns the weights of the innermost components."""
    if not is_mixture(density):
        return np.ones(1)
    parts = zip(density.params["weights"], density.params["components"], strict=True)
    return np.concatenate([weight * _weights(part) for weight, part in parts])


def _reweighted(density: Density, weights: Floats) -> Density:
    """Gives the innermost components these weights. A mixture whose weights would all be 0 stays as it is."""
    if not (is_mixture(density) and weights.any()):
        return density
    parts = density.params["components"]
    each = np.split(weights, np.cumsum([_weights(part).size for part in parts])[:-1])
    totals = np.array([part.sum() for part in each])
    params = {"components": tuple(map(_reweighted, parts, each)), "weights": totals / totals.sum()}
    return altered(density, params=params)


def _numbers(weights: Floats) -> Any:
    """Returns each component's stratum, which is 0 for the common ones."""
    rank = np.argsort(np.argsort(weights, kind="stable"))
    return np.where(weights < _RARE / weights.size, 1 + rank % _MOST_RARE, 0)


def strata(model: ClassModel) -> list[tuple[ClassModel, Floats]]:
    """Returns a model for each stratum, with the (k,) chances that each class's noise comes from it."""
    weights = [_weights(density) for density in model.densities]
    numbers = [_numbers(each) for each in weights]
    if not (last := max(each.max() for each in numbers)):
        return [(model, np.ones(model.k))]
    found: list[tuple[ClassModel, Floats]] = []
    for stratum in range(last + 1):
        kept = [each * (number == stratum) for each, number in zip(weights, numbers, strict=True)]
        densities = tuple(map(_reweighted, model.densities, kept))
        with np.errstate(divide="ignore"):
            source = replace(model, densities=densities).prepared()
        chances = np.broadcast_to([each.sum() for each in kept], model.k)
        found.append((Stratum(densities, model.centers, model.priors, model.k, (source, model)), chances))
    return found
