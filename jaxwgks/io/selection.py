"""Chooses the columns and rows of a `Dataset`, and accounts for all that it leaves out or doubts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from jaxwgks.io.cells import FEW_ROWS, Cells, Series, listed
from jaxwgks.io.dataset import CODES_REMEDY, Dataset, with_mean
from jaxwgks.io.layout import HEADER_REMEDY
from jaxwgks.io.own import OwnFile
from jaxwgks.io.roles import Roles, is_id, is_row_number
from jaxwgks.io.spellings import GAPS, are_amounts, are_plain_numbers
from jaxwgks.io.values import WHOLE

# A spreadsheet adds the full values but saves the rounded ones, so a total may be off by this share.
_ROUNDING = 0.01


def select(
    cells: Cells,
    roles: Roles,
    features: dict[int, Series],
    labels: Series,
    missing: str,
    drop_missing: bool,
    own: OwnFile | None,
) -> tuple[Dataset, list[str]]:
    """Returns the result of `read_dataset`, and its warnings."""
    names, label = cells.names, cells.names[roles.label]
    is_lone = (labels == labels.iloc[0]).sum() == 1 and 2 * labels.nunique() <= len(labels)
    if cells.header_in_doubt and is_lone:
        raise ValueError(
            f"no other row has the label {labels.iloc[0]!r} of {cells.unit} {labels.index[0]}; {HEADER_REMEDY}"
        )
    notes = []
    if not own:
        if _ends_in_totals(features, labels):
            notes.append(f"skipped {cells.unit} {labels.index[-1]}, as it holds the totals of the rows above")
            features, labels = {j: _but_last(column) for j, column in features.items()}, _but_last(labels)
        notes += _leave_out(features, cells, roles, missing)
    if not features:
        raise ValueError(f"no feature is left: {notes[0]}")
    rows = _usable_rows({**features, roles.label: labels}, cells, roles.label, missing, drop_missing, notes)
    chosen = {j: _finished(column if rows.all() else column[rows], missing) for j, column in features.items()}
    labels = labels[rows].cat.remove_unused_categories()
    classes, codes = labels.cat.categories.tolist(), labels.cat.codes.to_numpy(np.int64)
    if len(classes) < 2:
        raise ValueError(
            f"column {label!r} holds the single class {classes[0]!r}; name the label with label="
        )
    lone = [repr(classes[i]) for i in np.flatnonzero(np.bincount(codes) == 1)]
    if lone and len(codes) >= FEW_ROWS * len(classes) and not _alike(classes):
        notes.append(f"only one row has the label {listed(lone)}; check that it is spelled as meant")
    values = {j: column.cat.categories.tolist() for j, column in chosen.items() if column.dtype == "category"}
    for j, texts in {**values, roles.label: classes}.items():
        if not own:
            notes += _doubts_about(
                texts, names[j], cells.types.get(j), j in (roles.label, *roles.categorical)
            )
        elif j in chosen:
            chosen[j] = chosen[j].cat.rename_categories(own.restored(names[j], texts) or texts)
    coded = [j for j in values if cells.types.get(j) == "nominal" and j not in roles.categorical]
    has_objects = any(column.dtype.kind in "mM" for column in chosen.values()) or len(coded) < len(values)
    keeps_codes = not has_objects and all(are_plain_numbers(values[j]) for j in coded)
    # Two codes that are 1 apart are as far from each other as two categories are.
    uneven = [j for j in coded if keeps_codes and np.diff([*map(float, values[j])]).tolist() not in ([], [1])]
    if uneven:
        shown = listed([repr(names[j]) for j in uneven])
        notes.append(f"the file declares {shown} nominal, but X holds the codes as numbers; {CODES_REMEDY}")
    frame = pd.DataFrame({j: column.array for j, column in chosen.items()}, copy=False)
    frame.columns = [names[j] for j in chosen]
    left_out = [name for j, name in enumerate(names) if j not in chosen and j != roles.label]
    y = _label_values(classes, own and own.restored(label, classes))[codes]
    return Dataset(frame, y, left_out, label, classes, codes, int((~rows).sum()), not keeps_codes), notes


def _ends_in_totals(features: dict[int, Series], labels: Series) -> bool:
    """Whether the last row has no other row's label, and at least half of its numbers are the sums of those above."""
    if len(labels) <= FEW_ROWS or (labels == labels.iloc[-1]).sum() > 1:
        return False
    columns = (c.to_numpy(float, na_value=np.nan) for c in features.values() if c.dtype.kind in "if")
    # A sum of one term proves nothing.
    telling = [c for c in columns if np.isfinite(c[-1]) and np.count_nonzero(np.nan_to_num(c[:-1])) > 1]
    sums = sum(abs(np.nansum(c[:-1]) - c[-1]) < _ROUNDING * abs(c[-1]) for c in telling)
    return 2 * sums >= len(telling) > 0


def _but_last(column: Series) -> Series:
    return column.iloc[:-1].cat.remove_unused_categories() if column.dtype == "category" else column.iloc[:-1]


def _leave_out(features: dict[int, Series], cells: Cells, roles: Roles, missing: str) -> Iterator[str]:
    """Removes the columns that are empty or only name the rows, and yields warnings of them and of other odd ones."""
    for j, column in list(features.items()):
        name, filled, reason = cells.names[j], column.count(), ""
        is_asked_for = j in roles.kept or j in roles.categorical
        if not filled and missing != "error":
            reason = "it has no values"
        elif column.dtype == "category" and not is_asked_for:
            distinct = column.cat.categories.tolist()
            if cells.types.get(j) != "nominal" and 2 * len(distinct) > filled >= FEW_ROWS:
                reason = f"its text is nearly unique, with {len(distinct):,} values in {filled:,} rows"
                reason += "; keep= makes it a category"
            elif (
                2 * len(distinct) > filled
                and are_plain_numbers(distinct)
                and is_id(name, np.array(distinct, float))
            ):
                reason = "it is an ID; keep= makes it a feature"
        elif column.dtype.kind in "if" and filled and not is_asked_for:
            known = column.to_numpy(float, na_value=np.nan)
            if is_id(name, known := known[np.isfinite(known)]):
                reason = "it is an ID; keep= makes it a feature"
            elif is_row_number(name, known):
                yield (
                    f"column {name!r} looks like a row number or an ID, yet counts as a feature; "
                    "leave it out with drop=, or confirm it with keep="
                )
        if reason:
            del features[j]
            yield f"left out column {name!r}, as {reason}"


def _usable_rows(
    columns: dict[int, Series], cells: Cells, label: int, missing: str, drop_missing: bool, notes: list[str]
) -> Any:
    """Flags the rows to keep, or raises if there are others and they may not be dropped."""
    places = columns[label].index
    bad, first, mendable = np.zeros(len(places), bool), (len(places), label), False
    for j, column in columns.items():
        absent = column.isna().to_numpy() & (missing == "error" or j == label)
        faulty = absent | np.isinf(column.to_numpy()) if column.dtype.kind == "f" else absent
        if faulty.any():
            bad, first = bad | faulty, min(first, (int(faulty.argmax()), j))
            mendable |= j != label and bool(absent.any())
    if bad.any() and (not drop_missing or bad.all()):
        row, j = first
        remedy = "name the label with label=" if j == label else "leave the column out with drop="
        remedy += f", or {'leave out ' * (j == label)}the rows with drop_missing=True" * (not bad.all())
        remedy += ', or fill the gaps in the features with missing="mean"' * mendable
        if (
            isinstance(cell := cells.columns[j].iloc[row], str)
            and cell.strip()
            and columns[j].isna().iloc[row]
        ):
            remedy += f". If {cell!r} is a value, list the real gaps with na_values="
        raise ValueError(
            f"{cells.unit} {places[row]}, column {cells.names[j]!r} is missing or infinite, and "
            f"{bad.sum():,} of {bad.size:,} rows have such a value; {remedy}"
        )
    if bad.any():
        shown = listed(places[bad])
        notes.append(f"dropped {bad.sum():,} rows with missing or infinite values: {cells.unit}s {shown}")
    return ~bad


def _finished(column: Series, missing: str) -> Series:
    """Fills the gaps if asked, and gives the column the plainest type that holds its values."""
    fills = missing == "mean" and column.hasnans
    if column.dtype == "category":
        column, name = column.cat.remove_unused_categories(), "?"
        while name in column.cat.categories:
            name += "?"
        return column.cat.add_categories([name]).fillna(name) if fills else column
    if column.dtype.kind in "mM":
        return column.fillna(column.sort_values().mean()) if fills else column
    if fills:
        return pd.Series(with_mean(column.to_numpy(float, na_value=np.nan)))
    return column if column.hasnans else column.astype(getattr(column.dtype, "numpy_dtype", column.dtype))


def _label_values(classes: list[str], restored: list[Any] | None) -> Any:
    """Returns the classes as integers if that keeps them apart and loses nothing, and otherwise as text."""
    if restored:
        return np.array(restored, None if set(map(type, restored)) in ({int}, {float}, {bool}) else object)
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


def _doubts_about(texts: list[str], name: str, declared: str | None, is_asked_for: bool) -> Iterator[str]:
    """Yields warnings of categories or classes that may be mistyped, or be meant as gaps or as numbers."""
    if alike := _alike(texts):
        yield f"the values {alike} of column {name!r} look alike, but count as different ones"
    # NA is a common name, but the other spellings of a gap are seldom meant as one.
    suspects = {"text": GAPS - {"NA"}, "nominal": {r"\N"}}.get(declared or "", set())
    if marks := sorted(set(texts) & suspects):
        yield f"among the text of column {name!r}, {marks[0]!r} is a value; list it in na_values= if it is a gap"
    if declared == "text" and not is_asked_for and are_amounts(texts):
        yield (
            f"column {name!r} holds numbers that were saved as text, so they count as categories; save them as "
            "numbers, or confirm it with categorical="
        )
