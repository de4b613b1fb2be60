"""Reads the X and y of `Problem.fit`, chooses the model, and warns of columns that do not belong."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.boundary.doubts import described, doubts
from jaxwgks.boundary.inputs import Features, as_classes
from jaxwgks.data.columns import Names, column_names
from jaxwgks.io.roles import is_id, is_row_number
from jaxwgks.twins.trees.table import TableSchema

MODELS = ("auto", "gaussian", "trees")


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


def chosen_model(X: Any, model: Any, n_components: int) -> str:
    model = checks.choice("model", model, MODELS)
    if model == "trees" and n_components > 1:
        raise ValueError(
            'n_components counts the Gaussians in a class, and model="trees" has none; leave it out'
        )
    if model == "auto":
        return "gaussian" if n_components > 1 or _is_numeric(X) else "trees"
    return model


def gaussian_rows(X: Any) -> Floats:
    """Returns X as finite floats, with booleans as 0 and 1."""
    if _is_numeric(X):
        return checks.points("X", X)
    if getattr(X, "dtype", None) == np.dtype(bool) and not np.ma.is_masked(X):
        return checks.points("X", np.asarray(X, float))
    for column in TableSchema.of(X).columns:
        if column.has_gaps or not all(map(_reads_as_number, column.values)):
            raise ValueError(
                f"column {column.name!r} has {'gaps' if column.has_gaps else 'categories'}, and Gaussians need a "
                'number in every cell; use model="trees"'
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


def row_keys(rows: Any) -> Any:
    """Returns one value for each row, which is equal only for equal rows."""
    rows = np.ascontiguousarray(rows + 0)  # Adding 0 turns -0.0 into 0.0.
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def leak_warnings(features: Features, labels: Integers, names: list[str] | None) -> Iterator[str]:
    """Yields the warnings of `measure_boundary` about repeated rows and columns that give the label away."""
    distinct = len(np.unique(row_keys(np.column_stack([features.values, labels]))))
    return doubts(features, labels, described(names, features.values.shape[1]), distinct)


def id_warnings(numbers: dict[int, Floats], names: list[str] | None, n_features: int) -> Iterator[str]:
    """Yields the warnings of `read_dataset` about IDs, from the values in each column of numbers."""
    descriptions = described(names, n_features)
    for j, values in numbers.items():
        name = names[j] if names else ""
        if is_id(name, values) or is_row_number(name, values):
            yield f"{descriptions[j]} looks like a row number or an ID, yet counts as a feature; leave it out if so"
