"""The interface of every class model, which as it stands serves any densities and centres.

Arrays hold the samples on their last axis, which is the one that a CPU vectorises and a GPU coalesces.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jaxwgks.base import checks, plans
from jaxwgks.base.checks import Floats
from jaxwgks.base.fusion import unfused, unfused_on_a_cpu
from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace, pytree
from jaxwgks.base.loops import map_in_turn
from jaxwgks.base.random.bits import Rows
from jaxwgks.densities.density import Density, bounded, log_density, takes_sobol
from jaxwgks.densities.families import parts_at_once
from jaxwgks.densities.noise import noise as draw_noise
from jaxwgks.densities.noise import noise_by_class, stacked
from jaxwgks.densities.schema import encode_density
from jaxwgks.models.clusters import draw_clusters, draw_labels, unit_centers
from jaxwgks.models.decision import Decision, decision_of

# Nanoseconds on one CPU core. They guide `auto` and set the default caps; a factor of two is close enough.
DRAW_COST, COORDINATE_COST, CLASS_COST = 50.0, 25.0, 6.0
_MOST_AT_ONCE = 32  # clusters that a GPU scores in one kernel, which is enough to hide its launch


class Points(NamedTuple):
    """The points λ·own + offset. The two stay apart, so that a sample's own class sees its noise unrounded."""

    cluster: Any  # (n,); cluster i of class c has the number c·m + i
    own: Any  # (d, n)
    offset: Any  # (d, n)


@pytree
@dataclass(frozen=True)
class ClassModel:
    """Class c is an equal mixture, over its m centres v, of its density at x - λ·v. `models.build` makes one."""

    densities: tuple[Density, ...]  # one that all share, or one for each class
    centers: Any  # (k, m, d), or None for the simplex
    priors: Any  # (k,), or None for equal ones
    k: int = field(metadata={"static": True})
    derived: Any = None  # whatever `prepared` worked out

    MAX_CLASSES: ClassVar[int] = 10**5  # for anything that draws or scores every class

    def fits(self) -> bool:
        """Tells whether this kind of model is right for these fields, which may be traced."""
        return True

    def prepared(self) -> Self:
        """Returns the model with the work done that depends on no sample and no λ."""
        return self if self.shared else replace(self, derived=stacked(self.densities))

    @property
    def dim(self) -> int:
        return self.k - 1 if self.centers is None else self.centers.shape[2]

    @property
    def m(self) -> int:
        return 1 if self.centers is None else self.centers.shape[1]

    @property
    def shared(self) -> bool:
        return len(self.densities) == 1

    @property
    def on_simplex(self) -> bool:
        """Whether copies of one density sit at the simplex's vertices."""
        return self.shared and self.centers is None

    @property
    def symmetric(self) -> bool:
        """Whether the nearest centre wins and all the classes have one error, so that a margin decides it."""
        equal = self.priors is None or np.ptp(self.priors) == 0
        return bool(self.on_simplex and self.densities[0].spherical and equal)

    @property
    def is_standard(self) -> bool:
        """Whether these are the paper's own classes: equally likely white Gaussians on the simplex.

        `decide` and the margins then take each cell's own k, so that one program serves every k.
        """
        return False

    @property
    def takes_sobol(self) -> bool:
        return all(takes_sobol(density, self.dim) for density in self.densities)

    @property
    def class_priors(self) -> Floats:
        return np.full(self.k, 1 / self.k) if self.priors is None else self.priors

    @property
    def chance(self) -> float:
        return float(checks.chance(self.k, self.priors))

    @property
    def floor(self) -> float:
        """The error as λ grows without end, where only one density's clusters at one centre stay confused."""
        if self.centers is None or not self.shared:
            return 0.0
        place = np.unique(self.centers.reshape(-1, self.dim), axis=0, return_inverse=True)[1].ravel()
        pairs, counts = np.unique([place, np.arange(place.size) // self.m], axis=1, return_counts=True)
        mass = self.class_priors[pairs[1]] * counts / self.m
        order = np.lexsort((mass, pairs[0]))
        return float(mass[order][:-1][np.diff(pairs[0, order]) == 0].sum())

    def check_targets(self, targets: Floats) -> None:
        """Refuses errors that no λ can give, because centres coincide."""
        rule = f"in ({self.floor:.6g}, {self.chance:.6g}], the reachable range when classes share a centre"
        checks.require(
            "error", targets, (targets > self.floor * (1 + 1e-9)) | checks.is_at(targets, self.chance), rule
        )
        if not self.shared and self.centers is not None and not np.ptp(self.centers, axis=(0, 1)).any():
            raise ValueError(
                "the centres all coincide, so no edge length changes the error; estimate_error gives it, and "
                "solve_parameter searches any other parameter"
            )

    def check_size(self) -> None:
        if self.k > self.MAX_CLASSES:
            raise ValueError(
                f"k must be at most {self.MAX_CLASSES:,} where every class is drawn or scored like this; "
                f"got {self.k:,}"
            )

    def describe(self) -> dict[str, Any]:
        """Returns the model as plain values. `density` is a list if each class has its own."""
        each = [encode_density(density, self.dim) for density in self.densities]
        centers = self.centers[:, 0] if self.m == 1 and self.centers is not None else self.centers
        return {
            "density": each[0] if self.shared else each,
            "centers": np.asarray(centers).tolist(),
            "priors": np.asarray(self.priors).tolist(),
        }

    @property
    def is_exact(self) -> bool:
        """Whether `exact_error` and `exact_edge_length` work."""
        return False

    def exact_error(self, lam: Any, k: Any) -> Any:
        raise NotImplementedError

    def exact_edge_length(self, error: Any, k: Any) -> Any:
        """Inverts `exact_error`, for errors up to that at λ = 0."""
        raise NotImplementedError

    @property
    def gaussian_factor(self) -> Any:
        """If the noise is a white Gaussian times a factor: that number, or a density whose `sample` draws it."""
        return None

    def halfspaces(self) -> Any:
        """Returns a `models.gaussians.Whitened` for Gaussians with one covariance, and else None."""
        return None

    @property
    def has_halfspaces(self) -> bool:
        """Whether `halfspaces` gives any. Every choice of a method asks, so a model may answer without them."""
        return self.halfspaces() is not None

    @property
    def values_drawn(self) -> int:
        """The most values that one sample holds in one array while it is drawn."""
        return self.dim * max(map(parts_at_once, self.densities))

    @property
    def values_scored(self) -> int:
        """The most values that one point holds in one array while it is scored at one λ.

        Every tile is sized by this. A CPU scores the clusters in turn, and a GPU as many at once as `_at_once`.
        """
        clusters = self.k * self.m
        at_once = self._at_once if plans.current().wide else 1
        return max(clusters, at_once * self.values_drawn)

    @property
    def _at_once(self) -> int:
        return min(self.k * self.m, _MOST_AT_ONCE)

    @property
    def draw_cost(self) -> float:
        return DRAW_COST + COORDINATE_COST * self.dim * len(self.densities)

    @property
    def score_cost(self) -> float:
        """Of all the classes, for one sample and one λ."""
        return self.k * self.m * (CLASS_COST + self.dim)

    def noise(self, rows: Rows, labels: Array, dtype: Any) -> Array:
        """Draws the (n, d) noise of rows with these labels."""
        if self.shared:
            return draw_noise(self.densities[0], rows, self.dim, dtype)
        return noise_by_class(self.derived, rows, labels, self.dim, dtype)

    def points(self, cluster: Array, offset: Array) -> Points:
        return Points(cluster, unit_centers(self.centers, self.k, cluster, offset.dtype).T, offset)

    def labels(self, rows: Rows, dtype: Any) -> Array:
        """Drawn by the priors. Left to fuse, their cipher would run again for every score."""
        return unfused(lambda: draw_labels(rows, self.k, self.priors, dtype), rows.index[0])

    def sample(self, rows: Rows, dtype: Any) -> Points:
        """Returns a point for each row."""
        labels = self.labels(rows, dtype)
        cluster = draw_clusters(rows, labels, self.m, dtype)
        return self.points(cluster, self.noise(rows, labels, dtype).T)

    def log_likelihoods(self, lam: Array, points: Points, guarded: bool) -> Array:
        """Returns (k·m, n) scores. With a shared density they may lack a term that all the clusters share."""
        _, own, offset = points

        def score(density: Density, cluster: Array) -> Array:
            def at(center: Array) -> Array:
                x = offset + lam * (own - center[:, None])
                inside = offset if self.shared else self._typical(density, offset) if guarded else None
                return bounded(log_density, density, x, inside if guarded else None)

            center = unit_centers(self.centers, self.k, cluster, offset.dtype)
            if guarded:
                return jax.checkpoint(at)(center)
            return unfused_on_a_cpu(at, cluster, center)

        def each(f: Any, items: Any) -> Array:
            return map_in_turn(f, items, self._at_once)

        clusters = jnp.arange(self.m, dtype=jnp.int32)
        if self.shared:
            return each(lambda i: score(self.densities[0], i), jnp.arange(self.k * self.m, dtype=jnp.int32))
        scores = jnp.zeros((self.k, self.m, offset.shape[1]), offset.dtype)
        for stack in self.derived:
            found = each(lambda c: lax.map(lambda i: score(c[1], c[0] * self.m + i), clusters), stack)
            scores = scores.at[stack[0]].set(found, unique_indices=True)
        return scores.reshape(self.k * self.m, -1)

    def _typical(self, density: Density, like: Array) -> Array:
        point = density.sample(jax.random.key(0, impl="threefry2x32"), (1, self.dim))
        return jnp.broadcast_to(point.T.astype(like.dtype), like.shape)

    def log_clusters(self, lam: Any, points: Points, guarded: bool = False) -> Array:
        """Returns (k·m, n) log posteriors of the clusters, up to a constant.

        A point outside every support gets the priors.

        `guarded` keeps reverse-mode gradients finite where a density is zero.
        """
        scores = self.log_likelihoods(lam, points, guarded)
        xp = namespace(scores)
        # XLA's maximum over a long array may drop a NaN, so it cannot tell whether all the scores are -inf.
        return self.with_log_priors(xp.where(xp.isneginf(scores).all(0, keepdims=True), 0, scores))

    def with_log_priors(self, scores: Array) -> Array:
        xp = namespace(scores)
        return scores if self.priors is None else scores + xp.repeat(xp.log(self.priors), self.m)[:, None]

    def log_joint(self, lam: Any, points: Points, guarded: bool = False) -> Array:
        """Returns (k, n) log posteriors of the classes, up to a constant."""
        scores = self.log_clusters(lam, points, guarded)
        return scores if self.m == 1 else log_total(scores.reshape(self.k, self.m, -1), 1)

    def log_noise(self, points: Points, log_clusters: Array) -> Array:
        """Returns the log-density of each offset under its own class, plus that class's log prior.

        `log_clusters` are `log_likelihoods` with the log priors.
        """
        if not self.shared:
            return jnp.take_along_axis(log_clusters, points.cluster[None], 0)[0]
        value = log_density(self.densities[0], points.offset)
        return value if self.priors is None else value + jnp.log(self.priors)[points.cluster // self.m]

    def decision_inputs(self, rows: Rows, dtype: Any) -> Any:
        """Draws what `decide` needs of the rows, which serves every λ."""
        return self.sample(rows, dtype)

    def decide(self, points: Any, lam: Array, k: Array) -> Decision:
        """Applies the Bayes rule to the samples, for the cells (c,)."""
        scores = self.log_joint(lam[0], points)[None] if len(lam) == 1 else self._log_joints(lam, points)
        return decision_of(scores, points.cluster[None] // self.m)

    def _log_joints(self, lam: Array, points: Points) -> Array:
        return jax.vmap(lambda lam: self.log_joint(lam, points))(lam)


def log_total(values: Any, axis: int) -> Any:
    """Returns log Σ exp, with a finite gradient where every term is -inf."""
    xp = namespace(values)
    top = values.max(axis, keepdims=True)
    empty = xp.isneginf(top)
    total = xp.exp(values - xp.where(empty, 0, top)).sum(axis, keepdims=True)
    return (top + xp.log(xp.where(empty, 1, total))).squeeze(axis)
