"""Reads a user's file as features and labels, and accounts for every row and column."""

import csv
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.io.arff import read_arff
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.binary import read_mat, read_npz, read_parquet
from jaxwgks.io.cells import MISSING, Cells, NumberReader
from jaxwgks.io.delimited import HEADER_REMEDY, read_delimited

_BINARY = {".parquet": read_parquet, ".npz": read_npz, ".mat": read_mat}
_ANSWER = re.compile(r"posterior_\d+|y_clean|y")
_ID = re.compile(r"(.*[ _.])?(id|index|row|no)|unnamed(: 0|-1)", re.IGNORECASE)
_FEW_ROWS = 8
_SHOWN = 8


class Labelled(NamedTuple):
    X: Floats
    y: Integers  # places in `classes`
    classes: list[str]
    label: str
    features: list[str]
    left_out: list[str]
    dropped_rows: int


def read_labelled(
    path: PathLike,
    *,
    label: str | None = None,
    drop: Sequence[str] = (),
    drop_missing: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
) -> Labelled:
    """Columns go by name, or by number from 1. A file of no known suffix is read as CSV."""
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    try:
        if suffix in _BINARY:
            with file.open("rb") as data:
                return _labelled(_BINARY[suffix](data), label, drop, drop_missing, decimal)
        with file.open(encoding="utf-8-sig", newline="") as text:
            cells = read_arff(text) if suffix == ".arff" else read_delimited(text, header)
            return _labelled(cells, label, drop, drop_missing, decimal)
    except UnicodeDecodeError:
        raise ValueError(f"cannot read {path}: it is not UTF-8 text; save it as CSV in UTF-8") from None
    except OSError as error:
        raise ValueError(
            f"cannot read {path}: {error.strerror or error}; check the path and the file"
        ) from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _listed(items: Sequence[Any] | Integers) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(map(str, items[:_SHOWN])) + more


def _find(names: list[str], wanted: str) -> int:
    places = [j for j, name in enumerate(names) if name == wanted.strip()]
    if len(places) > 1:
        raise ValueError(f"{len(places)} columns are called {wanted!r}; give the column's number, from 1")
    if places:
        return places[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise ValueError(
        f"it has no column {wanted!r}; give a number from 1 to {len(names)} or one of {_listed(names)}"
    )


def _choose(
    names: list[str], label: str | None, drop: Sequence[str], notes: list[str]
) -> tuple[int, list[int]]:
    """The places of the label and of the features."""
    dropped = {_find(names, name) for name in drop}
    kept = [j for j in range(len(names)) if j not in dropped]
    target = _find(names, label) if label is not None else max(kept, default=-1)
    if target in dropped:
        raise ValueError(f"column {names[target]!r} is both the label and dropped; take it out of --drop")
    features = [j for j in kept if j != target]
    ours = "y" in names and any(re.fullmatch(r"x\d+", name) for name in names)
    if ours and any(name != "y" and _ANSWER.fullmatch(name) for name in names):
        answers = [j for j in features if _ANSWER.fullmatch(names[j])]
        features = sorted(set(features).difference(answers))
        if answers:
            notes.append(
                f"left out {_listed([names[j] for j in answers])}: they tell the class, and are no features"
            )
    if not features:
        raise ValueError("no column is left for the features; keep at least one beside the label")
    return target, features


def _labelled(
    cells: Cells, label: str | None, drop: Sequence[str], drop_missing: bool, decimal: str | None
) -> Labelled:
    names, notes = cells.names, list(cells.notes)
    target, features = _choose(names, label, drop, notes)
    reader = NumberReader(cells, decimal)
    spellings: dict[Any, int] = {}
    parts = []
    for places, columns in cells.blocks:
        values = np.column_stack([reader.read(columns[j], names[j], places) for j in features])
        labels = (
            map(str, columns[target].tolist()) if isinstance(columns[target], np.ndarray) else columns[target]
        )
        codes = np.fromiter((spellings.setdefault(cell, len(spellings)) for cell in labels), np.int64)
        parts.append((values, codes, np.asarray(places)))
    reader.finish()
    if not spellings:
        raise ValueError("it has no rows of data; give a file with one row for each example")
    X, codes, where = (np.concatenate(part) for part in zip(*parts, strict=True))
    classes, class_of = _classes(list(spellings))
    y = class_of[codes]
    if cells.header_in_doubt and (y == y[0]).sum() == 1 and y[0] >= 0 and 2 * len(classes) <= len(y):
        raise ValueError(f"no other row has the label {classes[y[0]]!r} of line {where[0]}; {HEADER_REMEDY}")

    gaps = np.column_stack([~np.isfinite(X), y < 0])
    bad = gaps.any(axis=1)
    if bad.any():
        row = bad.argmax()
        name = names[[*features, target][gaps[row].argmax()]]
        if not drop_missing or bad.all():
            remedy = "leave the column out with --drop" + (
                "" if bad.all() else ", or the rows with --drop-missing"
            )
            raise ValueError(
                f"{cells.unit} {where[row]}, column {name!r} is missing or infinite, and {bad.sum():,} of "
                f"{bad.size:,} rows have such a value; {remedy}"
            )
        notes.append(
            f"dropped {bad.sum():,} rows with missing or infinite values: {cells.unit}s {_listed(where[bad])}"
        )
    notes += [
        f"column {names[j]!r} looks like a row number, yet counts as a feature; leave it out with --drop"
        for j, column in zip(features, X.T, strict=True)
        if _is_row_number(names[j], column[np.isfinite(column)])
    ]
    present, y = np.unique(y[~bad], return_inverse=True)
    classes = [classes[i] for i in present]
    if len(classes) < 2:
        raise ValueError(
            f"column {names[target]!r} holds the single class {classes[0]!r}; name the label with --label"
        )
    notes += _doubts_about(classes, y)
    for note in notes:
        warnings.warn(note, AccuracyWarning, stacklevel=3)
    left_out = [names[j] for j in sorted(set(range(len(names))).difference(features, [target]))]
    return Labelled(
        X[~bad], y, classes, names[target], [names[j] for j in features], left_out, int(bad.sum())
    )


def _classes(spellings: list[str]) -> tuple[list[str], Integers]:
    """The sorted classes, and the class of each spelling: -1 if it is missing, and the same for 1 and 1.0."""
    texts = [unicodedata.normalize("NFC", spelling.strip()) for spelling in spellings]
    known = sorted(set(texts) - MISSING, key=lambda text: (len(text), text))
    values: dict[str, Any] = {text: text for text in known}
    try:
        numbers = {text: Decimal(text.replace(",", ".").replace("_", "!")) for text in known}
    except InvalidOperation:
        numbers = {}
    if numbers and all(number.is_finite() for number in numbers.values()):
        # As codes, 1.1 and 1.10 are different classes, and so are 1 and 1,000.
        plain = re.compile(r"[-+]?(0|[1-9]\d*)([.,]00?|\.0+(e\+0+)?)?")
        values = {text: (numbers[text], "" if plain.fullmatch(text) else text) for text in known}
    shortest = {values[text]: text for text in reversed(known)}
    place = {value: i for i, value in enumerate(sorted(shortest))}
    codes = [place[values[text]] if text in values else -1 for text in texts]
    return [shortest[value] for value in place], np.array(codes)


def _doubts_about(classes: list[str], y: Integers) -> list[str]:
    """A mistyped label makes a class of its own, and that lengthens the boundary."""
    folded = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in classes}
    counts = Counter(folded.values())
    if alike := [repr(name) for name in classes if counts[folded[name]] > 1]:
        return [f"the labels {_listed(alike)} look alike, but count as different classes"]
    lone = [repr(classes[i]) for i in np.flatnonzero(np.bincount(y) == 1)]
    if lone and len(y) >= _FEW_ROWS * len(classes):
        return [f"only one row has the label {_listed(lone)}; check that it is spelled as meant"]
    return []


def _is_row_number(name: str, column: Floats) -> bool:
    """Whole numbers that never repeat, and that rise, nearly fill a range, or are named as an ID."""
    if len(column) < _FEW_ROWS or (column != np.floor(column)).any():
        return False
    distinct = len(np.unique(column))
    if _ID.fullmatch(name):
        return 2 * distinct > len(column)
    return distinct == len(column) and bool(np.ptp(column) < 2 * distinct or (np.diff(column) > 0).all())
