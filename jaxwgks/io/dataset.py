"""The features and labels that `read_dataset` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.io.values import Categories


class Category(str):
    """A category's name in an array of objects. Its type tells the code "2" from a number written as text."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `read_dataset` took from a file.

    Attributes:
        X: the features (n, d), in float64 with NaN for a gap that was kept. If a column holds text, or was named
            in `categorical=`, X is an array of objects: floats, and for categories their names or None.
        y: the labels (n,): integers if all are whole numbers, and otherwise strings.
        feature_names: the d names; in a file without any, the columns' numbers from 1.
        left_out: the names of the columns that are neither features nor the label.
        label: the name of the label's column.
        classes: the distinct labels in order, as the file spells them.
        codes: each row's index in `classes` (n,).
        dropped_rows: how many rows `drop_missing` left out.
        kinds: for each feature, "number", "whole", "boolean" or "category".
        categories: by its index in X, each categorical feature's `names` and each row's index among them in
            `codes`, which is -1 for a gap.
    """

    X: NDArray[Any]
    y: NDArray[Any]
    feature_names: list[str]
    left_out: list[str]
    label: str
    classes: list[str]
    codes: Integers
    dropped_rows: int
    kinds: list[str] = field(default_factory=list)
    categories: dict[int, Categories] = field(default_factory=dict)

    @property
    def categorical(self) -> list[int]:
        """The indices in X of the categorical columns, as `measure_boundary(categorical=)` takes them."""
        return list(self.categories)

    def to_frame(self) -> Any:
        """The features with their names and types. It needs pandas, from the `data` extra.

        Returns:
            A DataFrame of float64, int64, bool and category columns. Whole numbers and truth values with gaps
            take pandas' nullable Int64 and boolean.
        """
        pandas = import_extra("pandas", "data")
        columns = {}
        for j, kind in enumerate(self.kinds or ["number"] * self.X.shape[1]):
            if kind == "category":
                names, codes = self.categories[j]
                columns[j] = pandas.Series(pandas.Categorical.from_codes(codes, names))
                continue
            column = pandas.Series(self.X[:, j].astype(np.float64))
            if kind != "number":
                plain, nullable = ("int64", "Int64") if kind == "whole" else ("bool", "boolean")
                column = column.astype(nullable if column.hasnans else plain)
            columns[j] = column
        return pandas.DataFrame(columns).set_axis(self.feature_names, axis=1)

    def __repr__(self) -> str:
        n, d = self.X.shape
        categorical = f" ({len(self.categories):,} categorical)" if self.categories else ""
        return f"Dataset({n:,} rows, {d:,} features{categorical}, {len(self.classes):,} classes in {self.label!r})"
