"""Finds the table in rows of text: past any titles and empty columns, and with or without a header."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from jaxwgks.io.cells import MISSING, Cells, Row, in_blocks
from jaxwgks.io.marks import unmarked
from jaxwgks.io.numbers import is_number

HEADER_REMEDY = "pass header=True if it names the columns, or header=False if it is data"
SAMPLE_ROWS = 200  # The layout is judged from this many rows, which outnumber any title.


def find_table(
    rows: Iterator[Row], header: bool | None, unit: str = "line", padded: bool = False, titled: bool = True
) -> Cells:
    """Returns the table.

    `padded` says that separators may be repeated to line the columns up, and `titled` that titles may come first.
    """
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    width = usual_width(cells for _, cells in sample)
    titles = _count_titles(sample, width, header) if titled else 0
    notes = [f"skipped {unit} {line} as a title: {cells[0]!r:.60}" for line, cells in sample[:titles]]
    del sample[:titles]
    aside = {}
    if header is not False and _has_row_names(sample, width):
        sample[0][1].insert(0, "row names")
        header, aside = True, {0: "the header has no name for it"}
    # Spreadsheets save empty columns around a table.
    used = sorted({i for _, cells in sample for i, cell in enumerate(cells[:width]) if cell.strip()})
    first, *body = (_fitted(row, used, width, unit, padded) for row in sample)
    guessed = header is None
    if guessed:
        header = _is_header(f"{unit} {sample[0][0]}", first, body)
    names = [_name(cell, j) if header else str(j) for j, cell in enumerate(first, start=1)]
    data = (
        row if len(row[1]) == width == len(used) else (row[0], _fitted(row, used, width, unit, padded))
        for row in itertools.chain(sample[1:] if header else sample, rows)
    )
    return Cells(names, in_blocks(data, width), unit, ".", guessed and not header, notes, aside=aside)


def _name(cell: str, number: int) -> str:
    """A name that is marked as text keeps its spaces."""
    return cell if unmarked(cell) is not None else cell.strip() or f"unnamed-{number}"


def usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _is_text(cell: str) -> bool:
    return cell.strip() not in MISSING and not is_number(cell)


def _has_row_names(sample: list[Row], width: int) -> bool:
    """Whether the header is one name short, as R writes it, over a first column of distinct words or whole numbers."""
    (_, names), *body = sample
    if not (body and len(names) == width - 1 > 1 and all(map(_is_text, names))):
        return False
    # Rows that end in a separator are one cell longer than their header, too.
    if not (any(map(is_number, body[0][1])) and any(cells[-1].strip() for _, cells in body)):
        return False
    firsts = {cells[0] for _, cells in body}
    return len(firsts) == len(body) and all(cell.isdecimal() or _is_text(cell) for cell in firsts)


def _count_titles(sample: list[Row], width: int, header: bool | None) -> int:
    """Counts the leading rows that start with text and fill too little of the table to belong to it."""
    has_numbers = any(map(is_number, sample[-1][1])) if sample else False
    for count, ((_, cells), (_, following)) in enumerate(itertools.pairwise(sample)):
        filled = [cell for cell in cells if cell.strip()]
        names_follow = not any(map(is_number, following)) and (
            has_numbers or _is_new(following, sample[count + 2 :])
        )
        sparse = len(filled) == 1 and (len(cells) != width or width > 2 or cells[0].strip())
        if header is not False and _has_row_names(sample[count:], width):
            return count
        comment = cells[0] == "#" and (len(cells) != width or names_follow)
        if not (_is_text(filled[0]) and (comment or sparse or (len(filled) < width and names_follow))):
            return count
    if len(sample) < 2:
        raise ValueError("it has fewer than two rows; give a file with one row for each example")
    return len(sample) - 1


def _is_new(cells: list[str], rows: list[Row]) -> bool:
    """Whether no cell recurs below in its own column, as a category would and a name would not."""
    return not any(a == b and a.strip() for _, row in rows for a, b in zip(cells, row, strict=False))


def _fitted(row: Row, used: list[int], width: int, unit: str, padded: bool) -> list[str]:
    """Returns the row's cells in the columns that are in use."""
    line, cells = row
    if len(cells) > used[-1] and not any(cells[i].strip() for i in set(range(len(cells))).difference(used)):
        return [cells[i] for i in used]
    filled = [cell for cell in cells if cell.strip()]
    if padded and len(filled) == len(used):
        return filled
    count = len(cells) if len(cells) != width else len(filled)
    raise ValueError(
        f"{unit} {line} has {count} values where the other rows have {len(used)}; correct or delete that {unit}"
    )


def _is_header(place: str, first: list[str], body: list[list[str]]) -> bool:
    """Whether the first row has text above the columns of numbers."""
    columns = list(zip(*body, strict=True))
    numeric = [
        j for j, column in enumerate(columns) if sum(map(is_number, column)) > sum(map(_is_text, column))
    ]
    words, numbers = (sum(test(first[j]) for j in numeric) for test in (_is_text, is_number))
    if not numeric:
        return _names_text_columns(place, first, columns)
    if words > numbers:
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
        raise ValueError(f"{place} could be a header or data; {HEADER_REMEDY}")
    return False


def _names_text_columns(place: str, first: list[str], columns: list[tuple[str, ...]]) -> bool:
    """Whether the first row of a table without numbers is its header: a category recurs, and a name does not."""
    recurring = [
        cell.strip() in values
        for cell, column in zip(first, columns, strict=False)
        if len(values := {each.strip() for each in column}) < len(column)
    ]
    if any(recurring) and 2 * sum(recurring) <= len(recurring):
        raise ValueError(f"{place} could be a header or data; {HEADER_REMEDY}")
    return not any(recurring)
