"""Gradient descent on the smoothed error, by optax."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import runtime
from jaxwgks.base.compiled import compiled
from jaxwgks.base.lazy import Array, jax, jnp
from jaxwgks.curves.search.sampled import Measured, SampledCurve
from jaxwgks.curves.solvers.newton import secant_slope
from jaxwgks.curves.solvers.solver import Bracket, Root, Solver, Target

_STEPS = 100  # enough for the default optimiser to cross the factor of two between grid points
_FIRST_TEMPERATURE = 0.3  # which overstates the error by about 5%
_BATCH_ERRORS = 50  # that one step's samples should hold, so that the log of their mean is nearly unbiased


class State(NamedTuple):
    root: Root
    path: tuple[float, ...]  # of log x
    power: float  # roughly d log e/d log x
    moments: Any  # the optimiser's own state
    failed: bool = False


@compiled(2)
def _step(optimizer: Any, drawn: Any, log_x: Array, moments: Any, setting: Any) -> tuple[Array, Any, Array]:
    """Returns the change in log x, the optimiser's new state, and the smoothed error before the change."""
    import optax

    from jaxwgks.kernels.means import Inputs
    from jaxwgks.kernels.smoothed import MeanRisk

    model, stream, temperature, target, power = setting

    def loss(log_x: Array) -> tuple[Array, Array]:
        key = jax.random.wrap_key_data(stream, impl="threefry2x32")
        error = MeanRisk(drawn)(Inputs(key, jnp.exp(log_x), model, (temperature, None)))[0]
        return (jnp.log((error + 0.1 / drawn.n) / target) / power) ** 2 / 2, error

    value, gradient, error = jax.jvp(loss, (log_x,), (jnp.ones_like(log_x),), has_aux=True)
    extras = {"value": value, "grad": gradient, "value_fn": lambda x: loss(x)[0]}
    return *optax.with_extra_args_support(optimizer).update(gradient, moments, log_x, **extras), error


@cache
def _default_optimizer() -> Any:
    import optax

    return optax.adam(optax.cosine_decay_schedule(0.05, _STEPS, alpha=0.05), b1=0.5)


def check_optimizer(optimizer: Any) -> None:
    if not (optimizer is None or (hasattr(optimizer, "init") and hasattr(optimizer, "update"))):
        raise ValueError(
            f"optimizer must be an optax optimiser, such as optax.adam(0.05); got {optimizer!r:.60}"
        )


@dataclass(frozen=True)
class Descent(Solver):
    """Minimises ½·(log(e/target)/power)² over log x, with new samples at each step, on a curve against λ.

    That loss has a curvature near 1 for every density and scale. The temperature falls to 0 over the first half
    of the steps, and the root is the mean of the last quarter.
    """

    optimizer: Any = None

    def init(self, curve: SampledCurve, target: Target, bracket: Bracket) -> State:
        power = min(secant_slope(curve, target, bracket.guess) / target.error, -0.1)
        with runtime.pinned():
            moments = (self.optimizer or _default_optimizer()).init(np.float64(math.log(bracket.guess)))
        root = Root(bracket.guess, power * target.error / bracket.guess, target.error)
        return State(root, (math.log(bracket.guess),), float(power), moments)

    def terminate(self, curve: SampledCurve, target: Target, state: State) -> bool:
        return state.failed or len(state.path) > _STEPS

    def step(self, curve: SampledCurve, target: Target, state: State) -> State:
        from jaxwgks.kernels.reduce import sampling

        model, n = (
            curve.example.model,
            curve.samples(runtime.power_of_two(max(2**10, _BATCH_ERRORS / target.error))),
        )
        temperature, at = (
            _FIRST_TEMPERATURE * max(0.0, 1 - 2 * (len(state.path) - 1) / _STEPS),
            state.path[-1],
        )
        stream = curve.passes.fresh_stream(model.k)
        drawn, setting = (
            sampling(n, curve.passes.points, model),
            (model, stream, temperature, target.error, state.power),
        )
        with runtime.pinned():
            change, moments, error = _step(
                self.optimizer or _default_optimizer(), drawn, np.float64(at), state.moments, setting
            )
            change, error = float(change), np.array([float(error)])
        curve.recorded(
            "descent", np.exp([at]), Measured(error, np.sqrt([target.error / n]), error, False, []), n
        )
        if not math.isfinite(change):
            return state._replace(failed=True)
        path = (*state.path, at + min(1, max(-1, change)))
        return State(
            state.root._replace(x=math.exp(np.mean(path[-_STEPS // 4 :]))), path, state.power, moments
        )
