"""Draws a data set in tiles, in NumPy if it is small, and cuts them into the batches that a user asks for."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks, forks, plans, runtime
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.compiled import compiled, unseen
from jaxwgks.base.lazy import jax, namespace
from jaxwgks.base.random.shuffle import Deck, class_counts, new_deck
from jaxwgks.base.random.streams import named_stream
from jaxwgks.data import dataset
from jaxwgks.data.dataset import Model
from jaxwgks.data.noise import NO_PROBABILITIES
from jaxwgks.densities.families import runs_in_numpy
from jaxwgks.densities.noise import stacked
from jaxwgks.transforms.maps import Waves

Columns = tuple[Any, ...]

MAX_ROWS = 2**48  # Row numbers times a shard's stride must stay far inside int64.

_MOST_IN_NUMPY = 2**21  # NumPy draws this many values in less time than JAX takes to start.
_NUMPY_TILE = 2**15  # A few arrays of this many values fit in a core's cache.
_SMALLEST_TILE = 256  # Requests for fewer rows share one program, at no cost in time.
_LEAST_LANDINGS = 2**16  # With this padding, all data sets of up to 2**32 rows share one program.


class Share(NamedTuple):
    """Some of a data set's rows: runs of `length`, from the row `first` on, that start `stride` rows apart."""

    first: Any = 0
    length: Any = 1
    stride: Any = 1

    def count(self, n: int) -> int:
        """Returns how many of these rows lie below row n."""
        runs, rest = divmod(max(0, n - self.first), self.stride)
        return int(runs * self.length + min(rest, self.length))


def checked_share(size: int, start: Any, shard: Any) -> Share:
    """Returns the rows of one worker among several, for batches of `size` rows."""
    if np.shape(shard) != (2,):
        raise ValueError(
            f"shard must be a pair: this worker's number, and the number of workers; got {shard!r:.60}"
        )
    workers = checks.count("the number of workers in shard", shard[1], most=2**20)
    own = checks.count("the worker's number in shard", shard[0], 0, workers - 1)
    checks.count("batch_size times the number of workers", size * workers)
    skipped = checks.count("start", start, 0, 2**62 // (size * workers))
    return Share((skipped * workers + own) * size, size, workers * size)


def prefers_numpy() -> bool:
    """Whether small work may stay in NumPy, as it does unless the caller named a device or a plan."""
    return forks.jax_is_unusable() or not (runtime.accelerator_chosen() or plans.forced())


def on_device(tree: Any) -> Any:
    """Copies arrays to the device without committing them to it, so that a caller's `jit` may move the results."""
    with runtime.pinned(), jax.default_device(runtime.device()):
        return jax.device_put(unseen(tree))


def tile_rows(n: float, width: int) -> int:
    """Returns the rows in a tile, for a request of n rows that hold `width` values each.

    On a CPU a tile takes about a millisecond, so the CPU plan has one size, and a new n compiles nothing.
    Otherwise a tile is under twice the request.
    """
    plan = plans.current()
    most = runtime.power_of_two(plan.tile_values * (8 if plan.on_cpu else 1) / width)
    if plan.on_cpu and not plan.wide:
        return most
    return min(most, runtime.power_of_two(min(most, max(n, _SMALLEST_TILE))))


def _tile(
    size: int, dtype: Any, model: Model, deck: Deck | None, stream: Any, share: Share, start: Any
) -> Columns:
    """Returns X, y and the clean labels of `size` of the share's rows from `start` on. With no dtype, only the last."""
    place = start + namespace(stream).arange(size, dtype=np.int64)
    index = share.first + place // share.length * (share.stride - share.length) + place
    rows, clean = dataset.clean_labels(model, deck, stream, index)
    if dtype is None:
        return (clean,)
    x = dataset.features(model, rows, *dataset.points_of(model, rows, clean)[1:])
    return x.astype(dtype), dataset.noisy_labels(model, rows, clean, x), clean


row_tile = compiled(2)(_tile)


def checked_counts(priors: Floats, n: int) -> Integers:
    counts = class_counts(priors, n)
    if not counts.all():
        raise ValueError(
            f"{n:,} rows leave none for class {counts.argmin()}, whose prior is {priors[counts.argmin()]:.3g}; "
            f"ask for at least {math.ceil(1 / priors.min() - 1e-9):,}, or draw labels independently (stratify=False)"
        )
    return counts


class Draw:
    """A data set, or a share of it, whose tiles are those of `row_tile`. With `n_samples` None it has no end.

    Attributes:
        n: the number of rows, which may be infinite.
        in_numpy: whether JAX takes no part.
        size: the rows in a tile.
    """

    def __init__(
        self,
        model: Model,
        width: int,
        n_samples: int | None,
        seed: int,
        stratify: bool,
        dtype: Any,
        purpose: str = "sample",
        share: Share = Share(),  # noqa: B008
        *,
        every_class: bool = True,
        fused_warps: bool = False,
    ) -> None:

        if fused_warps:
            maps = (replace(step, fused=True) if isinstance(step, Waves) else step for step in model.maps)
            model = model._replace(maps=tuple(maps))
        # With n in its name, a stream gives a training set and a test set of another size no common rows.
        name = f"{purpose} {n_samples or 'endless'}"
        classes, deck = model.classes, None
        if stratify and n_samples:
            counts = (checked_counts if every_class else class_counts)(classes.class_priors, n_samples)
            deck = new_deck(named_stream(seed, f"{name} shuffle"), counts)
        self.n: Any = share.count(n_samples) if n_samples else math.inf
        self._dtype, self._operands = dtype, (model, deck, named_stream(seed, name), share)

        noise, total = model.label_noise, n_samples or math.inf
        width = max(width, classes.k**2 if callable(noise) else classes.k if np.ndim(noise) else 1)
        self._numpy_can = dtype is None or (
            all(map(runs_in_numpy, classes.densities)) and not callable(noise)
        )
        self._numpy_size = max(1, _NUMPY_TILE // width) * len(classes.densities)
        small = total * width <= _MOST_IN_NUMPY and prefers_numpy()
        self.in_numpy = self._numpy_can and (small or forks.jax_is_unusable())
        if self.in_numpy:
            self.size = self._numpy_size
        else:
            forks.require_jax()
            self.size = tile_rows(self.n, max(width, classes.values_drawn if dtype else 1))

    def operands(self) -> tuple[Any, ...]:
        """Returns the arguments of `row_tile` between `dtype` and `start`."""
        model, deck, *rest = self._operands
        if not model.classes.shared:
            model = model._replace(stacks=stacked(model.classes.densities))
        if deck is not None:
            padded = max(_LEAST_LANDINGS, runtime.power_of_two(len(deck.landings)))
            deck = deck._replace(landings=np.pad(deck.landings, (0, padded - len(deck.landings))))
        return model, deck, *rest

    def each_tile(self, use: Callable[[int, Columns], Any]) -> Iterator[Any]:
        """Yields `use(first row, tile)` for each tile, in order. The last one may run past the end of the data."""
        if self.in_numpy:
            return self._numpy_tiles(use, 0)
        operands = on_device(self.operands())

        def work(start: int) -> Any:
            tile = row_tile(self.size, self._dtype, *operands, start)
            if callable(operands[0].label_noise) and (self._trimmed(start, tile[1:2])[0] < 0).any():
                raise ValueError(NO_PROBABILITIES)
            return use(start, tile)

        def results() -> Iterator[Any]:
            done = 0
            if not forks.jax_is_unusable():
                for result in runtime.pipeline(work, self._starts(0)):
                    done += self.size
                    yield result
                    if forks.jax_is_unusable():
                        break
            if done < self.n:  # A worker has inherited this stream, without the threads that fed it.
                if not self._numpy_can:
                    forks.require_jax()
                self.size = self._numpy_size
                yield from self._numpy_tiles(use, done)

        return results()

    def _starts(self, first: int) -> Iterator[int]:
        return itertools.takewhile(lambda start: start < self.n, itertools.count(first, self.size))

    def _numpy_tiles(self, use: Callable[[int, Columns], Any], first: int) -> Iterator[Any]:
        for start in self._starts(first):
            yield use(start, _tile(min(self.size, self.n - start), self._dtype, *self._operands, start))

    def _trimmed(self, start: int, tile: Columns) -> Columns:
        return tuple(np.asarray(part)[: min(self.size, self.n - start)] for part in tile)

    def tiles(self) -> Iterator[Columns]:
        return self.each_tile(self._trimmed)

    def fill(self, *arrays: Any) -> None:
        """Fills the arrays with the rows. Each thread copies its own tile, so touching new memory is parallel too."""

        def copy(start: int, tile: Columns) -> None:
            for array, part in zip(arrays, self._trimmed(start, tile[: len(arrays)]), strict=True):
                array[start : start + self.size] = part

        for _ in self.each_tile(copy):
            pass


def rebatched(tiles: Iterable[Columns], size: int, n: Any) -> Iterator[Columns]:
    """Yields the tiles' n rows in new arrays of `size` rows."""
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
