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
        column, is_typed = self._cells.columns[j], self._cells.types.get(j) in _NAMES
        codes, distinct = column.factorize()
        distinct = [*map(str, distinct)]
        # Text that has a type or a mark is taken exactly as it is. Any other is tidied, and may be a gap.
        exact: dict[str, str]
        if self._cells.is_delimited:
            exact = {cell: text for cell in distinct if (text := unmarked(cell)) is not None}
        else:
            exact = {cell: cell for cell in distinct if is_typed and cell not in self._given}
        tidy = {
            cell: tidied(cell) for cell in distinct if cell not in exact and not self._is_gap(tidied(cell))
        }
        others = {cell: text for cell, text in tidy.items() if text not in self._more_gaps}
        if not is_typed and not exact and others and all(map(is_number, others.values())):
            tidy = others
        texts = tidy | exact
        keys = _sort_keys(set(texts.values()), set((texts if is_typed else exact).values()))
        shortest = {keys[text]: text for text in sorted(keys, key=lambda t: (len(t), t), reverse=True)}
        place = {key: i for i, key in enumerate(sorted(shortest))}
        places = np.array([*(place[keys[texts[cell]]] if cell in texts else -1 for cell in distinct), -1])
        return pd.Series(pd.Categorical.from_codes(places[codes], [*map(shortest.get, place)]), column.index)

    def features(
        self, wanted: Iterable[int], categorical: set[int], decimal: str | None, bar: Any
    ) -> dict[int, Series]:
        """Returns the columns as floats, whole numbers, truth values, dates, durations or categories."""
        cells, found = self._cells, {}
        for j in wanted:
            found[j] = self.categories(j) if j in categorical else self._typed(j)
            bar.update()
        texts = {j: column for j, column in found.items() if column.dtype == TEXT}
        if (decimal or cells.usual_decimal) == "," or (not decimal and numbers.have(texts.values(), ",")):
            # The decimal mark is the whole file's, so the columns that were read with a point have a say too.
            read = (j for j in found if found[j].dtype.kind == "f" and cells.columns[j].dtype == TEXT)
            texts = dict(sorted((texts | {j: self._text(j) for j in read}).items()))
        # The mark does not apply to cells that the file stored as numbers.
        stored = {j: _stored_numbers(cells.columns[j]) for j in texts if cells.columns[j].dtype == object}
        texts |= {j: texts[j].mask(values.notna()) for j, values in stored.items()}
        found |= numbers.as_numbers(texts, cells, decimal)
        found |= {j: found[j].fillna(values) for j, values in stored.items()}
        return found | {
            j: self._number(j, column) for j, column in found.items() if column.dtype.kind in "iuf"
        }

    def _is_gap(self, text: str) -> bool:
        if self._gap_numbers and _SORTABLE.fullmatch(text):
            return float(text.replace(",", ".")) in self._gap_numbers
        return text in self._gaps

    def _number(self, j: int, column: Series) -> Series:
        """Returns numbers as floats, or as whole numbers if they all are and the file does not declare floats."""
        declared = self._cells.types.get(j, "")
        column = (column.astype(np.float32) if declared == "float32" else column).astype(float)
        column = column.mask(column.isin(self._gap_numbers)) if self._gap_numbers else column
        is_float = self._cells.columns[j].dtype.kind == "f" or declared.startswith("float")
        return column if is_float or not _is_whole(column.to_numpy()) else column.astype("Int64")

    def _text(self, j: int) -> Series:
        """Returns the cells without spaces around them, and with every gap that a column of numbers may have."""
        text = self._cells.columns[j].astype(TEXT).str.strip()
        return text.mask(text.isin(self._gaps | self._more_gaps))

    def _typed(self, j: int) -> Series:
        """Returns the column in its type, or as text if it holds numbers that still have to be read."""
        column, declared = self._cells.columns[j], self._cells.types.get(j)
        if declared in ("nominal", "category"):
            found = self.categories(j)
            names = {name.lower() for name in found.cat.categories}
            return _truths(found.astype(TEXT)) if declared == "nominal" and names == set(TRUTHS) else found
        if column.dtype.kind != "O":
            return column
        # Most columns are plain numbers, with a few gaps at most, and one call of Arrow's tells so.
        is_untyped = column.dtype == TEXT and declared not in ("text", "quoted")
        if is_untyped and (plain := numbers.measurements(column)) is not None:
            return plain
        text = self._text(j)
        if is_untyped and text.notna().any():
            if (plain := numbers.measurements(text)) is not None:
                return plain
            if numbers.measurements(text.str.replace(",", ".", regex=False)) is not None:
                return text
        return self._from_text(j, text)

    def _from_text(self, j: int, text: Series) -> Series:
        counts, declared = text.value_counts(), self._cells.types.get(j)
        distinct, repeats = pd.Series(counts.index, dtype=TEXT), 2 * len(counts) <= counts.sum()
        if counts.empty:
            return self.categories(j)
        are_numbers = distinct.str.fullmatch(ANY_NUMBER.pattern).all()
        if not are_numbers and (times := as_times(text, self._cells, j)) is not None:
            return times
        if declared == "text":  # Amounts that hardly ever repeat are no categories.
            are_names = repeats or counts.sum() < FEW_ROWS or not spellings.are_amounts(distinct.tolist())
        elif distinct.str.fullmatch("(?i:true|false)").all():
            return _truths(text)
        else:
            has_types = declared == "quoted" or self._cells.columns[j].dtype == object
            are_names = declared in (None, "quoted") and _are_codes(distinct, has_types and repeats)
            are_names = are_names or (not are_numbers and spellings.are_words(counts.to_dict()))
        return self.categories(j) if are_names else text


def _truths(text: Series) -> Series:
    return (text.str.lower() == "true").astype("boolean")


def _sort_keys(texts: set[str], exact: set[str]) -> dict[str, Any]:
    """Returns a key for each text, which is equal for two spellings of one whole number unless they are `exact`."""
    if not all(map(_SORTABLE.fullmatch, texts)):
        return {text: text for text in texts}
    # As codes, 1.1 and 1.10 are different values, and so are 1 and 1,000.
    merging = set(filter(WHOLE.fullmatch, texts - exact))
    return {text: (Decimal(text.replace(",", ".")), "" if text in merging else text) for text in texts}


def _stored_numbers(column: Series) -> Series:
    found = [float(cell) if isinstance(cell, int | float | Decimal) else np.nan for cell in column]
    return pd.Series(found, column.index, float)


def _is_whole(values: Any) -> bool:
    if len(values) > FEW_ROWS and not _is_whole(values[:FEW_ROWS]):  # The first rows mostly tell.
        return False
    known = values[~np.isnan(values)]
    return bool((known == np.floor(known)).all() and (np.abs(known) <= spellings.LARGEST_WHOLE).all())


def _are_codes(distinct: Series, keeps_trailing_zeros: bool) -> bool:
    """Whether the cells have digits that a number would lose, as a postcode or the diagnosis 038.9 has.

    A file `keeps_trailing_zeros` only in text if it is a sheet, or if it quotes its text.
    """
    long = distinct[distinct.str.fullmatch(r"\d{16,}")]
    if len(set(map(float, long))) < len(long):
        return True
    padded = distinct[distinct.str.fullmatch(r"\d+\.\d+0")]
    if keeps_trailing_zeros and padded.str.rstrip("0").isin(distinct).any():
        return True
    if not distinct.str.fullmatch(r"0\d+([.,]\d+)?").any() or distinct.str.match(r"-\d").any():
        return False
    # A measurement may be padded too, as in 05.3, or be mistyped so. Codes have a stem of one length, and any tail.
    parts = distinct.str.extract(r"^(\d+)([.,]\d+|)$").dropna().map(len)
    return bool(not parts[1].any() or parts[0].nunique() == 1 < parts[1].nunique())
