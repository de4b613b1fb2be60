"""A file's contents as named columns of cells, and the cells as numbers."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})

Row = tuple[int, list[str]]  # its place in the file, and its cells

_CELLS_AT_ONCE = 2**16
_TRUTHS = {"true": 1.0, "false": 0.0}
_DECIMAL_REMEDY = 'name the decimal mark with decimal="." or decimal=","'
_MARKS = {".": ",", ",": "."}
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?")
    for decimal, group in _MARKS.items()
}


class Block(NamedTuple):
    """Some rows. A column is an array of numbers, or a sequence of strings."""

    places: Sequence[int]
    columns: Sequence[Any]


class Cells(NamedTuple):
    names: list[str]
    blocks: Iterable[Block]
    unit: str  # what `places` count, from 1: "line" or "row"
    usual_decimal: str = "."  # how a file of this kind is meant where its numbers do not tell
    header_in_doubt: bool = False  # the first row was taken for data because it looks like data
    notes: Sequence[str] = ()  # warnings, complete once the blocks have been read
    labels: Sequence[str] = ()  # the columns that the file itself calls labels
    aside: Mapping[int, str] = {}  # the columns that it says are no features, and how it does
    verbatim: Collection[int] = ()  # the columns in which only an empty cell is missing, and 1 is not 1.0


def in_blocks(rows: Iterator[Row], width: int) -> Iterator[Block]:
    while part := list(itertools.islice(rows, max(256, _CELLS_AT_ONCE // width))):
        yield Block([place for place, _ in part], list(zip(*(cells for _, cells in part), strict=True)))


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark, or true or false."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return cell.strip().lower() in _TRUTHS or any(
            pattern.fullmatch(cell.strip()) for pattern in _GROUPED.values()
        )
    return True


class NumberReader:
    """Reads one file's numbers, and refuses to guess whether 1,234 is more or less than 2."""

    def __init__(self, cells: Cells, decimal: str | None) -> None:
        self._unit, self._usual, self._decimal = cells.unit, cells.usual_decimal, decimal
        self._example: dict[str, str] = {}  # for each mark that the file uses
        self._proven: set[str] = set()  # marks seen where they cannot separate thousands

    def read(self, column: Any, name: str, places: Sequence[int], verbatim: bool) -> NDArray[np.float64]:
        """NaN stands for a missing value."""
        if isinstance(column, np.ndarray):
            return column.astype(float)
        text = "".join(column)
        plain = column
        if self._decimal is None:
            for mark in _MARKS:
                if mark in text and mark not in self._proven:
                    self._note(mark, column, name, places)
        elif (group := _MARKS[self._decimal]) in text:
            # Any other use of the mark is made unreadable, and so reported below.
            grouped = _GROUPED[self._decimal].fullmatch
            plain = [cell.replace(group, "" if grouped(cell.strip()) else "!") for cell in plain]
        if "_" in text:  # Python would read the code 1_2 as twelve
            plain = [cell.replace("_", "!") for cell in plain]
        if "," in text:
            plain = [cell.replace(",", ".") for cell in plain]
        try:
            return np.fromiter(map(float, plain), float, len(plain))
        except ValueError:
            missing = {""} if verbatim else MISSING
            return np.array(
                [self._one(*cell, name, missing) for cell in zip(plain, column, places, strict=True)]
            )

    def _one(self, plain: str, cell: str, place: int, name: str, missing: Collection[str]) -> float:
        if (truth := _TRUTHS.get(cell.strip().lower())) is not None:
            return truth
        try:
            return math.nan if cell.strip() in missing else float(plain)
        except ValueError:
            remedy = (
                _DECIMAL_REMEDY
                if is_number(cell)
                else "correct it, leave the column out with drop=, or name it with label="
            )
            raise ValueError(f"{self._where(cell, name, place)} is not a number; {remedy}") from None

    def _where(self, cell: str, name: str, place: int) -> str:
        return f"{cell!r:.40} in {self._unit} {place}, column {name!r}"

    def _note(self, mark: str, column: Sequence[str], name: str, places: Sequence[int]) -> None:
        for cell, place in zip(column, places, strict=True):
            if mark in cell:
                self._example.setdefault(mark, self._where(cell, name, place))
                if not _GROUPED[_MARKS[mark]].fullmatch(cell.strip()):
                    self._proven.add(mark)
                    return

    def finish(self) -> None:
        """Raises if what has been read leaves the decimal mark in doubt."""
        if len(self._example) == 2:
            raise ValueError(f"it has both {' and '.join(self._example.values())}; {_DECIMAL_REMEDY}")
        for mark, example in self._example.items():
            if mark not in self._proven and mark != self._usual:
                raise ValueError(f"{example} may hold decimals or thousands; {_DECIMAL_REMEDY}")
