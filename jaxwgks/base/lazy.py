"""JAX, imported when it is first used. Small calls run in NumPy, and the import would be most of their time."""

import dataclasses
import importlib
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

__all__ = ["Array", "holds_jax", "is_loaded", "is_traced", "jax", "jnp", "lax", "load", "namespace", "pytree"]

Kind = TypeVar("Kind", bound=type)

_waiting: list[Callable[[Any], Any]] = []
_lock = threading.RLock()


def load() -> Any:
    """Imports and returns the `jax` module, and registers our pytrees with it."""
    module = importlib.import_module("jax")
    # This import makes JAX trace every function anew, so it should not wait until a caller's `jit` first needs it.
    importlib.import_module("jax.extend.random")
    with _lock:
        while _waiting:
            _waiting.pop()(module.tree_util)
    return module


def is_loaded() -> bool:
    return "jax" in sys.modules


def pytree(kind: Kind) -> Kind:
    """Makes a dataclass, or a class with `tree_flatten`, a pytree as soon as JAX is in use."""
    name = "register_dataclass" if dataclasses.is_dataclass(kind) else "register_pytree_node_class"
    _waiting.append(lambda tree_util: getattr(tree_util, name)(kind))
    if is_loaded():
        load()
    return kind


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        load()
        value = getattr(importlib.import_module(self._name), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    from jax import Array, lax
else:
    jax, jnp, lax, Array = _Module("jax"), _Module("jax.numpy"), _Module("jax.lax"), Any


def holds_jax(value: Any) -> bool:
    """Tells whether the value is a JAX array, or tuples that hold one."""
    if not is_loaded():
        return False
    return any(map(holds_jax, value)) if isinstance(value, tuple) else isinstance(value, jax.Array)


def namespace(*values: Any) -> Any:
    """Returns `jax.numpy` if any of the values is a JAX array, and else NumPy, so that one formula serves both."""
    return jnp if holds_jax(values) else np


def is_traced(tree: Any) -> bool:
    return is_loaded() and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
