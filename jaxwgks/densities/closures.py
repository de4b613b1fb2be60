"""Turns the traced values that a density's functions close over into parameters.

A Flax or Equinox model holds its weights so. A kernel that works out its own gradient must be able to vary them.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from jaxwgks.base.lazy import Array, is_traced, jax, jnp
from jaxwgks.base.random import keys
from jaxwgks.base.traces import digest, reads_key_data
from jaxwgks.densities.density import Density, altered, refreshed
from jaxwgks.densities.families import is_mixture


@dataclass(frozen=True)
class _Replay:
    """Runs one of a function's traces, whose traced constants now come from the parameter `held`."""

    computes: str  # a digest, by which equal functions share their programs
    # For each kind of argument: the jaxpr, and each of its constants or else its place in `held`.
    traces: dict[Any, tuple[Any, list[Any]]] = field(compare=False)

    def __call__(self, argument: Array, shape: Any = None, *, held: list[Array]) -> Array:
        jaxpr, constants = self.traces[argument.dtype if shape else argument.shape[-1]]
        values = [
            held[each.number].astype(variable.aval.dtype) if isinstance(each, _Held) else each
            for each, variable in zip(constants, jaxpr.constvars, strict=True)
        ]
        if shape is None:
            argument = argument.astype(jaxpr.invars[0].aval.dtype)
        return jax.core.eval_jaxpr(jaxpr, values, argument)[0]


@dataclass(frozen=True)
class _Held:
    number: int


def opened(density: Density, width: int, dtype: Any) -> Density:
    """Returns the density as `refreshed` does, but with every traced value that it reads among its parameters.

    If that takes a change, it then serves only single rows of `width` features, as the kernels use it.
    """
    if is_mixture(density):
        parts = tuple(opened(part, width, dtype) for part in density.params["components"])
        return altered(density, params={**density.params, "components": parts})
    density = refreshed(density, width)
    if not density.fingerprint or isinstance(density.fingerprint.digest, str | None):
        return density
    held: dict[int, Array] = {}

    def replay(traces: dict[Any, Any]) -> _Replay:
        def placed(constant: Any) -> Any:
            if not is_traced(constant):
                return constant
            held.setdefault(id(constant), constant)
            return _Held(list(held).index(id(constant)))

        found = {kind: (each.jaxpr, [*map(placed, each.consts)]) for kind, each in traces.items()}
        places = [each for _, constants in found.values() for each in constants if isinstance(each, _Held)]
        return _Replay(f"{digest(list(traces.values()))} {places}", found)

    def sampled(key: Any) -> Any:
        return jax.make_jaxpr(lambda key: density.sample(key, (1, width)))(key)

    ordinary, ours = jax.random.key(0, impl="threefry2x32"), keys.example_key()
    samplers = {ordinary.dtype: sampled(ordinary)}
    with suppress(Exception):  # It may refuse our key, which `takes_sobol` will then find too.
        samplers |= {} if reads_key_data(trace := sampled(ours)) else {ours.dtype: trace}
    widths = {width, 1} if density.independent else {width}
    scores = {each: jax.make_jaxpr(density.log_prob)(jnp.zeros((1, each), dtype)) for each in sorted(widths)}
    functions = replay(samplers), replay(scores)
    return altered(density, functions=functions, params={"held": list(held.values())}, fingerprint=None)
