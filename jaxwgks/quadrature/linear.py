"""Linear algebra for the recursion's small matrices, which in NumPy stays on the calling thread.

OpenBLAS spreads any matrix of more than about a hundred rows over threads that spin as they wait. Beside our own
threads, or any other busy process, that made the recursion twenty times as slow.
"""

from typing import Any

import numpy as np

from jaxwgks.base.lazy import jnp
from jaxwgks.base.spellings import Operation

_BLOCK = 48  # rows, which divides every resolution


def times(matrix: Any, vector: Any) -> Any:
    return (matrix * vector).sum(-1)


@Operation
def solve(matrix: Any, vector: Any) -> Any:
    """Solves by block elimination. The diagonal blocks outweigh the others, so pivoting stays inside them."""
    count = len(vector) // _BLOCK
    blocks = matrix.reshape(count, _BLOCK, count, _BLOCK).swapaxes(1, 2).copy()
    x = vector.reshape(count, _BLOCK, 1).copy()
    for i in range(count):
        inverse, rest = np.linalg.inv(blocks[i, i]), slice(i + 1, None)
        blocks[i, rest], x[i] = inverse @ blocks[i, rest], inverse @ x[i]
        blocks[rest, rest] -= blocks[rest, i, None] @ blocks[None, i, rest]
        x[rest] -= blocks[rest, i] @ x[i]
    for i in reversed(range(count)):
        x[:i] -= blocks[:i, i] @ x[i]
    return x.ravel()


solve.in_jax(lambda matrix, vector: jnp.linalg.solve(matrix, vector))
