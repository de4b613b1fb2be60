"""What a problem gives: rows, and the truth about any points."""

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxwgks.base import checks, forks, seeds
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import Array, is_traced, jax, namespace
from jaxwgks.data.noise import warn_of_empty_class
from jaxwgks.data.rows import MAX_ROWS, Share, checked_share
from jaxwgks.data.source import Batch, Definition, Request


def checked_request(
    definition: Definition, n_samples: float, seed: seeds.RandomState, stratify: bool, dtype: DTypeLike
) -> Request:
    if is_traced(seed):
        raise ValueError("seed is traced; inside jit, vmap or scan use draw(key, n_samples)")
    n, dtype = checks.count("n_samples", n_samples, most=MAX_ROWS), checks.float_dtype(dtype)
    return Request(n, seeds.or_fresh(seed), checks.flag("stratify", stratify), dtype, definition.stream)


def _fresh_in_each_process(definition: Definition, request: Request, share: Share) -> Iterator[Batch]:
    """Returns a stream that draws a new seed wherever a fork has copied it, so that no two workers share rows."""
    source, labels = definition.source, definition.labels

    def stream(batches: Iterator[Batch], process: int) -> Iterator[Batch]:
        for first in itertools.count(share.first, share.stride):
            if process != os.getpid():
                fresh = request._replace(seed=seeds.or_fresh(None))
                batches, process = source.batches(labels, fresh, share._replace(first=first)), os.getpid()
            if (batch := next(batches, None)) is None:
                return
            yield batch

    return stream(source.batches(labels, request, share), os.getpid())


@dataclass(frozen=True, repr=False, eq=False)
class Sampling:
    """The part of `Problem` that draws rows and gives their posteriors."""

    definition: Definition

    @property
    def k(self) -> int:
        """The number of classes."""
        return self.definition.source.k

    @property
    def n_features(self) -> int:
        """The number of features after the transforms."""
        return self.definition.source.n_features

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns: x0, x1 and so on, or those of the data that the problem was fitted to."""
        return self.definition.names.of_features(self.n_features)

    @property
    def class_names(self) -> list[Any]:
        """The labels, in the order of the posteriors' columns: 0 to k - 1, or those of the data it was fitted to."""
        return list(self.definition.names.classes or range(self.k))

    def sample(
        self,
        n_samples: float,
        *,
        seed: seeds.RandomState = None,
        stratify: bool = True,
        dtype: DTypeLike = np.float64,
        clean_labels: bool = False,
    ) -> tuple[Any, ...]:
        """Draws a data set, in random order.

        Args:
            n_samples: the number of rows.
            seed: an integer, a JAX key or a NumPy generator, which fixes the rows. Another seed, or another
                `n_samples`, gives unrelated ones. Without a seed, every call gives fresh rows.
            stratify: the classes have exact counts before noise; without it every row is independent.
            dtype: of X, float64 or float32.
            clean_labels: also return the labels before label noise.

        Returns:
            X of shape (n_samples, n_features), its labels y from `class_names`, and on request the clean labels.
        """
        request = checked_request(self.definition, n_samples, seed, stratify, dtype)
        with_clean = checks.flag("clean_labels", clean_labels)
        self.definition.source.check_rows(request.n or 0, request.dtype)
        batch = self.definition.source.whole(self.definition.labels, request)
        if np.any(self.definition.labels.noise):
            warn_of_empty_class(batch.clean_labels, batch.labels, self.k)
        return self._delivered(batch, request.dtype, False, with_clean)

    def _delivered(
        self, batch: Batch, dtype: np.dtype[Any], posteriors: bool, clean: bool
    ) -> tuple[Any, ...]:
        source, named = self.definition.source, self.definition.names.of_labels
        parts = [source.for_user(batch.rows, dtype), named(batch.labels)]
        if posteriors:
            parts.append(source.posterior_of(self.definition.labels, batch.rows).astype(dtype, copy=False))
        if clean:
            parts.append(named(batch.clean_labels))
        return tuple(parts)

    def sample_jax(
        self,
        n_samples: float,
        *,
        seed: seeds.RandomState = None,
        stratify: bool = True,
        dtype: DTypeLike | None = None,
    ) -> tuple[Array, Array]:
        """The rows of `sample` on JAX's device. Inside `jit` they are constants, so the seed cannot be traced.

        Args:
            n_samples, seed, stratify: as in `sample`.
            dtype: of X; by default JAX's default float type.

        Returns:
            X and y, as JAX arrays. Labels that JAX cannot hold, such as text, come as places in `class_names`.
        """
        forks.require_jax()
        native, integer = (jax.dtypes.canonicalize_dtype(kind) for kind in (float, int))
        request = checked_request(
            self.definition, n_samples, seed, stratify, native if dtype is None else dtype
        )
        if request.dtype.itemsize > native.itemsize:
            raise ValueError(
                "JAX would truncate float64 arrays at their first use; enable x64, or use float32"
            )
        X, y = self.definition.source.on_device(self.definition.labels, request, integer)
        return X, self.definition.names.of_labels(y)

    def batches(
        self,
        n_samples: float | None,
        batch_size: float,
        *,
        seed: seeds.RandomState = None,
        stratify: bool = True,
        dtype: DTypeLike = np.float64,
        start: int = 0,
        shard: tuple[int, int] = (0, 1),
        posteriors: bool = False,
        clean_labels: bool = False,
    ) -> Iterator[tuple[Any, ...]]:
        """Streams the rows of `sample`, or rows without end, in bounded memory.

        Args:
            n_samples: the number of rows, or None for an endless stream, whose labels are always independent.
            batch_size: the rows in a batch, of which the last may be short. It has no effect on the rows.
            seed, stratify, dtype: as in `sample`.
            start: how many of this shard's batches to skip. Skipping takes no time.
            shard: (i, n) gives the batches i, i + n, i + 2n and so on, so that n workers share no row.
            posteriors: add the true posteriors to each batch.
            clean_labels: add the labels before label noise.

        Returns:
            An iterator of tuples: X, y, and on request the posteriors and then the clean labels.
        """
        source, endless = self.definition.source, n_samples is None
        request = checked_request(
            self.definition, 1 if n_samples is None else n_samples, seed, stratify, dtype
        )
        request, size = (
            request._replace(n=None if endless else request.n),
            checks.count("batch_size", batch_size),
        )
        wanted = checks.flag("posteriors", posteriors), checks.flag("clean_labels", clean_labels)
        source.check_rows(size := min(size, request.n or size), request.dtype, 2 * self.k * posteriors)
        share = checked_share(size, start, shard)
        if seed is None:
            batches = _fresh_in_each_process(self.definition, request, share)
        else:
            batches = source.batches(self.definition.labels, request, share)
        return (self._delivered(batch, request.dtype, *wanted) for batch in batches)

    def clean_labels(self, n_samples: float, *, seed: seeds.RandomState = None, stratify: bool = True) -> Any:
        """The labels of `sample`'s rows before label noise. `sample(clean_labels=True)` gives both at once.

        Args:
            n_samples, seed, stratify: those of the call of `sample`, which must have had a seed.

        Returns:
            A label for each row.
        """
        if seed is None or isinstance(seed, np.random.Generator | np.random.RandomState):
            raise ValueError(
                "clean_labels needs the integer or JAX key that was the seed of its rows; for fresh rows, or rows "
                "from a generator, use sample(n, clean_labels=True)"
            )
        request = checked_request(self.definition, n_samples, seed, stratify, np.float64)
        return self.definition.names.of_labels(
            self.definition.source.clean_labels(self.definition.labels, request)
        )

    def log_posterior(self, X: ArrayLike) -> Floats:
        """The logarithm of `posterior`, which keeps the digits of tiny probabilities.

        Args:
            X: as in `posterior`.

        Returns:
            An array of shape (n, k).
        """
        return self._over_rows(X, self.k, lambda log_p: log_p)

    def posterior(self, X: ArrayLike) -> Floats:
        """The true probabilities of the labels as delivered.

        A point off an embedded subspace is projected onto it, and one outside every support gets the priors.
        Under `jit`, `vmap` or `grad` it gives a JAX array in JAX's default float type, and NaN for a bad row.

        Args:
            X: (n, n_features) points, or a DataFrame whose columns are matched to `feature_names`.

        Returns:
            An array of shape (n, k).
        """
        return self._over_rows(X, self.k, lambda log_p: namespace(log_p).exp(log_p))

    def predict(self, X: ArrayLike) -> Any:
        """The Bayes rule. A tie goes to the lower class.

        Args:
            X: as in `posterior`.

        Returns:
            A label from `class_names` for each row; under `jit`, as in `sample_jax`.
        """
        return self.definition.names.of_labels(self._over_rows(X, 1, lambda log_p: log_p.argmax(1)))

    def _over_rows(self, X: ArrayLike, width: int, finish: Callable[[Any], Any]) -> Any:
        return self.definition.source.over_rows(self.definition.labels, X, self.feature_names, width, finish)
