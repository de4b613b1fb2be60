"""What a problem gives once its λ and its transforms are settled: rows, and the truth about any points."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxwgks.base import checks, forks, memory, runtime, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array, is_traced, jax, jnp
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.data.columns import Names, read_rows
from jaxwgks.data.dataset import Model
from jaxwgks.data.noise import as_operand, warn_of_empty_class
from jaxwgks.data.posterior import over_rows, traced_log_posterior
from jaxwgks.data.rows import MAX_ROWS, Draw, checked_share, rebatched
from jaxwgks.models import ClassModel
from jaxwgks.transforms.placement import Placement


class Distribution:
    """The base of `Problem`, which sets these fields."""

    _classes: ClassModel
    _placement: Placement
    _label_noise: Any
    _names = Names()

    @property
    def k(self) -> int:
        """The number of classes."""
        return self._classes.k

    @property
    def n_features(self) -> int:
        """The number of features after the transforms."""
        return self._placement.n_features

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns: x0, x1 and so on, or those of the data that the problem was fitted to."""
        return list(self._names.features or (f"x{i}" for i in range(self.n_features)))

    @property
    def class_names(self) -> list[Any]:
        """What the labels 0 to k - 1 stand for: themselves, or the labels of the data that it was fitted to."""
        return list(self._names.classes or range(self.k))

    @property
    def _model(self) -> Model:
        return Model(self._classes, self._placement.lam, self._placement.maps, as_operand(self._label_noise))

    def _draw(self, n: int | None, seed: Any, stratify: bool, dtype: Any, *more: Any, **options: Any) -> Draw:
        if self._placement.is_too_coarse(dtype):
            remedy = "use float64" if dtype == np.float32 else "move its centres nearer the origin"
            message = (
                f"{dtype} is too coarse for this problem, and rounding may change its Bayes error; {remedy}"
            )
            warnings.warn(message, AccuracyWarning, stacklevel=3)
        return Draw(self._model, self.n_features, n, seed, stratify, dtype, *more, **options)

    def _check_rows(self, rows: int, dtype: Any, more: int = 0, fits: Any = checks.fits_memory) -> None:
        size = rows * ((self.n_features + more) * dtype.itemsize + 16)
        fits(f"{rows:,} rows of {self.n_features:,} features", size, "stream them in small batches")

    def _filled(self, draw: Draw, dtype: Any, clean_labels: bool) -> list[Any]:
        self._check_rows(draw.n, dtype)
        noisy = self._model.label_noise is not None
        labels = [np.empty(draw.n, np.int64) for _ in range(1 + (noisy or clean_labels))]
        X = np.empty((draw.n, self.n_features), dtype)
        draw.fill(X, *labels)
        if noisy:
            warn_of_empty_class(labels[1], labels[0], self.k)
        return [X, *labels[: 1 + clean_labels]]

    def sample(
        self,
        n_samples: float,
        *,
        seed: seeds.Seed = 0,
        stratify: bool = True,
        dtype: DTypeLike = np.float64,
        clean_labels: bool = False,
    ) -> tuple[Any, ...]:
        """Draws a data set, in random order.

        Args:
            n_samples: the number of rows.
            seed: fixes the rows. Another seed, or another `n_samples`, gives unrelated ones.
            stratify: the classes have exact counts before noise; without it every row is independent.
            dtype: of X, float64 or float32.
            clean_labels: also return the labels before label noise.

        Returns:
            X of shape (n_samples, n_features), its labels y from 0 to k - 1, and on request the clean labels.
        """
        n, dtype = checks.count("n_samples", n_samples, most=MAX_ROWS), checks.float_dtype(dtype)
        self._check_rows(n, dtype)
        draw = self._draw(n, seed, stratify, dtype)
        return tuple(self._filled(draw, dtype, checks.flag("clean_labels", clean_labels)))

    def sample_jax(
        self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True, dtype: DTypeLike | None = None
    ) -> tuple[Array, Array]:
        """The rows of `sample` on JAX's device. Inside `jit` they are constants, so the seed cannot be traced.

        Args:
            n_samples, seed, stratify: as in `sample`.
            dtype: of X; by default JAX's default float type.

        Returns:
            X and y, as JAX arrays.
        """
        forks.require_jax()
        native, integer = (jax.dtypes.canonicalize_dtype(kind) for kind in (float, int))
        dtype = checks.float_dtype(native if dtype is None else dtype)
        if dtype.itemsize > native.itemsize:
            raise ValueError(
                "JAX would truncate float64 arrays at their first use; enable x64, or use float32"
            )
        n = checks.count("n_samples", n_samples, most=MAX_ROWS)
        self._check_rows(n, dtype, self.n_features, memory.fits_device)  # joining the tiles copies them
        draw = self._draw(n, seed, stratify, dtype)
        if draw.in_numpy or runtime.on_cpu():  # joining the tiles in JAX would compile for each n
            X, y = self._filled(draw, dtype, False)
            return jax.device_put(X), jax.device_put(y.astype(integer))
        tiles = draw.each_tile(lambda first, t: (t[0][: n - first], t[1][: n - first].astype(integer)))
        X, y = map(jnp.concatenate, zip(*tiles, strict=True))
        return X, y

    def batches(
        self,
        n_samples: float | None,
        batch_size: float,
        *,
        seed: seeds.Seed = 0,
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
        n = None if n_samples is None else checks.count("n_samples", n_samples, most=MAX_ROWS)
        dtype, size = checks.float_dtype(dtype), checks.count("batch_size", batch_size)
        posteriors, clean = checks.flag("posteriors", posteriors), checks.flag("clean_labels", clean_labels)
        self._check_rows(size := min(size, n or size), dtype, 2 * self.k * posteriors)
        draw = self._draw(n, seed, stratify, dtype, share=checked_share(size, start, shard))
        batches = rebatched((tile[: 2 + clean] for tile in draw.tiles()), size, draw.n)
        if not posteriors:
            return batches
        return ((X, y, self.posterior(X).astype(dtype, copy=False), *rest) for X, y, *rest in batches)

    def clean_labels(self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True) -> Integers:
        """The labels of `sample`'s rows before label noise. `sample(clean_labels=True)` gives both at once.

        Args:
            n_samples, seed, stratify: those of the call of `sample`.

        Returns:
            A label for each row.
        """
        n = checks.count("n_samples", n_samples, most=MAX_ROWS)
        checks.fits_memory(f"{n:,} labels", 8 * n)
        labels = np.empty(n, np.int64)
        Draw(self._model._replace(label_noise=None), 8, n, seed, stratify, None).fill(labels)
        return labels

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
        return self._over_rows(X, self.k, jnp.exp if is_traced(_array(X)) else np.exp)

    def predict(self, X: ArrayLike) -> Integers:
        """The Bayes rule. A tie goes to the lower class.

        Args:
            X: as in `posterior`.

        Returns:
            A label for each row.
        """
        return self._over_rows(X, 1, partial(np.argmax, axis=1))

    @property
    def _frame_columns(self) -> list[Any] | None:
        """The columns of the DataFrames that `sample` gives, or None if it gives arrays."""
        return None

    def _read_rows(self, X: Any) -> tuple[Any, list[Any] | None]:
        """A caller's rows with the features in order, and what the caller names those if X is a DataFrame."""
        return read_rows(X, self.feature_names)

    def _over_rows(self, X: ArrayLike, width: int, finish: Callable[[Any], Any]) -> Any:
        if is_traced(_array(X)):
            return finish(traced_log_posterior(self._model, X, self.n_features))
        named = hasattr(X, "columns") or np.ma.is_masked(X)
        x = read_rows(X, self.feature_names)[0] if named else checks.points("X", X, self.n_features)
        return over_rows(self._model, x, width, finish)


def _array(X: Any) -> Any:
    """Returns X unless it is a list, which would be slow to search for tracers."""
    return None if isinstance(X, list | tuple) else X
