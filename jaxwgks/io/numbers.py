"""Reads text as numbers, with either decimal mark."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.io.cells import MISSING

TRUTHS = {"true": 1.0, "false": 0.0}
DECIMAL_REMEDY = 'name the decimal mark with decimal="." or decimal=","'
LARGEST_WHOLE = 2**53  # Beyond it a float64 skips whole numbers.

_CURRENCY = "[$£¥\u20a0-\u20bf]|(?:US|R)\\$|USD|EUR|GBP|JPY|CHF|CNY|INR"
# Any one or two letters after a space are a unit. Others are listed, as 1st, 2b and "3 doors" are names.
_UNIT = (
    "[%‰)]|°[CF]?|[kmµ]?g|lbs?|oz|[kcmµn]?m|ft|m[lL]|ms|[kMG]?Hz|[kKMGT]B|kWh?|km/h|m/s|mph"
    "|(?:sec|second|min|minute|hr|hour|day|week|month|yr|year|mile)s?"
)
_QUANTITY = re.compile(
    rf"[-+−(]?({_CURRENCY})?\s*[-+−]?\d[\d\s.,'’]*([eE][-+−]?\d+)?(\s?({_CURRENCY}|{_UNIT})|\s[a-zµ°]{{1,2}})?"
)
_TIME = re.compile(
    r"(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T]\d.*)?|(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d.*)?"
)
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?")
    for decimal, group in _OTHER_MARK.items()
}


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark, or true or false."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return cell.strip().lower() in TRUTHS or any(
            pattern.fullmatch(cell.strip()) for pattern in _GROUPED.values()
        )
    return True


def is_quantity(cell: str) -> bool:
    """Whether the cell is a number, or one that we cannot read for its currency, per cent sign, unit or grouping."""
    return is_number(cell) or bool(_QUANTITY.fullmatch(cell))


def is_time(cell: str) -> bool:
    """Whether the cell is a date, a time of day or a duration."""
    return bool(_TIME.fullmatch(cell))


class NumberReader:
    """Reads one file's numbers, and refuses to guess whether 1,234 is more or less than 2."""

    def __init__(self, unit: str, usual_decimal: str, decimal: str | None) -> None:
        self._unit, self._usual, self._decimal = unit, usual_decimal, decimal
        self._example: dict[str, str] = {}  # The first cell with each mark.
        self._proven: set[str] = set()  # The marks that were seen where they cannot separate thousands.

    def read(self, cells: Sequence[Any], name: str, places: Sequence[int]) -> tuple[Floats, list[int]]:
        """Returns the cells' values, with NaN for a gap, and the indices of those that are no number."""
        try:
            text = "".join(cells)
        except TypeError:  # Some cells have a type, and the decimal mark does not apply to those.
            values, faults = self.read(
                [cell if isinstance(cell, str) else "" for cell in cells], name, places
            )
            for i, cell in enumerate(cells):
                if isinstance(cell, int | float):
                    values[i] = cell
            return values, faults
        plain = cells
        if self._decimal is None:
            for mark in _OTHER_MARK:
                if mark in text and mark not in self._proven:
                    self._note(mark, cells, name, places)
        elif (group := _OTHER_MARK[self._decimal]) in text:
            # Any other use of the mark is made unreadable, and so reported as a fault.
            grouped = _GROUPED[self._decimal].fullmatch
            plain = [cell.replace(group, "" if grouped(cell.strip()) else "!") for cell in plain]
        if "_" in text:  # Python would read the code 1_2 as twelve.
            plain = [cell.replace("_", "!") for cell in plain]
        if "," in text:
            plain = [cell.replace(",", ".") for cell in plain]
        try:
            return np.fromiter(map(float, plain), float, len(plain)), []
        except ValueError:
            found = [_value(cell.strip()) for cell in plain]
            return np.array(found, float), [i for i, value in enumerate(found) if value is None]

    def where(self, cell: str, name: str, place: int) -> str:
        return f"{cell!r:.40} in {self._unit} {place}, column {name!r}"

    def _note(self, mark: str, cells: Sequence[str], name: str, places: Sequence[int]) -> None:
        for cell, place in zip(cells, places, strict=True):
            if mark in cell and is_number(cell):
                self._example.setdefault(mark, self.where(cell, name, place))
                if not _GROUPED[_OTHER_MARK[mark]].fullmatch(cell.strip()):
                    self._proven.add(mark)
                    return

    def finish(self) -> None:
        """Raises if what has been read leaves the decimal mark in doubt."""
        if len(self._example) == 2:
            raise ValueError(f"it has both {' and '.join(self._example.values())}; {DECIMAL_REMEDY}")
        for mark, example in self._example.items():
            if mark not in self._proven and mark != self._usual:
                raise ValueError(f"{example} may hold decimals or thousands; {DECIMAL_REMEDY}")


def _value(text: str) -> float | None:
    if text in MISSING:
        return math.nan
    try:
        return float(text)
    except ValueError:
        return TRUTHS.get(text.lower())
