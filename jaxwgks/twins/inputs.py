"""Reads the X and y of `Problem.fit`, and warns of columns that do not belong."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.doubts import described, doubts
from jaxwgks.boundary.inputs import Features, as_classes
from jaxwgks.data.columns import Names, column_names
from jaxwgks.io.roles import is_id, is_row_number
from jaxwgks.twins.report import row_keys
from jaxwgks.twins.table import TableSchema, as_data_frame
from jaxwgks.twins.times import KINDS as TIME_KINDS

_LARGEST = 1e300  # A fit adds up a column's values, and float64 ends at 1.8e308.


def dense(X: Any) -> Any:
    """Returns X as it is, or a sparse matrix as an array."""
    if not hasattr(X, "toarray"):
        return X
    size = 48 * np.prod(X.shape, dtype=float)  # A fit holds several copies.
    checks.fits_memory(f"a sparse X of shape {X.shape}, once dense,", size, "pass fewer rows or columns")
    return X.toarray()


def _is_numeric(X: Any) -> bool:
    """Tells whether X holds only numbers, without gaps. Booleans and declared categories are not numbers."""
    if np.ma.is_masked(X):
        return False
    kinds = {getattr(dtype, "kind", "O") for dtype in getattr(X, "dtypes", ())}
    if "b" in kinds or "category" in map(str, getattr(X, "dtypes", ())):
        return False
    try:
        cells = np.asarray(X)
        if cells.dtype == object and any(isinstance(cell, str | bool | np.bool_) for cell in cells.flat):
            return False
        return cells.dtype.kind in "iufO" and not np.isnan(cells.astype(float, copy=False)).any()
    except (TypeError, ValueError):
        return False


def gaussian_rows(X: Any) -> Floats:
    """Returns X as finite floats, with booleans as 0 and 1."""
    if _is_numeric(X):
        return checks.points("X", X)
    if getattr(X, "dtype", None) == np.dtype(bool) and not np.ma.is_masked(X):
        return checks.points("X", np.asarray(X, float))
    for name, entries in as_data_frame(X).items():
        is_time = entries.dtype.kind in "mM"
        if entries.hasnans or is_time or not all(map(_reads_as_number, entries)):
            held = "gaps" if entries.hasnans else "dates or durations" if is_time else "categories"
            raise ValueError(
                f'column {name!r} has {held}, and Gaussians need a number in every cell; use model="trees"'
            )
    return checks.points("X", np.asarray(X, object))


def _reads_as_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def read_labels(y: Any, n: int) -> tuple[list[Any], Integers]:
    """Returns the names of the classes, as values that JSON keeps, and each row's class."""
    if (shape := np.shape(y)) not in ((n,), (n, 1)):
        raise ValueError(f"y must have one label for each of X's {n:,} rows; got shape {shape}")
    try:
        classes, codes = as_classes(y, n)
    except ValueError as error:
        raise ValueError(f"y has missing labels: {error}") from None
    names = [name.item() if isinstance(name, np.generic) else name for name in classes.tolist()]
    if any(isinstance(name, float) and np.isinf(name) for name in names):
        raise ValueError("y has infinite labels; leave out those rows")
    if len(names) < 2:
        raise ValueError(f"y must hold at least two classes; got {len(names)}")
    if 2 * len(names) > n:
        raise ValueError(
            f"y has {len(names):,} different labels in {n:,} rows, so it does not look like classes; a fit needs "
            "two rows a class on average"
        )
    return [name if isinstance(name, str | int | float) else str(name) for name in names], codes


def names_of(X: Any, y: Any, classes: list[Any]) -> Names:
    columns, label = column_names(X), getattr(y, "name", None)
    is_named = columns and all(isinstance(name, str) for name in columns)
    return Names(columns if is_named else None, classes, label if isinstance(label, str) else None)


def check_magnitudes(cells: Floats, names: list[str] | None) -> None:
    for own, description in zip(cells, described(names, len(cells)), strict=True):
        if (beyond := np.abs(own) > _LARGEST).any():
            raise ValueError(
                f"{description} holds {own[beyond][0]:.3g}, and a fit takes values up to ±{_LARGEST:g}; change its "
                "unit, or make that value a gap if it stands for one"
            )


def content_warnings(
    table: TableSchema | None, cells: Floats, labels: Integers, names: list[str] | None
) -> Iterator[str]:
    """Yields warnings of repeated rows, of columns that give the label away, and of those that are mostly pooled."""
    descriptions = described(names, len(cells))
    ranks = np.column_stack([np.unique(own, return_inverse=True)[1] for own in cells]).astype(float)
    features = Features(ranks, np.zeros(len(cells), bool) if table is None else table.is_category)
    yield from doubts(features, labels, descriptions, len(np.unique(row_keys(np.vstack([ranks.T, labels])))))
    for column, own, description in zip(table.columns if table else (), cells, descriptions, strict=False):
        if column.pool is not None and 2 * (pooled := int((own == column.pool).sum())) > len(own):
            yield (
                f"{pooled:,} of {len(own):,} rows hold a rare category in {description}, and the twin pools all of "
                "those as one; leave it out if it is an ID, or give it broader categories"
            )


def id_warnings(table: TableSchema | None, cells: Floats, names: list[str] | None) -> Iterator[str]:
    """Yields the warnings of `read_dataset` about IDs."""
    for j, description in enumerate(described(names, len(cells))):
        name, values = names[j] if names else "", cells[j, ~np.isnan(cells[j])]
        is_number = table is None or table.columns[j].kind not in ("category", "boolean", *TIME_KINDS)
        if is_number and values.size and (is_id(name, values) or is_row_number(name, values)):
            yield f"{description} looks like a row number or an ID, yet counts as a feature; leave it out if so"
