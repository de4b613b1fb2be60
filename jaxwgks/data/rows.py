"""Draws a data set in tiles, and cuts them into the batches that a user asks for."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxwgks.base import checks, plans, runtime, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.frozen import dataset
from jaxwgks.frozen.dataset import Deck, Model
from jaxwgks.frozen.streams import named_stream

Columns = tuple[Any, ...]

_SMALL_TILE = 1024  # all small data sets of one problem share this compiled shape
_LEAST_SIDE = 16  # a Feistel network mixes a smaller rectangle poorly


def class_counts(priors: Floats, n: int) -> Integers:
    """n·priors, rounded by largest remainder. A tie goes to the lower class."""
    exact = n * priors
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: n - counts.sum()]] += 1
    if not counts.all():
        raise ValueError(
            f"{n:,} rows leave none for class {counts.argmin()}, whose prior is {priors[counts.argmin()]:.3g}; "
            f"ask for at least {math.ceil(1 / priors.min() - 1e-9):,}, or draw labels independently (stratify=False)"
        )
    return counts


def tile_rows(n: int, width: int) -> int:
    most = runtime.power_of_two(min(8 * plans.current().tile_values, 2**25) / width)
    return min(most, _SMALL_TILE) if n <= 8 * _SMALL_TILE else most


@partial(jax.jit, static_argnums=(4, 5))
def _tile(model: Model, deck: Deck | None, stream: Array, first: Array, size: int, dtype: Any) -> Columns:
    rows, clean, labels = dataset.labels(model, deck, stream, first, size)
    return (clean,) if dtype is None else (dataset.features(model, rows, clean).astype(dtype), labels, clean)


class Draw:
    """One data set: its tiles hold (X, y, clean labels), or with a `dtype` of None the clean labels alone."""

    def __init__(
        self,
        model: Model,
        width: int,
        n_samples: Any,
        seed: Any,
        stratify: Any,
        dtype: Any,
        purpose: str = "sample",
    ) -> None:
        self.n = n = checks.count("n_samples", n_samples, most=2**48)
        # With n in its name, a stream gives a training set and a test set of another size no common rows.
        seed, name = seeds.as_integer(seed), f"{purpose} {n}"
        deck = None
        if checks.flag("stratify", stratify):
            height = max(_LEAST_SIDE, math.isqrt(n))
            sides = np.array([height, max(_LEAST_SIDE, -(-n // height))])
            ends = np.cumsum(class_counts(model.classes.class_priors, n))
            deck = Deck(named_stream(seed, f"{name} shuffle"), ends, sides)
        with runtime.pinned():
            self._operands = jax.device_put((model, deck, named_stream(seed, name)), runtime.device())
        self._size, self._dtype = tile_rows(n, width), dtype

    def each_tile(self, use: Callable[[int, Columns], Any]) -> Iterator[Any]:
        """`use(first row, tile)` for each tile, in order. The last one runs past the end of the data."""

        def work(first: int) -> Any:
            return use(first, _tile(*self._operands, first, self._size, self._dtype))

        return runtime.pipeline(work, range(0, self.n, self._size))

    def tiles(self) -> Iterator[Columns]:
        return self.each_tile(lambda first, tile: tuple(np.asarray(part)[: self.n - first] for part in tile))

    def fill(self, *arrays: Any) -> None:
        """Each thread copies its own tile, so that the first touch of the memory is parallel too."""

        def copy(first: int, tile: Columns) -> None:
            for array, part in zip(arrays, tile, strict=False):
                array[first : first + self._size] = np.asarray(part)[: self.n - first]

        for _ in self.each_tile(copy):
            pass


def rebatched(tiles: Iterable[Columns], size: int, n: int) -> Iterator[Columns]:
    """The tiles' n rows in new arrays of `size` rows."""
    batch: Columns = ()
    filled = 0
    for tile in tiles:
        used = 0
        while used < len(tile[0]):
            batch = batch or tuple(np.empty((min(size, n), *part.shape[1:]), part.dtype) for part in tile)
            count = min(len(tile[0]) - used, len(batch[0]) - filled)
            for target, part in zip(batch, tile, strict=True):
                target[filled : filled + count] = part[used : used + count]
            used, filled = used + count, filled + count
            if filled == len(batch[0]):
                yield batch
                batch, n, filled = (), n - filled, 0
