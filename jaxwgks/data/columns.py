"""The names of a problem's columns and classes, and rows that come with names of their own."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.lazy import holds_jax, jax, jnp


class Names(NamedTuple):
    """The names of the features, the classes and the label in the data that a problem was fitted to."""

    features: list[str] | None = None
    classes: list[Any] | None = None
    label: str | None = None

    def of_features(self, count: int) -> list[str]:
        return list(self.features or (f"x{i}" for i in range(count)))

    def of_labels(self, numbers: Any) -> Any:
        """Returns the label that each class's number stands for. Under JAX, labels that it cannot hold stay numbers."""
        if self.classes is None:
            return numbers
        labels = np.array(self.classes)
        if list(map(type, labels.tolist())) != list(
            map(type, self.classes)
        ):  # NumPy has forced them into one type.
            labels = np.array(self.classes, object)
        if not holds_jax(numbers):
            return labels[numbers]
        held = (
            labels.astype(jax.dtypes.canonicalize_dtype(labels.dtype)) if labels.dtype.kind in "bif" else None
        )
        return jnp.asarray(held)[numbers] if np.array_equal(labels, held) else numbers  # type: ignore[arg-type]


def _spelled_alike(name: Any) -> Any:
    return "".join(name.split()).casefold() if isinstance(name, str) else name


def find_names(wanted: Sequence[Any], among: Sequence[Any]) -> list[Any]:
    """Returns each wanted name as `among` spells it, in whatever case and spacing, or None where it is not there.

    Names that differ only in those are told apart by their exact spelling, and otherwise not at all.
    """
    present, alike = set(among), {_spelled_alike(name): name for name in among}
    counts = Counter(map(_spelled_alike, among)) | Counter(map(_spelled_alike, wanted))
    return [
        name if name in present else alike.get(key) if counts[key := _spelled_alike(name)] == 1 else None
        for name in wanted
    ]


def go_by_position(given: Sequence[Any], names: Sequence[str]) -> bool:
    """Tells whether columns whose names do not all match may be taken for the features in order.

    They may if they are only numbered, or if the features are and no column bears the name of another.
    """
    if len(given) != len(names):
        return False
    if set(given) == set(range(len(given))):
        return list(given) == sorted(given)
    unnamed = list(names) == Names().of_features(len(names))
    numbered = [(_spelled_alike(name), own) for name, own in zip(given, names, strict=True)]
    return unnamed and all(name == own or not re.fullmatch(r"x\d+", str(name)) for name, own in numbered)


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
    found = find_names(names, given)
    if None not in found:
        return found
    if not go_by_position(given, names):
        raise ValueError(
            f"X has no column {names[found.index(None)]!r}; name its columns as in problem.feature_names, "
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
