"""Reads one sheet of an Excel workbook, and keeps the type of each cell."""

import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from jaxwgks.base.extras import import_extra
from jaxwgks.io.binary import check_unpacked, refusing_damage
from jaxwgks.io.cells import MISSING, Block, Cells, Row, check_size
from jaxwgks.io.layout import find_table
from jaxwgks.io.marks import tidied
from jaxwgks.io.roles import listed

_LAST_ROW = 2**20  # Excel has no more.
_BYTES_A_CELL = 200  # The whole sheet is held, each cell as its text and its value.
_CELLS_BETWEEN_CHECKS = 2**16  # About a quarter of a second of reading.
_DAMAGED = "it is damaged, or not an Excel workbook ({}); save it again as .xlsx"


class _Number(str):
    """A number's text, by which the layout is judged, and the `value` that the sheet stored."""

    value: int | float


class Sheet(NamedTuple):
    """The filled rows of a sheet, all of one length, and the warnings about it."""

    rows: list[Row]
    notes: list[str]


def read_sheet(file: BinaryIO, name: str | None) -> Sheet:
    """Reads the sheet of this name, or else the first visible one."""
    openpyxl = import_extra("openpyxl", "data")
    with warnings.catch_warnings(
        action="ignore"
    ):  # They are about styles and extensions, which hold no data.
        with refusing_damage(_DAMAGED), zipfile.ZipFile(file) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked(unpacked)
        with refusing_damage(_DAMAGED):
            pages = {
                p.title: p for p in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            }
        if not pages:
            raise ValueError(_DAMAGED.format("it has no sheet"))
        if name is not None and name not in pages:
            raise ValueError(f"it has no sheet {name!r}; give sheet= one of {', '.join(pages)}")
        title = name or min(pages, key=lambda each: pages[each].sheet_state != "visible")
        rows, blanks = _filled_rows(pages[title])
        formulas = []
        if (
            blanks
        ):  # Only a second reading can tell a formula without a value from a cell that has only a style.
            with refusing_damage(_DAMAGED):
                page = openpyxl.load_workbook(file, read_only=True)[title]
            cells = (cell for row in _all_rows(page) for cell in row if cell.data_type == "f")
            formulas = [cell.coordinate for cell in cells if (cell.row, cell.column) in blanks]
    notes = []
    if name is None and len(pages) > 1:
        notes.append(f"read only the sheet {title!r}; sheet= chooses among {', '.join(pages)}")
    if formulas:
        notes.append(
            f"the formulas in {listed(formulas)} have no saved value, and count as empty cells; open the workbook "
            "in a spreadsheet program and save it"
        )
    if not rows:
        raise ValueError(". Also, ".join([f"the sheet {title!r} is empty", *notes]))
    width = max(len(cells) for _, cells in rows)
    return Sheet([(number, cells + [""] * (width - len(cells))) for number, cells in rows], notes)


def _all_rows(page: Any) -> Iterator[Any]:
    page.reset_dimensions()  # Some writers state them wrongly.
    with refusing_damage(_DAMAGED):
        for number, row in enumerate(page.iter_rows(), start=1):
            if number > _LAST_ROW:
                raise ValueError(f"it has a row beyond {_LAST_ROW:,}, which is Excel's last")
            yield row


def _filled_rows(page: Any) -> tuple[list[Row], set[tuple[int, int]]]:
    """Returns the rows as text, and the row and column of each cell that is stored without a value."""
    rows: list[Row] = []
    blanks, width, checked = set(), 0, 0
    for number, row in enumerate(_all_rows(page), start=1):
        if not row:
            continue
        blanks |= {
            (number, c.column) for c in row if c.value is None and c.data_type == "n" and hasattr(c, "row")
        }
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((number, cells))
            width = max(width, len(cells))
        if len(rows) * width > checked + _CELLS_BETWEEN_CHECKS:
            checked = len(rows) * width
            check_size(len(rows), width, more_a_cell=_BYTES_A_CELL)
    return rows, blanks


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int | float):
        number = _Number(value)
        number.value = value
        return number
    is_absent = value is None or (cell.data_type == "e" and value == "#N/A")
    return "" if is_absent else tidied(str(value))


def sheet_cells(sheet: Sheet, header: bool | None) -> Cells:
    """Finds the table in the sheet. Its numbers stay numbers, and its text stays text."""
    cells = find_table(iter(sheet.rows), header, "row")
    notes = [*sheet.notes, *cells.notes]

    def typed(column: Any) -> list[Any]:
        return [cell.value if isinstance(cell, _Number) else cell or None for cell in column]

    blocks = [Block(block.places, [*map(typed, block.columns)]) for block in cells.blocks]
    for j, name in enumerate(cells.names):
        values = {cell for block in blocks for cell in block.columns[j]} - {None}
        # NA is a common name, but the other marks of a gap are seldom meant as one.
        if all(isinstance(cell, str) for cell in values) and (marks := sorted(values & MISSING - {"NA"})):
            notes.append(
                f"among the text of column {name!r}, {marks[0]!r} is a value; empty the cells to make gaps"
            )
    return cells._replace(blocks=blocks, notes=notes, verbatim=range(len(cells.names)))
