"""Which class and cluster a row has, and where that cluster's centre is."""

from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, namespace
from jaxwgks.base.operations import searchsorted
from jaxwgks.base.random import sobol
from jaxwgks.base.random.bits import Rows, uniform
from jaxwgks.models.geometry import vertices

# Slots of a row's random words. Slot 1 is the noise's, and `data.dataset` uses the next ones.
_LABEL, _CLUSTER = 0, 2**31


def draw_labels(rows: Rows, k: int, priors: Any, dtype: Any) -> Array:
    u = uniform(rows.words(_LABEL, dimension=0), dtype)
    xp = namespace(u)
    label = u * k if priors is None else searchsorted(xp.cumsum(priors), u)
    return xp.minimum(label.astype(np.int32), k - 1)


def draw_clusters(rows: Rows, labels: Array, m: int, dtype: Any) -> Array:
    """Draws each row's cluster. Cluster i of class c has the number c·m + i."""
    if m == 1:
        return labels
    if rows.point is not None:  # Its noise may use every dimension, so the cluster takes another scrambling.
        rows = rows._replace(point=rows.point._replace(seed=sobol.branched(rows.point.seed, _CLUSTER)))
    u = uniform(rows.words(_CLUSTER, dimension=sobol.DIMENSIONS - 1), dtype)
    return labels * m + namespace(u).minimum((u * m).astype(labels.dtype), m - 1)


def unit_centers(centers: Any, k: int, clusters: Any, dtype: Any) -> Any:
    """Returns these clusters' centres at λ = 1, with the features last. `centers` is None for the simplex."""
    if centers is None:
        return vertices(clusters, k, dtype)
    return namespace(clusters).asarray(centers, dtype).reshape(-1, centers.shape[-1])[clusters]
