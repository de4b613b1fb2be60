"""Counter-based random bits, and their maps to uniform and normal values.

A draw is a pure function of (stream, row, slot), so it does not depend on the batch that holds the row,
the device, or JAX's own generator and its settings. The cipher is Threefry-2x32-20 (Salmon et al. 2011).
Written out in array operations it fuses with whatever consumes the bits.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.fusion import stored, unfused
from jaxwgks.base.lazy import Array, jax, jnp, lax, namespace
from jaxwgks.base.operations import barrier
from jaxwgks.base.random import sobol
from jaxwgks.base.random.logarithm import log_of_draw
from jaxwgks.base.random.quantile import tail_quantile
from jaxwgks.base.spellings import Operation

Words = tuple[Array, Array]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))  # as the cipher defines them
_PARITY = np.uint32(0x1BD11BDA)
# JAX's split and fold_in keep the first counter word at 0, so they never reach a block's key.
_BLOCK_TAG = np.uint32(0x57474B53)


_IN_NUMPY = SimpleNamespace(
    add=np.add,
    bitwise_or=np.bitwise_or,
    bitwise_xor=np.bitwise_xor,
    shift_left=np.left_shift,
    shift_right_logical=np.right_shift,
)
# Operators on tracers would take several times as long to trace as the primitives in `lax`.
_integer_operations = Operation(lambda *words: _IN_NUMPY)
_integer_operations.in_jax(lambda *words: lax)


def threefry(key: Any, first: Any, second: Any) -> Words:
    """Encrypts the counter (first, second), which broadcast, under the two-word key. It takes NumPy words too."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    xp, ops = namespace(*schedule, first, second), _integer_operations(schedule, first, second)
    x, y = xp.broadcast_arrays(xp.asarray(first, np.uint32), xp.asarray(second, np.uint32))
    x, y = ops.add(x, schedule[0]), ops.add(y, schedule[1])
    for group in range(5):
        for shift in _ROTATIONS[group % 2]:
            x = ops.add(x, y)
            y = ops.bitwise_xor(
                ops.bitwise_or(
                    ops.shift_left(y, np.uint32(shift)), ops.shift_right_logical(y, np.uint32(32 - shift))
                ),
                x,
            )
        x = ops.add(x, schedule[(group + 1) % 3])
        y = ops.add(y, ops.add(schedule[(group + 2) % 3], np.uint32(group + 1)))
    return x, y


class RowKeys(NamedTuple):
    """NumPy has no `vmap`, so there this takes the place of a JAX key: two words for each of n rows, as (n, 1)."""

    high: Any
    low: Any


def stream_of(key: Array) -> Array:
    """Returns the two words that name the stream of a JAX key, whichever generator made it."""
    words = jax.random.key_data(key)
    if words.ndim != 1:
        raise ValueError(f"expected one key, got an array of shape {words.shape[:-1]}; use jax.vmap")
    if words.size == 2:
        return words
    words = jnp.pad(words, (0, 4 - words.size))
    return jnp.stack(threefry(words[:2], words[2], words[3]))


class Rows(NamedTuple):
    """Samples, by the key of their block of 2**32 and their place in it."""

    key: Array  # (2,), or (2, n)
    index: Array  # type: ignore[assignment]  # (n,), within the block
    point: sobol.Point | None = None  # of each row, unless the rows are independent

    def words(self, slot: Any, dimension: Any = None) -> Words:
        """Returns two random words a row; each slot is independent of the others.

        If the rows are Sobol points, the first word is their coordinate in `dimension`, which no other slot may use.
        """
        high, low = threefry(self.key, self.index, slot)
        if self.point is None or dimension is None:
            return high, low
        return sobol.coordinates(self.point, dimension, high), low

    def many_words(self, first: int, count: int, dimension: int) -> Words:
        """Returns the (count, n) words of the slots from `first` on, which take the dimensions from `dimension` on."""
        place, leading = lax.iota(jnp.uint32, count)[:, None], sobol.DIMENSIONS - dimension
        if self.point is None or count <= leading:
            return self.words(first + place, dimension + place)
        parts = self.many_words(first, leading, dimension), self.words(first + place[leading:])
        return jax.tree.map(lambda *words: jnp.concatenate(words), *parts)  # type: ignore[no-any-return]


def block_key(stream: Array, block: Any) -> Array:
    """Left in line, XLA may repeat this cipher inside every user of the key."""
    words = threefry(stream, _BLOCK_TAG, block)
    return barrier(namespace(*words).stack(words))


def rows_at(stream: Any, index: Any) -> Rows:
    """Returns the rows with these 64-bit indices, in NumPy or JAX."""
    block, within = (index >> 32).astype(np.uint32), (index & 0xFFFFFFFF).astype(np.uint32)
    return Rows(block_key(stream, block), within)


def rows_from(key: Array, first: Any, size: int) -> Rows:
    return Rows(key, jnp.asarray(first, jnp.uint32) + lax.iota(jnp.uint32, size))


def as_sobol(rows: Rows, sequences: int) -> Rows:
    """Deals the rows out in turn among this many scrambled Sobol sequences."""
    seed = sobol.branched(rows.key, rows.index % np.uint32(sequences))
    return rows._replace(point=stored(sobol.Point(seed, rows.index // np.uint32(sequences))))


def uniform(words: Words, dtype: Any) -> Array:
    """Returns the 64 bits as a fraction in (0, 1], at full relative precision near 0."""
    high, low = (w.astype(dtype) for w in words)
    return (high + (low + 0.5) * 2.0**-32) * 2.0**-32


def folded(words: Words, dtype: Any) -> tuple[Array, Array]:
    """min(u, 1 - u) for the uniform u, at full precision in both tails, and whether u is above 1/2."""
    upper = words[0] >= np.uint32(2**31)
    high, low = (namespace(w).where(upper, ~w, w) for w in words)
    return uniform((high, low), dtype), upper


def normal(words: Words, dtype: Any) -> Array:
    """Returns a standard normal value out to ±9.1, even in float32. It falls as the words rise."""
    tail, upper = folded(words, dtype)
    z = tail_quantile(tail)
    return namespace(z).where(upper, -z, z)


def laplace(words: Words, dtype: Any) -> Array:
    tail, upper = folded(words, dtype)
    z = log_of_draw(2 * tail)
    return jnp.where(upper, -z, z)


def draw_array(shaped: Callable[[Words, Any], Array], key: Array, index: Array, slot: Any) -> Array:
    """Returns `shaped(threefry(key, index, slot))`, by `flat_draw`."""
    return flat_draw(lambda a, b, *counter: threefry((a, b), *counter), shaped, key[0], key[1], index, slot)


def flat_draw(cipher: Callable[..., Words], shaped: Callable[[Words, Any], Array], *inputs: Any) -> Array:
    """Returns `shaped(cipher(*inputs))` in JAX's default float type, and several times as fast under `vmap`.

    XLA narrows the cipher to the width of any float64 that it is fused with, so this keeps the two apart.
    """

    def drawn(witness: Array, *arrays: Array) -> Any:
        dtype, words = jax.dtypes.canonicalize_dtype(float), unfused(cipher, witness, *arrays)
        return unfused(lambda words: shaped(words, dtype), witness, words)

    return flat(drawn, *inputs)


def flat(f: Callable[..., Any], *words: Any) -> Any:
    """Applies f(witness, *words) entry by entry on one long axis, even under `vmap`. The witness is for `unfused`.

    XLA vectorises the last axis, which in a draw is only a few features long.
    """

    @jax.custom_batching.custom_vmap
    def whole(*arrays: Array) -> Any:
        found = f(arrays[0].ravel()[0], *(a.ravel() for a in arrays))
        return jax.tree.map(lambda each: each.reshape(arrays[0].shape), found)

    @whole.def_vmap
    def _(size: int, batched: list[bool], *arrays: Array) -> tuple[Any, Any]:
        found = whole(*(a if b else lax.broadcast(a, (size,)) for a, b in zip(arrays, batched, strict=True)))
        return found, jax.tree.map(lambda _: True, found)

    return whole(*jnp.broadcast_arrays(*(jnp.asarray(each, jnp.uint32) for each in words)))
