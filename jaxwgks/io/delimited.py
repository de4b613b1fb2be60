"""Reads text with commas, tabs, semicolons, bars or runs of spaces between its cells.

The first rows, which may be titles of any width, are split here to find the layout. Arrow splits the data.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxwgks.io.cells import Cells, Series, check_size, listed
from jaxwgks.io.layout import SAMPLE_ROWS, Layout, Row, find_layout, named_cells, usual_width
from jaxwgks.io.marks import unmarked
from jaxwgks.io.spellings import GAPS, is_number

_SEPARATORS = "\t;|,"  # Of two that fit equally well the earlier wins, as a comma may be a decimal mark.
_END = r"\r\n?|\n"
_LINE = re.compile(rf"[^\r\n]*(?:{_END})")
_COMMENT = re.compile(r"\s*#[#\s]")  # Without the space it may be data, such as #N/A or #ff0000.
_QUOTED = r'"(?:[^"]|"")*+"'
_LONGEST_LINE = 2**26  # Characters, which hold three million numbers in full precision.
_SAMPLE_LENGTH, _LEAST_LINES = 2**18, 8  # Of a wide table fewer lines are sampled, to keep the search short.
_SAMPLE_BYTES = 200  # For each sampled cell, which is held in several forms.


class _Quoted(str):
    """A cell that was in quotes."""


def read_delimited(text: str, header: bool | None, own_names: Sequence[str]) -> Cells:
    if not text or text.isspace():
        raise ValueError("it is empty; give a file with one row for each example")
    text += "" if text.endswith(("\r", "\n")) else "\n"
    comments, head = _head(text)
    separator = _find_separator(head)
    sample = _rows(head, separator, 1 + len(comments))
    usual = usual_width(cells for _, cells in sample)
    sample = [(line, _realigned(cells, separator, usual)) for line, cells in sample]
    first = [plain if (plain := unmarked(cell)) is not None else cell for cell in sample[0][1]]
    is_own = bool(own_names) and set(own_names) < set(first)
    if header is not False and len(sample) > 1 and (is_own or _has_quoted_header(sample[0][1], sample[1][1])):
        layout = Layout(sample[0][0], sample[1][0], sample[0][1], [])
    else:
        layout = find_layout(sample, header, "line")
    body = [cells for line, cells in sample if line >= layout.start]
    width = usual_width(body or [sample[0][1]])
    layout = _with_comments(layout, comments, separator, width, header)
    start = sum(len(line[0]) for line in itertools.islice(_LINE.finditer(text), layout.start - 1))
    columns = _columns(text[start:], separator, width, layout)
    # R and pandas quote text and leave numbers bare, so there a number in quotes is a code.
    numbers = [[c for c in cells if is_number(c) and "," not in c] for cells in zip(*body, strict=False)]
    quoted = [bool(cells) and all(isinstance(c, _Quoted) for c in cells) for cells in numbers]
    has_bare = any(cells and not is_quoted for cells, is_quoted in zip(numbers, quoted, strict=True))
    cells = named_cells(columns, layout, "line")
    return cells._replace(
        names=[name if (plain := unmarked(name)) is None else plain for name in map(str, cells.names)],
        types={
            j: "text" for j, c in enumerate(cells.columns) if has_bare and any(quoted[c.name : c.name + 1])
        },
        usual_decimal="," if separator == ";" else ".",
        is_delimited=True,
    )


def _head(text: str) -> tuple[list[str], str]:
    """Returns the comments and empty lines at the top, and the text of the lines after them that are sampled."""
    comments: list[str] = []
    lines: list[str] = []
    for number, match in enumerate(_LINE.finditer(text), start=1):
        if len(line := match[0]) > _LONGEST_LINE:
            raise ValueError(
                f"line {number} is over {_LONGEST_LINE:,} characters long; give a file with one row for each example"
            )
        check_size(_LEAST_LINES, max(map(line.count, _SEPARATORS + " ")), more_a_cell=_SAMPLE_BYTES)
        (comments if not lines and (line.isspace() or _COMMENT.match(line)) else lines).append(line)
        if len(lines) == SAMPLE_ROWS or (len(lines) >= _LEAST_LINES and match.end() > _SAMPLE_LENGTH):
            break
    return comments, "".join(lines)


def _with_comments(
    layout: Layout, comments: list[str], separator: str, width: int, header: bool | None
) -> Layout:
    """Reports the comments. Where no header follows, the last may name the columns, as `numpy.savetxt` writes it."""
    lines = {number: line for number, line in enumerate(comments, start=1) if line.strip()}
    if lines and not layout.names and not layout.notes and header is not False:
        names = [cell for _, cells in _rows(lines[max(lines)].lstrip("# "), separator) for cell in cells]
        if len(names) == width and not any(map(is_number, names)):
            layout = Layout(lines.popitem()[0], layout.start, names, [])
    notes = [f"skipped the comments in lines {listed(list(lines))}"] if lines else []
    return layout._replace(notes=notes + layout.notes)


def _rows(text: str, separator: str, line: int = 1) -> list[Row]:
    """Splits the text, and returns the rows that are not empty."""
    rows, cells, start = [], [], line
    text = _single_spaces(text) if separator == " " else text
    spaces = "" if separator == " " else " *"
    for quoted, bare, end in re.findall(
        rf"(?:{spaces}({_QUOTED})|([^{separator}\r\n]*))([{separator}]|{_END})", text
    ):
        cells.append(_Quoted(quoted[1:-1].replace('""', '"')) if quoted else bare)
        line += _count_lines(quoted + end)
        if end != separator:
            rows.append((start, cells))
            cells, start = [], line
    return [row for row in rows if any(map(str.strip, row[1]))]


def _realigned(cells: list[str], separator: str, width: int) -> list[str]:
    """Mends a row of the wrong width, if tabs were repeated to line it up, or no-break spaces stand for plain ones."""
    splits = separator == " " and not any(isinstance(cell, _Quoted) for cell in cells)
    filled = " ".join(cells).split() if splits else [cell for cell in cells if cell.strip()]
    return filled if separator.isspace() and len(filled) == width != len(cells) else cells


def _count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _single_spaces(text: str) -> str:
    """Leaves one space between the cells of each line, and none around them."""
    parts = re.split(rf"((?<!\S){_QUOTED}(?!\S))", text) if '"' in text else [text]
    parts[::2] = (re.sub(rf" ?({_END}) ?", "\n", re.sub(r"[ \t]{2,}|\t", " ", part)) for part in parts[::2])
    return "".join(parts).lstrip(" ")


def _find_separator(head: str) -> str:
    """Returns the one that gives the most rows of one width and sets the most numbers free. A space is any run."""
    tables = {mark: [cells for _, cells in _rows(head, mark)] for mark in _SEPARATORS + " "}
    widths = {mark: usual_width(rows) for mark, rows in tables.items()}
    fitting = {mark: [cells for cells in tables[mark] if len(cells) == widths[mark] > 1] for mark in tables}
    numbers = {mark: sum(sum(map(is_number, cells)) for cells in rows) for mark, rows in fitting.items()}
    best = max(_SEPARATORS, key=lambda mark: len(fitting[mark]) + numbers[mark])
    if not fitting[best] and not fitting[" "]:
        raise ValueError("it has one column; separate the features and the label by commas, tabs or spaces")
    # Spaces are common inside cells, so they separate only where the best of the others clearly does not.
    with_numbers = {
        mark: [len(cells) for cells in tables[mark] if any(map(is_number, cells))] for mark in " \t"
    }
    lined_up = best == "\t" and len(set(with_numbers[" "])) == 1 < len(set(with_numbers["\t"]))
    words = [word for cells in tables[" "] for word in cells if not isinstance(word, _Quoted)]
    in_numbers = best == "," and all(is_number(word) for word in words if "," in word)
    frees_more = not numbers[best] and numbers[" "] >= len(tables[" "]) + len(fitting[" "]) // 2
    return " " if fitting[" "] and (not fitting[best] or lined_up or in_numbers or frees_more) else best


def _has_quoted_header(names: list[str], cells: list[str]) -> bool:
    """Whether the first row is all in quotes that it did not need, above a row that is not."""
    return (len(names) == len(cells) and all(isinstance(name, _Quoted) for name in names)) and any(
        (name.isidentifier() or (is_number(name) and "," not in name))
        or (is_number(cell) and ("." in cell or not is_number(name)))
        for name, cell in zip(names, cells, strict=True)
        if not isinstance(cell, _Quoted) and cell.strip() not in GAPS
    )


def _checked_quotes(text: str, separator: str, width: int, line: int) -> tuple[str, bool]:
    """Returns the text without spaces before its quoted cells, and whether it quotes cells at all.

    Arrow would join all the rows between two stray quotes into one, and say nothing.
    """
    if '"' not in text:
        return text, True
    pieces, last, edge = [], 0, f"{separator}\r\n"
    for match in re.finditer(rf'"(?:(?<![^{edge} ]")(?:[^"]|"")*+"(?=[{edge}]))?', text):
        start = match.start()
        while separator != " " and start and text[start - 1] == " ":
            start -= 1
        if start and text[start - 1] not in edge:
            continue
        # Databases write tabs without quoting, so there a quote is a character like any other.
        holds_rows = separator == "\t" and match[0].count("\t") >= width - 1 and _count_lines(match[0])
        if match[0] == '"' or holds_rows:
            if separator == "\t":
                return text, False
            raise ValueError(
                f"line {line + _count_lines(text[:start])} has a stray or unclosed quote; correct it"
            )
        if start < match.start():
            pieces.append(text[last:start])
            last = match.start()
    return "".join([*pieces, text[last:]]), True


def _columns(text: str, separator: str, width: int, layout: Layout) -> list[Series]:
    """Splits the data into columns of text, and adds any warnings to the layout's."""
    lines = _count_lines(text)
    check_size(lines, width)
    text = _single_spaces(text) if separator == " " else text
    text, quoting = _checked_quotes(text, separator, width, layout.start)
    names, odd = [*map(str, range(width))], {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text + "\n"
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode() or b"\n"),
            # Only on one thread does Arrow know the number of a row.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * _LONGEST_LINE),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quoting and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"it cannot be split into rows ({error!s:.100}); give one row for each example"
        ) from None
    spans = np.ones(len(table) + len(odd), int)  # How many lines each row takes.
    regular = np.delete(np.arange(len(spans)), np.array(list(odd), int))
    if lines > len(spans):
        spans[regular] += sum(pc.count_substring_regex(column, _END).to_numpy() for column in table.columns)
        spans[list(odd)] = [*map(_count_lines, odd.values())]
    places = layout.start + np.cumsum(spans) - spans
    frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow")).set_axis(places[regular])
    # Rows may lack the empty columns that a spreadsheet saved to the right of the table.
    filled = (
        j
        for j in reversed(range(width))
        if "".join((layout.names or [])[j : j + 1]).strip() or (frame[names[j]] != "").any()
    )
    needed = 1 + next(filled, 0) if odd else width
    if mended := dict(
        _mended({places[i]: row for i, row in odd.items()}, separator, width, needed, layout.notes)
    ):
        more = pd.DataFrame(list(mended.values()), list(mended), names).astype(pd.StringDtype("pyarrow"))
        frame = pd.concat([frame, more]).sort_index()
    empty = frame[frame["0"].str.strip() == ""]
    for name in names[1:]:
        empty = empty[empty[name].str.strip() == ""] if len(empty) else empty
    frame = frame.drop(empty.index) if len(empty) else frame
    return [column.rename(j) for j, (_, column) in enumerate(frame.items())]


def _mended(odd: dict[int, str], separator: str, width: int, needed: int, notes: list[str]) -> Iterator[Row]:
    """Yields those rows of another width that only differ in their empty cells, and refuses any other data."""
    if comments := [line for line, text in odd.items() if _COMMENT.match(text)]:
        notes.append(f"skipped the comments in lines {listed(comments)}")
    for line, text in odd.items():
        for _, cells in [] if _COMMENT.match(text) else _rows(text, separator):
            cells = _realigned(cells, separator, width)
            if len(cells) < needed or "".join(cells[width:]).strip():
                raise ValueError(
                    f"line {line} has {len(cells)} values where the other rows have {width}; correct or delete it"
                )
            yield line, (cells + [""] * width)[:width]
