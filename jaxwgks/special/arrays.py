"""The few operations that NumPy and JAX spell differently, so that a formula can serve both."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxwgks.base.lazy import Array, jax, lax, namespace

# A formula computes both sides of each `where`, and NumPy would warn of the side that is thrown away.
quiet = np.errstate(all="ignore")


def stop_gradient(x: Any) -> Any:
    return x if namespace(x) is np else lax.stop_gradient(x)


def erfc(x: Array) -> Any:
    if namespace(x) is not np:
        return lax.erfc(x)
    # Importing SciPy's would take longer than any request that stays in NumPy.
    return np.fromiter(map(math.erfc, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


@quiet
def logsumexp(x: Array, axis: int = -1) -> Any:
    if namespace(x) is not np:
        return jax.nn.logsumexp(x, axis)
    top = x.max(axis, keepdims=True)
    shift = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(x - shift).sum(axis)) + shift.squeeze(axis)


def map_in_batches(f: Callable[[Array], Array], xs: Array, batch: int) -> Any:
    """`f` on each of `xs`, `batch` at a time. It must broadcast over a leading axis."""
    if namespace(xs) is not np:
        return lax.map(f, xs, batch_size=batch)
    return np.concatenate([f(xs[first : first + batch]) for first in range(0, len(xs), batch)])
