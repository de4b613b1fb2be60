"""Reads what a user's function computes from its trace. No other file looks inside a jaxpr.

`jit` knows a function by its identity. One that reads a global or an attribute would keep the value that it was
first traced with, so our programs are keyed by a digest of its trace too.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from jaxwgks.base.lazy import is_traced, jax, jnp

RANDOM = -1  # among the sources of a value, which are otherwise the positions of inputs
_ADDRESS = re.compile(r"0x[0-9a-f]+")  # in memory, which differs from one trace to the next
_STEPS = ("floor", "ceil", "round", "sign")


def traced(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns the jaxpr that JAX would lower. The one from `make_jaxpr` hides what `custom_root` and its like hold."""
    return jax.jit(lambda *arguments: function(*arguments)).trace(*arguments).lojax.jaxpr


def _inner_jaxprs(equation: Any) -> list[Any]:
    """Returns the jaxprs among an equation's settings."""

    def among(setting: Any) -> list[Any]:
        if isinstance(setting, tuple | list):
            return [jaxpr for part in setting for jaxpr in among(part)]
        return [setting] if hasattr(setting, "eqns") else []

    return among(list(equation.params.values()))


def constants(jaxpr: Any) -> Iterator[Any]:
    """Yields every array and literal that a traced function holds, at any depth."""
    yield from getattr(jaxpr, "consts", ())
    bare = getattr(jaxpr, "jaxpr", jaxpr)
    yield from (variable.val for variable in bare.outvars if hasattr(variable, "val"))
    for equation in bare.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for inner in _inner_jaxprs(equation):
            yield from constants(inner)


def _operations(jaxpr: Any) -> Iterator[str]:
    """Yields each operation with its inputs and every one of its settings."""
    bare = getattr(jaxpr, "jaxpr", jaxpr)
    numbers: dict[Any, int] = {}

    def numbered(variables: Any) -> list[int]:
        return [-1 if hasattr(v, "val") else numbers.setdefault(v, len(numbers)) for v in variables]

    def shown(setting: Any) -> str:
        if isinstance(setting, tuple | list):
            return f"({' '.join(map(shown, setting))})"
        return "jaxpr" if hasattr(setting, "eqns") else repr(setting)

    yield str(numbered([*bare.constvars, *bare.invars]))
    for equation in bare.eqns:
        settings = shown(sorted(equation.params.items()))
        yield f"{equation.primitive.name} {settings} {numbered(equation.invars)} {numbered(equation.outvars)}"
        for inner in _inner_jaxprs(equation):
            yield from _operations(inner)
    yield str(numbered(bare.outvars))


def reads_key_data(jaxpr: Any) -> bool:
    """Tells whether a traced function takes a key apart, and so may count on its type."""
    return any(operation.startswith("random_unwrap") for operation in _operations(jaxpr))


def _derivatives(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    """Yields the traces of the derivatives that the function has. Only they show a custom rule."""

    def forwards(*arguments: Any) -> Any:
        return jax.linearize(function, *arguments)[1](*map(_tangent, arguments))

    def backwards(*arguments: Any) -> Any:
        value, pull_back = jax.vjp(function, *arguments)
        return pull_back(value)

    for derivative in (backwards, forwards):
        with suppress(Exception):  # Rules of either mode may be missing, which a gradient will report.
            yield traced(derivative, *arguments)
            return


def _tangent(value: Any) -> Any:
    return value if jnp.issubdtype(value.dtype, jnp.floating) else np.zeros(value.shape, jax.dtypes.float0)


def fingerprint(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns a text that is equal for functions that compute the same from arrays of these types.

    It is None for a function that cannot be traced, whose failure is reported where it is used. One that closes
    over a traced value gets a fingerprint that equals no other.
    """
    try:
        jaxprs = [traced(function, *arguments)]
    except Exception:
        return None
    if any(operation.startswith("custom_") for operation in _operations(jaxprs[0])):
        jaxprs += _derivatives(function, arguments)
    values = [value for jaxpr in jaxprs for value in constants(jaxpr)]
    return object() if len(jaxprs[0].in_avals) > len(arguments) or is_traced(values) else digest(jaxprs)


def digest(jaxprs: list[Any]) -> str:
    """Hashes what some traces compute. A constant that is itself traced counts only by its type."""
    operations = "\n".join(operation for jaxpr in jaxprs for operation in _operations(jaxpr))
    found = hashlib.sha256(_ADDRESS.sub("", operations).encode())
    for value in (value for jaxpr in jaxprs for value in constants(jaxpr)):
        if is_traced(value):
            found.update(f"{value.dtype} {value.shape}".encode())
            continue
        is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        with jax.core.eval_context():
            array = np.asarray(jax.random.key_data(value) if is_key else value)
        found.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
    return found.hexdigest()


def follow(jaxpr: Any, inputs: list[set[int]], choosing: set[int]) -> list[set[int]]:
    """Returns the inputs that each output reads. `choosing` gains those that meet `RANDOM` in a discrete choice."""
    known = dict(zip(jaxpr.invars, inputs, strict=True))

    def sources(variables: Any) -> list[set[int]]:
        return [set() if hasattr(v, "val") else known.get(v, set()) for v in variables]

    for step in jaxpr.eqns:
        given, name = sources(step.invars), step.primitive.name
        every: set[int] = set().union(*given)
        results = [every] * len(step.outvars)
        inner = [getattr(part, "jaxpr", part) for part in _inner_jaxprs(step)]
        for part in inner:
            if name in ("jit", "custom_jvp_call", "checkpoint", "remat2") and len(part.invars) == len(given):
                results = follow(part, given, choosing)
            else:  # a loop may pass any input on to any other
                follow(part, [every] * len(part.invars), choosing)
        floats = [jnp.issubdtype(v.aval.dtype, jnp.floating) for v in step.outvars]
        if not inner and RANDOM in every and (name in _STEPS or not any(floats)):
            choosing |= every
        known.update(zip(step.outvars, results, strict=True))
    return sources(jaxpr.outvars)
