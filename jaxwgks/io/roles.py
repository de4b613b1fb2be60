"""Which of a file's columns is the label and which are features, by their names and the user's wishes."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.io.cells import FEW_ROWS, Cells, Series, listed
from jaxwgks.io.layout import SAMPLE_ROWS
from jaxwgks.io.spellings import is_number, is_text

Column = str | int

_SURE_LABELS = ("target", "class", "label")
_ANSWER = re.compile(r"posterior_\d+|y_clean|y")
# Without a break before "id", only the values can tell PLOTID from a word, so it draws a warning and stays.
_ROW_NUMBER = re.compile(
    r"(.*[ _.])?(index|row|no)|unnamed(: 0|-1)|(?!.*(ac|o|lip|pa|flu|liqu|sol|hum)id$).*id", re.IGNORECASE
)
_LABEL = re.compile(
    r"(class|label|target|outcome|diagnosis|species|category|survived|churn|fraud)(es|s)?"
    r"([ _.-]?(class|label|name|code|id))?",
    re.IGNORECASE,
)
_DATE = re.compile(r"\d+([-/.])\d+\1\d+")
_DECIMALS = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\dA-Z_]+|[A-Z]")


def _find(names: list[str], wanted: Column) -> int:
    spelling = wanted.strip() if isinstance(wanted, str) and wanted not in names else wanted
    places = [j for j, name in enumerate(names) if name == spelling]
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


class Roles(NamedTuple):
    """The columns by their index in the file, and warnings about those that were left out."""

    label: int
    features: list[int]
    kept: set[int]
    categorical: set[int]
    notes: list[str]


def find_roles(
    cells: Cells, label: Column | None, drop: Any, keep: Any, categorical: Any, own_names: Sequence[str]
) -> Roles:
    """`own_names` are the features that a recipe lists. The other arguments are those of `read_dataset`."""
    names = cells.names
    dropped, kept, categories = (_find_all(names, each) for each in (drop, keep, categorical))
    if both := dropped & kept:
        raise ValueError(
            f"column {names[min(both)]!r} is both kept and dropped; take it out of keep= or drop="
        )
    own = set(own_names)
    kept |= {j for j, name in enumerate(names) if name in own}
    if label is None and len(cells.labels) > 1:
        raise ValueError(
            f"it has the outputs {listed([names[j] for j in cells.labels])}; choose one with label="
        )
    left = [j for j in range(len(names)) if j not in dropped and (j in kept or j not in cells.aside)]
    answers = _answers(cells)
    chosen = _find(names, label) if label is not None else next(iter(cells.labels), None)
    for j in (j for j in cells.aside if j in (chosen, *kept) and cells.columns[j] is None):
        raise ValueError(f"column {names[j]!r} was asked for, but {cells.aside[j]}; ask for another")
    if chosen in dropped:
        raise ValueError(f"column {names[chosen]!r} is both the label and dropped; take it out of drop=")
    if chosen is None:
        usable = [j for j in left if j not in cells.aside]
        rivals = [j for j in usable[:-1] if j not in kept and j not in categories and j not in answers]
        is_sure = cells.last_is_label or not usable or usable[-1] in answers
        chosen = max(usable, default=-1) if is_sure else _likely_label(cells, usable[-1], rivals)
    notes = [
        f"left out column {names[j]!r}, as {reason}"
        + "; keep= makes it a feature, and label= the label" * (cells.columns[j] is not None)
        for j, reason in cells.aside.items()
        if j not in (chosen, *dropped, *kept)
    ]
    if telling := [j for j in left if j in answers and j != chosen and j not in kept]:
        notes.append(
            f"left out {listed([names[j] for j in telling])}: they tell the class, and are no features"
        )
    if not (features := sorted(set(left).difference(telling, [chosen]))):
        raise ValueError("no column is left for the features; keep at least one beside the label")
    return Roles(chosen, features, kept, categories, notes)


def _name_rank(name: str, names: list[str]) -> int:
    """Returns 2 for a name that means a label, 1 for one that suggests it, and 0 for any other."""
    if name in ("y", "Y") and {"x", "X"}.intersection(names):  # After an x, a y is a coordinate.
        return int(not {"x", "X"}.intersection(names[: names.index(name)]))
    return 2 if name.lower() in (*_SURE_LABELS, "y") else int(bool(_LABEL.fullmatch(name)))


def _looks(column: Series, declared: str | None) -> str:
    """Returns "dates", "text", "decimals" or "whole", from the column's first cells."""
    head = [str(cell).strip() for cell in column.iloc[:SAMPLE_ROWS].dropna()]
    if 2 * sum(bool(_DATE.match(cell)) for cell in head) > len(head):
        return "dates"
    if declared in ("text", "nominal") or sum(map(is_text, head)) > sum(map(is_number, head)):
        return "text"
    return "decimals" if any(map(_DECIMALS.fullmatch, head)) else "whole"


def _likely_label(cells: Cells, last: int, others: list[int]) -> int:
    """Returns the last column, or the one that is named as the label if the last cannot be it. In doubt it raises."""
    names, rows = cells.names, len(cells.columns[last])
    count = cache(lambda j: cells.columns[j].nunique())
    looks = cache(lambda j: _looks(cells.columns[j], cells.types.get(j)))

    def with_classes(columns: Iterable[int]) -> list[int]:
        return [j for j in columns if count(j) > 1 and (2 * count(j) <= rows or rows < FEW_ROWS)]

    ranks = {j: _name_rank(names[j], names) for j in (*others, last)}
    rivals = with_classes(j for j in others if ranks[j] >= max(ranks[last], 1))
    if not ranks[last]:
        is_unique = 2 * count(last) > rows >= FEW_ROWS
        has_many = looks(last) != "text" and count(last) ** 2 > rows >= FEW_ROWS
        sure = [j for j in rivals if names[j].lower() in _SURE_LABELS]
        if len(sure) == 1 and (is_unique or has_many) and count(sure[0]) < count(last):
            return sure[0]
        if is_unique and is_named_id(names[last]):
            raise ValueError(f"its last column, {names[last]!r}, is an ID; name the label with label=")
        if is_unique or looks(last) == "dates" or (has_many and looks(last) == "decimals"):
            rivals += with_classes(j for j in others if looks(j) == "text" or count(j) ** 2 <= rows)
        elif has_many or (looks(last) != "text" and others[1:] and others[0] == 0 and looks(0) == "text"):
            # Many public tables put a label of text first, and then only numbers.
            texts = with_classes(j for j in others if looks(j) == "text")
            rivals += texts if has_many or texts == [0] else []
    if rivals:
        candidates = listed([repr(names[j]) for j in dict.fromkeys(rivals)])
        raise ValueError(
            f"the label could be {candidates} or the last column, {names[last]!r}; name it with label="
        )
    return last


def _answers(cells: Cells) -> set[int]:
    """Returns the columns of a generated file that tell the class: its posteriors and both kinds of label."""
    names = cells.names

    def share_labels(*columns: int) -> bool:
        """A feature that only has the name of the clean labels has none of their values."""
        if any(cells.columns[j] is None for j in columns):
            return False
        clean, noisy = (set(map(str, cells.columns[j].iloc[:SAMPLE_ROWS])) for j in columns)
        return bool(clean & noisy) or len(cells.columns[columns[0]]) < FEW_ROWS

    # They come last, under names that end in underscores where a feature already had the plain one.
    start = last = len(names) - 1
    named_clean = last > 1 and re.fullmatch(re.escape(names[last].rstrip("_")) + "_+clean_*", names[last - 1])
    if named_clean and share_labels(last - 1, last):
        start -= 1
    if start > 2 and (highest := re.fullmatch(r"posterior_([1-9]\d*)_*", names[start - 1])):
        k = int(highest[1]) + 1
        if k < start and all(names[start - k + c].rstrip("_") == f"posterior_{c}" for c in range(k)):
            start -= k
    if start < last:
        return set(range(start, last + 1))
    if not cells.last_is_label and "y" in names and any(re.fullmatch(r"x\d+", name) for name in names):
        # Our default names tell them wherever a user has since moved them.
        by_name = {j for j, name in enumerate(names) if _ANSWER.fullmatch(name)}
        by_name -= {j for j in by_name if names[j] == "y_clean" and not share_labels(j, names.index("y"))}
        return by_name if len(by_name) > 1 else set()
    return set()


def is_named_id(name: str) -> bool:
    """Whether its first or last word is ID."""
    words = _WORD.findall(name)
    return "id" in map(str.lower, words[:1] + words[-1:])


def is_id(name: str, column: Floats) -> bool:
    return is_named_id(name) and bool((column == np.floor(column)).all())


def is_row_number(name: str, column: Floats) -> bool:
    """Whether it holds whole numbers that never repeat, and rise, nearly fill a range or are named as an index."""
    if len(column) < FEW_ROWS or (column != np.floor(column)).any() or np.abs(column).max() >= 2**64:
        return False
    distinct = len(np.unique(column))
    if _ROW_NUMBER.fullmatch(name):
        return 2 * distinct > len(column)
    return distinct == len(column) and bool(np.ptp(column) < 2 * distinct or (np.diff(column) > 0).all())
