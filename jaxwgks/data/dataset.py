"""The rows of a data set, each a pure function of its index, in NumPy or in JAX."""

from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.lazy import jax, jnp, lax, namespace
from jaxwgks.base.random.bits import Rows, Words, draw_array, normal, rows_at, threefry, uniform
from jaxwgks.base.random.shuffle import Deck, dealt
from jaxwgks.base.spellings import Operation
from jaxwgks.densities.noise import Stacks, noise_by_class, noise_in_numpy
from jaxwgks.densities.noise import noise as draw_noise
from jaxwgks.models.clusters import draw_clusters, draw_labels, unit_centers
from jaxwgks.transforms.maps import Map

# These slots of a row's random words follow those of `models.clusters`. Map i uses the slot _FEATURES + i.
_FLIP, _FLIP_TO, _FEATURES = 2, 3, 4
_SUM_TOLERANCE = 1e-5  # A noise function may hold its probabilities in float32.


class Model(NamedTuple):
    """All that a problem's rows and posteriors depend on, as a pytree.

    Attributes:
        classes: the class model.
        lam: the edge length.
        maps: the fitted transforms.
        label_noise: None, a rate, a (k, k) matrix, or a function from rows to such matrices.
        stacks: if each class has its own density, those densities stacked for JAX.
    """

    classes: Any
    lam: Any
    maps: tuple[Map, ...]
    label_noise: Any
    stacks: Stacks = ()


def clean_labels(model: Model, deck: Deck | None, stream: Any, index: Any) -> tuple[Rows, Any]:
    """Returns the random words of the rows with these indices, and the rows' labels before noise."""
    rows = rows_at(stream, index)
    if deck is not None:
        return rows, dealt(deck, index)
    return rows, draw_labels(rows, model.classes.k, model.classes.priors, float).astype(int)


@Operation
def _standard_normal(words: Words, count: int) -> Any:
    """Returns `count` standard normal values for each row's two words, for noise features."""
    return normal(threefry([word[:, None] for word in words], np.arange(count), 0), float)


@_standard_normal.in_jax
def _(words: Words, count: int) -> Any:
    key, column = lax.optimization_barrier(jnp.stack(words)), lax.iota(jnp.uint32, count)
    return jax.vmap(lambda key: draw_array(normal, key, column, 0), 1)(key)


@Operation
def _noise(model: Model, rows: Rows, clean: Any, dim: int) -> Any:
    """Returns each row's offset from its centre."""
    return noise_in_numpy(model.classes.densities, rows, clean, dim)


@_noise.in_jax
def _(model: Model, rows: Rows, clean: Any, dim: int) -> Any:
    if model.classes.shared:
        return draw_noise(model.classes.densities[0], rows, dim, float)
    return noise_by_class(model.stacks, rows, clean, dim, float)


def points_of(model: Model, rows: Rows, clean: Any) -> tuple[Any, Any, Any]:
    """Returns the rows' clusters, their centres at λ = 1, and their offsets from those, given their clean labels."""
    classes = model.classes
    clusters = draw_clusters(rows, clean, classes.m, float)
    return (
        clusters,
        unit_centers(classes.centers, classes.k, clusters, float),
        _noise(model, rows, clean, classes.dim),
    )


def features(model: Model, rows: Rows, centers: Any, offsets: Any) -> Any:
    """Returns the rows' features after all the transforms."""
    return transformed(model.maps, rows, offsets + model.lam * centers)


def transformed(maps: tuple[Map, ...], rows: Rows, x: Any) -> Any:
    """Returns the rows' points after the maps, some of which add random features."""
    for i, step in enumerate(maps):
        x = step.apply(x, _standard_normal(rows.words(_FEATURES + i), step.n_noise) if step.n_noise else None)
    return x


def is_distribution(chances: Any) -> Any:
    """Tells whether the values along the last axis are probabilities that sum to 1."""
    return (chances >= 0).all(-1) & (abs(chances.sum(-1) - 1) <= _SUM_TOLERANCE)


def noisy_labels(model: Model, rows: Rows, clean: Any, x: Any) -> Any:
    """Returns the labels as delivered, with -1 where a noise function gave no probabilities."""
    noise, k, xp = model.label_noise, model.classes.k, namespace(clean)
    if noise is None:
        return clean
    u = uniform(rows.words(_FLIP), float)
    if not callable(noise) and np.ndim(noise) == 0:
        other = 1 + xp.minimum((uniform(rows.words(_FLIP_TO), float) * (k - 1)).astype(int), k - 2)
        return xp.where(u < noise, (clean + other) % k, clean)
    chances = noise(x)[xp.arange(len(x)), clean].astype(float) if callable(noise) else noise[clean]
    edges = xp.cumsum(chances, axis=1)
    labels = xp.argmax((edges >= u[:, None] * edges[:, -1:]) & (chances > 0), axis=1)
    return xp.where(is_distribution(chances), labels, -1)
