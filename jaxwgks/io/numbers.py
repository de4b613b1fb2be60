"""Reads columns of text as numbers, and refuses to guess whether 1,234 is more or less than 2."""

import re
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxwgks.io.cells import FEW_ROWS, Cells, Series
from jaxwgks.io.spellings import NUMBER, OTHER_MARK, TRUTHS, is_number

_EXACT_DIGITS = 15  # A float64 tells whole numbers of this many digits apart.
_SIGNS = str.maketrans("−－．", "--.")
_GROUPING = re.compile(r"(?<=\d)[\u00a0\u202f’](?=\d{3}\b)")
_FAULT_REMEDY = (
    "correct it, list it in na_values= if it marks a gap, leave the column out with drop=, or name it with "
    "categorical= or label="
)
_DECIMAL_REMEDY = 'name the decimal mark with decimal="." or decimal=","'


def _plain(text: Series) -> Series | None:
    """Returns the floats if every cell is spelled as a program would spell it, and otherwise None."""
    cells = pa.array(text.array)
    try:
        cells[:FEW_ROWS].cast(pa.float64())  # Arrow is slow to fail, so a few cells go first.
        return pd.Series(cells.cast(pa.float64()).to_numpy(zero_copy_only=False), text.index)
    except pa.ArrowInvalid:
        return None


def measurements(text: Series) -> Series | None:
    """Returns plainly spelled numbers, unless a leading zero or more digits than a float has may make them codes."""
    cells, values = pa.array(text.array), _plain(text)
    if values is None or any(re.match(r"-|\d?\.", cell or "") for cell in cells[:FEW_ROWS].to_pylist()):
        return values  # No code has a sign, or a stem of one digit.
    padded = pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))  # This is faster than a pattern.
    long = pc.and_(pc.greater(pc.binary_length(cells), _EXACT_DIGITS), pc.ascii_is_decimal(cells))
    return None if pc.any(pc.or_(padded, long)).as_py() else values


def have(texts: Iterable[Series], mark: str) -> bool:
    return any(text.str.contains(mark, regex=False).any() for text in texts)


def _where(text: Series, pattern: str) -> Series:
    return text.str.fullmatch(f"(?:{pattern})").fillna(False).astype(bool)


def _in_ascii(text: Series) -> Series:
    """Returns the text with ASCII for the digits and signs of other scripts, and without French or Swiss grouping."""
    other = ~pc.string_is_ascii(pa.array(text.array)).fill_null(True).to_numpy(zero_copy_only=False)
    plain = [re.sub(r"\d", lambda digit: str(int(digit[0])), cell).translate(_SIGNS) for cell in text[other]]
    plain = [_GROUPING.sub("", cell) for cell in plain]
    return text.mask(other, pd.Series(plain, text.index[other], text.dtype)) if plain else text


def _decimal_mark(texts: dict[int, Series], cells: Cells) -> str:
    """Returns the one mark that these columns bear out, or raises if they leave it in doubt."""
    if not have(texts.values(), OTHER_MARK[cells.usual_decimal]):
        return cells.usual_decimal
    examples: dict[str, str] = {}
    proven = {cells.usual_decimal}
    for j, text in texts.items():
        fits = {mark: _where(text, NUMBER[mark]) for mark in OTHER_MARK}
        for mark, other in OTHER_MARK.items():
            marked = text.str.contains(mark, regex=False).fillna(False).astype(bool)
            if (marked & fits[other] & ~fits[mark]).any():  # As in 1,234.5 or 1,234,567.
                return other
            if (marked & fits[mark]).any():
                examples.setdefault(mark, cells.first(j, marked & fits[mark]))
            if (marked & fits[mark] & ~fits[other]).any():
                proven.add(mark)
    if len(examples) == 2:
        raise ValueError(f"it has both {' and '.join(examples.values())}; {_DECIMAL_REMEDY}")
    for mark in examples.keys() - proven:
        raise ValueError(f"{examples[mark]} may hold decimals or thousands; {_DECIMAL_REMEDY}")
    return next(iter(examples), ".")


def as_numbers(texts: dict[int, Series], cells: Cells, decimal: str | None) -> dict[int, Series]:
    """Returns each column as floats. An error names every faulty one, so that one run is enough to mend them all."""
    texts = {j: _in_ascii(text) for j, text in texts.items()}
    mark, remedy = decimal or _decimal_mark(texts, cells), _FAULT_REMEDY
    numbers: dict[int, Series] = {}
    faults: list[str] = []
    for j, text in texts.items():
        numbers[j] = (
            None if have([text], OTHER_MARK[mark]) else _plain(text.str.replace(",", ".", regex=False))
        )
        if numbers[j] is not None:
            continue
        for word, digit in TRUTHS.items():
            text = text.mask(_where(text, f"(?i:{word})"), digit)
        if (faulty := text.notna() & ~_where(text, NUMBER[mark])).any():
            faults.append(
                cells.first(j, faulty) if len(faults) < FEW_ROWS else f"a cell of {cells.names[j]!r}"
            )
            remedy = _DECIMAL_REMEDY if is_number(text[faulty.idxmax()]) else remedy
            continue
        text = text.str.replace(OTHER_MARK[mark], "", regex=False).str.replace(",", ".", regex=False)
        # A spreadsheet shows 0.07 as 7%. With an exponent it is rounded once, and so is exactly 0.07.
        numbers[j], percent = _plain(text.str.replace(r"[^\d.]?%", "e-2", regex=True)), _where(text, ".*%")
        if percent.any() and (bare := ~percent & (numbers[j].abs() > 0)).any():
            raise ValueError(
                f"{cells.first(j, bare)} lacks the per cent sign that other cells have; correct it"
            )
    if faults:
        others = "".join(f", nor is {fault}" for fault in faults[1:])
        raise ValueError(f"{faults[0]} is not a number{others}; {remedy}")
    return numbers
