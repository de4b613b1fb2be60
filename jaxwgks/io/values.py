"""Gathers the cells of one column, and decides whether they are numbers, truth values or categories."""

import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.io.cells import MISSING, Cells
from jaxwgks.io.marks import tidied, unmarked
from jaxwgks.io.numbers import LARGEST_WHOLE, TRUTHS, NumberReader, is_number, is_quantity

WHOLE = re.compile(r"[-+]?(0|[1-9]\d*)([.,]00?|\.0+(e\+0+)?)?")

# A column with more distinct numbers than this is a measurement, whatever text lies among them.
_MOST_CODES = 12


class Categories(NamedTuple):
    """A column's distinct values in order, and each row's index among them, which is -1 for a gap."""

    names: list[str]
    codes: Integers


class Feature(NamedTuple):
    """One column as a feature.

    Attributes:
        kind: "number", "whole", "boolean" or "category".
        numbers: the values, with NaN for a gap; None for categories that are not to be read as numbers.
        categories: None unless the kind is "category".
    """

    kind: str
    numbers: Floats | None
    categories: Categories | None = None


class Fault(NamedTuple):
    """The first cell that is no number in a column of numbers, and a description of where it is."""

    cell: str
    where: str


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip() not in MISSING and not is_number(cell)


def are_words(cells: Sequence[Any], rows: Integers) -> bool:
    """Whether a column's distinct cells, each in so many `rows`, are names rather than numbers with faults."""
    words, numbers = [], []
    for code, cell in enumerate(cells):
        text = "" if cell is None else str(cell).strip()
        if text.lower() in TRUTHS or (_is_text(cell) and not is_quantity(text)):
            words.append(code)
        elif text not in MISSING:
            numbers.append(code)
    return bool(rows[words].sum() > rows[numbers].sum()) and len(numbers) <= max(len(words), _MOST_CODES)


class ColumnReader:
    """Takes one column block by block.

    It keeps each distinct cell once, with a code for each row, until the column proves to hold measurements.
    From then on it keeps only floats. With `keep_cells` it never does so, as a label or a category needs.
    """

    def __init__(self, cells: Cells, index: int, numbers: NumberReader, keep_cells: bool) -> None:
        self.name, self._numbers = cells.names[index], numbers
        self._verbatim, self._nominal = index in cells.verbatim, index in cells.nominal
        self._marked, self._keep_cells = cells.marked, keep_cells or self._nominal
        self._code_of: dict[Any, int] | None = {}
        self._first_places: list[int] = []  # Where each distinct cell first occurs.
        self._parts: list[NDArray[Any]] = []
        self._stored_as = ""  # NumPy's kind of type, if the format stores the column as an array.
        self._fault: Fault | None = None

    def add(self, column: Any, places: Sequence[int]) -> None:
        if isinstance(column, np.ndarray):
            self._stored_as = column.dtype.kind
            if not self._keep_cells:
                self._code_of = None
                self._parts.append(column.astype(float, copy=False))
                return
            column = [None if cell != cell else cell for cell in column.tolist()]
        if (code_of := self._code_of) is None:
            self._parts.append(self._read(column, places))
            return
        known = len(code_of)
        codes = np.fromiter(
            (code_of.setdefault(cell, len(code_of)) for cell in column), np.int32, len(column)
        )
        self._parts.append(codes)
        if len(code_of) > known:
            distinct, first = np.unique(codes, return_index=True)
            self._first_places += [places[i] for i in first[distinct >= known].tolist()]
        if len(code_of) > _MOST_CODES and not self._keep_cells:
            if any(map(_is_text, code_of)):
                self._keep_cells = True
            else:
                self._parts, self._code_of, self._first_places = [self._floats()], None, []

    def _read(self, cells: Sequence[Any], places: Sequence[int]) -> Floats:
        values, faults = self._numbers.read(cells, self.name, places)
        if faults and self._fault is None:
            cell = cells[faults[0]]
            self._fault = Fault(cell, self._numbers.where(cell, self.name, places[faults[0]]))
        return values

    def _joined(self) -> NDArray[Any]:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def _floats(self) -> Floats:
        if self._code_of is None:
            return self._joined()
        return self._read(list(self._code_of), self._first_places)[self._joined()]

    def feature(self, categorical: bool) -> Feature | Fault:
        """Returns the whole column. `categorical` says that the user declared it to hold categories."""
        cells = list(self._code_of or ())
        if categorical or self._holds_words(cells):
            return Feature("category", None, self.categories())
        numbers = self._floats()
        if self._fault:
            return Feature("category", None, self.categories()) if self._nominal else self._fault
        filled = [
            str(cell).strip() for cell in cells if cell is not None and str(cell).strip() not in MISSING
        ]
        if self._stored_as == "b" or (filled and all(cell.lower() in TRUTHS for cell in filled)):
            return Feature("boolean", numbers)
        if self._nominal:
            return Feature("category", numbers, self.categories())
        if self._stored_as == "f":
            return Feature("number", numbers)
        known = numbers[np.isfinite(numbers)]
        whole = (known == np.floor(known)).all() and (np.abs(known) <= LARGEST_WHOLE).all()
        return Feature("whole" if whole else "number", numbers)

    def _holds_words(self, cells: list[Any]) -> bool:
        """Whether the column holds text for its values, rather than numbers with a few faults among them."""
        if self._nominal:
            return any(isinstance(cell, str) and (cell in MISSING or not is_number(cell)) for cell in cells)
        return any(map(_is_text, cells)) and are_words(cells, np.bincount(self._joined()))

    def categories(self) -> Categories:
        """Returns the column as categories in order. Numbers go by their value, and 1 and 1.0 are one."""
        cells = list(self._code_of or ())
        # Text among a sheet's numbers is as someone typed it, so NA there is a gap.
        verbatim = self._verbatim and all(isinstance(cell, str | None) for cell in cells)
        texts, exact = [], set()
        for cell in cells:
            text = cell if verbatim else unmarked(cell) if self._marked else None
            if text is not None:
                exact.add(text)
            elif cell is not None and (text := tidied(str(cell))) in MISSING:
                text = None
            texts.append(text)
        known = sorted({text for text in texts if text is not None}, key=lambda text: (len(text), text))
        keys = _sort_keys(known, exact)
        shortest = {keys[text]: text for text in reversed(known)}
        place = {key: i for i, key in enumerate(sorted(shortest))}
        codes = np.array([-1 if text is None else place[keys[text]] for text in texts])
        return Categories([shortest[key] for key in place], codes[self._joined()])


def _sort_keys(texts: list[str], exact: set[str]) -> dict[str, Any]:
    """Returns a key for each text, which is equal for two spellings of one value."""
    try:
        numbers = {text: Decimal(text.replace(",", ".").replace("_", "!")) for text in texts}
    except InvalidOperation:
        numbers = {}
    if not numbers or not all(number.is_finite() for number in numbers.values()):
        return {text: text for text in texts}
    # As codes, 1.1 and 1.10 are different values, and so are 1 and 1,000.
    return {
        text: (numbers[text], "" if WHOLE.fullmatch(text) and text not in exact else text) for text in texts
    }
