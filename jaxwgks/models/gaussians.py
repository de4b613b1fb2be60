"""Gaussians, or mixtures of them, with any centres and covariances. Their scores are matrix products."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxwgks.base.lazy import Array, is_traced, jnp, namespace, pytree
from jaxwgks.base.operations import matmul, stop_gradient
from jaxwgks.base.random.bits import Rows
from jaxwgks.densities import draws
from jaxwgks.densities.density import Density, altered, log_density
from jaxwgks.densities.families import family
from jaxwgks.densities.noise import noise as draw_noise
from jaxwgks.densities.noise import noise_by_class, stacked
from jaxwgks.models.distances import log_kernel, products_keep_digits
from jaxwgks.models.geometry import vertices
from jaxwgks.models.model import CLASS_COST, ClassModel, Points, log_total
from jaxwgks.models.white_error import bayes_error, edge_length

_MOST_VALUES = 2**24  # in the whitened centres; more would take as much memory as a whole tile
# In standard deviations. Samples this far apart are never confused, and their squares do not overflow.
_FARTHEST = {np.dtype(np.float32): 1e17, np.dtype(np.float64): 1e150}


class Factors(NamedTuple):
    """For D densities (1 or k) of q parts each, and the C centres that each density sits at."""

    densities: Any  # that sample and score with no factorisation: one density, or stacks
    whiten: Any  # (D, q, d, d), or (D, q, d) if all are diagonal
    loc: Any  # (D, q, d)
    log_weight: Any  # (D, q), with the constant
    origin: Any  # (D, d): the median of the centres, which a far one does not move
    centers: Any  # (D, q, C, d): from the origin, and whitened
    products: Any  # () if float64 matrix products can score the centres, and else None; `jit` knows which


class Whitened(NamedTuple):
    """In coordinates where the noise is white, cluster i has the mean base[i] + λ·direction[i]."""

    base: Any  # (k·m, d)
    direction: Any
    whiten: Any  # (d, d), or (d,)
    loc: Any  # (1, d) or (k, d): of the densities, before whitening


def _parts(density: Density) -> list[tuple[Any, Density]]:
    """Returns the weighted Gaussians that make it up, or nothing if it is not made of them."""
    if family(density) == "gaussian":
        return [(1.0, density)]
    if family(density) != "mixture" or any(
        family(part) != "gaussian" for part in density.params["components"]
    ):
        return []
    weights = density.params["weights"] / density.params["weights"].sum()
    return [(weights[i], part) for i, part in enumerate(density.params["components"])]


def _factored(density: Density) -> Density:
    params = density.params
    if "components" in params:
        return altered(density, params={**params, "components": tuple(map(_factored, params["components"]))})
    xp, root, inverse = namespace(params["cov"]), None, None
    if params["cov"] is not None:
        root = xp.linalg.cholesky(params["cov"])
        inverse = xp.linalg.inv(root)
    params = {"root": root, "inverse": inverse, "loc": params["loc"], "scale": params["scale"]}
    return altered(density, functions=(draws.sample_factored, draws.log_factored), params=params)


@pytree
@dataclass(frozen=True)
class Gaussians(ClassModel):
    def fits(self) -> bool:
        q = [len(_parts(density)) for density in self.densities]
        return min(q) > 0 and self.k * self.m * self.dim * max(q) <= _MOST_VALUES

    def prepared(self) -> Self:
        xp, d = jnp if is_traced(self) else np, self.dim
        factored = [_factored(density) for density in self.densities]
        q = max(len(_parts(density)) for density in self.densities)
        dense = any(part.params["cov"] is not None for f in self.densities for _, part in _parts(f))
        rows = []
        for density, done in zip(self.densities, factored, strict=True):
            weights, parts = [w for w, _ in _parts(density)], done.params.get("components", (done,))
            for i in range(q):  # a density with fewer parts repeats its first, with no weight
                params = parts[i % len(parts)].params
                whiten = diagonal = 1 / xp.broadcast_to(params["scale"], (d,))
                if dense:
                    whiten = (xp.eye(d) if params["inverse"] is None else params["inverse"]) * whiten[None, :]
                    diagonal = xp.diag(whiten)
                log_weight = xp.log(weights[i]) if i < len(parts) else -np.inf
                log_weight += xp.log(diagonal).sum() - d / 2 * math.log(2 * math.pi)
                rows.append(
                    (
                        whiten,
                        xp.broadcast_to(0.0 if params["loc"] is None else params["loc"], (d,)),
                        log_weight,
                    )
                )
        whiten, loc, log_weight = (
            xp.stack(column).reshape(-1, q, *np.shape(column[0])) for column in zip(*rows, strict=True)
        )
        centers = vertices(np.arange(self.k), self.k, float) if self.centers is None else self.centers
        centers = xp.asarray(centers, whiten.dtype).reshape(len(factored), 1, -1, d)
        origin = stop_gradient(xp.median(stop_gradient(centers), axis=2, keepdims=True))
        centers = matmul(centers - origin, whiten.mT) if dense else (centers - origin) * whiten[:, :, None]
        densities = factored[0] if self.shared else stacked(factored)
        on_simplex = self.on_simplex and is_traced(centers)  # whose distances are known without looking
        products = on_simplex or all(map(products_keep_digits, centers.reshape(-1, *centers.shape[2:])))
        parts = whiten, loc, log_weight, origin[:, 0, 0], centers
        return replace(self, derived=Factors(densities, *parts, () if products else None))

    def halfspaces(self) -> Whitened | None:
        _, whiten, loc, _, origin, centers, _ = self.derived
        if whiten.shape[1] > 1 or not (
            self.shared or (not is_traced(whiten) and (whiten == whiten[0]).all())
        ):
            return None
        xp, one = namespace(whiten), whiten[0, 0]

        def whitened(x: Any) -> Any:
            x = x - x[:1]
            return xp.repeat(matmul(x, one.T) if one.ndim == 2 else x * one[None], centers.shape[2], axis=0)

        return Whitened(whitened(loc[:, 0]), whitened(origin) + centers.reshape(-1, self.dim), one, loc[:, 0])

    @property
    def is_exact(self) -> bool:
        return self.k == 2 and self.m == 1 and self.halfspaces() is not None

    def _gap(self) -> tuple[Any, Any]:
        """The Mahalanobis distance of two classes is the length of the first plus λ times the second."""
        base, direction = (np.diff(part, axis=0)[0] for part in (self.halfspaces() or ())[:2])
        return base, direction

    def exact_error(self, lam: Any, k: Any) -> Any:
        base, direction = self._gap()
        return bayes_error(
            np.hypot.reduce(base + np.multiply.outer(lam, direction), -1), 2, priors=self.priors
        )

    def exact_edge_length(self, error: Any, k: Any) -> Any:
        base, direction = self._gap()
        # λ is solved for in units of the direction's length, whose square may lie outside float64's range.
        length = np.hypot.reduce(np.abs(direction)) or 1.0
        lack = np.maximum(edge_length(error, 2, priors=self.priors, progress=False) ** 2 - base @ base, 0)
        cross = base @ (direction / length)
        return np.where(lack > 0, (np.sqrt(cross**2 + lack) - cross) / length, 0.0)[()]

    @property
    def values_scored(self) -> int:
        """A point is whitened once for each part of each density, and then set against each centre."""
        densities, parts, centers, dim = self.derived.centers.shape
        return int(densities * parts * (max(centers, dim) if self._by_products(float) else centers * dim))

    def _by_products(self, dtype: Any) -> bool:
        """Float32 has too few digits for products, except on the simplex, whose distances are all equal."""
        if self.derived.products is None:
            return False
        wide = self.derived.centers.dtype == np.float64 and np.dtype(dtype) == np.float64
        return self.on_simplex or wide

    @property
    def score_cost(self) -> float:
        whiten, centers = self.derived.whiten, self.derived.centers
        each = 1 / 8 if self._by_products(float) else 1
        return CLASS_COST * centers[..., 0].size + whiten.size / 8 + centers.size * each

    def noise(self, rows: Rows, labels: Array, dtype: Any) -> Array:
        if self.shared:
            return draw_noise(self.derived.densities, rows, self.dim, dtype)
        return noise_by_class(self.derived.densities, rows, labels, self.dim, dtype)

    def log_noise(self, points: Points, log_clusters: Array) -> Array:
        if not self.shared:
            return super().log_noise(points, log_clusters)
        value = log_density(self.derived.densities, points.offset)
        return value if self.priors is None else value + jnp.log(self.priors)[points.cluster // self.m]

    def log_likelihoods(self, lam: Any, points: Points, guarded: bool) -> Array:
        xp, dtype = namespace(points.offset), points.offset.dtype
        whiten, loc, log_weight, origin, centers = (xp.asarray(part, dtype) for part in self.derived[1:6])
        if points.cluster is not None:
            lam = xp.minimum(lam, stop_gradient(_FARTHEST[dtype] / xp.abs(centers).max()))

        def whitened(x: Any) -> Any:
            return matmul(whiten, x) if whiten.ndim == 4 else whiten[..., None] * x

        own, offset = (
            (points.own[None] - origin[:, :, None])[:, None],
            points.offset[None, None] - loc[..., None],
        )
        if centers.shape[2] == 1:  # each density's one centre is its origin, so one whitening is enough
            steepest = xp.abs(whiten).max(2) if whiten.ndim == 4 else whiten
            far = stop_gradient(_FARTHEST[dtype] / steepest)[..., None]
            y = whitened(xp.clip(lam * own + offset, -far, far))
            scores = (log_weight[..., None] - (y * y).sum(2) / 2)[:, :, None]
        elif self._by_products(dtype):
            y = whitened(lam * own + offset)
            scores = log_kernel(lam, centers, 0, y, True)
            if log_weight.size > 1:
                scores = scores + (log_weight[..., None] - (y * y).sum(2) / 2)[:, :, None]
        else:
            scores = log_kernel(lam, centers, whitened(own), whitened(offset), False)
            scores = scores + log_weight[..., None, None]
        return (log_total(scores, 1) if scores.shape[1] > 1 else scores).reshape(self.k * self.m, -1)
