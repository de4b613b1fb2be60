"""Steps, as in `sweep`, for any density."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxwgks.frozen.bits import Rows
from jaxwgks.kernels import classes as rule
from jaxwgks.kernels import extreme, spherical
from jaxwgks.kernels.classes import Classes, noise
from jaxwgks.kernels.sweep import Thresholds, add_to_bins


class Curve(NamedTuple):
    """The first `size` of `lams`, for one set of classes. The totals have shape (lams, 2, values)."""

    size: Array | int
    lams: Any
    classes: Classes


def _add_values(values: Any, moments: Array, rows: Rows, live: Array, grid: Curve) -> Array:
    labels, offset = grid.classes.draw(rows, moments.dtype)
    own = grid.classes.center(labels, moments.dtype).T

    def add(i: Array, moments: Array) -> Array:
        v = jnp.where(
            live, values(lambda lam: grid.classes.scores(lam, own, offset), grid.lams[i], labels), 0
        )
        return moments.at[i].add(jnp.stack([v.sum(1), (v * v).sum(1)]))

    return lax.fori_loop(0, grid.size, add, moments)


def confusion_step(moments: Array, rows: Rows, live: Array, grid: Curve) -> Array:
    """Value 0 is method A's. Where the totals have room, each class's share of it follows."""

    def values(scores_at: Any, lam: Array, labels: Array) -> Array:
        scores = scores_at(lam)
        shares = [rule.misses_by_class(scores, labels)] if moments.shape[2] > 1 else []
        return jnp.concatenate([rule.misses(scores, labels)[None], *shares])

    return _add_values(values, moments, rows, live, grid)


def posterior_step(moments: Array, rows: Rows, live: Array, grid: Curve) -> Array:
    """As `confusion_step`, for method B."""

    def values(scores_at: Any, lam: Array, _: Array) -> Array:
        scores = scores_at(lam)
        shares = [rule.doubt_by_class(scores)] if moments.shape[2] > 1 else []
        return jnp.concatenate([rule.doubt(scores)[None], *shares])

    return _add_values(values, moments, rows, live, grid)


def slope_step(moments: Array, rows: Rows, live: Array, grid: Curve) -> Array:
    """The pathwise derivative of method B's value in log λ."""

    def values(scores_at: Any, lam: Array, _: Array) -> Array:
        return jax.jvp(lambda lam: rule.doubt(scores_at(lam)), (lam,), (lam,))[1][None]

    return _add_values(values, moments, rows, live, grid)


def spherical_step(bins: Array, rows: Rows, live: Array, grid: tuple[Thresholds, Classes]) -> Array:
    """One group, whose edges are λ. A NaN sample lands in the last bin, which no group uses."""
    thresholds, classes = grid
    margin = spherical.margin(noise(classes.density, rows, classes.dim, thresholds.edges.dtype))
    bins = bins.at[-1].add((jnp.isnan(margin) & live).sum(dtype=bins.dtype))
    return add_to_bins(bins, margin, live, thresholds, jnp.int32(0))


def scale_mixture_step(bins: Array, rows: Rows, live: Array, grid: tuple[Thresholds, Any]) -> Array:
    """For a white Gaussian times a random factor, which `grid[1]` draws. Groups are k, and edges λ."""
    thresholds, factors = grid
    dtype = thresholds.edges.dtype
    own, exponential = extreme.draws(rows, dtype)
    factor = noise(factors, Rows(jnp.stack([rows.key[1], ~rows.key[0]]), rows.index), 1, dtype)[:, 0]

    def group(g: Array, bins: Array) -> Array:
        margin = factor * extreme.margin(own, exponential, thresholds.groups[g])
        return add_to_bins(bins, margin, live, thresholds, g)

    return lax.fori_loop(jnp.int32(0), thresholds.n_groups, group, bins)
