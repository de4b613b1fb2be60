"""The names of a problem's columns and classes, and rows that come with names of their own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats


class Names(NamedTuple):
    """The names of the features, the classes and the label in the data that a problem was fitted to."""

    features: list[str] | None = None
    classes: list[Any] | None = None
    label: str | None = None


def displaced(given: Sequence[Any], names: Sequence[Any]) -> list[Any]:
    """Returns the `given` names that would land on another feature if the columns were taken in order."""
    known = set(names)
    return [name for name, own in zip(given, names, strict=False) if name != own and name in known]


def missing(names: Sequence[Any], among: Sequence[Any]) -> list[Any]:
    """Returns the names that are not among the others."""
    present = set(among)
    return [name for name in names if name not in present]


def column_names(X: Any) -> list[Any] | None:
    """Returns a DataFrame's column names, which must be distinct, or None for an array."""
    given = list(X.columns) if hasattr(X, "columns") else None
    if given and len(set(given)) < len(given):
        raise ValueError(f"X has two columns of one name, in {given!r:.80}; give each its own")
    return given


def matching_columns(given: list[Any], names: Sequence[str]) -> list[Any]:
    """Returns the `given` columns that hold the named features: by name, or failing that by position."""
    if not (lacking := missing(names, given)):
        return list(names)
    # Numbered columns out of their order have been moved, and a problem does not know them by number.
    shuffled = set(given) == set(range(len(given))) and given != sorted(given)
    if len(given) != len(names) or displaced(given, names) or shuffled:
        raise ValueError(
            f"X has no column {lacking[0]!r}; name its columns as in problem.feature_names, "
            f"{list(names)!r:.80}, or pass an array in that order"
        )
    return given


def read_rows(X: Any, names: Sequence[str]) -> tuple[Floats, list[Any] | None]:
    """Returns the features in the problem's order, and what X calls them if it is a DataFrame."""
    if np.ma.is_masked(X):
        raise ValueError("X has masked cells, and this problem has no gaps; leave out those rows")
    if (given := column_names(X)) is None:
        return checks.points("X", X, len(names)), None
    columns = matching_columns(given, names)
    return checks.points("X", X if columns == given else X[columns], len(names)), columns
