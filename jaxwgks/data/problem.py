"""One fixed distribution of labelled points, whose Bayes error and posteriors are known."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxwgks.base import checks, runtime, seeds
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import AccuracyWarning, frozen
from jaxwgks.data import difficulty, schema
from jaxwgks.data.difficulty import Difficulty
from jaxwgks.data.posterior import log_posterior
from jaxwgks.data.rows import Draw, rebatched, tile_rows
from jaxwgks.densities.density import Density
from jaxwgks.frozen.dataset import Model
from jaxwgks.frozen.placement import place, unit_centers
from jaxwgks.frozen.transforms import Transform
from jaxwgks.io import documents
from jaxwgks.models.build import Centers, as_model, with_priors

MAX_CLASSES = 10**5


class Problem:
    """k classes with a known Bayes error, from exactly one of `bayes_error` and `lam`.

    Args:
        bayes_error: the error of the data as delivered, with its priors and label noise. It is met exactly
            for white Gaussians on the simplex, and otherwise to `error_tol`, by `solve_edge_length`.
        lam: the edge length, in place of a target.
        priors, density, centers: as in `estimate_error`.
        label_noise: the chance that a label is replaced by one of the others, at random.
        transforms: applied in order; see `jaxwgks.transforms`.
        seed: fixes the transforms. The seed of `sample` fixes the rows.

    >>> X, y = Problem(3, bayes_error=0.1, priors=[0.1, 0.2, 0.7]).sample(30)
    >>> X.shape, np.bincount(y).tolist()
    ((30, 2), [3, 6, 21])
    """

    def __init__(
        self,
        k: int,
        *,
        bayes_error: float | None = None,
        lam: float | None = None,
        priors: ArrayLike | None = None,
        density: Any = None,
        centers: Centers = None,
        label_noise: float = 0.0,
        transforms: Iterable[Transform] = (),
        seed: seeds.Seed = 0,
        error_tol: float | None = None,
    ) -> None:
        k = checks.count("k", k, 2, MAX_CLASSES)
        if (bayes_error is None) == (lam is None):
            raise ValueError("give exactly one of bayes_error and lam")
        self._transforms = tuple(transforms) if isinstance(transforms, Iterable) else (transforms,)
        if strays := [t for t in self._transforms if not isinstance(t, Transform)]:
            raise ValueError(f"transforms must be objects such as transforms.Rotate(); got {strays[0]!r:.60}")
        self._seed, self._label_noise = seeds.as_integer(seed), difficulty.checked_noise(label_noise, k)
        self._error_tol = None if error_tol is None else checks.positive("error_tol", error_tol)
        self._classes = as_model(k, density, centers, priors)
        self._placement_priors = self._classes.priors  # with_priors keeps the transforms that these gave

        self._known: Difficulty | None = None
        if lam is None:
            if self._transforms and not self._classes.is_exact:
                place(self._classes, 0.0, self._transforms, self._seed)  # refuses them before the search
            self._known = difficulty.for_target(
                self._classes, bayes_error, self._label_noise, self._error_tol
            )
        self._lam = self._known.lam if self._known else checks.non_negative("lam", lam)
        self._placement = place(self._classes, self._lam, self._transforms, self._seed)

    @property
    def k(self) -> int:
        return self._classes.k

    @property
    def lam(self) -> float:
        return self._lam

    @property
    def n_features(self) -> int:
        return self._placement.n_features

    @property
    def feature_names(self) -> list[str]:
        return [f"x{i}" for i in range(self.n_features)]

    @property
    def priors(self) -> Floats:
        """Of the classes before label noise."""
        return self._classes.class_priors.copy()

    @property
    def density(self) -> Density:
        return self._classes.densities[0]

    @property
    def label_noise(self) -> float:
        return self._label_noise

    @property
    def transforms(self) -> tuple[Transform, ...]:
        return self._transforms

    @property
    def bayes_error(self) -> float:
        """Of the labels as delivered: exact, or a Monte Carlo estimate with `bayes_error_stderr`."""
        return self._difficulty().error

    @property
    def bayes_error_stderr(self) -> float:
        return self._difficulty().stderr

    def _difficulty(self) -> Difficulty:
        if self._known is None:
            self._known = difficulty.at_edge_length(
                self._classes, self._lam, self._label_noise, self._error_tol
            )
        return self._known

    @cached_property
    def centers(self) -> Floats:
        """(k, n_features): the class centres after the transforms. After `Warp` they are not the means."""
        checks.fits_memory(f"the {self.k:,} centres", 24 * self.k * self.n_features)
        x = self._lam * unit_centers(self._classes, np.arange(self.k))
        for step in self._placement.maps:
            x = step.apply(x, np.zeros((self.k, step.n_noise)))
        return frozen(x)

    def __repr__(self) -> str:
        error = "" if self._known is None else f"bayes_error={self._known.error:.6g}, "
        return f"Problem(k={self.k}, {error}lam={self._lam:.6g}, n_features={self.n_features})"

    def with_priors(self, priors: ArrayLike | None) -> "Problem":
        """The same class distributions in other proportions, and so with another Bayes error."""
        other = copy.copy(self)
        other._classes = with_priors(self._classes, priors)
        other._known = None
        return other

    def without_noise(self) -> "Problem":
        """The same problem with its labels as they are before label noise."""
        other = copy.copy(self)
        other._label_noise, other._known = 0.0, None if self._label_noise else self._known
        return other

    @property
    def _model(self) -> Model:
        return Model(self._classes, self._lam, self._placement.maps, self._label_noise or None)

    def _draw(self, n_samples: Any, seed: Any, stratify: bool, dtype: Any, purpose: str = "sample") -> Draw:
        if dtype == np.float32 and self._placement.float32_blur > 0.01:
            message = (
                "float32 is too coarse for this problem, and rounding may change its Bayes error; use float64"
            )
            warnings.warn(message, AccuracyWarning, stacklevel=3)
        return Draw(self._model, self.n_features, n_samples, seed, stratify, dtype, purpose)

    def _check_rows(self, rows: int, dtype: Any) -> None:
        size = rows * (self.n_features * dtype.itemsize + 8)
        checks.fits_memory(
            f"{rows:,} rows of {self.n_features:,} features", size, "stream them in small batches"
        )

    def sample(
        self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True, dtype: DTypeLike = np.float64
    ) -> tuple[Any, Integers]:
        """X of shape (n_samples, n_features), in float64 or float32, and its labels y, in random order.

        With `stratify` the classes have exact counts before noise; without it every row is independent.
        Another seed, or another `n_samples`, gives unrelated rows.
        """
        dtype = checks.float_dtype(dtype)
        draw = self._draw(n_samples, seed, stratify, dtype)
        self._check_rows(draw.n, dtype)
        X, y = np.empty((draw.n, self.n_features), dtype), np.empty(draw.n, np.int64)
        draw.fill(X, y)
        return X, y

    def sample_jax(
        self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True, dtype: DTypeLike | None = None
    ) -> tuple[jax.Array, jax.Array]:
        """The rows of `sample` as JAX arrays on the device, by default in the caller's float type."""
        native, integer = (jax.dtypes.canonicalize_dtype(kind) for kind in (float, int))
        dtype = checks.float_dtype(native if dtype is None else dtype)
        if dtype.itemsize > native.itemsize:
            raise ValueError(
                "JAX would truncate float64 arrays at their first use; enable x64, or use float32"
            )
        draw = self._draw(n_samples, seed, stratify, dtype)
        self._check_rows(2 * draw.n, dtype)
        tiles = draw.each_tile(
            lambda first, t: (t[0][: draw.n - first], t[1][: draw.n - first].astype(integer))
        )
        X, y = map(jnp.concatenate, zip(*tiles, strict=True))
        return X, y

    def batches(
        self,
        n_samples: float,
        batch_size: float,
        *,
        seed: seeds.Seed = 0,
        stratify: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> Iterator[tuple[Any, ...]]:
        """The rows of `sample` as (X, y) pairs of `batch_size` rows, in bounded memory."""
        dtype, size = checks.float_dtype(dtype), checks.count("batch_size", batch_size)
        draw = self._draw(n_samples, seed, stratify, dtype)
        self._check_rows(min(size, draw.n), dtype)
        return rebatched((tile[:2] for tile in draw.tiles()), size, draw.n)

    def clean_labels(self, n_samples: float, *, seed: seeds.Seed = 0, stratify: bool = True) -> Integers:
        """The labels of `sample`'s rows before label noise."""
        draw = Draw(self._model, 8, n_samples, seed, stratify, None)
        checks.fits_memory(f"{draw.n:,} labels", 8 * draw.n)
        labels = np.empty(draw.n, np.int64)
        draw.fill(labels)
        return labels

    def log_posterior(self, X: ArrayLike) -> Floats:
        """The logarithm of `posterior`."""
        return self._over_rows(X, self.k, lambda log_p: log_p)

    def posterior(self, X: ArrayLike) -> Floats:
        """(n, k) true probabilities of the labels as delivered, at the rows of X.

        A point off an embedded subspace is projected onto it, and one outside every support gets the priors.
        """
        return self._over_rows(X, self.k, np.exp)

    def predict(self, X: ArrayLike) -> Integers:
        """The Bayes rule. A tie goes to the lower class."""
        return self._over_rows(X, 1, partial(np.argmax, axis=1))

    def _over_rows(self, X: ArrayLike, width: int, finish: Callable[[Floats], Any]) -> Any:
        x = checks.points("X", X, self.n_features)
        checks.fits_memory(
            f"the posteriors of {len(x):,} rows", 16 * len(x) * width, "pass fewer rows at a time"
        )
        if not len(x):
            return finish(np.empty((0, self.k)))
        with runtime.pinned():
            model = jax.device_put(self._model, runtime.device())

        def tile(rows: Floats) -> Any:
            log_p = np.asarray(log_posterior(model, rows))
            if np.isnan(log_p).any():
                raise ValueError(
                    "a row of X is too far out for float64, or the density's log_prob is NaN there"
                )
            return finish(log_p)

        return runtime.in_slices(tile, tile_rows(len(x), max(self.k, self.n_features)), x)

    def to_json(self) -> str:
        """The problem with its solved λ, as versioned JSON. A custom density is named in it, but not stored."""
        return documents.dumps(schema.FORMAT, schema.VERSION, schema.encode(self))

    @classmethod
    def from_json(cls, text: str, *, density: Any = None) -> "Problem":
        """The problem that `to_json` described, without a new search. Pass a custom density again."""
        return schema.decode(cls, documents.loads(text, schema.FORMAT, schema.VERSION), density)
