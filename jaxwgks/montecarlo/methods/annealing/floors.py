"""Looks for errors that lie further out than any particle, such as the floor that rare, wide noise causes.

Each sample is stretched about the noise's middle by one of many factors s, and weighted by
f(x) / mean over s of s^-d·f(x/s). That is unbiased, needs no constant, and bounds every weight by the number of
factors. It is too noisy to replace annealing, but it tells when annealing has missed something. Half of the
samples are stretched in one feature alone, for noise that strikes one coordinate at a time.
"""

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random.bits import rows_from
from jaxwgks.base.random.streams import named_stream
from jaxwgks.models import ClassModel
from jaxwgks.models.model import Points, log_total
from jaxwgks.montecarlo.methods.annealing.moves import Scales
from jaxwgks.montecarlo.statistics.error import Error
from jaxwgks.montecarlo.statistics.statistic import scored

# Neighbours are 16% apart, which is about the spread of a Gaussian's radius in 30 dimensions.
_FACTORS = np.geomspace(1, 1e8, 128)
_SAMPLES, _VALUES_A_TILE = 2**16, 2**17  # each factor gets 256 samples of each kind
_MOST_WORK = 4e9  # nanoseconds on one CPU core; costly classes get fewer samples


@compiled(1)
def _stretched(
    size: int, model: ClassModel, middle: Array, stream: Array, first: Array
) -> tuple[Points, Array]:
    """Returns points and their log weights."""
    rows = rows_from(stream, first, size)
    cluster, own, offset = model.sample(rows, float)
    factor = jnp.asarray(_FACTORS)[rows.index // 2 % _FACTORS.size]
    feature = rows.index // (2 * _FACTORS.size) % model.dim
    moved = (rows.index % 2 == 0)[None] | (lax.iota(jnp.uint32, model.dim)[:, None] == feature[None])

    def scaled(offset: Array, factor: Array) -> Array:
        return jnp.where(moved, middle[:, None] + (offset - middle[:, None]) * factor, offset)

    points = Points(cluster, own, scaled(offset, factor[None]))

    def log_proposal(factor: Array) -> Array:
        shrunk = points._replace(offset=scaled(points.offset, 1 / factor))
        scores = model.with_log_priors(model.log_likelihoods(jnp.zeros(()), shrunk, False))
        return model.log_noise(shrunk, scores) - moved.sum(0) * jnp.log(factor)

    each = lax.map(log_proposal, _FACTORS)
    return points, each[0] - log_total(each, 0) + np.log(_FACTORS.size)


@compiled()
def _risks(model: ClassModel, points: Points, lam: Array) -> Array:
    return Error().values(scored(model, lam, points, None))


def radii(offset: Floats, scales: Scales) -> Floats:
    """Returns the (2, n) distances from the middle, in units of each feature's spread: in all, and in the furthest."""
    spread = scales.spread * np.median(np.abs(scales.jumps), axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        x = np.abs(offset - scales.middle[:, None]) / spread
        return np.stack([np.hypot.reduce(x, axis=0), x.max(0)])


def errors_beyond(model: ClassModel, scales: Scales, lam: Floats, reached: Floats, chances: Floats) -> Floats:
    """Estimates each λ's error from noise beyond its two `reached` radii. A class's errors count by its chance."""
    each = model.dim * 3.0 if model.shared else model.score_cost
    size = runtime.power_of_two(np.clip(_VALUES_A_TILE / model.values_scored, 256, _SAMPLES))
    n = max(size, min(_SAMPLES, runtime.power_of_two(_MOST_WORK / (each * _FACTORS.size))))

    def tile(first: int) -> Floats:
        points, log_weights = _stretched(
            size, model, scales.middle, named_stream(0, "floor"), np.uint32(first)
        )
        cluster, offset, log_weights = jax.device_get((points.cluster, points.offset, log_weights))
        weights, far = np.nan_to_num(np.exp(log_weights)) * chances[cluster // model.m], radii(offset, scales)
        found = np.zeros((lam.size, 2))
        for i, beyond in enumerate(np.asarray((far > reached[:, :, None]).any(1))):
            if (weights * beyond).any():
                values = np.nan_to_num(_risks(model, points, np.float64(lam[i]))) * weights * beyond
                found[i] = values.reshape(-1, 2).sum(0)
        return found

    return np.max(sum(runtime.pipeline(tile, range(0, n, size))), axis=1) / (n / 2)
