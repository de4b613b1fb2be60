"""Control over what XLA fuses. On a CPU one badly fused loop can be five times as slow."""

from collections.abc import Callable
from typing import Any

from jaxwgks.base import plans
from jaxwgks.base.lazy import Array, jax, jnp, lax
from jaxwgks.base.spellings import Operation

_RUN = 32  # flags that one thread counts; at 128 compiling takes four times as long


def stored(value: Any) -> Any:
    """Has the GPU plan compute the value once and keep it.

    Fused into a broadcast, a cipher takes minutes to compile.
    """
    return lax.optimization_barrier(value) if plans.current().wide else value


def count_true(flags: Array) -> Array:
    """Counts along the last axis. Left to itself, XLA gives a GPU's thread thousands, and compiles for a minute."""
    if not plans.current().wide:
        return flags.sum(-1, dtype=jnp.int32)
    flags = jnp.pad(flags, [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % _RUN)])
    runs = stored(flags.reshape(*flags.shape[:-1], -1, _RUN).sum(-1, dtype=jnp.uint8))
    return runs.sum(-1, dtype=jnp.int32)  # type: ignore[no-any-return]


@Operation
def unfused(f: Callable[..., Any], witness: Any, *operands: Any) -> Any:
    """Returns f(*operands), fused with nothing around it. `witness` is any 32-bit integer array of no axes."""
    return f(*operands)


@unfused.in_jax
def _(f: Callable[..., Any], witness: Array, *operands: Any) -> Any:
    """On a CPU JAX 0.10 drops `optimization_barrier` before it fuses, so this takes a branch that XLA cannot see
    through: no square is 2, even after wrapping. A GPU would wait for the host at a branch.
    """

    def never(*operands: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(f, *operands))

    def branch(*operands: Any) -> Any:
        # A caller's `jit` may make it a constant, which XLA would fold.
        hidden = lax.optimization_barrier(witness)
        return lax.cond(hidden * hidden != 2, f, never, *operands)

    plan = plans.scoped()
    if plan and (plan.wide or not plan.on_cpu):
        return stored(f(*operands))
    f = jax.jit(f)  # traced once for all the branches
    return branch(*operands) if plan else lax.platform_dependent(*operands, cpu=branch, default=f)


# The same where the GPU plan does best to fuse.
unfused_on_a_cpu = Operation(unfused)
unfused_on_a_cpu.in_gpu_plan(lambda f, witness, *operands: f(*operands))
