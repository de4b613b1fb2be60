"""How text spells a gap or a number. The writers and the boundary measure ask too, so this needs no pandas."""

import re
from collections.abc import Mapping

GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N"})
# Among words these are values, such as a grade or an amount of pain.
GAPS_AMONG_NUMBERS = frozenset({"-", "–", "—", ".", "None", "NaT"})
TRUTHS = {"true": "1", "false": "0"}
OTHER_MARK = {".": ",", ",": "."}
_PERCENT = "[ \u00a0\u202f]?%"  # French puts a no-break space before the sign.
# By the decimal mark. The other mark may separate thousands.
NUMBER = {
    mark: rf"([-+−]?(?i:inf|infinity|nan|(([1-9]\d?\d?([{other}]\d\d\d)+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    rf"(e[-+−]?\d+|{_PERCENT})?))"
    for mark, other in OTHER_MARK.items()
}
ANY_NUMBER = re.compile(f"({NUMBER['.']}|{NUMBER[',']}|(?i:true|false))")
LARGEST_WHOLE = 2**53  # Beyond it a float64 skips whole numbers.
_MOST_CODES = (
    12  # A column with more distinct numbers than this is a measurement, whatever text lies among them.
)

_CURRENCY = "[$£¥\u20a0-\u20bf]|(?:US|R)\\$|USD|EUR|GBP|JPY|CHF|CNY|INR"
# Any one or two letters after a space are a unit. Others are listed, as 1st, 2b and "3 doors" are names.
_UNIT = (
    "[%‰)]|°[CF]?|[kmµ]?g|lbs?|oz|[kcmµn]?m|ft|m[lL]|ms|[kMG]?Hz|[kKMGT]B|kWh?|km/h|m/s|mph"
    "|(?:sec|second|min|minute|hr|hour|day|week|month|yr|year|mile)s?"
)
_QUANTITY = re.compile(
    rf"[-+−(]?({_CURRENCY})?\s*[-+−]?\d[\d\s.,'’]*([eE][-+−]?\d+)?(\s?({_CURRENCY}|{_UNIT})|\s[a-zµ°]{{1,2}})?"
    r"|\d+(_\d+)+"
)


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark, a percentage, or true or false."""
    return bool(ANY_NUMBER.fullmatch(cell.strip()))


def is_text(cell: str) -> bool:
    return cell.strip() not in GAPS and cell.strip() not in GAPS_AMONG_NUMBERS and not is_number(cell)


def is_quantity(cell: str) -> bool:
    """Whether the cell is a number, or one that we cannot read for its currency, unit or grouping."""
    return is_number(cell) or bool(_QUANTITY.fullmatch(cell))


def are_words(rows_of: Mapping[str, int]) -> bool:
    """Whether a column's distinct cells, each in so many rows, are names rather than numbers with faults."""
    words, numbers = [], []
    for cell, rows in rows_of.items():
        if cell.lower() in TRUTHS or (is_text(cell) and not is_quantity(cell)):
            words.append(rows)
        elif is_text(cell) or is_number(cell):
            numbers.append(rows)
    return sum(words) > sum(numbers) and len(numbers) <= max(len(words), _MOST_CODES)


def are_plain_numbers(texts: list[str]) -> bool:
    """Whether the texts, read as numbers, would still be as many values and lose no leading zero."""
    plain = all(re.fullmatch(r"[-+]?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?", text) for text in texts)
    return plain and len(set(map(float, texts))) == len(texts)


def are_amounts(texts: list[str]) -> bool:
    """Whether the texts all spell amounts, without the leading or trailing zeros that would show them to be codes."""
    shortest = {re.sub(r"[.,]0*$|([.,]\d*[1-9])0+$", r"\1", text) for text in texts}
    return len(shortest) == len(texts) and all(
        _QUANTITY.fullmatch(t) and not re.match(r"0\d", t) for t in texts
    )
