"""The array operations that many formulas share, in each of their spellings."""

import math
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.spellings import Operation

# A formula computes both sides of each `where`, and NumPy would warn of the side that is thrown away.
quiet = np.errstate(all="ignore")

_STEPS_A_BLOCK = 32  # of a running sum; more would make each step too narrow to vectorise

stop_gradient = Operation(lambda x: x)
stop_gradient.in_jax(lambda x: lax.stop_gradient(x))

# XLA computes the value once, and does not repeat its work inside each of its users.
barrier = Operation(lambda x: x)
barrier.in_jax(lambda x: lax.optimization_barrier(x))

# By default a GPU gives a float32 product only three digits.
matmul = Operation(np.matmul)
matmul.in_jax(lambda a, b: jnp.matmul(a, b, precision="highest"))

# JAX's default method is a loop, at each step of which a GPU would wait for the host.
searchsorted = Operation(np.searchsorted)
searchsorted.in_jax(lambda rising, x, side="left": jnp.searchsorted(rising, x, side, method="scan_unrolled"))

# The same as a loop of fixed length, which runs more slowly and compiles ten times as fast.
searchsorted_in_a_loop = Operation(np.searchsorted)


@searchsorted_in_a_loop.in_jax
def _(rising: Array, x: Array) -> Array:
    def halve(place: Array, stride: Array) -> tuple[Array, None]:
        further = jnp.minimum(place + stride, len(rising))
        return jnp.where(rising.at[further - 1].get(mode="promise_in_bounds") < x, further, place), None

    strides = 2 ** np.arange(len(rising).bit_length(), dtype=np.int32)[::-1]
    return lax.scan(halve, jnp.zeros(x.shape, np.int32), jnp.asarray(strides))[0]


running_max = Operation(np.maximum.accumulate)
running_max.in_jax(lambda values: lax.cummax(values))

log_gamma = Operation(math.lgamma)
log_gamma.in_jax(lambda x: lax.lgamma(x))


@Operation
def erfc(x: Any) -> Any:
    """Importing SciPy's would take longer than any request that stays in NumPy."""
    return np.fromiter(map(math.erfc, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


erfc.in_jax(lambda x: lax.erfc(x))


@Operation
@quiet
def logsumexp(x: Any, axis: int = -1) -> Any:
    top = x.max(axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(x - shift).sum(axis)) + shift.squeeze(axis)


logsumexp.in_jax(lambda x, axis=-1: jax.nn.logsumexp(x, axis))


@Operation
def running_sum(terms: Any, *, reverse: bool = False) -> Any:
    """Returns d + 1 sums of (d, n) terms: of those before each row, or with `reverse` of those from it on."""
    flip = slice(None, None, -1 if reverse else 1)
    return np.pad(np.cumsum(terms[flip], axis=0), ((1, 0), (0, 0)))[flip]


@running_sum.in_jax
def _(terms: Array, *, reverse: bool = False) -> Array:
    """XLA's own cumulative sum is slow on a CPU. A few long steps do most of the work, block by block."""

    def add(total: Array, term: Array) -> tuple[Array, Array]:
        return total + term, total + term if reverse else total

    d, n = terms.shape
    steps = min(d + 1, _STEPS_A_BLOCK)
    blocks = jnp.pad(terms, ((0, 1 + -(d + 1) % steps), (0, 0))).reshape(-1, steps, n).swapaxes(0, 1)
    totals, sums = lax.scan(add, jnp.zeros_like(blocks[0]), blocks, reverse=reverse)
    if len(totals) > 1:
        sums += running_sum(totals, reverse=reverse)[None, slice(1, None) if reverse else slice(-1)]
    return sums.swapaxes(0, 1).reshape(-1, n)[: d + 1]


@running_sum.in_gpu_plan
def _(terms: Array, *, reverse: bool = False) -> Array:
    return jnp.pad(lax.cumsum(terms, 0, reverse), ((0, 1) if reverse else (1, 0), (0, 0)))


@Operation
def written_out_sum(terms: Any, axis: int, most: int) -> Any:
    """Sums over an axis that is usually short, such as that of the features."""
    return terms.sum(axis)


@written_out_sum.in_jax
def _(terms: Array, axis: int, most: int) -> Array:
    """On a CPU XLA does not fuse a reduction, so up to `most` terms are written out."""
    if terms.shape[axis] > most:
        return terms.sum(axis)
    first, *rest = (lax.index_in_dim(terms, j, axis, keepdims=False) for j in range(terms.shape[axis]))
    return sum(rest, first)


# The same for a sum that stands alone, which a GPU reduces in one kernel.
short_sum = Operation(written_out_sum)
short_sum.in_gpu_plan(lambda terms, axis, most: terms.sum(axis))
