"""`jax.jit` for this package: one program for each plan, and only the latest few programs kept.

JAX keeps every program for as long as its function lives, at megabytes and a hundred memory maps each. Here
each program has a function of its own, so dropping that frees it and touches no cache of the caller's.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import numpy as np

from jaxwgks.base import forks, memory, plans
from jaxwgks.base.lazy import is_traced, jax, lax

KEPT = 24  # programs; a search with its checks uses about ten

_programs: OrderedDict[Any, Any] = OrderedDict()
_lock = threading.Lock()
_reserved: list[int] = []


@contextmanager
def room_for(programs: int) -> Iterator[None]:
    """Keeps this many more programs during the block, for work that goes round all of them again and again."""
    _reserved.append(programs)
    try:
        yield
    finally:
        _reserved.remove(programs)


def unseen(tree: Any) -> Any:
    """Returns new NumPy objects that view the same data.

    JAX remembers one float type for each such object that a program holds, and a caller's type may not be ours.
    """
    return jax.tree.map(lambda leaf: leaf.view() if type(leaf) is np.ndarray else leaf, tree)


def compiled(n_static: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """Compiles a function of positional arguments, the first `n_static` of which are static."""

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def call(*arguments: Any) -> Any:
            forks.require_jax()
            static, operands = arguments[:n_static], unseen(arguments[n_static:])

            def under(plan: plans.Plan, *operands: Any) -> Any:
                return _program(function, static, plan, operands)(*operands)

            if plans.scoped() or not is_traced(operands):
                return under(plans.current(), *operands)

            # Inside a caller's trace, the device is not known until the whole program is lowered.
            here = plans.for_device()
            cpu = partial(under, plans.for_platform("cpu"))
            gpu = partial(under, plans.for_platform("gpu") if here.on_cpu else here)
            return lax.platform_dependent(*operands, cpu=cpu, default=gpu)

        return call

    return decorate


def _program(function: Callable[..., Any], static: tuple[Any, ...], plan: plans.Plan, operands: Any) -> Any:
    leaves, structure = jax.tree.flatten(operands)
    types = tuple((getattr(leaf, "shape", ()), getattr(leaf, "dtype", None)) for leaf in leaves)
    key = function, static, plan, structure, types

    def program(*operands: Any) -> Any:
        with plans.using(plan):
            return function(*static, *operands)

    with _lock:
        if key not in _programs:
            program.__name__ = function.__name__
            _programs[key] = jax.jit(program)
        _programs.move_to_end(key)
        while len(_programs) > KEPT + sum(_reserved):
            _programs.popitem(last=False)[1].clear_cache()
            memory.give_back()
        return _programs[key]
