"""The true posteriors of the labels as delivered."""

from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp
from jaxwgks.frozen.dataset import Model
from jaxwgks.frozen.maps import undo_all
from jaxwgks.models.model import Points


@compiled()
def log_posterior(model: Model, x: Array) -> Array:
    """(n, k)."""
    classes, k = model.classes, model.classes.k
    points = Points(None, jnp.zeros((classes.dim, 1)), undo_all(model.maps, x).T)
    clean = jax.nn.log_softmax(classes.log_joint(model.lam, points).T, axis=1)
    if model.label_noise is None:
        return clean
    stray = model.label_noise / (k - 1)
    return jnp.logaddexp(clean + jnp.log1p(-k * stray), jnp.log(stray))
