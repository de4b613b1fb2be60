"""Turns users' features and labels into clean arrays."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.tree import check_memory
from jaxwgks.io.dataset import Category, with_mean
from jaxwgks.io.frames import days_of, is_time
from jaxwgks.io.spellings import GAPS, are_words


class Features(NamedTuple):
    """A table as floats (n, d) without gaps, and which of its columns hold the codes 0, 1, … of categories."""

    values: Floats
    categorical: NDArray[np.bool_]


def tree_points(X: Any) -> Floats:
    """Returns X as finite floats, once it is known that a tree on them fits in memory."""
    values, categorical = as_features(X)
    if categorical.any():
        name = _column_names(X, values.shape[1])[categorical.argmax()]
        raise ValueError(
            f"column {name!r} of X holds categories, and this needs numbers; drop that column or encode it as numbers"
        )
    return values


def as_features(
    X: Any, missing: str = "error", categorical: Any = (), names: Any = None, *, for_tree: bool = True
) -> Features:
    """Returns a user's array or data frame as `Features`. Its errors name the cell.

    The arguments are those of `measure_boundary`. `for_tree` refuses data on which no tree would fit in memory.
    """
    n, d = _shape(X)
    if for_tree:
        check_memory(n, d, "use a sample of the rows")
    names = _column_names(X, d) if names is None else checked_names(names, d)
    is_category = _declared(categorical, names)
    dtypes = list(X.dtypes) if hasattr(X, "iloc") else []
    is_category[[j for j, dtype in enumerate(dtypes) if dtype.name == "category"]] = True
    cells = np.asarray(X)
    if cells.dtype.kind in "SU" and isinstance(X, list | tuple):  # NumPy has turned any NaN into text.
        cells = np.array(X, object)
    if np.ma.is_masked(X):
        cells = np.where(X.mask, np.nan, cells if cells.dtype.kind in "biuf" else cells.astype(object))
    if cells.dtype.kind in "biuf" and not is_category.any() and np.isfinite(cells).all():
        return Features(cells.astype(float, copy=False), is_category)
    values, faults = np.empty((n, d)), []
    for j, name in enumerate(names):
        # A data frame's own column keeps whole numbers that a float would round.
        column = X.iloc[:, j].to_numpy() if dtypes else cells[:, j]
        if not is_category[j]:
            try:
                values[:, j] = _numbers(column)
            except (TypeError, ValueError, OverflowError):
                if fault := _fault(column, name):
                    faults.append(fault)
                    continue
                is_category[j] = True
        if is_category[j]:
            values[:, j] = _codes(column)
    if faults:
        raise ValueError(
            f"{'; '.join(faults)}; correct it, drop the column, or name it in categorical= if it holds categories"
        )
    _fill(values, is_category, missing, names)
    return Features(values, is_category)


def _shape(X: Any) -> tuple[int, int]:
    if hasattr(X, "toarray"):
        raise ValueError("X is a sparse matrix; pass X.toarray()")
    try:
        shape = np.shape(X)
    except ValueError:
        raise ValueError("the rows of X differ in length; give each row every feature") from None
    if len(shape) != 2 or shape[0] < 2 or shape[1] < 1:
        raise ValueError(
            f"X must have shape (rows, features), with 2 rows or more; got {shape} "
            "(for one feature pass X.reshape(-1, 1))"
        )
    return shape[0], shape[1]


def _column_names(X: Any, d: int) -> list[Any]:
    return list(getattr(X, "columns", range(d)))


def checked_names(names: Any, d: int) -> list[Any]:
    if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != d:
        raise ValueError(f"feature_names must list one name for each of the {d:,} columns; got {names!r:.60}")
    return list(names)


def _declared(categorical: Any, names: list[Any]) -> NDArray[np.bool_]:
    declared = np.zeros(len(names), bool)
    several = isinstance(categorical, Iterable) and not isinstance(categorical, str)
    for column in categorical if several else [categorical]:
        if isinstance(column, str) and column in names:
            declared[names.index(column)] = True
        elif (
            isinstance(column, int | np.integer) and not isinstance(column, bool) and 0 <= column < len(names)
        ):
            if column in names and names[column] != column:
                raise ValueError(
                    f"categorical={column} could be the column named {column} or the one at that index; give the "
                    'column the dtype "category" instead'
                )
            declared[column] = True
        else:
            raise ValueError(
                f"categorical must list columns by name, or by index from 0 to {len(names) - 1}; got {column!r:.60}"
            )
    return declared


def _numbers(column: NDArray[Any]) -> Floats:
    """Returns the column as floats with NaN for a gap. Truth values and numbers written as text count.

    Dates and durations count in days.
    """
    if is_time(column):
        return days_of(column)
    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype.kind not in "OSU" or any(isinstance(cell, Category) for cell in column):
        raise TypeError
    return np.array([math.nan if _is_gap(cell) else float(cell) for cell in column.tolist()])


def _is_gap(cell: Any) -> bool:
    """Among numbers, text such as NA or ? is a gap too."""
    return _missing(cell) or (isinstance(cell, str) and cell.strip() in GAPS)


def _fault(column: NDArray[Any], name: Any) -> str | None:
    """Describes the first cell that is no number, or returns None if the column is text for the most part.

    It is judged as a file's column is, so that $5 and 1,5 count as numbers that cannot be read.
    """
    cells = column.tolist()
    if any(isinstance(cell, Category) for cell in cells):
        return None
    others = []
    for row, cell in enumerate(cells):
        try:
            if not _is_gap(cell):
                float(cell)
        except (TypeError, ValueError, OverflowError):
            others.append(row)
    is_text = column.dtype.kind in "OSU" and all(isinstance(cells[row], str | bytes) for row in others)
    if is_text:
        counts = Counter(
            (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
            for cell in cells
            if not _missing(cell)
        )
        if are_words(counts):
            return None
    row = others[0] if others else 0
    return f"column {name!r} of X holds {cells[row]!r:.40} at row {row} (counting from 0), which is not a real number"


def _codes(column: NDArray[Any]) -> Floats:
    """Numbers the distinct values in an order that does not depend on that of the rows. A gap stays NaN."""
    known = ~_gaps(column)
    codes = np.full(len(column), np.nan)
    codes[known] = ordered_classes(column[known])[1]
    return codes


def _fill(values: Floats, is_category: NDArray[np.bool_], missing: str, names: list[Any]) -> None:
    """Fills the gaps in place, or raises if they are not allowed."""
    for j in np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist():
        column = values[:, j]
        refused = np.isinf(column) if missing == "mean" else ~np.isfinite(column)
        if refused.any():
            row = refused.argmax()
            remedy = "" if np.isinf(column[row]) else ', or measure with missing="mean"'
            raise ValueError(
                f"X has a missing or infinite value at row {row} (counting from 0), column {names[j]!r}; "
                f"drop that row or fill it in{remedy}"
            )
        if is_category[j]:
            column[np.isnan(column)] = np.nanmax(column, initial=-1) + 1
        else:
            column[:] = with_mean(column)


def _gaps(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.fromiter(map(_missing, values), bool) if values.dtype == object else values != values


def _missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value.
        return True


def as_classes(y: Any, n: int) -> tuple[NDArray[Any], Integers]:
    """Returns the distinct labels, and each row's index among them."""
    # NumPy would turn a list of 1, "1" and NaN into text.
    mixed = isinstance(y, list | tuple) and len(set(map(type, y))) > 1
    labels = np.asarray(y, object if mixed else None)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must hold one label for each of the {n:,} rows of X; got shape {labels.shape}")
    labels = labels.ravel()
    missing = _gaps(labels)
    if np.ma.isMaskedArray(y):
        missing |= np.ma.getmaskarray(y).ravel()
    if missing.any():
        raise ValueError(f"y has no label at row {missing.argmax()} (counting from 0); drop that row")
    return ordered_classes(labels)


def ordered_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Returns the distinct labels, and each row's index among them. A seeded twin's labels rest on this order."""
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Labels of different types have no order of their own.
    classes = sorted(dict.fromkeys(labels), key=str)
    place = {label: i for i, label in enumerate(classes)}
    return np.fromiter(classes, object), np.fromiter(map(place.get, labels), np.int64)
