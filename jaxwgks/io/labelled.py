"""Reads a user's file as features and labels, and accounts for every row and column."""

import csv
import itertools
import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.base.checks import Integers
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.io import gaps
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.cells import Cells, check_size
from jaxwgks.io.dataset import Category, Dataset
from jaxwgks.io.formats import open_cells
from jaxwgks.io.layout import HEADER_REMEDY
from jaxwgks.io.numbers import DECIMAL_REMEDY, NumberReader, is_number, is_time
from jaxwgks.io.roles import FEW_ROWS, Column, Roles, is_id, is_named_id, is_row_number, listed
from jaxwgks.io.values import WHOLE, Categories, ColumnReader, Fault, Feature

# Ends the one warning that a caller which passes `Dataset.categorical` on has no need of.
CODES_REMEDY = "use data.to_frame() for X, or pass categorical=data.categorical to measure_boundary"

_BYTES_AN_OBJECT = 32  # A pointer and a Python float.
_CELLS_BETWEEN_CHECKS = 2**20  # Reading this many takes far longer than looking up the free memory.


def read_dataset(
    path: PathLike,
    *,
    label: Column | None = None,
    drop: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    categorical: Column | Sequence[Column] = (),
    missing: str = "error",
    drop_missing: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    progress: bool | None = None,
) -> Dataset:
    """The features and the labels in a file, with an `AccuracyWarning` for all that it skips or doubts.

    Columns go by name, or by number from 1. Text with few values, and columns that the file declares nominal,
    are categories. `read_dataset(path, missing="keep").to_frame()` gives the features as a DataFrame with
    their gaps, and with a dtype that tells numbers, whole numbers, truth values and categories apart.

    Args:
        path: delimited text, ARFF, KEEL, LIBSVM, .xlsx, .parquet, .npz or .mat; any of them may be gzipped.
        label: the column of labels. By default it is the one that the file declares, or else the last. One named
            target, class or label goes before a last column that holds more distinct numbers than it does.
        drop: the columns to leave out.
        keep: the columns that are features although they look like IDs or row names.
        categorical: the columns that hold categories although they hold numbers, such as postcodes.
        missing: what a gap in a feature does. It is an "error"; or "keep" leaves it as NaN, or None in a
            category; or "mean" fills in the column's mean, and in a category makes it one more value.
        drop_missing: leave out the rows that would be an error: those without a label, with an infinite value
            or, unless `missing` keeps them, with a gap.
        header: whether the first row of text or of a sheet names the columns; by default its cells tell.
        decimal: "." or ","; the other mark may then separate thousands. It applies only to text.
        sheet: the name of a workbook's sheet; by default the first visible one.
        progress: whether to show a bar for a long file; by default only on a terminal.

    Returns:
        A `Dataset`.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the name of a file; got {path!r:.60}")
    missing = checks.choice("missing", missing, gaps.POLICIES)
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
            blocks = iter(cells.blocks)
            if (first := next(blocks, None)) is None or not first.places:
                raise ValueError("it has no rows of data; give a file with one row for each example")
            cells = cells._replace(blocks=itertools.chain([first], blocks))
            roles = Roles(cells, first, label, drop, keep, categorical)
            features, labels, places = _read(cells, roles, decimal, bar)
            notes = _leave_out_ids(features, cells, roles)
            roles.doubt_numbers(labels, features)
            rows = gaps.usable_rows(
                features, labels, cells, roles.label, places, missing, drop_missing, notes
            )
            data = _dataset(features, labels, rows, cells, roles.label, missing, notes)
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
) -> tuple[dict[int, Feature], Categories, Integers]:
    """Returns the features by their index in the file, the labels, and each row's line or row number."""
    used = [*roles.features, roles.label]
    check_size(cells.expected_rows, len(used), about=True)
    numbers = NumberReader(cells.unit, cells.usual_decimal, decimal)
    as_cells = {roles.label, roles.named_label, *roles.categorical}
    readers = {j: ColumnReader(cells, j, numbers, j in as_cells) for j in used}
    parts, count, checked = [], 0, cells.expected_rows
    for block in cells.blocks:
        for j, reader in readers.items():
            reader.add(block.columns[j], block.places)
        parts.append(np.asarray(block.places))
        count += len(block.places)
        bar.update(len(block.places))
        if (count - checked) * len(used) > _CELLS_BETWEEN_CHECKS:  # A pipe does not tell its length.
            check_size(checked := count, len(used))
    places, labels = np.concatenate(parts), readers[roles.label].categories()
    if roles.named_label is not None and roles.reconsider(labels, readers[roles.named_label].categories()):
        labels = readers[roles.label].categories()
    found = {j: readers.pop(j).feature(j in roles.categorical) for j in roles.features}
    if faults := [fault for fault in found.values() if isinstance(fault, Fault)]:
        raise ValueError(_describe(faults, [cells.names[j] for j in found if isinstance(found[j], Fault)]))
    numbers.finish()
    _check_labels(labels, cells, roles, places[0])
    return {j: feature for j, feature in found.items() if isinstance(feature, Feature)}, labels, places


def _describe(faults: list[Fault], names: list[str]) -> str:
    """Names every column of numbers that holds something else, so that one run is enough to mend them all."""
    remedy = "correct it, leave the column out with drop=, or name it with categorical= or label="
    if is_number(faults[0].cell) and "_" not in faults[0].cell:
        remedy = DECIMAL_REMEDY
    shown = [fault.where for fault in faults[1:FEW_ROWS]] + [
        f"a cell of {name!r}" for name in names[FEW_ROWS:]
    ]
    return f"{faults[0].where} is not a number{''.join(f', nor is {where}' for where in shown)}; {remedy}"


def _check_labels(labels: Categories, cells: Cells, roles: Roles, first_place: int) -> None:
    classes, y = labels
    if cells.header_in_doubt and (y == y[0]).sum() == 1 and y[0] >= 0 and 2 * len(classes) <= len(y):
        raise ValueError(
            f"no other row has the label {classes[y[0]]!r} of {cells.unit} {first_place}; {HEADER_REMEDY}"
        )
    name = cells.names[roles.label]
    if roles.by_position and is_named_id(name) and 2 * len(classes) > len(y) >= FEW_ROWS:
        raise ValueError(f"its last column, {name!r}, is an ID; name the label with label=")


def _leave_out_ids(features: dict[int, Feature], cells: Cells, roles: Roles) -> list[str]:
    """Removes the columns that only name the rows, and returns the warnings about them and other odd ones."""
    notes, first = [], cells.names[next(iter(features))]
    for j in sorted(features.keys() - roles.kept - roles.categorical):
        name, (kind, numbers, categories) = cells.names[j], features[j]
        if numbers is not None:
            known = numbers[np.isfinite(numbers)]
            few_categories = categories is not None and 2 * len(categories.names) <= len(known)
            if is_id(name, known) and not few_categories:
                del features[j]
                notes.append(f"left out column {name!r}, as it is an ID; keep= makes it a feature")
            elif kind != "category" and is_row_number(name, known):
                notes.append(
                    f"column {name!r} looks like a row number or an ID, yet counts as a feature; "
                    "leave it out with drop=, or confirm it with keep="
                )
        elif categories and j not in cells.nominal:
            values, filled = len(categories.names), int((categories.codes >= 0).sum())
            if 2 * values > filled >= FEW_ROWS:
                del features[j]
                notes.append(
                    f"left out column {name!r}, as its text is nearly unique, with {values:,} values in "
                    f"{filled:,} rows; keep= makes it a category"
                )
            elif values > 2 and all(map(is_time, categories.names)):
                notes.append(
                    f"column {name!r} holds dates or times, which count as categories without an order; save "
                    "them as numbers, leave them out with drop=, or confirm it with categorical="
                )
    if not features:
        raise ValueError(f"its only features are IDs, such as {first!r}; keep= makes one count")
    return notes


def _dataset(
    features: dict[int, Feature],
    labels: Categories,
    rows: Any,
    cells: Cells,
    label: int,
    missing: str,
    notes: list[str],
) -> Dataset:
    """Builds the result from the chosen `rows`, and adds any warnings to `notes`."""
    classes, y = _selected(labels, rows)
    if len(classes) < 2:
        raise ValueError(
            f"column {cells.names[label]!r} holds the single class {classes[0]!r}; name the label with label="
        )
    notes += _doubts_about(classes, y)
    names = [cells.names[j] for j in features]
    left_out = [name for j, name in enumerate(cells.names) if j not in features and j != label]
    chosen = []
    for j in list(features):
        kind, numbers, categories = features.pop(j)
        feature = Feature(
            kind, None if numbers is None else numbers[rows], categories and _selected(categories, rows)
        )
        chosen.append(gaps.filled(feature) if missing == "mean" else feature)
    X = _as_array(chosen, len(y))
    by_index = {j: feature.categories for j, feature in enumerate(chosen) if feature.categories}
    for j, (values, _) in by_index.items():
        if alike := _alike(values):
            notes.append(f"the values {alike} of column {names[j]!r} look alike, but count as different ones")
    # Two codes that are 1 apart are as far from each other as two categories are.
    if X.dtype != object and (
        coded := [
            repr(names[j]) for j in by_index if len(by_index[j].names) > 2 or np.ptp(X[:, j]) not in (0, 1)
        ]
    ):
        notes.append(
            f"the file declares {listed(coded)} nominal, but X holds the codes as numbers; {CODES_REMEDY}"
        )
    kinds, dropped = [feature.kind for feature in chosen], len(labels.codes) - len(y)
    return Dataset(
        X, _values(classes)[y], names, left_out, cells.names[label], classes, y, dropped, kinds, by_index
    )


def _selected(categories: Categories, rows: Any) -> Categories:
    """Returns the chosen rows, without the categories that none of them has."""
    codes = categories.codes[rows]
    present = np.bincount(codes + 1, minlength=len(categories.names) + 1)[1:] > 0
    renumbered = np.append(np.cumsum(present) - 1, -1)
    return Categories([categories.names[i] for i in np.flatnonzero(present)], renumbered[codes])


def _as_array(features: list[Feature], n: int) -> NDArray[Any]:
    if all(feature.numbers is not None for feature in features):
        return np.stack([feature.numbers for feature in features if feature.numbers is not None], axis=1)
    checks.fits_memory(
        f"{n:,} rows of {len(features):,} features with text",
        _BYTES_AN_OBJECT * n * len(features),
        "save fewer",
    )
    X = np.empty((n, len(features)), object)
    for j, (_, numbers, categories) in enumerate(features):
        if categories:
            X[:, j] = np.fromiter([*map(Category, categories.names), None], object)[categories.codes]
        else:
            X[:, j] = numbers
    return X


def _values(classes: list[str]) -> NDArray[Any]:
    """Returns the classes as integers if that keeps them apart and loses nothing, and otherwise as text."""
    if all(WHOLE.fullmatch(name) or re.fullmatch(r"-?\d\.\d+e\+\d\d", name) for name in classes):
        numbers = [Decimal(name.replace(",", ".")) for name in classes]
        if len(set(numbers)) == len(classes) and all(abs(v) < 2**63 and v == int(v) for v in numbers):
            return np.array([int(v) for v in numbers])
    return np.array(classes, object)


def _alike(names: list[str]) -> str:
    """Lists the names that differ from another only in case, spaces around them or a final full stop."""
    folded = {name: unicodedata.normalize("NFKC", name).strip().casefold().rstrip(".") for name in names}
    counts = Counter(folded.values())
    return listed([repr(name) for name in names if counts[folded[name]] > 1])


def _doubts_about(classes: list[str], y: Integers) -> list[str]:
    """Warns of labels that may be mistyped, as each makes a class of its own and lengthens the boundary."""
    if alike := _alike(classes):
        return [f"the labels {alike} look alike, but count as different classes"]
    lone = [repr(classes[i]) for i in np.flatnonzero(np.bincount(y) == 1)]
    if lone and len(y) >= FEW_ROWS * len(classes):
        return [f"only one row has the label {listed(lone)}; check that it is spelled as meant"]
    return []
