"""Gradient descent on the smoothed error, by optax."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwgks.base import runtime
from jaxwgks.estimation.search.curve import Curve, Step
from jaxwgks.kernels.classes import Classes
from jaxwgks.kernels.smoothed import smoothed_error

_STEPS = 100
_FIRST_TEMPERATURE = 0.3
_BATCH_ERRORS = 50


@partial(jax.jit, static_argnums=4)
def _error_and_slope(
    log_lam: Array, stream: Array, classes: Classes, temperature: Array, n: int
) -> tuple[Array, Array]:
    def error(log_lam: Array) -> Array:
        key = jax.random.wrap_key_data(stream, impl="threefry2x32")
        setting = {"centers": classes.centers, "priors": classes.priors, "temperature": temperature}
        return smoothed_error(key, jnp.exp(log_lam), classes.k, classes.density, n, **setting)

    return jax.jvp(error, (log_lam,), (jnp.ones_like(log_lam),))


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
    import optax

    if optimizer is None:
        optimizer = optax.adam(optax.cosine_decay_schedule(0.05, _STEPS, alpha=0.05), b1=0.5)
    update = optax.with_extra_args_support(optimizer).update
    n = curve.samples(runtime.power_of_two(max(2**10, _BATCH_ERRORS / target)))
    path = []
    with runtime.pinned():
        log_lam = jnp.asarray(math.log(start))
        state = optimizer.init(log_lam)
        for step in range(_STEPS):
            temperature = _FIRST_TEMPERATURE * max(0.0, 1 - 2 * step / _STEPS)
            stream = curve.fresh_stream()

            def gap(log_lam: Array, stream: Any = stream, temperature: float = temperature) -> Any:
                error, slope = _error_and_slope(log_lam, stream, curve.classes, temperature, n)
                return jnp.log((error + 0.1 / n) / target) / power, slope / (error + 0.1 / n) / power, error

            miss, slope, error = gap(log_lam)
            curve.history.append(
                Step("descent", curve.classes.k, math.exp(log_lam), float(error), (target / n) ** 0.5, n)
            )
            gradient, extras = miss * slope, {"value": miss**2 / 2, "value_fn": lambda x: gap(x)[0] ** 2 / 2}
            change, state = update(gradient, state, log_lam, grad=gradient, **extras)
            if not jnp.isfinite(change):
                break
            log_lam += jnp.clip(change, -1, 1)
            path.append(float(log_lam))
    return math.exp(np.mean(path[-_STEPS // 4 :])) if path else start
