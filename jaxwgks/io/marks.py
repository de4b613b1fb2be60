"""The leading apostrophe that marks a CSV cell as text, as it does in a spreadsheet.

CSV has no types. Without the mark a spreadsheet would run the name =A1 as a formula, and our reader would take
the class NA for a gap. `unmarked` undoes exactly what `marked` does, so other apostrophes stay as they are.
"""

import re
import unicodedata

from jaxwgks.io.spellings import GAPS, is_quantity

# A spreadsheet runs a cell that starts like a formula, quoted or not. Names that already start with
# apostrophes get one more, which keeps different names different.
_FORMULA = re.compile(r"['\s]*[-+=@]")
_SIGNED_NUMBER = re.compile(r"[-+]\d*\.?\d+")
_PLAIN = re.compile(r"[-+.\w]+")


def tidied(text: str) -> str:
    """Text without a mark is read without the spaces around it, and with its accents composed."""
    return unicodedata.normalize("NFC", text.strip())


def marked(text: str, even_numbers: bool = False) -> str:
    """Returns the text, with the mark if it needs one. With `even_numbers` a number needs one too."""
    core = text.strip("'")
    needed = (
        (_FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text))
        or core in GAPS
        or core != tidied(core)
        or ((even_numbers or text.startswith("'")) and is_quantity(text.lstrip("'")))
    )
    if not needed:
        return text
    # Other programs put labels in single quotes, as in '-1'. A second closing one tells our mark from those.
    closing = "'" if text.rstrip().endswith("'") and not text.startswith("'") else ""
    return f"'{text}{closing}"


def unmarked(cell: str) -> str | None:
    """Returns the text that `marked` would turn into this cell, or None if the cell has no mark."""
    if cell.startswith("'"):
        for text in (cell[1:], cell[1:-1]):
            if marked(text, even_numbers=True) == cell:
                return text
    return None


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def csv_text(text: str, even_numbers: bool = False) -> str:
    """Returns a user's text as one cell of a CSV file."""
    cell = marked(text, even_numbers)
    return cell if _PLAIN.fullmatch(cell) else quoted(cell)
