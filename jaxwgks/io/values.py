"""Decides what each column of a file holds, and gives it the pandas type that says so."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from jaxwgks.io import numbers, spellings
from jaxwgks.io.cells import FEW_ROWS, TEXT, Cells, Series
from jaxwgks.io.dates import as_times
from jaxwgks.io.marks import tidied, unmarked
from jaxwgks.io.spellings import ANY_NUMBER, GAPS, GAPS_AMONG_NUMBERS, TRUTHS, is_number

WHOLE = re.compile(r"[-+]?(0|[1-9]\d*)([.,]00?|\.0+(e\+0+)?)?")

_SORTABLE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
_NAMES = ("text", "nominal", "category")  # The declared types whose cells are names, and never numbers.


class Values:
    """Reads the columns of `cells`. `na_values` takes the place of the usual spellings of a gap."""

    def __init__(self, cells: Cells, na_values: Sequence[str] | None) -> None:
        self._cells, self._given = cells, frozenset(na_values or ())
        self._gaps = GAPS if na_values is None else self._given | {""}
        self._more_gaps = GAPS_AMONG_NUMBERS if na_values is None else frozenset()
        self._gap_numbers = [float(gap.replace(",", ".")) for gap in self._given if _SORTABLE.fullmatch(gap)]

    def categories(self, j: int) -> Series:
        """Returns the column as categories in order. Numbers go by their value, and 1 and 1.0 are one."""
        cells, column = self._cells, self._cells.columns[j]
        is_typed = cells.types.get(j) in _NAMES
        codes, distinct = column.factorize()
        texts: list[str | None] = []
        exact = set()
        for cell in map(str, distinct):
            text = (
                unmarked(cell)
                if cells.is_delimited
                else cell
                if is_typed and cell not in self._given
                else None
            )
            if text is not None:
                exact.add(text)
            elif (text := tidied(cell)) in self._gaps or (
                _SORTABLE.fullmatch(text) and float(text.replace(",", ".")) in self._gap_numbers
            ):
                text = None
            texts.append(text)
        known = {text for text in texts if text is not None}
        if not is_typed and not exact and (others := known - self._more_gaps) and all(map(is_number, others)):
            known = others
        keys: dict[Any, Any] = {text: text for text in known}
        if all(map(_SORTABLE.fullmatch, known)):
            # As codes, 1.1 and 1.10 are different values, and so are 1 and 1,000.
            merges = {text for text in known - exact if WHOLE.fullmatch(text) and not is_typed}
            keys = {text: (Decimal(text.replace(",", ".")), "" if text in merges else text) for text in known}
        shortest = {
            keys[text]: text for text in sorted(known, key=lambda text: (len(text), text), reverse=True)
        }
        place = {key: i for i, key in enumerate(sorted(shortest))}
        places = np.array([*(place[keys[text]] if text in known else -1 for text in texts), -1])
        return pd.Series(
            pd.Categorical.from_codes(places[codes], [shortest[key] for key in place]), column.index
        )

    def features(
        self, wanted: Iterable[int], categorical: set[int], decimal: str | None, bar: Any
    ) -> dict[int, Series]:
        """Returns the columns as floats, whole numbers, truth values, dates, durations or categories."""
        cells, found = self._cells, {}
        for j in wanted:
            found[j] = self.categories(j) if j in categorical else self._typed(j)
            bar.update()
        texts = {j: column for j, column in found.items() if column.dtype == TEXT}
        spelled = [j for j in found if j in texts or found[j].dtype.kind == "f"]
        spelled = [j for j in spelled if cells.columns[j].dtype.kind == "O"]
        has_commas = any(text.str.contains(",", regex=False).any() for text in texts.values())
        if (decimal or cells.usual_decimal) == "," or (has_commas and not decimal):
            # The mark is the whole file's, so the columns that Arrow could read have a say too.
            texts = {j: self._text(j) for j in spelled}
        # The decimal mark does not apply to cells that the file stored as numbers.
        stored = {j: _stored_numbers(cells.columns[j]) for j in texts}
        texts = {j: numbers.with_plain_digits(text.mask(stored[j].notna())) for j, text in texts.items()}
        found |= numbers.as_numbers(texts, cells, decimal or numbers.decimal_mark(texts, cells))
        for j, column in found.items():
            column = column.fillna(stored[j]) if j in stored else column
            if column.dtype.kind in "iuf":
                column = column.astype(cells.types[j] if cells.types.get(j) == "float32" else float).astype(
                    float
                )
                column = column.mask(column.isin(self._gap_numbers)) if self._gap_numbers else column
                is_float = cells.columns[j].dtype.kind == "f" or cells.types.get(j, "").startswith("float")
                column = column if is_float or not _is_whole(column.to_numpy()) else column.astype("Int64")
            found[j] = column
        return found

    def _text(self, j: int) -> Series:
        """Returns the cells without spaces around them, and with every gap that a column of numbers may have."""
        text = self._cells.columns[j].astype(TEXT).str.strip()
        return text.mask(text.isin(self._gaps | self._more_gaps))

    def _typed(self, j: int) -> Series:
        """Returns the column in its type, or as text if it holds numbers that still have to be read."""
        column, declared = self._cells.columns[j], self._cells.types.get(j)
        if declared in ("nominal", "category"):
            found = self.categories(j)
            is_truth = declared == "nominal" and {name.lower() for name in found.cat.categories} == set(
                TRUTHS
            )
            return (found.astype(TEXT).str.lower() == "true").astype("boolean") if is_truth else found
        if column.dtype.kind != "O":
            return column
        if column.dtype == TEXT and declared not in (
            "text",
            "quoted",
        ):  # Most columns are read here, by one call of Arrow's.
            plain = numbers.plain_numbers(column)
            if plain is not None and not numbers.may_be_codes(column):
                return plain
        text = self._text(j)
        if not len(filled := text.dropna()):
            return self.categories(j)
        are_numbers = filled.str.fullmatch(ANY_NUMBER.pattern).all()
        if not are_numbers and (times := as_times(text, self._cells, j)) is not None:
            return times
        if declared == "text":
            # Numbers that hardly ever repeat are no categories, and lose nothing by being read as numbers.
            distinct = filled.unique().tolist()
            measured = 2 * len(distinct) > len(filled) >= FEW_ROWS and spellings.are_amounts(distinct)
            return text if measured else self.categories(j)
        if filled.str.fullmatch("(?i:true|false)").all():
            return (text.str.lower() == "true").astype("boolean")
        if declared in (None, "quoted") and _are_codes(
            filled, column.dtype == object or declared == "quoted"
        ):
            return self.categories(j)
        return (
            text
            if are_numbers or not spellings.are_words(filled.value_counts().to_dict())
            else self.categories(j)
        )


def _stored_numbers(column: Series) -> Series:
    cells = column if column.dtype == object else ()
    found = [float(cell) if isinstance(cell, int | float | Decimal) else np.nan for cell in cells]
    return pd.Series(found or np.nan, column.index, float)


def _is_whole(values: Any) -> bool:
    if len(values) > FEW_ROWS and not _is_whole(values[:FEW_ROWS]):  # The first rows mostly tell.
        return False
    known = values[~np.isnan(values)]
    return bool((known == np.floor(known)).all() and (np.abs(known) <= spellings.LARGEST_WHOLE).all())


def _are_codes(text: Series, has_types: bool) -> bool:
    """Whether the cells have digits that a number would lose, as a postcode or the diagnosis 038.9 has."""
    long = text[text.str.fullmatch(r"\d{16,}")].unique()
    if len(set(map(float, long))) < len(long):
        return True
    if has_types and 2 * text.nunique() <= len(text):  # There 250.10 was saved as text.
        distinct = set(text.unique())
        if any(cell.rstrip("0") in distinct for cell in distinct if re.fullmatch(r"\d+\.\d+0", cell)):
            return True
    if not text.str.fullmatch(r"0\d+([.,]\d+)?").any() or text.str.match(r"-\d").any():
        return False
    # A measurement may be padded too, as in 05.3, or be mistyped so. Codes have a stem of one length, and any tail.
    parts = text.drop_duplicates().str.extract(r"^(\d+)([.,]\d+|)$").dropna().map(len)
    return bool(not parts[1].any() or parts[0].nunique() == 1 < parts[1].nunique())
