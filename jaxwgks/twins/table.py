"""The form of a real table, and the conversion between its rows and (columns, rows) arrays of cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra
from jaxwgks.data.columns import column_names, matching_columns, missing
from jaxwgks.twins.columns import Column, column_of


def as_data_frame(X: Any) -> Any:
    """Returns any table as a pandas DataFrame. The masked cells of an array become gaps."""
    pandas, names = import_extra("pandas", "data"), column_names(X)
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
    def of(cls, X: Any, rows: Any = slice(None)) -> "TableSchema":
        """Describes the table. Only the chosen rows count towards its categories."""
        frame = as_data_frame(X)
        if not frame.size:
            raise ValueError(f"X must have rows and features; got shape {frame.shape}")
        columns = tuple(column_of(entries, name, rows) for name, entries in frame.items())
        return cls(columns, None if hasattr(X, "columns") else str(columns[0].dtype))

    @property
    def is_category(self) -> Any:
        return np.array([column.kind == "category" for column in self.columns])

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

    def cells_of(self, frame: Any) -> Floats:
        """Returns the (columns, rows) cells of a DataFrame whose columns are in the table's order."""
        pairs = zip(self.columns, frame.items(), strict=True)
        return np.array([column.cells_of(entries) for column, (_, entries) in pairs])

    def frame_at(self, cells: Floats, float_type: np.dtype[Any]) -> Any:
        pairs = zip(self.columns, cells, strict=True)
        series = {column.name: column.series_at(own, float_type) for column, own in pairs}
        return import_extra("pandas", "data").DataFrame(series)

    def for_file(self) -> "TableSchema":
        return TableSchema(tuple(column.for_file() for column in self.columns), None)

    def rows_at(self, cells: Floats, float_type: np.dtype[Any]) -> Any:
        """Returns the rows in the form that the real ones had: a DataFrame or an array."""
        if self.array_dtype is None:
            return self.frame_at(cells, float_type)
        dtype = float_type if self.array_dtype == "float64" else np.dtype(self.array_dtype)
        if dtype.kind in "iuf":
            return cells.T.astype(dtype, order="C")
        return self.frame_at(cells, float_type).to_numpy(dtype)
