"""Gradient descent on the smoothed error, by optax."""

import math
from functools import cache
from typing import Any

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp
from jaxwgks.search.curve import Curve, Step

_STEPS = 100
_FIRST_TEMPERATURE = 0.3
_BATCH_ERRORS = 50


@compiled(2)
def _step(optimizer: Any, n: int, log_lam: Array, state: Any, setting: Any) -> tuple[Array, Any, Array]:
    """The change in log λ, the optimiser's new state, and the smoothed error before the change."""
    import optax

    from jaxwgks.kernels.smoothed import mean_doubt

    model, stream, temperature, target, power = setting

    def loss(log_lam: Array) -> tuple[Array, Array]:
        key = jax.random.wrap_key_data(stream, impl="threefry2x32")
        error = mean_doubt(n, key, jnp.exp(log_lam), model, temperature)[0]
        return (jnp.log((error + 0.1 / n) / target) / power) ** 2 / 2, error

    value, gradient, error = jax.jvp(loss, (log_lam,), (jnp.ones_like(log_lam),), has_aux=True)
    extras = {"value": value, "grad": gradient, "value_fn": lambda x: loss(x)[0]}
    return *optax.with_extra_args_support(optimizer).update(gradient, state, log_lam, **extras), error


@cache
def _default_optimizer() -> Any:
    import optax

    return optax.adam(optax.cosine_decay_schedule(0.05, _STEPS, alpha=0.05), b1=0.5)


def check_optimizer(optimizer: Any) -> None:
    if not (optimizer is None or (hasattr(optimizer, "init") and hasattr(optimizer, "update"))):
        raise ValueError(
            f"optimizer must be an optax optimiser, such as optax.adam(0.05); got {optimizer!r:.60}"
        )


def descend(curve: Curve, target: float, start: float, power: float, optimizer: Any) -> float:
    """Minimises ½·(log(e/target)/power)² over log λ, with new samples at each step.

    `power` is roughly d log e/d log λ, so the loss has a curvature near 1 for every density and scale. The
    temperature falls to 0 over the first half, and the answer is the mean of the last quarter.
    """
    optimizer = optimizer or _default_optimizer()
    n = curve.samples(runtime.power_of_two(max(2**10, _BATCH_ERRORS / target)))
    path = [math.log(start)]
    with runtime.pinned():
        state = optimizer.init(np.float64(path[0]))
        for step in range(_STEPS):
            temperature = _FIRST_TEMPERATURE * max(0.0, 1 - 2 * step / _STEPS)
            setting = (curve.model, curve.fresh_stream(), temperature, target, float(power))
            change, state, error = _step(optimizer, n, np.float64(path[-1]), state, setting)
            look = Step("descent", curve.model.k, math.exp(path[-1]), float(error), (target / n) ** 0.5, n)
            curve.history.append(look)
            if not math.isfinite(change):
                break
            path.append(path[-1] + min(1, max(-1, float(change))))
    return math.exp(np.mean(path[-_STEPS // 4 :]))
