"""The columns of a pandas DataFrame, in the forms that the writers of data files need."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats
from jaxwgks.io.numbers import LARGEST_WHOLE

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
