"""White Gaussians on the simplex, whose error is exact. This is the one place that decides what is white."""

from dataclasses import dataclass
from typing import Any, ClassVar

from jaxwgks.base import checks, plans
from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jnp, lax, namespace, pytree
from jaxwgks.base.loops import loop_over_used
from jaxwgks.base.random.bits import Rows, normal, uniform
from jaxwgks.base.random.sobol import DIMENSIONS
from jaxwgks.densities.families import spherical_family
from jaxwgks.models.decision import Decision, decision_of
from jaxwgks.models.gaussians import Gaussians
from jaxwgks.models.model import CLASS_COST, ClassModel, Points
from jaxwgks.models.running import along_vertices
from jaxwgks.models.white_error import bayes_error, edge_length
from jaxwgks.special.normal import SQRT2

_SEPARATED = 1e3  # an edge length past which no sample is in doubt, and before any score overflows


@pytree
@dataclass(frozen=True)
class WhiteSimplex(ClassModel):
    MAX_CLASSES: ClassVar[int] = checks.MAX_PRIORS

    def fits(self) -> bool:
        return self.on_simplex and spherical_family(self.densities[0]) == "gaussian"

    @property
    def is_standard(self) -> bool:
        return self.priors is None

    @property
    def is_exact(self) -> bool:
        return True

    @property
    def gaussian_factor(self) -> Any:
        return self.densities[0].params["scale"]

    def exact_error(self, lam: Any, k: Any) -> Any:
        return bayes_error(lam / self.gaussian_factor, k, priors=self.priors, progress=False)

    def exact_edge_length(self, error: Any, k: Any) -> Any:
        return self.gaussian_factor * edge_length(error, k, priors=self.priors, progress=False)

    def _as_gaussians(self) -> Gaussians:
        return Gaussians(self.densities, self.centers, self.priors, self.k)

    @property
    def has_halfspaces(self) -> bool:
        return self._as_gaussians().fits()

    def halfspaces(self) -> Any:
        return self._as_gaussians().prepared().halfspaces() if self.has_halfspaces else None

    @property
    def values_scored(self) -> int:
        return self.k

    @property
    def score_cost(self) -> float:
        return CLASS_COST * self.k

    def log_likelihoods(self, lam: Any, points: Points, guarded: bool) -> Array:
        xp = namespace(points.offset)
        scale = xp.asarray(self.gaussian_factor, points.offset.dtype)
        lam = xp.minimum(lam / scale, xp.finfo(scale.dtype).max ** 0.25)
        return lam * along_vertices(points.offset / scale + lam * points.own)

    def decision_inputs(self, rows: Rows, dtype: Any) -> Any:
        return rows if self.is_standard else self.sample(rows, dtype)

    def decide(self, points: Any, lam: Array, k: Array) -> Decision:
        """With equal priors, class c may as well sit at a·e_c in k dimensions, where class j scores a·x_j.

        The coordinates stream past once, shared by all the cells, so memory does not grow with k. Here `self.k`
        is only a bound on the cells' k, which the GPU plan needs.
        """
        if not self.is_standard:
            return super().decide(points, lam, k)
        rows, plan = points, plans.current()
        a, k = jnp.minimum(lam / self.gaussian_factor, _SEPARATED)[:, None] / SQRT2, k[:, None]
        label = jnp.minimum(
            jnp.floor(stored(uniform(rows.words(0, dimension=0), a.dtype))[None, :] * k), k - 1
        )
        size = min(self.k, max(1, plan.tile_values // label.size)) if plan.wide else 1

        def draw(block: Array) -> Array:
            slots = block * size + 1 + lax.iota(jnp.uint32, size)

            def values(dimensions: Any) -> Array:
                return normal(stored(rows.words(slots[:, None], dimensions)), a.dtype)

            if plan.wide or rows.point is None:
                return stored(values(slots[:, None]))
            return lax.cond(block < DIMENSIONS, lambda: values(slots[:, None]), lambda: values(None))

        # On a CPU each step draws the next step's noise and passes it on in the loop's state. If a step drew its own,
        # XLA would draw it again for every cell.
        def add_block(block: Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            block, (z, best, winner, odds) = jnp.uint32(block), state
            index = (block * size + lax.iota(jnp.uint32, size)).astype(a.dtype)[None, :, None]
            x = (draw(block) if plan.wide else z)[None] + jnp.where(label[:, None] == index, a[:, None], 0)
            scores = jnp.where(index < k[:, None], a[:, None] * x, -1e300)
            top, first, total = scores[:, 0], index[:, 0], jnp.ones(())
            if size > 1:
                inner = decision_of(scores, label)
                top, first, total = scores.max(1), first + inner.winner, 1 + inner.odds
            wins, ratio = top > best, jnp.exp(-jnp.abs(top - best))
            odds = jnp.where(wins, (odds + 1) * ratio + (total - 1), odds + ratio * total)
            z = None if plan.wide else draw(block + 1)
            return z, jnp.maximum(top, best), jnp.where(wins, first, winner), odds

        zeros = jnp.zeros_like(label)
        start = (None if plan.wide else draw(jnp.uint32(0)), zeros - jnp.inf, zeros, zeros)
        *_, winner, odds = loop_over_used(k.max().astype(int), -(-self.k // size), add_block, start)
        return Decision(label, winner, odds)
