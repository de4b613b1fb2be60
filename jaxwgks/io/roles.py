"""Which of a file's columns is the label and which are features, by their names and the user's wishes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.io.cells import Block, Cells
from jaxwgks.io.layout import SAMPLE_ROWS
from jaxwgks.io.numbers import is_number
from jaxwgks.io.values import Categories, Feature

Column = str | int

FEW_ROWS = 8  # With fewer rows than this, values that never repeat say nothing about a column.

_SHOWN = 8  # A message lists this many items, and counts the rest.
SURE_LABELS = ("target", "class", "label")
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


def listed(items: Sequence[Any] | Integers) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(map(str, items[:_SHOWN])) + more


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


class Roles:
    """The role of each column, by its index in the file.

    Attributes:
        label: the column of labels.
        by_position: whether that is the last column only because nothing named another.
        named_label: the one column named target, class or label, which `reconsider` may prefer to the last.
        features: the columns that are read as features.
        kept, categorical: the columns that the user named in `keep=` and `categorical=`.
        notes: warnings about the columns that were left out.
        doubt: a warning that another column may be the label, or None.
    """

    def __init__(
        self, cells: Cells, first: Block, label: Column | None, drop: Any, keep: Any, categorical: Any
    ) -> None:
        self._names = names = cells.names
        dropped, self.kept, self.categorical = (_find_all(names, each) for each in (drop, keep, categorical))
        if both := dropped & self.kept:
            raise ValueError(
                f"column {names[min(both)]!r} is both kept and dropped; take it out of keep= or drop="
            )
        if label is None and len(cells.labels) > 1:
            raise ValueError(f"it has the outputs {listed(cells.labels)}; choose one with label=")
        if label is None and cells.labels:
            label = cells.labels[0]
        left = [j for j in range(len(names)) if j not in dropped]
        self.by_position = label is None
        self.label = (
            max(set(left).difference(cells.aside), default=-1) if label is None else _find(names, label)
        )
        if self.label in dropped:
            raise ValueError(
                f"column {names[self.label]!r} is both the label and dropped; take it out of drop="
            )
        others = [j for j in left if j != self.label and j not in self.kept]
        aside = [j for j in others if j in cells.aside]
        self.notes = [
            f"left out column {names[j]!r}, as {cells.aside[j]}; keep= makes it a feature, and label= the label"
            for j in aside
        ]
        if answers := sorted(_answers(names, first).intersection(others)):
            self.notes.append(
                f"left out {listed([names[j] for j in answers])}: they tell the class, and are no features"
            )
        self.features = sorted(set(left).difference(aside, answers, [self.label]))
        if not self.features:
            raise ValueError("no column is left for the features; keep at least one beside the label")
        self.doubt = self._doubt(others) if self.by_position else None
        named = [j for j in (*self.features, self.label) if names[j].lower() in SURE_LABELS]
        last_is_label = (
            cells.last_is_label
            or _LABEL.fullmatch(names[self.label])
            or self.label in cells.nominal
            or answers
        )
        self._guessed = self.by_position and not last_is_label
        self.named_label = named[0] if self._guessed and len(named) == 1 and named[0] in others else None

    def _doubt(self, others: list[int]) -> str | None:
        names = self._names
        # Beside an x, a y is a coordinate.
        lone_y = not (_LABEL.fullmatch(names[self.label]) or {"x", "X"}.intersection(names))
        likely = [
            repr(names[j])
            for j in others
            if _LABEL.fullmatch(names[j]) or (lone_y and names[j] in ("y", "Y"))
        ]
        if not likely:
            return None
        return (
            f"column {listed(likely)} is named like a label, but the last column, {names[self.label]!r}, was "
            "taken for it; name the label with label="
        )

    def doubt_numbers(self, labels: Categories, features: dict[int, Feature]) -> None:
        """Sets `doubt` if the label is numbers that were taken by their position, and a column of text is likelier."""
        if self.doubt or not self._guessed or not all(map(is_number, labels.names)):
            return
        words = [j for j, feature in features.items() if feature.numbers is None]
        words = [j for j in words if j not in self.categorical and j not in self.kept]
        if words == [0] and len(features) > 1:
            cause = f"the first, {self._names[0]!r}, is the only one of text"
        elif words and len(labels.names) ** 2 > len(labels.codes):
            cause = (
                f"it holds {len(labels.names):,} different numbers, and {self._names[words[0]]!r} holds text"
            )
        else:
            return
        self.doubt = (
            f"the last column, {self._names[self.label]!r}, was taken for the label, although {cause}; name the "
            "label with label="
        )

    def reconsider(self, last: Categories, named: Categories) -> bool:
        """Makes `named_label` the label, unless the last column's values look more like classes than its own."""
        assert self.named_label is not None
        rows, count = len(last.codes), len(last.names)
        words = not all(map(is_number, last.names)) and 2 * count <= rows
        if words or not 1 < len(named.names) < count or 2 * len(named.names) > rows:
            return False
        self.doubt = None
        if count**2 <= rows:  # So few numbers could be classes too.
            self.doubt = (
                f"took column {self._names[self.named_label]!r} for the label because of its name, and not the "
                f"last column, {self._names[self.label]!r}; name the label with label="
            )
        self.features = sorted({*self.features, self.label} - {self.named_label})
        self.label, self.by_position, self._guessed = self.named_label, False, False
        return True


def _answers(names: list[str], first: Block) -> set[int]:
    """Returns the columns of a generated file that tell the class: its posteriors and both kinds of label."""

    def share_labels(*columns: int) -> bool:
        """A feature that only has the name of the clean labels has none of their values."""
        clean, noisy = (set(map(str, first.columns[j][:SAMPLE_ROWS])) for j in columns)
        return bool(clean & noisy) or len(first.places) < FEW_ROWS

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
    if "y" in names and any(re.fullmatch(r"x\d+", name) for name in names):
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
    if len(column) < FEW_ROWS or (column != np.floor(column)).any():
        return False
    distinct = len(np.unique(column))
    if _ROW_NUMBER.fullmatch(name):
        return 2 * distinct > len(column)
    return distinct == len(column) and bool(np.ptp(column) < 2 * distinct or (np.diff(column) > 0).all())
