"""Users' points and labels as clean arrays, and the scalings of the points."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers

SCALES = ("minmax", "standard")


def as_points(X: Any) -> Floats:
    """An array or data frame (n, d) of finite numbers, in float64."""
    if hasattr(X, "toarray"):
        raise ValueError("X is a sparse matrix; pass X.toarray()")
    try:
        cells = np.asarray(X)
    except ValueError:
        raise ValueError("the rows of X differ in length; give each row every feature") from None
    if cells.ndim != 2 or len(cells) < 2 or cells.shape[1] < 1:
        raise ValueError(
            f"X must have shape (rows, features), with 2 rows or more; got {cells.shape} "
            "(for one feature pass X.reshape(-1, 1))"
        )
    names = list(getattr(X, "columns", range(cells.shape[1])))
    if cells.dtype.kind in "biuf":
        points = cells.astype(float, copy=False)
    else:
        points = np.column_stack([_numbers(*pair) for pair in zip(cells.T, names, strict=True)])
    bad = ~np.isfinite(points)
    if np.ma.isMaskedArray(X):
        bad |= np.ma.getmaskarray(X)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"X has a missing or infinite value at row {row} (counting from 0), column {names[column]!r}; "
            "drop that row or fill it in"
        )
    return points


def _numbers(cells: NDArray[Any], name: Any) -> Floats:
    values = np.empty(len(cells))
    for row, cell in enumerate(cells.tolist() if cells.dtype.kind not in "mM" else cells.astype(str)):
        try:
            values[row] = math.nan if _missing(cell) else float(cell)
        except (TypeError, ValueError):
            raise ValueError(
                f"column {name!r} of X holds {cell!r:.40} at row {row} (counting from 0), which is not a "
                "real number; drop that column or encode it as numbers"
            ) from None
    return values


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
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Labels of different types have no order of their own.
    classes = sorted(dict.fromkeys(labels), key=str)
    place = {label: i for i, label in enumerate(classes)}
    return np.fromiter(classes, object), np.fromiter(map(place.get, labels), np.int64)


def check_scale(scale: str | None) -> None:
    if scale is not None:
        checks.choice("scale, if not None,", scale, SCALES)


def scaled(X: Floats, scale: str | None) -> Floats:
    """Each feature brought to [0, 1], or to mean 0 and variance 1. A constant feature becomes 0."""
    check_scale(scale)
    if scale is None:
        return X
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1])  # exact, and no range overflows
    X -= X.min(axis=0)
    X /= np.where(X.any(axis=0), X.max(axis=0), 1)
    if scale == "standard":
        for column in X.T:
            # Exact sums depend on neither the order of the rows nor the version of NumPy.
            column -= math.fsum(column.tolist()) / len(X)
            column /= math.sqrt(math.fsum((column * column).tolist()) / len(X)) or 1
    return X
