"""A density with independent coordinates on the simplex, where all k scores cost O(k).

Coordinate j (from 1) of a vertex takes one of three values: one for the classes below j, one for class j, and 0
for those above. So three evaluations a coordinate and two running sums give every class's score.
"""

from dataclasses import dataclass
from typing import ClassVar

from jaxwgks.base import checks
from jaxwgks.base.lazy import Array, jnp, lax, pytree
from jaxwgks.base.operations import running_sum
from jaxwgks.densities.density import bounded, log_terms
from jaxwgks.models.geometry import simplex_steps
from jaxwgks.models.model import CLASS_COST, ClassModel, Points


@pytree
@dataclass(frozen=True)
class IndependentSimplex(ClassModel):
    MAX_CLASSES: ClassVar[int] = checks.MAX_PRIORS

    def fits(self) -> bool:
        return self.on_simplex and self.densities[0].independent

    @property
    def values_scored(self) -> int:
        return self.k

    @property
    def score_cost(self) -> float:
        return 2 * CLASS_COST * self.k

    def log_likelihoods(self, lam: Array, points: Points, guarded: bool) -> Array:
        _, own, offset = points
        step = jnp.asarray(simplex_steps(self.k), offset.dtype)[:, None]
        j = jnp.arange(1, self.k, dtype=offset.dtype)[:, None]
        below, at, above = (
            bounded(log_terms, self.densities[0], offset + lam * (own - place), offset if guarded else None)
            for place in (step, -j * step, 0)
        )
        # Subtracting the largest of the three makes a flat density's terms exactly 0, so rounding breaks no tie.
        top = lax.stop_gradient(jnp.maximum(jnp.maximum(below, at), above))
        top = jnp.where(jnp.isneginf(top), 0, top)
        later = running_sum(below - top, reverse=True)
        return later + jnp.pad(running_sum(above - top)[:-1] + (at - top), ((1, 0), (0, 0)))
