"""Kernels that work out their own gradient.

JAX's derivative of a program is not always that of the quantity which it estimates. It misses the mass that crosses
a jump of a density, and at second order the kink of the Bayes rule. So such a kernel hands its gradient to JAX, and
any higher derivative is NaN.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from jaxwgks.base import plans
from jaxwgks.base.compiled import compiled, unseen
from jaxwgks.base.loops import map_in_turn

_MOST_AT_ONCE = 4  # values on a GPU, each of which holds a tile of samples or a recursion's matrices
_LAM = operator.attrgetter("lam")


class Varied(NamedTuple):
    """A kernel's inputs, with those that the caller differentiates gathered in one vector."""

    leaves: list[Array]
    structure: Any
    live: list[int]  # the numbers of those leaves

    @classmethod
    def of(cls, inputs: Any, live: list[int]) -> "Varied":
        return cls(*jax.tree.flatten(inputs), live)

    @property
    def inputs(self) -> Any:
        return jax.tree.unflatten(self.structure, self.leaves)

    @property
    def vector(self) -> Array:
        return ravel_pytree([self.leaves[i] for i in self.live])[0]

    def parts(self, vector: Array) -> dict[int, Array]:
        """Cuts a vector into the shapes of the live leaves."""
        return dict(zip(self.live, ravel_pytree([self.leaves[i] for i in self.live])[1](vector), strict=True))

    def at(self, vector: Array) -> Any:
        """Returns the inputs with these values. The others stay constants, which JAX does not differentiate."""
        new = self.parts(vector)
        return jax.tree.unflatten(self.structure, [new.get(i, leaf) for i, leaf in enumerate(self.leaves)])

    def numbers(self, part: Callable[[Any], Any]) -> list[int]:
        """Returns the numbers of the leaves in some part of the inputs, such as `lambda inputs: inputs.lam`."""
        return jax.tree.leaves(part(jax.tree.unflatten(self.structure, range(len(self.leaves)))))

    def entries(self, part: Callable[[Any], Any]) -> Any:
        """Returns the places of that part in the vector."""
        sizes = [self.leaves[i].size for i in self.live]
        return np.flatnonzero(np.repeat(np.isin(self.live, self.numbers(part)), sizes))

    def at_root(self, lam: Array) -> "Varied":
        """For the inputs of an error and its target: returns the first at the edge length that meets the second."""
        there = Varied.of(self.inputs[0]._replace(lam=lam), [])
        return there._replace(live=sorted({*self.live, *there.numbers(_LAM)} - {len(there.leaves)}))

    def of_root(self, gradient: Array) -> dict[int, Array]:
        """Turns the error's gradient `at_root` into that of the root, by the implicit function theorem."""
        slope = gradient[self.entries(_LAM)[0]]
        slope = jnp.where(slope < 0, slope, jnp.nan)
        return {**self.parts(-gradient / slope), len(self.leaves): 1 / slope}  # The target is the last leaf.


@contextmanager
def own_settings() -> Iterator[None]:
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


class Kernel(ABC):
    """A scalar function of some inputs. A subclass is a frozen dataclass, so that equal ones share their programs."""

    def value(self, inputs: Any) -> tuple[Array, Any]:
        """Returns the scalar, and whatever comes with it but has no derivative."""
        return self.with_gradient(Varied.of(inputs, []))[0]

    @abstractmethod
    def with_gradient(self, varied: Varied) -> tuple[tuple[Array, Any], dict[int, Array]]:
        """Returns the same, and the scalar's gradient in each live leaf."""

    def __call__(self, inputs: Any) -> tuple[Array, Any]:
        # The leaves go in flat, since Distrax would file a symbolic zero among its static fields.
        leaves, structure = jax.tree.flatten(unseen(inputs))
        return _call(self, plans.scoped(), structure, leaves)


def for_each(kernel: Kernel, shared: Any, values: Array) -> Array:
    """Applies a kernel to the pair of `shared` and each of the values."""
    return _for_each(kernel, shared, values) if values.ndim else kernel((shared, values))[0]


@compiled(1)
def _for_each(kernel: Kernel, shared: Any, values: Array) -> Array:
    at_once = min(values.size, _MOST_AT_ONCE)
    return map_in_turn(lambda value: kernel((shared, value))[0], values.ravel(), at_once).reshape(
        values.shape
    )


@compiled(3)
def _run(kernel: Kernel, structure: Any, live: tuple[int, ...] | None, leaves: list[Array]) -> Any:
    varied = Varied(leaves, structure, list(live or ()))
    with own_settings():
        return kernel.value(varied.inputs) if live is None else kernel.with_gradient(varied)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _call(kernel: Kernel, plan: plans.Plan | None, structure: Any, leaves: list[Array]) -> tuple[Array, Any]:
    with plans.using(plan):
        return _run(kernel, structure, None, leaves)


@partial(_call.defjvp, symbolic_zeros=True)
def _(kernel: Kernel, plan: plans.Plan | None, structure: Any, primals: Any, tangents: Any) -> Any:
    (leaves,), (changes,) = primals, tangents
    with plans.using(plan):  # JAX may trace a rule after the scope of its call has ended.
        (result, rest), gradient = _run(kernel, structure, tuple(_live(changes)), lax.stop_gradient(leaves))
    result, change = _tied_rule((result, gradient, leaves), (None, None, changes))
    return (result, rest), (change, jax.tree.map(_no_change, rest))


def _live(tangents: list[Any]) -> list[int]:
    return [i for i, each in enumerate(tangents) if not isinstance(each, SymbolicZero) and _is_float(each)]


def _is_float(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.floating))


def _no_change(value: Array) -> Any:
    return jnp.zeros_like(value) if _is_float(value) else np.zeros(value.shape, jax.dtypes.float0)


@jax.custom_jvp
def _tied(value: Array, gradient: dict[int, Array], leaves: list[Array]) -> Array:
    """Returns the value. Its derivative is `gradient` in the leaves that have one, and NaN in the others."""
    return value


def _tied_rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (value, gradient, leaves), changes = primals, tangents[2]
    unknown = _tied(jnp.zeros_like(value), {}, leaves)  # 0, with a derivative of NaN
    with own_settings():
        terms = [
            ((gradient.get(i, jnp.nan) + unknown) * changes[i]).sum().astype(value.dtype)
            for i in _live(changes)
        ]
    return _tied(value, gradient, leaves), sum(terms, jnp.zeros_like(value))


_tied.defjvp(_tied_rule, symbolic_zeros=True)


@jax.custom_jvp
def slope_only(value: Array) -> Array:
    """Returns zeros that have the derivatives of `value`, which is computed only if they are asked for."""
    return jnp.zeros_like(value)


slope_only.defjvp(lambda primals, tangents: (slope_only(*primals), tangents[0]))
