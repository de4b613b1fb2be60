"""The dtype and the valid range of the kernels' arguments."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxwgks.base.checks import MAX_CLASSES


def as_floats(*values: Any) -> tuple[Array, ...]:
    """Returns the values in their widest explicit float dtype (float32 at least), or else in JAX's default one."""
    arrays = [_as_array(jax.tree.map(_without_wide_integers, value)) for value in values]
    explicit = [a.dtype for a in arrays if jnp.issubdtype(a.dtype, jnp.floating) and not a.weak_type]
    dtype = max([np.dtype("float32"), *explicit], key=lambda d: d.itemsize) if explicit else float
    return tuple(a.astype(jax.dtypes.canonicalize_dtype(dtype)) for a in arrays)


def _as_array(value: Any) -> Array:
    """`jnp.asarray` would compile a copy for each shape of NumPy array, and JAX would keep them all."""
    return jax.device_put(value) if isinstance(value, np.ndarray) else jnp.asarray(value)


def _without_wide_integers(value: Any) -> Any:
    """Past 2**31, a Python integer would overflow on its way to a 32-bit JAX, and NumPy's would wrap."""
    if isinstance(value, int):
        return float(value)
    is_int64 = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu"
    return value.astype(float) if is_int64 and not jax.config.read("jax_enable_x64") else value


def valid_classes(k: Array) -> Array:
    return (k >= 2) & (k <= MAX_CLASSES) & (k == jnp.floor(k))


def valid_cell(lam: Array, k: Array) -> Array:
    return (lam >= 0) & valid_classes(k)


def valid_priors(priors: Array) -> Array:
    return (priors > 0).all() & (jnp.abs(priors.sum() - 1) < 1e-4)


def nan_unless(valid: Array, value: Array) -> Array:
    """NaN where not valid, as a product so that the gradient is NaN there too."""
    return value * jnp.where(valid, 1.0, jnp.nan).astype(value.dtype)
