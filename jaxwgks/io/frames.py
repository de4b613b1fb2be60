"""The columns of a pandas DataFrame, in the forms that the writers and the boundary measure need."""

import datetime
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.io.spellings import LARGEST_WHOLE

_SECONDS_A_DAY = 24 * 60 * 60
_KINDS = {"f": "number", "i": "whole", "u": "whole", "b": "boolean", "O": "text", "U": "text"}
_KINDS |= {"M": "time", "m": "time"}


def is_frame(X: Any) -> bool:
    return hasattr(X, "iloc")


def kind_of(column: Any) -> str:
    """Returns "number", "whole", "boolean", "category", "text", or "time" for dates and durations."""
    if column.dtype.name == "category":
        return "category"
    if column.dtype.kind not in _KINDS:
        raise ValueError(
            f"column {column.name!r} has the type {column.dtype}, which no format here holds; convert it to "
            "numbers, text or a category"
        )
    return _KINDS[column.dtype.kind]


def is_time(column: Any) -> bool:
    """Whether an array or a Series holds dates or durations, in its type or as objects."""
    if column.dtype != object:
        return column.dtype.kind in "mM"
    known = (cell for cell in column if cell is not None and (cell == cell) is True)
    return isinstance(next(known, None), datetime.date | datetime.timedelta)


def days_of(column: Any) -> Floats:
    """Returns durations in days, and dates in days since 1970, with NaN for a gap."""
    if column.dtype.kind in "mM" and isinstance(column.dtype, np.dtype):
        return np.asarray(column - np.zeros((), column.dtype)) / np.timedelta64(1, "D")
    return np.array(
        [_days(cell) if cell is not None and (cell == cell) is True else np.nan for cell in column]
    )


def _days(cell: Any) -> float:
    if isinstance(
        cell, datetime.datetime
    ):  # One without a zone counts as UTC, and not as the machine's time.
        return (cell if cell.tzinfo else cell.replace(tzinfo=datetime.UTC)).timestamp() / _SECONDS_A_DAY
    since = cell - datetime.date(1970, 1, 1) if isinstance(cell, datetime.date) else cell
    return float(since / datetime.timedelta(days=1))


def category_names(column: Any) -> list[str]:
    names = [str(name) for name in column.cat.categories]
    if len(set(names)) < len(names):
        raise ValueError(
            f"two categories of column {column.name!r} are the same as text; give each its own name"
        )
    return names


def as_cells(column: Any, spell: Callable[[list[str]], list[str]], gap: str) -> NDArray[Any]:
    """Returns the column as text. `spell` turns the distinct values of text or categories into cells."""
    kind = kind_of(column)
    if kind == "category":
        return np.array([*spell(category_names(column)), gap], object)[column.cat.codes.to_numpy()]
    # Such columns mostly repeat their values, and each is formatted once, in its shortest exact form.
    codes, distinct = column.factorize()
    texts = [str(value) for value in (distinct if kind == "time" else distinct.to_numpy())]
    return np.array([*(spell(texts) if kind in ("text", "time") else texts), gap], object)[codes]


def as_floats(frame: Any, suffix: str) -> Floats:
    """Returns the frame as one array with NaN for a gap, or raises if that would lose a value."""
    lost = [
        repr(name)
        for name, column in frame.items()
        if kind_of(column) in ("category", "text", "time")
        or (kind_of(column) == "whole" and ((column > LARGEST_WHOLE) | (column < -LARGEST_WHOLE)).any())
    ]
    if lost:
        raise ValueError(
            f"a {suffix} file holds the features as one array of floats, which cannot hold the categories, text, "
            f"dates or very large whole numbers of {', '.join(lost):.200}; write .csv, .arff or .parquet"
        )
    dtype = np.float32 if all(dtype == np.float32 for dtype in frame.dtypes) else np.float64
    return np.column_stack([column.to_numpy(dtype, na_value=np.nan) for _, column in frame.items()])
