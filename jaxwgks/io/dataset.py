"""The features and labels that `read_dataset` returns."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.io.frames import kind_of

# Ends the one warning that a caller which uses `Dataset.to_frame` has no need of.
CODES_REMEDY = "use data.to_frame() for X, or pass categorical=data.categorical to measure_boundary"

_BYTES_AN_OBJECT = 32  # A pointer and a Python float.


class Category(str):
    """A category's name in an array of objects. Its type tells the code "2" from a number written as text."""

    __slots__ = ()


class Categories(NamedTuple):
    """A column's distinct values in order, and each row's index among them, which is -1 for a gap."""

    names: list[str]
    codes: Integers


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `read_dataset` took from a file.

    Attributes:
        y: the labels (n,): integers if all are whole numbers, and otherwise strings. A file from `generate`,
            beside its recipe, gives the problem's own labels.
        left_out: the names of the columns that are neither features nor the label.
        label: the name of the label's column.
        classes: the distinct labels in order, as the file spells them.
        codes: each row's index in `classes` (n,).
        dropped_rows: how many rows `drop_missing` left out.
    """

    _frame: Any
    y: NDArray[Any]
    left_out: list[str]
    label: str
    classes: list[str]
    codes: Integers
    dropped_rows: int
    _needs_objects: bool

    def to_frame(self) -> Any:
        """The features with their names and types.

        Returns:
            A DataFrame of float64, int64, bool, datetime64, timedelta64 and category columns. Whole numbers and
            truth values with gaps take pandas' nullable Int64 and boolean.
        """
        return self._frame.copy()

    @cached_property
    def X(self) -> NDArray[Any]:
        """The features (n, d), in float64 with NaN for a gap that was kept.

        With text, dates or a column named in `categorical=`, X is an array of objects: floats, pandas' times, and
        for categories their names or None.
        """
        if self._needs_objects:
            checks.fits_memory(
                "X as an array of objects", _BYTES_AN_OBJECT * self._frame.size, "use to_frame()"
            )
        X = np.empty(self._frame.shape, object if self._needs_objects else float)
        for j, (_, column) in enumerate(self._frame.items()):
            if j in self.categories:
                names, codes = self.categories[j]
                values = (
                    [*map(Category, names), None] if self._needs_objects else [*map(float, names), np.nan]
                )
                X[:, j] = np.fromiter(values, X.dtype)[codes]
            else:
                X[:, j] = (
                    column.astype(object)
                    if self.kinds[j] == "time"
                    else column.to_numpy(float, na_value=np.nan)
                )
        return X

    @cached_property
    def feature_names(self) -> list[str]:
        """The d names; in a file without any, the columns' numbers."""
        return list(self._frame.columns)

    @cached_property
    def kinds(self) -> list[str]:
        """For each feature, "number", "whole", "boolean", "category", or "time" for dates and durations."""
        return [kind_of(column) for _, column in self._frame.items()]

    @property
    def categorical(self) -> list[int]:
        """The indices in X of the categorical columns, as `measure_boundary(categorical=)` takes them."""
        return [j for j, kind in enumerate(self.kinds) if kind == "category"]

    @cached_property
    def categories(self) -> dict[int, Categories]:
        """By its index in X, each categorical feature's `names`, and each row's index among them in `codes`."""
        found = {j: self._frame.iloc[:, j].cat for j in self.categorical}
        return {
            j: Categories([*map(str, c.categories)], c.codes.to_numpy(np.int64)) for j, c in found.items()
        }

    def __repr__(self) -> str:
        n, d = self._frame.shape
        categorical = f" ({len(self.categorical):,} categorical)" if self.categorical else ""
        return f"Dataset({n:,} rows, {d:,} features{categorical}, {len(self.classes):,} classes in {self.label!r})"


def with_mean(column: Floats) -> Floats:
    """Returns the column with the mean of its other values in place of each NaN."""
    absent = np.isnan(column)
    if not len(known := column[~absent]):
        return np.zeros_like(column)
    # An exact sum does not depend on the order of the rows. The clip keeps a constant column constant.
    mean = np.clip(math.fsum((known / len(known)).tolist()), known.min(), known.max())
    return np.where(absent, mean, column)
