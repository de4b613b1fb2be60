"""Finds the table in the first rows of text or of a sheet: past any titles, and with or without a header."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from jaxwgks.io.cells import TEXT, Cells, Series
from jaxwgks.io.marks import unmarked
from jaxwgks.io.spellings import is_number, is_text

Row = tuple[int, list[str]]  # A row's line or row number in the file, and its cells.

HEADER_REMEDY = "pass header=True if it names the columns, or header=False if it is data"
SAMPLE_ROWS = 200  # The layout is judged from this many rows, which outnumber any title.

# pandas gives the second to the first when it saves again.
_NO_NAME = re.compile(r"\s*|Unnamed: \d+(\.\d+)?")


class Layout(NamedTuple):
    """The line of the table's first row and of its first data, any header's cells, and warnings of skipped rows."""

    first: int
    start: int
    names: list[str] | None
    notes: list[str]
    header_in_doubt: bool = False


def usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_layout(sample: list[Row], header: bool | None, unit: str) -> Layout:
    """`sample` holds the first rows that are not empty."""
    if len(sample) < 2:
        raise ValueError("it has fewer than two rows; give a file with one row for each example")
    width = usual_width(cells for _, cells in sample)
    titles = _count_titles(sample, width, header)
    notes = [f"skipped {unit} {line} as a title: {cells[0]!r:.60}" for line, cells in sample[:titles]]
    (line, first), *body = sample[titles:]
    if header is not False and _has_row_names(sample[titles:], width):
        header, first = True, ["row names", *first]
    rows = [cells for _, cells in body if len(cells) == width]
    if header or (header is None and _is_header(f"{unit} {line}", (first + [""] * width)[:width], rows)):
        return Layout(line, body[0][0] if body else line + 1, first, notes)
    return Layout(line, line, None, notes, header is None)


def named_cells(columns: list[Series], layout: Layout, unit: str) -> Cells:
    """Names the columns, leaves out the empty ones that spreadsheets save around a table, and finds an index."""
    given = list(itertools.zip_longest(layout.names or (), columns))
    pairs = [(name or "", column) for name, column in given if (name or "").strip() or _is_filled(column)]
    if layout.names and any(
        _is_filled(c) if name is None else name.strip() and c is None for name, c in given
    ):
        raise ValueError(
            f"{unit} {layout.first} has {len(layout.names)} values where the other rows have {len(columns)}; "
            "correct or delete it"
        )
    names = [str(j) for j in range(1, len(pairs) + 1)]
    aside = {}
    if layout.names:
        names = [_name(name, j) for j, (name, _) in enumerate(pairs, start=1)]
        unnamed = itertools.takewhile(lambda j: _NO_NAME.fullmatch(pairs[j][0]), range(len(pairs) - 1))
        aside = dict.fromkeys([0] if names[0] == "row names" else unnamed, "the header has no name for it")
    columns = [column for _, column in pairs]
    # Among numbers, a second header is refused as text. Here it would pass for a row.
    if layout.names and all(column is not None and column.dtype == TEXT for column in columns):
        again = columns[0].index
        for name, column in pairs:
            again = again[column[again].isin([name])] if len(again) else again
        if len(again):
            raise ValueError(f"{unit} {again[0]} repeats the header; delete it")
    return Cells(names, columns, unit, layout.notes, aside=aside, header_in_doubt=layout.header_in_doubt)


def _is_filled(column: Series | None) -> bool:
    return column is not None and any(str(cell).strip() for cell in column)


def _name(cell: str, number: int) -> str:
    """A name that is marked as text keeps its spaces."""
    return cell if unmarked(cell) is not None else cell.strip() or f"unnamed-{number}"


def _has_row_names(sample: list[Row], width: int) -> bool:
    """Whether the header is one name short, as R writes it, over a first column of distinct words or whole numbers."""
    (_, names), *body = sample
    if not (body and len(names) == width - 1 > 1 and all(map(is_text, names))):
        return False
    # Rows that end in a separator are one cell longer than their header, too.
    if not (any(map(is_number, body[0][1])) and any(cells[-1].strip() for _, cells in body)):
        return False
    firsts = {cells[0] for _, cells in body}
    return len(firsts) == len(body) and all(cell.isdecimal() or is_text(cell) for cell in firsts)


def _count_titles(sample: list[Row], width: int, header: bool | None) -> int:
    """Counts the leading rows that are comments, or that start with text and fill too little of the table."""
    has_numbers = any(map(is_number, sample[-1][1]))
    for count, ((line, cells), (next_line, following)) in enumerate(itertools.pairwise(sample)):
        filled = [cell for cell in cells if cell.strip()]
        # A category recurs below in its own column, and a name does not.
        below = (
            a == b and a.strip()
            for _, row in sample[count + 2 :]
            for a, b in zip(following, row, strict=False)
        )
        names_follow = not any(map(is_number, following)) and (has_numbers or not any(below))
        sparse = len(filled) == 1 and (len(cells) != width or width > 2 or cells[0].strip())
        is_apart = len(filled) < width or cells[0].startswith("#") or next_line > line + 1
        if header is not False and _has_row_names(sample[count:], width):
            return count
        if not (is_text(filled[0]) and (sparse or (is_apart and names_follow))):
            return count
    return len(sample) - 1


def _is_header(place: str, first: list[str], body: list[list[str]]) -> bool:
    """Whether the first row has text above the columns of numbers."""
    columns = list(zip(*body, strict=True))
    numeric = [j for j, cells in enumerate(columns) if sum(map(is_number, cells)) > sum(map(is_text, cells))]
    # 25% is a name above plain numbers, as it is in a table of quantiles.
    words = sum(is_text(first[j]) or ("%" in first[j] and "%" not in "".join(columns[j])) for j in numeric)
    numbers = sum(is_text(first[j]) or is_number(first[j]) for j in numeric) - words
    # pandas names the columns of an array 0, 1, 2, and may put an unnamed index before them.
    names = [cell.strip() for cell in first if is_number(cell)]
    counting = len(names) > 1 and any(names == [str(at + j) for j in range(len(names))] for at in (0, 1))
    if numeric:
        over_decimals = counting and any(
            first[j].strip().isdecimal() and not any(c.strip().lstrip("-").isdecimal() for c in columns[j])
            for j in numeric
        )
        is_header = words > numbers or over_decimals
        in_doubt = not is_header and bool(words or (counting and len(names) > 2))
    else:  # A category recurs, and a name does not, unless its whole header does.
        others = list(zip(*(row for row in body if row != first), strict=True))
        recurring = [
            cell.strip() in values
            for cell, column in zip(first, others or columns, strict=False)
            if len(values := set(map(str.strip, column))) < len(column)
        ]
        is_header, in_doubt = not any(recurring), 0 < 2 * sum(recurring) <= len(recurring)
    if in_doubt:
        raise ValueError(f"{place} could be a header or data; {HEADER_REMEDY}")
    return is_header
