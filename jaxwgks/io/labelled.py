"""Reads a user's file as features and labels, and accounts for every row and column."""

import csv
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.cells import MISSING, Cells, NumberReader
from jaxwgks.io.formats import open_cells
from jaxwgks.io.layout import HEADER_REMEDY
from jaxwgks.io.roles import FEW_ROWS, Column, Roles, choose, is_id, is_named_id, is_row_number, listed

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d*)([.,]00?|\.0+(e\+0+)?)?")


@dataclass(frozen=True, eq=False)
class Dataset:
    """What `read_dataset` took from a file.

    Attributes:
        X: the features (n, d), in float64.
        y: the labels (n,): integers if all are whole numbers, and otherwise strings.
        feature_names: the d names; in a file without any, the columns' numbers from 1.
        left_out: the names of the columns that are neither features nor the label.
        label: the name of the label's column.
        classes: the distinct labels in order, as the file spells them.
        codes: each row's place in `classes` (n,).
        dropped_rows: how many rows `drop_missing` left out.
    """

    X: Floats
    y: NDArray[Any]
    feature_names: list[str]
    left_out: list[str]
    label: str
    classes: list[str]
    codes: Integers
    dropped_rows: int

    def __repr__(self) -> str:
        n, d = self.X.shape
        return f"Dataset({n:,} rows, {d:,} features, {len(self.classes):,} classes in {self.label!r})"


def read_dataset(
    path: PathLike,
    *,
    label: Column | None = None,
    drop: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    drop_missing: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    progress: bool | None = None,
) -> Dataset:
    """The numeric features and the labels in a file, with an `AccuracyWarning` for all that it skips or doubts.

    Columns go by name, or by number from 1.

    Args:
        path: delimited text, ARFF, KEEL, LIBSVM, .xlsx, .parquet, .npz or .mat; any of them may be gzipped.
        label: the column of labels. By default it is the one that the file declares, or else the last.
        drop: the columns to leave out.
        keep: the columns that are features although they look like IDs or row names.
        drop_missing: leave out the rows with a missing or infinite value, which are otherwise an error.
        header: whether the first row of text or of a sheet names the columns; by default its cells tell.
        decimal: "." or ","; the other mark may then separate thousands.
        sheet: the name of a workbook's sheet; by default the first.
        progress: whether to show a bar for a long file; by default only on a terminal.

    Returns:
        A `Dataset`.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the name of a file; got {path!r:.60}")
    drop_missing = checks.flag("drop_missing", drop_missing)
    header = None if header is None else checks.flag("header", header)
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ","; got {decimal!r:.60}')
    roles = None
    try:
        with (
            progress_bar(None, "reading", progress, "rows") as bar,
            open_cells(Path(path).expanduser(), header, sheet) as cells,
        ):
            roles = choose(cells, label, drop, keep)
            data, notes = _labelled(cells, roles, drop_missing, decimal, bar)
    except OSError as error:
        raise ValueError(
            f"cannot read {path}: {error.strerror or error}; check the path and the file"
        ) from None
    except (ValueError, csv.Error) as error:
        doubt = f". Also, {roles.doubt}" if roles and roles.doubt else ""
        raise ValueError(f"cannot read {path}: {error}{doubt}") from None
    for note in filter(None, [*cells.notes, *roles.notes, roles.doubt, *notes]):
        warnings.warn(note, AccuracyWarning, stacklevel=2)
    return data


def _read(
    cells: Cells, roles: Roles, decimal: str | None, bar: Any
) -> tuple[Floats, Integers, list[str], Integers]:
    """The features, with NaN for a gap; the labels, with -1; the classes; and each row's place in the file."""
    names, target, features = cells.names, roles.label, roles.features
    reader = NumberReader(cells, decimal)
    spellings: dict[Any, int] = {}
    parts = []
    for places, columns in cells.blocks:
        values = np.column_stack(
            [reader.read(columns[j], names[j], places, j in cells.verbatim) for j in features]
        )
        labels = (
            map(str, columns[target].tolist()) if isinstance(columns[target], np.ndarray) else columns[target]
        )
        codes = np.fromiter((spellings.setdefault(cell, len(spellings)) for cell in labels), np.int64)
        parts.append((values, codes, np.asarray(places)))
        bar.update(len(codes))
    reader.finish()
    if not spellings:
        raise ValueError("it has no rows of data; give a file with one row for each example")
    X, codes, where = (np.concatenate(part) for part in zip(*parts, strict=True))
    classes, class_of = _classes(list(spellings), target in cells.verbatim)
    y = class_of[codes]
    if cells.header_in_doubt and (y == y[0]).sum() == 1 and y[0] >= 0 and 2 * len(classes) <= len(y):
        raise ValueError(
            f"no other row has the label {classes[y[0]]!r} of {cells.unit} {where[0]}; {HEADER_REMEDY}"
        )
    return X, y, classes, where


def _labelled(
    cells: Cells, roles: Roles, drop_missing: bool, decimal: str | None, bar: Any
) -> tuple[Dataset, list[str]]:
    names, target, notes = cells.names, roles.label, []
    X, y, classes, where = _read(cells, roles, decimal, bar)
    if roles.by_position and is_named_id(names[target]) and 2 * len(classes) > len(y) >= FEW_ROWS:
        raise ValueError(f"its last column, {names[target]!r}, is an ID; name the label with label=")
    ids = []
    for place, j in enumerate(roles.features):
        column = X[np.isfinite(X[:, place]), place]
        if j not in roles.kept and is_id(names[j], column):
            ids.append(place)
            notes.append(f"left out column {names[j]!r}, as it is an ID; keep= makes it a feature")
        elif j not in roles.kept and is_row_number(names[j], column):
            notes.append(
                f"column {names[j]!r} looks like a row number or an ID, yet counts as a feature; "
                "leave it out with drop=, or confirm it with keep="
            )
    X, features = np.delete(X, ids, axis=1), np.delete(roles.features, ids).tolist()
    if not features:
        raise ValueError(
            f"its only features are IDs, such as {names[roles.features[0]]!r}; keep= makes one count"
        )

    gaps = np.column_stack([~np.isfinite(X), y < 0])
    bad = gaps.any(axis=1)
    if bad.any():
        row = bad.argmax()
        name = names[[*features, target][gaps[row].argmax()]]
        if not drop_missing or bad.all():
            remedy = "leave the column out with drop=" + (
                "" if bad.all() else ", or the rows with drop_missing=True"
            )
            raise ValueError(
                f"{cells.unit} {where[row]}, column {name!r} is missing or infinite, and {bad.sum():,} of "
                f"{bad.size:,} rows have such a value; {remedy}"
            )
        notes.append(
            f"dropped {bad.sum():,} rows with missing or infinite values: {cells.unit}s {listed(where[bad])}"
        )
    present, y = np.unique(y[~bad], return_inverse=True)
    classes = [classes[i] for i in present]
    if len(classes) < 2:
        raise ValueError(
            f"column {names[target]!r} holds the single class {classes[0]!r}; name the label with label="
        )
    notes += _doubts_about(classes, y)
    left_out = [names[j] for j in sorted(set(range(len(names))).difference(features, [target]))]
    used = [names[j] for j in features]
    X = X[~bad] if bad.any() else X
    return Dataset(X, _values(classes)[y], used, left_out, names[target], classes, y, int(bad.sum())), notes


def _values(classes: list[str]) -> NDArray[Any]:
    """The classes as integers, if that keeps them apart and loses nothing."""
    if all(_WHOLE.fullmatch(name) or re.fullmatch(r"-?\d\.\d+e\+\d\d", name) for name in classes):
        numbers = [Decimal(name.replace(",", ".")) for name in classes]
        if len(set(numbers)) == len(classes) and all(abs(v) < 2**63 and v == int(v) for v in numbers):
            return np.array([int(v) for v in numbers])
    return np.array(classes, object)


def _classes(spellings: list[str], verbatim: bool) -> tuple[list[str], Integers]:
    """The sorted classes, and the class of each spelling: -1 if it is missing, and the same for 1 and 1.0."""
    texts = (
        spellings if verbatim else [unicodedata.normalize("NFC", spelling.strip()) for spelling in spellings]
    )
    known = sorted(set(texts) - ({""} if verbatim else MISSING), key=lambda text: (len(text), text))
    values: dict[str, Any] = {text: text for text in known}
    try:
        numbers = {text: Decimal(text.replace(",", ".").replace("_", "!")) for text in known}
    except InvalidOperation:
        numbers = {}
    if numbers and all(number.is_finite() for number in numbers.values()):
        # As codes, 1.1 and 1.10 are different classes, and so are 1 and 1,000.
        values = {
            text: (numbers[text], "" if _WHOLE.fullmatch(text) and not verbatim else text) for text in known
        }
    shortest = {values[text]: text for text in reversed(known)}
    place = {value: i for i, value in enumerate(sorted(shortest))}
    codes = [place[values[text]] if text in values else -1 for text in texts]
    return [shortest[value] for value in place], np.array(codes)


def _doubts_about(classes: list[str], y: Integers) -> list[str]:
    """A mistyped label makes a class of its own, and that lengthens the boundary."""
    folded = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in classes}
    counts = Counter(folded.values())
    if alike := [repr(name) for name in classes if counts[folded[name]] > 1]:
        return [f"the labels {listed(alike)} look alike, but count as different classes"]
    lone = [repr(classes[i]) for i in np.flatnonzero(np.bincount(y) == 1)]
    if lone and len(y) >= FEW_ROWS * len(classes):
        return [f"only one row has the label {listed(lone)}; check that it is spelled as meant"]
    return []
