"""Users' points and labels as clean arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.labeling.classes import ordered_classes
from jaxwgks.boundary.tree import check_memory


def tree_points(X: Any) -> Floats:
    """`checks.points`, once it is known that a tree on them fits in memory. Its errors name the cell."""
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
    check_memory(shape[0], shape[1], "use a sample of the rows")
    cells = np.asarray(X)
    if np.ma.is_masked(X):
        cells = cells.astype(object)
        cells[X.mask] = None
    if cells.dtype.kind in "bSU":  # flags, and numbers written as text, are features too
        cells = cells.astype(np.uint8 if cells.dtype == bool else object)
    try:
        return checks.points("X", cells)
    except ValueError:
        for name, column in zip(getattr(X, "columns", range(shape[1])), cells.T, strict=True):
            if column.dtype.kind not in "iuf" or not np.isfinite(column).all():
                _blame_cell(column.astype(str) if column.dtype.kind in "mM" else column, name)
        raise


def _blame_cell(column: NDArray[Any], name: Any) -> None:
    for row, cell in enumerate(column.tolist()):
        try:
            finite = not _missing(cell) and math.isfinite(float(cell))
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"column {name!r} of X holds {cell!r:.40} at row {row} (counting from 0), which is not a "
                "real number; drop that column or encode it as numbers"
            ) from None
        if not finite:
            raise ValueError(
                f"X has a missing or infinite value at row {row} (counting from 0), column {name!r}; "
                "drop that row or fill it in"
            ) from None


def _missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def as_classes(y: Any, n: int) -> tuple[NDArray[Any], Integers]:
    """The distinct labels, and each row's place among them."""
    # NumPy would turn a list of 1, "1" and NaN into text.
    mixed = isinstance(y, list | tuple) and len(set(map(type, y))) > 1
    labels = np.asarray(y, object if mixed else None)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(f"y must hold one label for each of the {n:,} rows of X; got shape {labels.shape}")
    labels = labels.ravel()
    missing = np.fromiter(map(_missing, labels), bool) if labels.dtype == object else labels != labels
    if np.ma.isMaskedArray(y):
        missing |= np.ma.getmaskarray(y).ravel()
    if missing.any():
        raise ValueError(f"y has no label at row {missing.argmax()} (counting from 0); drop that row")
    return ordered_classes(labels)
