"""Tells what a user's function computes now, which may differ from what it computed before.

`jit` knows a function by its identity. One that reads a global or an attribute would keep the value that it was
first traced with, so our programs are keyed by a digest of its trace too.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxwgks.base.lazy import is_traced, jax


def inner_jaxprs(equation: Any) -> list[Any]:
    """Returns the jaxprs among an equation's parameters. Importing `jax.extend` would void a caller's traces."""
    values = (v for p in equation.params.values() for v in (p if isinstance(p, tuple) else (p,)))
    return [value for value in values if hasattr(value, "eqns")]


def constants(jaxpr: Any) -> Iterator[Any]:
    """Yields every array and literal that a traced function holds, at any depth."""
    yield from getattr(jaxpr, "consts", ())
    for equation in jaxpr.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for inner in inner_jaxprs(equation):
            yield from constants(inner)


def _operations(jaxpr: Any) -> Iterator[str]:
    """Yields each operation with its inputs and settings. A jaxpr's own text may hold addresses in memory."""
    bare = getattr(jaxpr, "jaxpr", jaxpr)
    numbers: dict[Any, int] = {}

    def numbered(variables: Any) -> list[int]:
        return [-1 if hasattr(v, "val") else numbers.setdefault(v, len(numbers)) for v in variables]

    yield str(numbered([*bare.constvars, *bare.invars]))
    for equation in bare.eqns:
        plain = {
            n: v for n, v in equation.params.items() if isinstance(v, int | float | str | np.dtype | tuple)
        }
        settings = plain if not inner_jaxprs(equation) else plain.get("length")
        yield f"{equation.primitive.name} {settings} {numbered(equation.invars)} {numbered(equation.outvars)}"
        for inner in inner_jaxprs(equation):
            yield from _operations(inner)
    yield str(numbered(bare.outvars))


def fingerprint(function: Callable[..., Any], *arguments: Any) -> Any:
    """Returns a value that is equal for functions that compute the same from arguments of these types.

    It is None for a function that cannot be traced, whose failure is reported where it is used. One that closes
    over a traced value gets a fingerprint that equals no other.
    """
    try:
        jaxpr = jax.make_jaxpr(lambda *arguments: function(*arguments))(*arguments)
    except Exception:
        return None
    digest = hashlib.sha256("\n".join(_operations(jaxpr)).encode())
    for value in constants(jaxpr):
        if is_traced(value):
            return object()
        is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        with jax.core.eval_context():
            digest.update(np.asarray(jax.random.key_data(value) if is_key else value).tobytes())
    return digest.hexdigest()
