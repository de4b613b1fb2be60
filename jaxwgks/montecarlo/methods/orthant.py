"""The transformed-orthant sampler (Frasch et al. 2011, section 3.2 and appendix B.2).

The transform maps a class's decision region onto the positive orthant. For white Gaussians a sample's
coordinates are then u_j = λ + √2·(z_0 - z_j) for independent standard normal z, so it is an error exactly when
the margin √2·(max z_j - z_0) exceeds λ. A normal value falls as its random word rises: the maximum is taken on
the words, and only the winner is converted. Any other spherical density has a margin too, from its own samples.
"""

from typing import Any

import numpy as np

from jaxwgks.base import plans, runtime
from jaxwgks.base.checks import Floats
from jaxwgks.base.fusion import stored
from jaxwgks.base.lazy import Array, jnp, lax
from jaxwgks.base.random.bits import Rows, normal, threefry
from jaxwgks.models import ClassModel
from jaxwgks.models.model import DRAW_COST
from jaxwgks.montecarlo.sampling.counting import GROUP_COST, counting
from jaxwgks.montecarlo.sampling.method import Method, Request, Sampler, padded, rounded_up
from jaxwgks.montecarlo.sampling.scoring import check_classes, is_standard_request
from jaxwgks.special.normal import SQRT2

_OWN, _FRACTION, RIVALS = 0, 1, 2  # slots; each one from RIVALS on holds two rivals
_NO_RIVAL = np.uint32(2**32 - 1)
_STRIDE = 8  # rivals in one step of the CPU plan's loop, which is enough to hide the loop's own cost
LONGEST_BLOCK = 2**10  # slots in one reduction of the GPU plan; longer ones would leave threads idle
_WORD_COST = 1.2  # nanoseconds on one CPU core


def no_rivals(rows: Rows) -> Array:
    return jnp.full_like(rows.index, _NO_RIVAL)


def _lowest_of_slot(rows: Rows, slot: Array, stop: Array) -> Array:
    """Returns the lower word of the slot's two rivals, leaving out any from rival `stop` on."""
    first, second = threefry(rows.key, rows.index, RIVALS + slot)
    masks = [jnp.where(2 * slot + side < stop, np.uint32(0), _NO_RIVAL) for side in (0, 1)]
    return jnp.minimum(first | masks[0], second | masks[1])


def add_rivals(rows: Rows, lowest: Array, start: Any, stop: Any) -> Array:
    """Under the CPU plan, lowers `lowest` by the words of rivals `start` to `stop` - 1, and maybe earlier ones."""
    start, stop = jnp.asarray(start, jnp.uint32), jnp.asarray(stop, jnp.uint32)

    def step(i: Array, lowest: Array) -> Array:
        for j in range(_STRIDE // 2):
            lowest = jnp.minimum(lowest, _lowest_of_slot(rows, i * (_STRIDE // 2) + j, stop))
        return lowest

    return lax.fori_loop(start // _STRIDE, (stop + _STRIDE - 1) // _STRIDE, step, lowest)


def lowest_in_blocks(rows: Rows, slots: Array, stop: Array) -> Array:
    """Under the GPU plan, returns (blocks, n) lowest words, for (blocks, length) slots and each block's last rival.

    XLA fuses the cipher into the reduction, and stores none of it.
    """
    rows = Rows(rows.key, rows.index[None, None, :])
    return stored(_lowest_of_slot(rows, slots[:, :, None], stop[:, None, None]).min(1))


def own_draws(rows: Rows, dtype: Any) -> tuple[Array, Array]:
    """Returns z_0, and a second word that extends the winning rival's to 64 bits.

    Only z_0 comes from a Sobol point. It has most of the margin's variance, and the rivals have most of its cost.
    """
    own, fraction = stored((rows.words(_OWN, dimension=0), rows.words(_FRACTION)[0]))
    return stored(normal(own, dtype)), fraction


def margin(lowest: Array, own: Array, fraction: Array) -> Array:
    """Returns the λ below which each sample is an error."""
    return SQRT2 * (normal((lowest, fraction), own.dtype) - own)


def _blocks(k: Floats) -> tuple[Any, float]:
    """Cuts the rivals into blocks of slots, so that one ends at each of the rising k."""
    if not plans.current().wide:
        return None, 1
    stops, group = np.unique(k.astype(np.int64) - 1, return_inverse=True)
    starts = np.append(0, stops[:-1] // 2)
    length = min(LONGEST_BLOCK, runtime.power_of_two(stops[-1] / (8 * stops.size)))
    each = -((2 * starts - stops) // (2 * length))
    first = np.repeat(starts - (each.cumsum() - each) * length, each) + length * np.arange(each.sum())
    blocks = rounded_up(first.size)
    slots, stop = padded(first[:, None] + np.arange(length), blocks), padded(np.repeat(stops, each), blocks)
    data = slots.astype(np.uint32), stop.astype(np.uint32), (each.cumsum() - 1)[group].astype(np.int32)
    return data, blocks * (length if plans.current().on_cpu else 1) / 2


def _white_margins(rows: Rows, k: Array, blocks: Any) -> Any:
    """The k rise, so one running minimum serves them all."""
    own = own_draws(rows, k.dtype)
    if blocks is not None:
        lowest = lax.cummin(lowest_in_blocks(rows, *blocks[:2]))
        return None, lambda _, line: (None, margin(lowest[blocks[2][line]], *own))

    def statistic(state: tuple[Array, Array], line: Array) -> tuple[Any, Array]:
        lowest = add_rivals(rows, *state, k[line] - 1)
        return (lowest, k[line] - 1), margin(lowest, *own)

    return (no_rivals(rows), jnp.zeros((), k.dtype)), statistic


def _spherical_margins(rows: Rows, k: Array, model: ClassModel) -> Any:
    """The density looks the same in every frame, so take the one where k - 1 vertices lie along the axes, less a
    common shift. The last vertex then lies along the diagonal."""
    noise = stored(model.noise(rows, rows.index, k.dtype))
    last = noise.sum(1) / (model.k**0.5 - 1)
    # The maximum leaves out the sample's own coordinate. XLA may round it differently in two places, and at λ = 0
    # that last bit would decide whether the sample is an error.
    margins = SQRT2 * (jnp.maximum(noise[:, 1:].max(1, initial=-jnp.inf), last) - noise[:, 0])
    return None, lambda _, line: (None, margins)


def _draw_cost(model: ClassModel, k: Floats) -> float:
    return DRAW_COST + _WORD_COST * float(k.max()) if model.is_standard else model.draw_cost


def _sampler(request: Request) -> Sampler:
    model, lam, k = request.model, request.lam, request.k
    check_classes("orthant", model, k)
    cost = float(runtime.power_of_two(_draw_cost(model, k)))
    if model.is_standard:
        with np.errstate(over="ignore"):
            lam = np.minimum(lam / model.gaussian_factor, 1e300)
        return counting(_white_margins, k, lam, draw_cost=cost, data=_blocks)
    data = model, model.dim if plans.current().wide else model.dim // 4 + 1
    return counting(_spherical_margins, k, lam, draw_cost=cost, data=lambda _: data, may_be_nan=True)


METHOD = Method(
    "orthant",
    "a spherical density, equal priors and the simplex",
    lambda model: model.symmetric,
    lambda request: _draw_cost(request.model, request.k) + GROUP_COST * np.unique(request.k).size,
    _sampler,
    every_k=is_standard_request,
)
