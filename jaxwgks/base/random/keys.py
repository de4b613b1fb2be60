"""The key from which a density draws one row's noise when that row is a Sobol point.

Built-in densities read a `SobolKey` themselves. A user's sampler gets it as a JAX key of a type of our own, on which
`jax.random` works as on any other. Whatever a sampler does with it, different draws have unrelated scramblings, so a
row's values are independent and uniform. How the dimensions are dealt out only decides how much is gained.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.fusion import unfused
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.random import sobol
from jaxwgks.base.random.bits import Words, flat, flat_draw, threefry
from jaxwgks.base.random.sobol import DIMENSIONS, Point

_SPLIT, _FOLD = 1, 2  # branches of a JAX key; its draws take 8, 16, 32 and 64, by their width


class SobolKey(NamedTuple):
    """Value i of a draw takes the point's dimension first + i·stride."""

    words: Array  # (2,): the row's ordinary key, for the low bits and for values past the last dimension
    point: Point
    first: Any
    stride: Any = 1

    @property
    def is_spent(self) -> bool:
        """Whether it is known at once to be past the last dimension, so that no Sobol point need be compiled."""
        return isinstance(self.first, int) and self.first >= DIMENSIONS


def skipping(key: Any, dimensions: Any) -> Any:
    """Returns a key that leaves some dimensions to other draws. Any other kind of key stays as it is."""
    return key._replace(first=key.first + dimensions * key.stride) if isinstance(key, SobolKey) else key


def draw(shaped: Callable[[Words, Any], Array], key: SobolKey, size: int, slot: Any) -> Array:
    """Returns `size` values, each `shaped` from two words."""

    def independent(high: Array, low: Array, index: Array, slot: Array) -> Words:
        return threefry((high, low), index, slot)

    def scrambled(*arrays: Array) -> Words:
        (high, low), (dimension, number, *seed) = independent(*arrays[:4]), arrays[4:]
        return sobol.coordinates(Point((seed[0], seed[1]), number), dimension, high), low

    index, ordinary = lax.iota(jnp.uint32, size), (key.words[0], key.words[1])
    if key.is_spent:
        return flat_draw(independent, shaped, *ordinary, index, slot)
    leading, rest = index[:DIMENSIONS], index[DIMENSIONS:]
    dimension = jnp.uint32(key.first) + leading * jnp.uint32(key.stride)
    values = flat_draw(
        scrambled, shaped, *ordinary, leading, slot, dimension, key.point.number, *key.point.seed
    )
    return jnp.append(values, flat_draw(independent, shaped, *ordinary, rest, slot)) if rest.size else values


def _packed(key: SobolKey) -> Array:
    parts = *key.words, *key.point.seed, key.point.number, key.first, key.stride
    return jnp.stack(jnp.broadcast_arrays(*(jnp.asarray(part, jnp.uint32) for part in parts)), -1)


def _unpacked(data: Array) -> SobolKey:
    return SobolKey(data[:2], Point((data[2], data[3]), data[4]), data[5], data[6])


def _child(key: SobolKey, number: Array, slot: int, first: Any, stride: Any) -> Array:
    """Its words need only differ from every other key's, since each draw encrypts under them. So a hash makes them."""

    def hashed(number: Array, *parent: Array) -> list[sobol.Seed]:
        return [
            sobol.branched(sobol.branched(pair, DIMENSIONS + slot), number)
            for pair in (parent[:2], parent[2:])
        ]

    # Fused with the packing, the hashes take LLVM a minute to compile.
    words, seed = flat(partial(unfused, hashed), number, *key.words, *key.point.seed)
    first, stride = (jnp.minimum(each, np.uint32(DIMENSIONS)) for each in (first, stride))
    return _packed(SobolKey(jnp.stack(words), key.point._replace(seed=seed), first, stride))


def _split(data: Array, shape: tuple[int, ...]) -> Array:
    """The children take the dimensions in turn."""
    key, count = _unpacked(data), math.prod(shape)
    number = lax.iota(jnp.uint32, count).reshape(shape)
    return _child(key, number, _SPLIT, key.first + number * key.stride, key.stride * np.uint32(count))


def _fold_in(data: Array, number: Array) -> Array:
    """There is no telling how many such children there will be, so they get independent values."""
    return _child(_unpacked(data), number, _FOLD, np.uint32(DIMENSIONS), np.uint32(1))


def _random_bits(is_spent: bool, data: Array, bit_width: int, shape: tuple[int, ...]) -> Array:
    def shaped(words: Words, _: Any) -> Array:
        if bit_width < 64:
            return (words[0] >> np.uint32(32 - bit_width)).astype(f"uint{bit_width}")
        return words[0].astype(jnp.uint64) << np.uint64(32) | words[1].astype(jnp.uint64)

    # Draws of different widths from one of JAX's own keys are unrelated, so these must be too.
    key = _unpacked(data)
    point = key.point._replace(seed=sobol.branched(key.point.seed, DIMENSIONS + bit_width))
    key = key._replace(point=point, first=DIMENSIONS if is_spent else key.first)
    return draw(shaped, key, math.prod(shape), bit_width).reshape(shape)


def _seeded(seed: Array) -> Array:
    """Serves a sampler that makes a new key of the type that it was given. That key gives independent values."""
    words = jax.random.key_data(jax.random.key(seed, impl="threefry2x32"))
    return _packed(SobolKey(words, Point((words[0], words[1]), words[0]), DIMENSIONS))


@cache
def _key_type(is_spent: bool) -> Any:
    from jax.extend.random import define_prng_impl

    name, random_bits = "spent_sobol" if is_spent else "sobol", partial(_random_bits, is_spent)
    functions: Any = {"seed": _seeded, "split": _split, "fold_in": _fold_in, "random_bits": random_bits}
    return define_prng_impl(key_shape=(7,), name=name, tag=name, **functions)


def as_jax_key(key: SobolKey) -> Array:
    return jax.random.wrap_key_data(_packed(key), impl=_key_type(key.is_spent))


def example_key() -> Array:
    """Returns a JAX key of our type, with which to trace a sampler."""
    return jax.random.wrap_key_data(jnp.zeros(7, jnp.uint32), impl=_key_type(False))
