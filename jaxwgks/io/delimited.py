"""Reads text with commas, tabs, semicolons, bars or runs of spaces between its cells.

The first rows, which may be titles of any width, are split here to find the separator and the layout. Arrow splits
the data; see `jaxwgks.io.splitting`.
"""

import itertools
import re
from collections.abc import Sequence

from jaxwgks.io.cells import Cells, check_size, listed
from jaxwgks.io.layout import SAMPLE_ROWS, Layout, Row, find_layout, named_cells, usual_width
from jaxwgks.io.marks import unmarked
from jaxwgks.io.spellings import GAPS, is_number
from jaxwgks.io.splitting import COMMENT, LONGEST_LINE, Quoted, columns_of, realigned, rows_of

_SEPARATORS = "\t;|, "  # The comma comes late, as it may be a decimal mark among the others.
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_QUOTED = r'(?<![^\s,;|])"(?:[^"]++|"")*+"(?=[\s,;|])'  # A quoted cell, whatever the separator is.
# A comment, or a row, which goes on past the line breaks in its quoted cells.
_ROW = re.compile(rf'(?:#[# ][^\r\n]*|(?:[^\r\n"]++|{_QUOTED}|")*+)(?:\r\n?|\n)'.encode())
_SAMPLE_LENGTH, _LEAST_LINES = 2**18, 8  # Of a wide table fewer lines are sampled, to keep the search short.
_SAMPLE_BYTES = 200  # For each sampled cell, which is held in several forms.


def read_delimited(text: bytes, header: bool | None, own_names: Sequence[str]) -> Cells:
    """`text` is in UTF-8. A first row that holds `own_names` is the header, whatever it looks like."""
    text += b"" if text.endswith((b"\r", b"\n")) else b"\n"
    comments, head = _head(text)
    separator = _find_separator(head)
    sample = rows_of(head, separator, 1 + len(comments))
    usual = usual_width(cells for _, cells in sample)
    sample = [(line, realigned(cells, separator, usual)) for line, cells in sample]
    if header is not False and len(sample) > 1 and _has_sure_header(sample[0], sample[1], own_names):
        layout = Layout(sample[0][0], sample[1][0], sample[0][1], [])
    else:
        layout = find_layout(sample, header, "line")
    body = [cells for line, cells in sample if line >= layout.start]
    width = usual_width(body) or usual
    is_bare = header is not False and layout.start == sample[0][0]
    layout = _with_comments(layout, comments, separator, body[0] if is_bare else None)
    start = sum(len(line[0]) for line in itertools.islice(_LINE.finditer(text), layout.start - 1))
    cells = named_cells(columns_of(text, start, separator, width, layout), layout, "line")
    # R and pandas quote text and leave numbers bare, so there "250.1" and "250.10" are two codes.
    numbers = [[c for c in column if "," not in c and is_number(c)] for column in zip(*body, strict=False)]
    bare = {j for j, column in enumerate(numbers) if not all(isinstance(c, Quoted) for c in column)}
    quoted = {j for j, column in enumerate(numbers) if column and bare and j not in bare}
    return cells._replace(
        names=[*map(_plain, cells.names)],
        types={j: "quoted" for j, column in enumerate(cells.columns) if column.name in quoted},
        usual_decimal="," if separator == ";" else ".",
        is_delimited=True,
    )


def _plain(name: str) -> str:
    return str(name) if (text := unmarked(name)) is None else text


def _head(text: bytes) -> tuple[list[str], str]:
    """Returns the comments and empty lines at the top, and the text of the lines after them that are sampled."""
    comments: list[str] = []
    lines: list[str] = []
    for number, match in enumerate(_ROW.finditer(text), start=1):
        if len(line := match[0].decode()) > LONGEST_LINE:
            raise ValueError(
                f"line {number} is over {LONGEST_LINE:,} characters long; give a file with one row for each example"
            )
        check_size(_LEAST_LINES, max(map(line.count, _SEPARATORS)), more_a_cell=_SAMPLE_BYTES)
        (comments if not lines and (line.isspace() or COMMENT.match(line)) else lines).append(line)
        if len(lines) == SAMPLE_ROWS or (len(lines) >= _LEAST_LINES and match.end() > _SAMPLE_LENGTH):
            break
    if not lines:
        raise ValueError("it is empty; give a file with one row for each example")
    return comments, "".join(lines)


def _with_comments(layout: Layout, comments: list[str], separator: str, first: list[str] | None) -> Layout:
    """Reports the comments. Above a `first` row of numbers, the last may be a header as `numpy.savetxt` writes it."""
    lines = {number: line for number, line in enumerate(comments, start=1) if line.strip()}
    if lines and first and all(map(is_number, first)):
        names = [cell for _, cells in rows_of(lines[max(lines)].lstrip("# "), separator) for cell in cells]
        if len(names) == len(first) and not any(map(is_number, names)):
            layout = Layout(lines.popitem()[0], layout.start, names, [])
    notes = [f"skipped the comments in lines {listed(list(lines))}"] if lines else []
    return layout._replace(notes=notes + layout.notes)


def _find_separator(head: str) -> str:
    """Returns the first that splits the rows, unless a later one makes a better table. A space means any run."""
    # The lines within a quoted cell would be rows to every separator but the right one.
    head = re.sub(_QUOTED, lambda cell: '"text"' if "\n" in cell[0] else cell[0], head)
    tables = {mark: [cells for _, cells in rows_of(head, mark)] for mark in _SEPARATORS}
    best, merit = "", (0, 0)
    for mark, rows in tables.items():
        width = usual_width(rows)
        # A quote that opens a cell and does not close it was cut off by the wrong separator.
        fitting = [
            cells for cells in rows if len(cells) == width > 1 and (mark == "\t" or not _is_cut(cells))
        ]
        own = len(fitting), sum(sum(map(is_number, cells)) for cells in fitting)
        if best and mark == " ":  # Spaces are common inside cells, so they need more than a better table.
            of_data = [
                {len(cells) for cells in each if any(map(is_number, cells))} for each in (rows, tables[best])
            ]
            lined_up = best == "\t" and len(of_data[0]) == 1 < len(of_data[1])
            decimal_commas = best == "," and not any(_holds(cells, ",") for cells in rows)
            wins = lined_up or decimal_commas or (own[1] >= merit[1] and own[0] > 1.25 * merit[0])
            wins |= not merit[1] and own[1] >= 1.5 * len(rows)
        else:
            holding = sum(_holds(cells, mark) for cells in tables.get(best, ()))
            wins = not best or (
                2 * holding > merit[0] and (own[0] > merit[0] if best == "\t" else own > merit)
            )
        if wins and fitting:
            best, merit = mark, own
    if not best:
        raise ValueError("it has one column; separate the features and the label by commas, tabs or spaces")
    return best


def _is_cut(cells: list[str]) -> bool:
    return any(cell.startswith('"') and not isinstance(cell, Quoted) for cell in cells)


def _holds(cells: list[str], mark: str) -> bool:
    """Whether the mark stands in a cell, other than in quotes or as a part of a number."""
    return any(mark in cell and not isinstance(cell, Quoted) and not is_number(cell) for cell in cells)


def _has_sure_header(first: Row, second: Row, own_names: Sequence[str]) -> bool:
    """Whether the first row has our own names, or is all in quotes that it did not need above a row that is not."""
    (_, names), (_, cells) = first, second
    if len(names) != len(cells):
        return False
    return bool(own_names and set(own_names) < set(map(_plain, names))) or (
        all(isinstance(name, Quoted) for name in names)
        and any(
            name.isidentifier()
            or (is_number(name) and "," not in name)
            or (is_number(cell) and ("." in cell or not is_number(name)))
            for name, cell in zip(names, cells, strict=True)
            if not isinstance(cell, Quoted) and cell.strip() not in GAPS
        )
    )
