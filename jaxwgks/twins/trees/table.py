"""The columns of a real table, and the conversion between its cells and levels.

A cell's *level* is 0 for a gap, and otherwise the place of its value among the column's distinct values, counted
from 1. The models see only levels, in arrays of shape (columns, rows), so no unit or origin can affect them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra
from jaxwgks.data.columns import column_names, matching_columns, missing

Levels = NDArray[np.int32]

# These are the names that pandas' infer_dtype gives to columns of numbers and of categories.
_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_CATEGORY_KINDS = ("string", "boolean", "categorical", "mixed", "mixed-integer")
_LARGEST_WHOLE = 2**53  # float64 tells whole numbers apart up to here.
_MOST_TEXTS = 1000  # Text with more values than this is free text or an ID, whatever the number of rows.
_FEW_ROWS = 20  # In fewer rows than this, honest categories may well be nearly unique.


def _pandas() -> Any:
    return import_extra("pandas", "data")


@dataclass(frozen=True, eq=False)
class Column:
    """One column of the real table.

    Attributes:
        name: its label in the DataFrame, or its number in an array.
        dtype: a pandas dtype, or the description of one that a stored problem holds.
        values: its distinct values: numbers in rising order, or categories in an array of objects.
        has_gaps: whether any real row lacks a value.
    """

    name: Any
    dtype: Any
    values: NDArray[Any]
    has_gaps: bool

    @property
    def is_number(self) -> bool:
        return self.values.dtype != object

    @property
    def n_levels(self) -> int:
        return len(self.values) + 1

    def levels_of(self, cells: Any) -> Levels:
        """Returns the level of each cell of a Series. A number that never occurred counts as the nearest one that
        did.
        """
        gaps = cells.isna().to_numpy(bool)
        if gaps.any() and not self.has_gaps:
            raise ValueError(
                f"column {self.name!r} has a gap in row {gaps.argmax()}, but had none in the fitted table, so "
                "that row has no posterior; fill the gap in, or leave the row out"
            )
        levels = np.zeros(len(cells), np.int32)
        if not gaps.all():
            present = cells[~gaps] if gaps.any() else cells
            levels[~gaps] = 1 + (self._nearest(present) if self.is_number else self._places(present))
        return levels

    def _nearest(self, cells: Any) -> NDArray[Any]:
        x = _finite_numbers(cells, self.name)
        if not self.values.size:
            raise ValueError(f"column {self.name!r} holds {x[0]:g}, but had only gaps in the fitted table")
        return self._nearest_places(x)

    def _nearest_places(self, x: Floats) -> NDArray[Any]:
        above = np.searchsorted(self.values, x).clip(max=len(self.values) - 1)
        below = (above - 1).clip(0)
        return np.where(self.values[above] - x < x - self.values[below], above, below)

    @property
    def narrows(self) -> bool:
        """Whether a request for float32 applies to the column, in a DataFrame or in a file."""
        return str(self.dtype) in ("float64", "object") and self.values.dtype.kind == "f"

    def places_in_float32(self) -> NDArray[Any] | None:
        """Returns the place that each value is taken for once it is rounded to float32, or None if that overflows."""
        with np.errstate(over="ignore"):
            rounded = self.values.astype(np.float32).astype(float)
        return self._nearest_places(rounded) if np.isfinite(rounded).all() else None

    def _places(self, cells: Any) -> NDArray[Any]:
        # A file holds categories as text, so the category 1 or True may come back as "1" or "True".
        # A CSV file also marks some text with an apostrophe, which other readers than ours leave in.
        place: dict[Any, int] = {f"'{value}": i for i, value in enumerate(self.values)}
        place |= {str(value): i for i, value in enumerate(self.values)}
        place |= {value: i for i, value in enumerate(self.values)}
        codes, distinct = cells.factorize()
        found = [place.get(value, place.get(str(value))) for value in distinct.tolist()]
        if None in found:
            raise ValueError(
                f"column {self.name!r} holds the category {distinct.tolist()[found.index(None)]!r:.40}, which the "
                f"fitted table never had; its categories are {self.values.tolist()!r:.120}"
            )
        return np.array(found)[codes]

    def numbers_at(self, levels: Levels) -> Floats:
        """Returns the values of these levels, or for categories their places from 0, with NaN for a gap."""
        return np.append(np.nan, self.values if self.is_number else np.arange(len(self.values)))[levels]

    def series_at(self, levels: Levels, float_type: np.dtype[Any]) -> Any:
        """Returns the cells of these levels, in the column's own dtype. Only float64 gives way to `float_type`."""
        pandas, dtype = _pandas(), self.dtype
        if isinstance(dtype, dict):
            dtype = pandas.CategoricalDtype(
                pandas.Index(dtype["categories"], dtype["dtype"]), dtype["ordered"]
            )
        values = pandas.Series(self.values, dtype=float_type if str(dtype) == "float64" else dtype)
        return pandas.Series(values.array.take(levels - 1, allow_fill=self.has_gaps), dtype=values.dtype)

    def for_file(self) -> "Column":
        """Returns the column with a dtype that says what it holds, since a file declares that before any row."""
        if self.is_number:
            dtype = "Int64" if self.values.dtype.kind == "i" else "float64"
            return replace(self, dtype=dtype) if str(self.dtype) == "object" else self
        if len(set(map(str, self.values))) < len(self.values):
            raise ValueError(
                f"column {self.name!r} has categories that a file cannot tell apart, such as 1 and '1', among "
                f"{self.values.tolist()!r:.120}; merge or rename them, and fit again"
            )
        if isinstance(self.dtype, dict) or str(self.dtype) == "category":
            return self
        if all(isinstance(value, bool) for value in self.values):
            return replace(self, dtype="boolean" if self.has_gaps else "bool")
        return replace(self, dtype="category", values=self.values.astype(str).astype(object))


def _finite_numbers(cells: Any, name: Any) -> Floats:
    try:
        x = cells.to_numpy(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"column {name!r} must hold numbers: {error}") from None
    if not np.isfinite(x).all():
        raise ValueError(f"column {name!r} holds {x[~np.isfinite(x)][0]}; replace it by a number or a gap")
    return np.asarray(x)


def _column_of(cells: Any, name: Any) -> Column:
    pandas, present = _pandas(), cells.dropna()
    kind = pandas.api.types.infer_dtype(present)
    if kind in _NUMBER_KINDS:
        values: NDArray[Any] = np.unique(_finite_numbers(present, name))
        if kind == "integer":
            if np.abs(values).max(initial=0) >= _LARGEST_WHOLE:
                raise ValueError(
                    f"column {name!r} holds whole numbers past 2**53; leave it out if it is an ID, or else "
                    "convert it to floats"
                )
            values = values.astype(np.int64)
    elif kind in _CATEGORY_KINDS:
        try:
            distinct = present.unique().tolist()
        except TypeError:
            raise ValueError(f"column {name!r} holds lists or the like; give one value a cell") from None
        if kind == "categorical":
            distinct.sort(key=cells.cat.categories.get_loc)
        else:
            distinct.sort(key=str)
        values = np.fromiter(distinct, object, len(distinct))
    else:
        raise ValueError(
            f"column {name!r} holds values of the kind {kind}; convert them to numbers or to categories"
        )
    return Column(name, cells.dtype, values, len(present) < len(cells))


def _is_free_text(column: Column, n_rows: int) -> bool:
    if column.is_number or str(column.dtype) == "category":
        return False
    return len(column.values) > _MOST_TEXTS or (n_rows >= _FEW_ROWS and 2 * len(column.values) > n_rows)


def as_data_frame(X: Any) -> Any:
    """Returns any table as a pandas DataFrame. The masked cells of an array become gaps."""
    pandas, names = _pandas(), column_names(X)
    if isinstance(X, pandas.DataFrame):
        return X
    if names is not None:  # X is the DataFrame of another library.
        return pandas.DataFrame({name: np.asarray(X[name]) for name in names})
    try:
        cells = np.asarray(X)
    except ValueError:
        raise ValueError("the rows of X differ in length; give each row every feature") from None
    if isinstance(X, list | tuple) and cells.dtype.kind in "SU":  # NumPy has turned any numbers into text.
        cells = np.array(X, object)
    if cells.ndim != 2:
        raise ValueError(f"X must have shape (rows, features); got {cells.shape}")
    if np.ma.is_masked(X):
        cells = np.where(X.mask, np.nan, cells if cells.dtype.kind in "iuf" else cells.astype(object))
    return pandas.DataFrame(cells, dtype=object if cells.dtype.kind in "OU" else None)


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The form of the real table, in which made rows are given back.

    Attributes:
        columns: in order.
        array_dtype: the dtype of the rows if the real ones were an array, and None if they were a DataFrame.
    """

    columns: tuple[Column, ...]
    array_dtype: str | None

    @classmethod
    def of(cls, X: Any) -> "TableSchema":
        frame = as_data_frame(X)
        if not frame.size:
            raise ValueError(f"X must have rows and features; got shape {frame.shape}")
        columns = tuple(_column_of(cells, name) for name, cells in frame.items())
        if texts := [repr(column.name) for column in columns if _is_free_text(column, len(frame))]:
            raise ValueError(
                f"the text in column {', '.join(texts)} has too many different values to be categories; leave "
                "out an ID, convert numbers that are written as text, or give the column the dtype 'category'"
            )
        if hasattr(X, "columns"):
            return cls(columns, None)
        return cls(columns, str(columns[0].dtype))

    @property
    def names(self) -> list[Any]:
        return [column.name for column in self.columns]

    def in_order(self, X: Any, feature_names: list[str]) -> Any:
        """Returns a DataFrame with X's columns in the table's order."""
        frame = as_data_frame(X)
        if not hasattr(X, "columns"):
            if frame.shape[1] != len(self.columns):
                raise ValueError(f"X must have shape (rows, {len(self.columns)}); got {frame.shape}")
            return frame
        given = list(frame.columns)
        if not missing(self.names, given):
            return frame[self.names]
        # A stored twin has only the text of a label that JSON cannot hold, such as a tuple or a date.
        by_text, texts = {str(name): name for name in given}, list(map(str, self.names))
        if len(by_text) == len(given) and len(set(texts)) == len(texts) and not missing(texts, list(by_text)):
            return frame[[by_text[text] for text in texts]]
        return frame[matching_columns(given, feature_names)]

    def levels_of(self, frame: Any) -> Levels:
        """Returns the (columns, rows) levels of a DataFrame whose columns are in the table's order."""
        pairs = zip(self.columns, frame.items(), strict=True)
        return np.array([column.levels_of(cells) for column, (_, cells) in pairs])

    def numbers_at(self, levels: Levels) -> Floats:
        """Returns the rows as a (rows, columns) array of floats; see `Column.numbers_at`."""
        return np.column_stack([c.numbers_at(own) for c, own in zip(self.columns, levels, strict=True)])

    def frame_at(self, levels: Levels, float_type: np.dtype[Any]) -> Any:
        pairs = zip(self.columns, levels, strict=True)
        return _pandas().DataFrame({column.name: column.series_at(own, float_type) for column, own in pairs})

    def for_file(self) -> "TableSchema":
        return TableSchema(tuple(column.for_file() for column in self.columns), None)

    def rows_at(self, levels: Levels, float_type: np.dtype[Any]) -> Any:
        """Returns the rows in the form that the real ones had: a DataFrame or an array."""
        if self.array_dtype is None:
            return self.frame_at(levels, float_type)
        dtype = float_type if self.array_dtype == "float64" else np.dtype(self.array_dtype)
        if dtype.kind in "iuf":
            return self.numbers_at(levels).astype(dtype)
        return self.frame_at(levels, float_type).to_numpy(dtype)
