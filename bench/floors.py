"""The device's measured rates for the operations that bound each kernel, and so each kernel's least time."""

import functools
import time

import numpy as np

from bench.harness import in_fresh_process, target

_STEPS = 128


def _measure_rates():
    import jax
    import jax.numpy as jnp
    from jax import lax

    from jaxwgks.base import plans, runtime
    from jaxwgks.base.random.bits import rows_from
    from jaxwgks.base.random.quantile import tail_quantile

    size, side = plans.current().tile_values, 512 if runtime.on_cpu() else 4096

    def xor_words(key):
        rows = rows_from(key, 0, size)

        def step(i, total):
            return functools.reduce(
                jnp.bitwise_xor, (w for j in range(4) for w in rows.words(4 * i + j)), total
            )

        return lax.fori_loop(0, _STEPS, step, rows.index)

    def repeated(f):
        return lambda x: lax.fori_loop(0, _STEPS, lambda i, total: total + f(x + 1e-9 * i), x)

    values = np.random.default_rng(0).uniform(0, 0.4, size)
    cases = {
        "words": (xor_words, np.uint32([1, 2]), 8 * size * _STEPS),
        "quantiles": (repeated(tail_quantile), values, size * _STEPS),
        "erfcs": (repeated(lax.erfc), values, size * _STEPS),
        "exps": (repeated(jnp.exp), values, size * _STEPS),
        "flops": (lambda x: x @ x, np.ones((side, side)), 2 * side**3),
    }
    found = {}
    for name, (kernel, operand, count) in cases.items():
        compiled, times = jax.jit(kernel), []
        for _ in range(6):
            start = time.perf_counter()
            calls = list(
                runtime.pipeline(lambda x, f=compiled: f(x).block_until_ready().size, [operand] * 32)
            )
            times.append(time.perf_counter() - start)
        found[name] = count * len(calls) / min(times)
    return found


@functools.cache
def rates():
    """Operations a second, on the engine's own threads. Floats are float64."""
    found = in_fresh_process(_measure_rates)
    print("  rates a second:", ", ".join(f"{rate:.3g} {name}" for name, rate in found.items()))
    return found


def floor(label, timing, at_most=None, **counts):
    seconds = sum(count / rates()[name] for name, count in counts.items())
    target(f"{label}: time over its floor of {seconds:.3g} s", timing.warm / seconds, at_most=at_most)
