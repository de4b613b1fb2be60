"""Operations that NumPy, JAX and the GPU plan each spell in their own way.

A formula takes arrays and calls operations. It never asks which library or which plan it runs under: the top of a
call chooses those, by the arrays that it passes and by `plans.using`, and each operation follows that choice.
"""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from jaxwgks.base import plans
from jaxwgks.base.lazy import holds_jax

Spelling = Callable[..., Any]


class Operation:
    """Decorates an operation's NumPy spelling. The others must give the same values, but for rounding.

    A JAX spelling serves both plans, unless the GPU plan has its own.
    """

    def __init__(self, in_numpy: Spelling) -> None:
        update_wrapper(self, in_numpy)
        self._in_numpy = self._in_jax = in_numpy
        self._in_gpu_plan: Spelling | None = None

    def in_jax(self, spelling: Spelling) -> None:
        self._in_jax = spelling

    def in_gpu_plan(self, spelling: Spelling) -> None:
        self._in_gpu_plan = spelling

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not holds_jax(arguments):
            return self._in_numpy(*arguments, **options)
        if self._in_gpu_plan and plans.current().wide:
            return self._in_gpu_plan(*arguments, **options)
        return self._in_jax(*arguments, **options)
