"""Control over what XLA fuses on a CPU, where one badly fused loop can be five times as slow."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def unfused(f: Callable[..., Any], witness: Array, *operands: Any) -> Any:
    """f(*operands), fused with nothing around it. `witness` is any 32-bit integer known only at run time.

    Older JAX drops `optimization_barrier` before it fuses, so this takes a branch that XLA cannot see through:
    no square is 2, even after wrapping. A GPU fuses well, and would pay for the branch.
    """

    def never(*operands: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(f, *operands))

    f = jax.jit(f)  # traced once for all the branches
    return lax.platform_dependent(
        *operands, cpu=lambda *xs: lax.cond(witness * witness != 2, f, never, *xs), default=f
    )
