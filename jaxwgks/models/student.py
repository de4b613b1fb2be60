"""The spherical Student t on the simplex: a white Gaussian times a random factor."""

from dataclasses import dataclass
from typing import Any, ClassVar

from jaxwgks.base import checks
from jaxwgks.base.lazy import Array, jnp, pytree
from jaxwgks.densities.density import Density
from jaxwgks.densities.draws import log_t_factor, sample_t_factor
from jaxwgks.densities.families import spherical_family
from jaxwgks.models.model import CLASS_COST, ClassModel, Points
from jaxwgks.models.running import along_vertices

T_FACTOR_COST = 200.0  # of the rejection sampler for the χ² factor


@pytree
@dataclass(frozen=True)
class StudentSimplex(ClassModel):
    MAX_CLASSES: ClassVar[int] = checks.MAX_PRIORS

    def fits(self) -> bool:
        return self.on_simplex and spherical_family(self.densities[0]) == "student_t"

    @property
    def gaussian_factor(self) -> Any:
        params = self.densities[0].params
        return Density(sample_t_factor, log_t_factor, params={"df": params["df"], "scale": params["scale"]})

    @property
    def values_scored(self) -> int:
        return self.k

    @property
    def draw_cost(self) -> float:
        return super().draw_cost + T_FACTOR_COST

    @property
    def score_cost(self) -> float:
        return 3 * CLASS_COST * self.k

    def log_likelihoods(self, lam: Array, points: Points, guarded: bool) -> Array:
        """From the squared distance to the nearest vertex, and how much further each other one is."""
        df, scale = (
            jnp.asarray(self.densities[0].params[name], points.offset.dtype) for name in ("df", "scale")
        )
        z, lam = points.offset / scale, lam / scale
        # Measured from the point's own centre, so that a large λ cancels nothing.
        rivalry = along_vertices(points.own)
        reach = (points.own**2).sum(0, keepdims=True) + (self.k - 1) / (2 * self.k) - 2 * rivalry
        nearer = lam * (2 * (along_vertices(z) - (z * points.own).sum(0, keepdims=True)) - lam * reach)
        most = nearer.max(0, keepdims=True)
        nearest = jnp.maximum((z * z).sum(0, keepdims=True) - most, 0)
        return -(df + self.dim) / 2 * jnp.log1p((most - nearer) / (df + nearest))
