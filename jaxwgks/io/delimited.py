"""CSV as people save it: finds the separator, any title lines, and the header.

The csv module does the splitting, because pandas pads a short row in silence and loses the line numbers.
"""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TextIO

from jaxwgks.io.cells import MISSING, Block, Cells, is_number

Row = tuple[int, list[str]]  # its line in the file, and its cells

HEADER_REMEDY = "pass --header if it names the columns, or --no-header if it is data"

_SAMPLE_LINES = 200
_CELLS_AT_ONCE = 2**16
_USUAL_DECIMALS = {"\t": ".", ";": ",", "|": ".", ",": "."}


def read_delimited(text: TextIO, header: bool | None) -> Cells:
    lines = list(itertools.islice(text, _SAMPLE_LINES))
    separator = _separator(lines)
    rows = _rows(itertools.chain(lines, text), separator)
    sample = list(itertools.islice(rows, _SAMPLE_LINES))
    width = _usual_width(cells for _, cells in sample)
    titles = _count_titles(sample, width)
    notes = tuple(f"skipped line {line} as a title: {cells[0]!r:.60}" for line, cells in sample[:titles])
    del sample[:titles]
    # Spreadsheets save empty columns around a table.
    used = sorted({i for _, cells in sample for i, cell in enumerate(cells[:width]) if cell.strip()})
    first, *body = (_fitted(row, used, width) for row in sample)
    guessed = header is None
    if guessed:
        header = _is_header(sample[0][0], first, body)
    names = [(cell.strip() or f"unnamed-{j}") if header else str(j) for j, cell in enumerate(first, start=1)]
    data = itertools.chain(sample[1:] if header else sample, rows)
    blocks = in_blocks(data, used, width)
    return Cells(names, blocks, "line", _USUAL_DECIMALS[separator], guessed and not header, notes)


def in_blocks(rows: Iterator[Row], used: list[int], width: int) -> Iterator[Block]:
    whole = len(used) == width
    while part := list(itertools.islice(rows, max(256, _CELLS_AT_ONCE // width))):
        cells = (row[1] if whole and len(row[1]) == width else _fitted(row, used, width) for row in part)
        yield Block([line for line, _ in part], list(zip(*cells, strict=True)))


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a stray or unclosed quote ({error}); correct it") from None


def _usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _separator(lines: list[str]) -> str:
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise ValueError("it is empty; give a file with one row for each example")
    # The comma comes last, as it may be a decimal mark among the others.
    for separator in _USUAL_DECIMALS:
        if _usual_width(csv.reader(filled, delimiter=separator, skipinitialspace=True)) > 1:
            return separator
    raise ValueError("it has one column; separate the features and the label by commas, tabs or semicolons")


def _is_text(cell: str) -> bool:
    return cell.strip() not in MISSING and not is_number(cell)


def _count_titles(sample: list[Row], width: int) -> int:
    """Leading rows that start with text and fill too little of the table to belong to it."""
    for count, ((_, cells), (_, following)) in enumerate(itertools.pairwise(sample)):
        filled = [cell for cell in cells if cell.strip()]
        names_follow = not any(map(is_number, following))
        sparse = len(filled) == 1 and (len(cells) != width or width > 2 or cells[0].strip())
        if not (_is_text(filled[0]) and (sparse or (len(filled) < width and names_follow))):
            return count
    if len(sample) < 2:
        raise ValueError("it has fewer than two rows; give a file with one row for each example")
    return len(sample) - 1


def _fitted(row: Row, used: list[int], width: int) -> list[str]:
    """The row's cells in the columns that are in use."""
    line, cells = row
    if len(cells) > used[-1] and not any(cells[i].strip() for i in set(range(len(cells))).difference(used)):
        return [cells[i] for i in used]
    count = len(cells) if len(cells) != width else sum(bool(cell.strip()) for cell in cells)
    raise ValueError(
        f"line {line} has {count} values where the other rows have {len(used)}; correct or delete that line"
    )


def _is_header(line: int, first: list[str], body: list[list[str]]) -> bool:
    """Whether the first row has text above the columns of numbers."""
    columns = list(zip(*body, strict=True))
    numeric = [
        j for j, column in enumerate(columns) if sum(map(is_number, column)) > sum(map(_is_text, column))
    ]
    words, numbers = (sum(test(first[j]) for j in numeric) for test in (_is_text, is_number))
    if words > numbers or not numeric:
        return True
    # pandas names the columns of an array 0, 1, 2, and may put an unnamed index before them.
    names = [cell.strip() for cell in first if is_number(cell)]
    counting = len(names) > 1 and any(
        names == [str(start + j) for j in range(len(names))] for start in (0, 1)
    )
    if counting and any(
        first[j].strip().isdecimal() and not any(cell.strip().lstrip("-").isdecimal() for cell in columns[j])
        for j in numeric
    ):
        return True
    if words or (counting and len(names) > 2):
        raise ValueError(f"line {line} could be a header or data; {HEADER_REMEDY}")
    return False
