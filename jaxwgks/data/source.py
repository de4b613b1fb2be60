"""Where a problem's rows and posteriors come from.

A source fixes the distribution of each class. A `Definition` adds the priors, the label noise and the names.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.lazy import Array, jax
from jaxwgks.data.columns import Names
from jaxwgks.data.rows import Share


class Labels(NamedTuple):
    """How often each class is drawn, and what label it then gets."""

    priors: Floats | None  # None for equal ones
    noise: Any = 0.0  # a rate, a (k, k) matrix or a `NoiseFunction`


class Measurement(NamedTuple):
    value: float
    stderr: float


class Request(NamedTuple):
    """A data set to draw."""

    n: int | None  # None for rows without end
    seed: int
    stratify: bool = True  # whether the classes have exact counts
    dtype: np.dtype[Any] = np.dtype(float)
    stream: str = ""  # Requests that differ in this share no draws, even under one seed.
    every_class: bool = True  # whether exact counts must give each class a row
    fused_warps: bool = False  # as in `transforms.maps.Waves`


class Batch(NamedTuple):
    """Rows in their source's own form, and the numbers of their labels after and before noise."""

    rows: Any
    labels: Integers
    clean_labels: Integers


class Source(ABC):
    """The distributions of k classes. Where rows are plain arrays, the last four methods need no change."""

    @property
    @abstractmethod
    def k(self) -> int: ...

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @property
    @abstractmethod
    def edge_length(self) -> float:
        """λ, which moves the classes apart."""

    @abstractmethod
    def error(self, labels: Labels, known: Mapping[str, Measurement]) -> Measurement:
        """Returns the Bayes error of the labels as delivered. `known` is as in `Definition`."""

    @abstractmethod
    def information(self, labels: Labels) -> Measurement:
        """Returns the mutual information of the features and the labels as delivered."""

    @abstractmethod
    def feature_roles(self) -> list[str]: ...

    @abstractmethod
    def row_bytes(self, dtype: np.dtype[Any]) -> int:
        """Returns the memory that a row takes while it is made."""

    @abstractmethod
    def whole(self, labels: Labels, request: Request) -> Batch:
        """Returns all the rows."""

    @abstractmethod
    def batches(self, labels: Labels, request: Request, share: Share) -> Iterator[Batch]:
        """Returns a batch for each run of the share. It checks the request before it returns."""

    @abstractmethod
    def read_rows(self, X: Any, names: list[str]) -> tuple[Any, list[Any] | None]:
        """Returns a caller's rows with the features in order, and what X calls those if it is a DataFrame."""

    @abstractmethod
    def over_rows(
        self, labels: Labels, X: Any, names: list[str], width: int, finish: Callable[[Any], Any]
    ) -> Any:
        """Applies `finish`, which keeps `width` values a row, to the log posteriors of a caller's rows."""

    @abstractmethod
    def posterior_of(self, labels: Labels, rows: Any) -> Floats:
        """Returns the posteriors of a batch's rows."""

    def clean_labels(self, labels: Labels, request: Request) -> Integers:
        return self.whole(labels, request).clean_labels

    def on_device(self, labels: Labels, request: Request, integer: Any) -> tuple[Array, Array]:
        """Returns the rows and the numbers of their labels as JAX arrays."""
        batch = self.whole(labels, request)
        x = self.as_numbers(batch.rows).astype(request.dtype, copy=False)
        return jax.device_put(x), jax.device_put(batch.labels.astype(integer))

    def priors_stderr(self, labels: Labels) -> Floats:
        return np.zeros(self.k)

    def check_rows(self, n: int, dtype: np.dtype[Any], more: int = 0, fits: Any = checks.fits_memory) -> None:
        """Refuses n rows that cannot fit in memory with `more` values each."""
        size = n * (self.row_bytes(dtype) + more * dtype.itemsize)
        fits(f"{n:,} rows of {self.n_features:,} features", size, "stream them in small batches")

    @property
    def frame_columns(self) -> list[Any] | None:
        """The columns of the DataFrames that `for_user` gives, or None if it gives arrays."""
        return None

    def for_user(self, rows: Any, dtype: np.dtype[Any]) -> Any:
        """Returns a batch's rows as `Problem.sample` gives them."""
        return rows

    def for_file(self, rows: Any, dtype: np.dtype[Any], names: list[str]) -> Any:
        """Returns a batch's rows as a data file shows them."""
        return rows

    def as_numbers(self, rows: Any) -> Floats:
        """Returns a batch's rows as an array of floats, by which a recipe knows them again."""
        return rows


@dataclass(frozen=True)
class Definition:
    """All that fixes a problem.

    Attributes:
        source, labels, names: the distribution, and what its parts are called.
        known: errors that came with it, by the name of their kind, such as the target that λ was solved for.
        stream: as in `Request`. A problem that is derived from another has its own.
        fit_report: how like the real data a fitted problem is.
    """

    source: Source
    labels: Labels
    names: Names = Names()  # noqa: RUF009  (A named tuple cannot change.)
    known: Mapping[str, Measurement] = field(default_factory=dict)
    stream: str = ""
    fit_report: Any = None
