"""The edge length of any classes by sampling, under `jit`, `vmap` and `grad`.

On one key's samples the error is a fixed function of λ. Its first crossing is the result, and the implicit function
theorem turns the error's gradient there into that of λ.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxwgks.base import checks
from jaxwgks.densities.inspection import LINES
from jaxwgks.kernels.derivatives import Kernel, Varied, for_each
from jaxwgks.kernels.differences import spread_of
from jaxwgks.kernels.domain import as_floats, nan_unless
from jaxwgks.kernels.means import (
    Inputs,
    Mean,
    checked_model,
    has_valid_priors,
    inspect_inputs,
    nearest_gaps,
    parting,
)
from jaxwgks.kernels.reduce import Sampling, sampling
from jaxwgks.kernels.smoothed import MeanRisk
from jaxwgks.montecarlo.sampling.intervals import standard_error
from jaxwgks.special.roots import POINTS_AN_OCTAVE, first_crossing

_FEWEST_ERRORS = 20  # among the samples at the target, as in `log_error`
_GLANCE = 2**10  # rows that are enough to tell that the error at most λ is far above the target
_SIGMAS = 4.0  # by which it must be above for that
_LOWEST_RUNG = -14  # octaves below the noise's spread, from which a scan may start
_MOST_STEPS = 560  # which scan thirty octaves, and leave room for heavy tails beyond them
_BEYOND = (1.1, 2.0, 8.0)  # multiples of λ, at one of which the error must be clearly under the target


def edge_length(
    key: Array, error: Any, k: Any, density: Any, n_samples: Any, centers: Any, priors: Any, points: str
) -> Array:
    (error,) = as_floats(error)
    lam, model = checked_model("edge_length", jnp.zeros((), error.dtype), k, density, centers, priors)
    return for_each(_Root(sampling(n_samples, points, model)), Inputs(key, lam, model), error)


@dataclass(frozen=True)
class _Root(Kernel):
    """Its inputs are those of the error, and the target."""

    sampling: Sampling

    def value(self, inputs: tuple[Inputs, Array]) -> tuple[Array, None]:
        return _root(MeanRisk(self.sampling, most_rows=max(_GLANCE, self.sampling.n // 64)), *inputs), None

    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, None], dict[int, Array]]:
        found = self.value(varied.inputs)
        there = varied.at_root(found[0])
        return found, there.of_root(MeanRisk(self.sampling).with_gradient_vector(there)[1])


def _scan_range(mean: Mean, inputs: Inputs, noise: Array, fall: Array) -> tuple[Array, Array]:
    """Returns a λ below which the error cannot have made its fall, and one past which the bulks no longer meet.

    A density may be far finer than its spread, so the first is found by how much the samples' own risks change.
    """
    first, model = parting(inputs.model, noise), inputs.model
    ladder = first * np.append(0, 2.0 ** np.arange(_LOWEST_RUNG, 2)).astype(first.dtype)
    risks = lax.map(lambda lam: mean.plain_pass(inputs._replace(lam=lam), 1).values, ladder)
    is_early = jnp.abs(risks[2:] - risks[:1]).mean(1) < fall / 3
    start = ladder[1 + jnp.cumprod(is_early).sum()]
    widths = jnp.minimum(jnp.ptp(noise, axis=1), 256 * spread_of(noise))
    if model.centers is None:
        return start, 2 * widths.max()
    return start, jnp.clip(2 / nearest_gaps(model, widths).min(), first, 2**16 * first)


def _root(mean: Mean, inputs: Inputs, target: Array) -> Array:
    n, (_, _, tiles, size) = mean.sampling.n, mean.tiles(inputs.model)
    model, eps = inputs.model, float(jnp.finfo(target.dtype).eps)

    def measured(lam: Array, may_glance: Any) -> tuple[Array, Array, Array]:
        """Returns the error, its standard error and some noise. One tile decides if it lies well above the target."""

        def look(state: Any) -> Any:
            count = jnp.where(state[0], 1, tiles).astype(jnp.int32)
            found = mean.plain_pass(inputs._replace(lam=lam), count)
            rows = jnp.where(state[0], min(size, n), n).astype(lam.dtype)
            error, square = found.totals[0] / rows
            stderr = standard_error(square - error * error, rows, jnp)
            done = (count == tiles) | (error - _SIGMAS * stderr > target)
            return jnp.array(False), done, error, stderr, found.noise

        blank = jnp.zeros((model.dim, min(size, LINES)), lam.dtype)
        return lax.while_loop(lambda s: ~s[1], look, (jnp.array(may_glance), False, lam, lam, blank))[2:]

    def gap(lam: Array) -> Array:
        return jnp.log(jnp.maximum(measured(lam, True)[0], 0.1 / n) / target)

    def further(lam: Array) -> Array:
        """Past the bulks the steps grow, since a heavy tail may take many decades to reach its target."""
        return lam * jnp.clip(lam / clear, 2 ** (1 / POINTS_AN_OCTAVE), 4)

    top, _, noise = measured(inputs.lam, False)
    if model.shared:
        top = 1 - jnp.asarray(model.class_priors, target.dtype).max()
    at_top, most = checks.chance_margins(top, eps)
    valid = inspect_inputs(inputs, noise).is_valid & has_valid_priors(model)
    valid &= (target * n >= _FEWEST_ERRORS) & (target <= most)
    start, clear = _scan_range(mean, inputs, noise, top - target)
    # A search that is not needed starts at NaN, and so ends at once.
    start, tolerance = nan_unless(valid & (target < at_top), start), max(0.1 / n, 16 * eps)
    options: Any = {"gap_at_zero": jnp.log(top / target), "further": further, "most_steps": _MOST_STEPS}
    lam = first_crossing(gap, start, tolerance, **options, costly=True)
    errors, stderrs, _ = lax.map(lambda by: measured(by * lam, False), jnp.array([1, *_BEYOND], lam.dtype))
    # Beside an error floor, the samples may cross a target that the truth never reaches.
    found = (jnp.abs(errors[0] - target) <= stderrs[0] + 16 * eps) & (errors + 2 * stderrs < target).any()
    return nan_unless(valid & (found | (target >= at_top)), jnp.where(target < at_top, lam, 0))
