"""Reads one sheet of an Excel workbook, and keeps the type of each cell."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from jaxwgks.base.extras import import_extra
from jaxwgks.io.cells import Cells, check_size, check_unpacked, listed, refusing_damage
from jaxwgks.io.layout import SAMPLE_ROWS, find_layout, named_cells
from jaxwgks.io.marks import tidied

_LAST_ROW = 2**20  # Excel has no more.
_BYTES_A_CELL = 100  # The whole sheet is held as Python objects.
_CELLS_BETWEEN_CHECKS = 2**16  # About a quarter of a second of reading.
_DAMAGED = "it is damaged, or not an Excel workbook ({}); save it again as .xlsx"
_SHOWS_DAY = re.compile("(?i)[dy]")  # In a cell's number format.
_LONGEST_TIME = 60  # Days. A larger number is a date, even if the sheet shows only its time.
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=.([A-Z]+\d+:[A-Z]+\d+)")


Rows = dict[int, list[Any]]  # The filled rows by their numbers. An empty cell is "".
Range = tuple[int, int, int, int]  # The first column and row, and the last ones, from 1.


def read_workbook(file: BinaryIO, name: str | None, header: bool | None) -> Cells:
    """Finds the table in the sheet of this name, or else in the first visible one."""
    rows, merged, notes = _read_sheet(file, name)
    width = max(map(len, rows.values()), default=0)
    frame = pd.DataFrame(
        [cells + [""] * (width - len(cells)) for cells in rows.values()], list(rows), dtype=object
    )
    try:
        sample = [(number, [*map(str, cells)]) for number, *cells in frame.iloc[:SAMPLE_ROWS].itertuples()]
        layout = find_layout(sample, header, "row")
        body = _unmerged(frame.loc[layout.start :], merged)
        cells = named_cells([column for _, column in body.items()], layout, "row")
    except ValueError as error:  # The cause may be another sheet, or a formula.
        raise ValueError(". Also, ".join([str(error), *notes])) from None
    columns = [column.mask(column == "") for column in cells.columns]
    types = {j: "text" for j, column in enumerate(columns) if pd.api.types.infer_dtype(column) == "string"}
    return cells._replace(columns=columns, types=types, notes=[*notes, *cells.notes])


def _unmerged(frame: Any, merged: list[Range]) -> Any:
    """Gives a merged cell's value to every row that it spans. Across columns it is a remark, and is not repeated."""
    values, numbers = frame.to_numpy(copy=True), frame.index.to_numpy()
    for left, top, _, bottom in merged:
        first, end = np.searchsorted(numbers, [top, bottom + 1])
        if (block := values[first:end, left - 1 : left]).size and numbers[first] == top:
            block[:] = block[0, 0]
    return pd.DataFrame(values, frame.index, dtype=object)


def _read_sheet(file: BinaryIO, name: str | None) -> tuple[Rows, list[Range], list[str]]:
    openpyxl = import_extra("openpyxl", "data")
    with warnings.catch_warnings(action="ignore"):  # They are about styles, which hold no data.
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
        # openpyxl lists these only if it may hold every cell as an object.
        with refusing_damage(_DAMAGED), pages[title]._get_source() as source:
            merged = [
                openpyxl.utils.range_boundaries(each.decode()) for each in _MERGED.findall(source.read())
            ]
        formulas = []
        if blanks:  # Only a second reading tells a formula without a value from a cell with only a style.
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
    return rows, merged, notes


def _all_rows(page: Any) -> Iterator[Any]:
    page.reset_dimensions()  # Some writers state them wrongly.
    with refusing_damage(_DAMAGED):
        for number, row in enumerate(page.iter_rows(), start=1):
            if number > _LAST_ROW:
                raise ValueError(f"it has a row beyond {_LAST_ROW:,}, which is Excel's last")
            yield row


def _filled_rows(page: Any) -> tuple[Rows, set[tuple[int, int]]]:
    """Returns the rows, and the row and column of each cell that is stored without a value."""
    rows: Rows = {}
    blanks, width, checked = set(), 0, 0
    for number, row in enumerate(_all_rows(page), start=1):
        blanks |= {
            (number, c.column) for c in row if c.value is None and c.data_type == "n" and hasattr(c, "row")
        }
        cells = [*map(_value, row)]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            rows[number], width = cells, max(width, len(cells))
        if len(rows) * width > checked + _CELLS_BETWEEN_CHECKS:
            checked = len(rows) * width
            check_size(len(rows), width, more_a_cell=_BYTES_A_CELL)
    return rows, blanks


def _value(cell: Any) -> Any:
    if cell.value is None or (cell.data_type == "e" and cell.value == "#N/A"):
        return ""
    if isinstance(cell.value, datetime) and not _SHOWS_DAY.search(cell.number_format):
        to_excel = import_extra("openpyxl.utils.datetime", "data").to_excel
        # openpyxl makes a time of 24:00 or more a day in 1900 or 1904.
        if (days := to_excel(cell.value, cell.parent.parent.epoch)) < _LONGEST_TIME:
            return timedelta(days=days)
    return tidied(cell.value) if isinstance(cell.value, str) else cell.value
