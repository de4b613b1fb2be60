"""Which of a file's columns is the label and which are features, by their names and the user's wishes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.io.cells import Cells

Column = str | int

FEW_ROWS = 8

_SHOWN = 8
_ANSWER = re.compile(r"posterior_\d+|y_clean|y")
# Without a break before "id", only the values can tell PLOTID from a word, so it draws a warning and stays.
_ROW_NUMBER = re.compile(
    r"(.*[ _.])?(index|row|no)|unnamed(: 0|-1)|(?!.*(ac|o|lip|pa|flu|liqu|sol|hum)id$).*id", re.IGNORECASE
)
_LABEL = re.compile(
    r"(class|label|target|outcome|diagnosis|species|category)(es|s)?([ _.-]?(class|label|name|code|id))?",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\dA-Z_]+|[A-Z]")


class Roles(NamedTuple):
    label: int
    by_position: bool  # neither the user nor the file named the label
    features: list[int]
    kept: set[int]  # the features that the user vouches for
    notes: list[str]
    doubt: str | None  # about the label


def listed(items: Sequence[Any] | Integers) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(map(str, items[:_SHOWN])) + more


def _find(names: list[str], wanted: Column) -> int:
    places = [j for j, name in enumerate(names) if isinstance(wanted, str) and name == wanted.strip()]
    if len(places) > 1:
        raise ValueError(f"{len(places)} columns are called {wanted!r}; give the column's number, from 1")
    if places:
        return places[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise ValueError(
        f"it has no column {wanted!r}; give a number from 1 to {len(names)} or one of {listed(names)}"
    )


def _find_all(names: list[str], wanted: Any) -> set[int]:
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    return {_find(names, one) for one in (wanted if several else [wanted])}


def choose(
    cells: Cells, label: Column | None, drop: Column | Sequence[Column], keep: Column | Sequence[Column]
) -> Roles:
    names = cells.names
    dropped, kept = _find_all(names, drop), _find_all(names, keep)
    if both := dropped & kept:
        raise ValueError(
            f"column {names[min(both)]!r} is both kept and dropped; take it out of keep= or drop="
        )
    if label is None and len(cells.labels) > 1:
        raise ValueError(f"it has the outputs {listed(cells.labels)}; choose one with label=")
    if label is None and cells.labels:
        label = cells.labels[0]
    left = [j for j in range(len(names)) if j not in dropped]
    target = _find(names, label) if label is not None else max(set(left).difference(cells.aside), default=-1)
    if target in dropped:
        raise ValueError(f"column {names[target]!r} is both the label and dropped; take it out of drop=")
    others = [j for j in left if j != target and j not in kept]
    aside = [j for j in others if j in cells.aside]
    notes = [
        f"left out column {names[j]!r}, as {cells.aside[j]}; keep= makes it a feature, and label= the label"
        for j in aside
    ]
    ours = "y" in names and any(re.fullmatch(r"x\d+", name) for name in names)
    if ours and any(name != "y" and _ANSWER.fullmatch(name) for name in names):
        if answers := [j for j in others if _ANSWER.fullmatch(names[j])]:
            notes.append(
                f"left out {listed([names[j] for j in answers])}: they tell the class, and are no features"
            )
        aside += answers
    features = sorted(set(left).difference(aside, [target]))
    if not features:
        raise ValueError("no column is left for the features; keep at least one beside the label")
    # Beside an x, a y is a coordinate.
    lone_y = not (_LABEL.fullmatch(names[target]) or {"x", "X"}.intersection(names))
    likely = [
        repr(names[j]) for j in others if _LABEL.fullmatch(names[j]) or (lone_y and names[j] in ("y", "Y"))
    ]
    doubt = None
    if label is None and likely:
        doubt = (
            f"column {listed(likely)} is named like a label, but the last column, {names[target]!r}, was taken "
            "for it; name the label with label="
        )
    return Roles(target, label is None, features, kept, notes, doubt)


def is_named_id(name: str) -> bool:
    """Whether its first or last word is ID."""
    words = _WORD.findall(name)
    return "id" in map(str.lower, words[:1] + words[-1:])


def is_id(name: str, column: Floats) -> bool:
    return is_named_id(name) and bool((column == np.floor(column)).all())


def is_row_number(name: str, column: Floats) -> bool:
    """Whole numbers that never repeat, and that rise, nearly fill a range, or are named like an index."""
    if len(column) < FEW_ROWS or (column != np.floor(column)).any():
        return False
    distinct = len(np.unique(column))
    if _ROW_NUMBER.fullmatch(name):
        return 2 * distinct > len(column)
    return distinct == len(column) and bool(np.ptp(column) < 2 * distinct or (np.diff(column) > 0).all())
