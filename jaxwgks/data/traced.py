"""Rows, labels and their true posteriors inside a caller's `jit`, `vmap` or `scan`, in JAX's default float type."""

from typing import Any

from jaxwgks.base import checks
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, is_traced, jax, jnp
from jaxwgks.base.random.bits import block_key, rows_from, stream_of
from jaxwgks.base.random.streams import named_stream
from jaxwgks.data import dataset
from jaxwgks.data.dataset import Model
from jaxwgks.data.posterior import callers_floats, in_own_units, log_posterior_at
from jaxwgks.densities.noise import stacked
from jaxwgks.models.clusters import draw_labels
from jaxwgks.models.model import Points


def traced_rows(model: Model, key: Any, n: int, lam: Any, stream: str) -> tuple[Array, Array, Array]:
    """Returns n independent rows, the numbers of their labels, and their log posteriors.

    As in `sample`, another n or another problem's `stream` gives unrelated rows under the same key.
    """
    if not (isinstance(key, jax.Array) and key.dtype.name.startswith(("key", "uint32"))):
        raise ValueError(f"key must be a JAX key, such as jax.random.key(0); got {key!r:.60}")
    if lam is None:
        lam = model.lam
    elif not is_traced(lam):
        lam = checks.non_negative("lam", lam)
    elif jnp.ndim(lam):
        raise ValueError(f"lam must be one number; got shape {jnp.shape(lam)}, so use jax.vmap")
    scaled = in_own_units(model)
    scaled = scaled._replace(lam=lam / (model.lam if scaled is not model else 1))
    if not model.classes.shared:
        scaled = scaled._replace(stacks=stacked(model.classes.densities))
    with callers_floats():
        return _rows(n, scaled, key, named_stream(0, f"draw{stream} {n}"))


@compiled(1)
def _rows(n: int, model: Model, key: Array, stream: Array) -> tuple[Array, Array, Array]:
    model = model._replace(lam=jnp.where(model.lam >= 0, jnp.asarray(model.lam, float), jnp.nan))
    rows = rows_from(block_key(stream_of(key) ^ stream, 0), 0, n)
    clean = draw_labels(rows, model.classes.k, model.classes.priors, float).astype(int)
    clusters, centers, offsets = dataset.points_of(model, rows, clean)
    x = dataset.features(model, rows, centers, offsets)
    # The points before the transforms are at hand, so those need not be undone.
    log_posteriors = log_posterior_at(model, Points(clusters, centers.T, offsets.T), x)
    return x, dataset.noisy_labels(model, rows, clean, x), log_posteriors
