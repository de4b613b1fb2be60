"""Splits delimited text into cells, and knows the line of each row."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxwgks.io.cells import TEXT, Series, check_size, listed
from jaxwgks.io.layout import Layout, Row

LONGEST_LINE = 2**26  # Characters, which hold three million numbers in full precision.
COMMENT = re.compile(r"\s*#[#\s]")  # Without the space it may be data, such as #N/A or #ff0000.

_END = r"\r\n?|\n"
_QUOTED = r'"(?:[^"]++|"")*+"'
# Bytes. Arrow is fastest on blocks that fit in the processor's cache, but each must hold a row.
_BLOCK = 2**20
# Bytes. Each column of each block has a fixed cost, so wide tables get larger blocks.
_BLOCK_A_COLUMN = 2**12


class Quoted(str):
    """A cell that was in quotes."""


def rows_of(text: str, separator: str, line: int = 1) -> list[Row]:
    """Splits a few lines, which may differ in width, and returns the rows that are not empty."""
    rows, cells, start = [], [], line
    text, spaces = (_single_spaces(text), "") if separator == " " else (text, " *")
    for quoted, bare, end in re.findall(
        rf"(?:{spaces}({_QUOTED})|([^{separator}\r\n]*))([{separator}]|{_END})", text
    ):
        cells.append(Quoted(quoted[1:-1].replace('""', '"')) if quoted else bare)
        line += (end != separator) + (_count_lines(quoted) if quoted else 0)
        if end != separator:
            rows.append((start, cells))
            cells, start = [], line
    return [row for row in rows if any(map(str.strip, row[1]))]


def realigned(cells: list[str], separator: str, width: int) -> list[str]:
    """Mends a row of the wrong width, if tabs were repeated to line it up, or no-break spaces stand for plain ones."""
    if not separator.isspace() or len(cells) == width:
        return cells
    splits = separator == " " and not any(isinstance(cell, Quoted) for cell in cells)
    filled = " ".join(cells).split() if splits else [cell for cell in cells if cell.strip()]
    return filled if len(filled) == width else cells


def columns_of(text: bytes, start: int, separator: str, width: int, layout: Layout) -> list[Series]:
    """Splits the data, which begin at byte `start`, into columns of text. It adds any warnings to the layout's."""
    lines, quoting = text.count(b"\n", start) or text.count(b"\r", start), True
    check_size(lines, width)
    if separator == " " or text.find(b'"', start) >= 0:
        data = _single_spaces(text[start:].decode()) if separator == " " else text[start:].decode()
        data, quoting = _checked_quotes(data, separator, width, layout.start)
        text, start = data.encode(), 0
    table, odd = _split(pa.py_buffer(text)[start:] or pa.py_buffer(b"\n"), separator, width, quoting)
    spans = np.ones(len(table) + len(odd), int)  # How many lines each row takes.
    regular = np.delete(np.arange(len(spans)), np.array(list(odd), int))
    if lines > len(spans):
        spans[regular] += sum(pc.count_substring_regex(column, _END).to_numpy() for column in table.columns)
        spans[list(odd)] = [*map(_count_lines, odd.values())]
    places = layout.start + np.cumsum(spans) - spans
    frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    frame.index, frame.columns = places[regular], range(width)
    if odd:
        # Rows may lack the empty columns that a spreadsheet saved to the right of the table.
        named = {j for j, name in enumerate(layout.names or ()) if name.strip()}
        needed = next((j + 1 for j in reversed(range(width)) if j in named or (frame[j] != "").any()), width)
        mended = dict(
            _mended({places[i]: row for i, row in odd.items()}, separator, width, needed, layout.notes)
        )
        if mended:
            frame = pd.concat(
                [frame, pd.DataFrame(list(mended.values()), list(mended), dtype=TEXT)]
            ).sort_index()
    empty = frame
    for j in range(width):
        if not (blank := empty[j].str.strip() == "").any():
            return [column for _, column in frame.items()]
        empty = empty[blank]
    return [column for _, column in frame.drop(empty.index).items()]


def _split(
    data: Any, separator: str, width: int, quoting: bool, block: int = _BLOCK
) -> tuple[Any, dict[int, str]]:
    """Returns Arrow's table of the rows of this width, and the text of the others by their index among all."""
    names, odd = [*map(str, range(width))], {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text + "\n"
        return "skip"

    # Only on one thread does Arrow know the number of a row.
    reading = pyarrow.csv.ReadOptions(
        column_names=names,
        use_threads=False,
        block_size=max(block, min(_BLOCK_A_COLUMN * width, LONGEST_LINE)),
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        quote_char=quoting and '"',
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
    )
    try:
        return pyarrow.csv.read_csv(data, reading, parsing, as_text), odd
    except pa.ArrowInvalid:
        if block < LONGEST_LINE:
            return _split(data, separator, width, quoting, LONGEST_LINE)
        raise ValueError(
            f"a row is over {LONGEST_LINE:,} characters long; give one row for each example"
        ) from None


def _count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _single_spaces(text: str) -> str:
    """Leaves one space between the cells of each line, and none around them."""
    parts = re.split(rf"((?<!\S){_QUOTED}(?!\S))", text) if '"' in text else [text]
    squeezed = (re.sub("  +", " ", re.sub(r"\r\n?", "\n", part).replace("\t", " ")) for part in parts[::2])
    parts[::2] = (part.replace(" \n", "\n").replace("\n ", "\n") for part in squeezed)
    return "".join(parts).lstrip(" ")


def _checked_quotes(text: str, separator: str, width: int, line: int) -> tuple[str, bool]:
    """Returns the text without spaces before its quoted cells, and whether it quotes cells at all.

    Arrow would join all the rows between two stray quotes into one, and say nothing.
    """
    pieces, last, edge = [], 0, f"{separator}\r\n"
    # Both match the quote that opens a cell. The second allows no spaces before it, and is ten times as fast.
    opening = f'(?<![^{edge}])( *)"' if ' "' in text else f'"(?<![^{edge}]")()'
    for match in re.finditer(rf'{opening}((?:[^"]++|"")*+"(?=[{edge}]))?', text):
        # Databases write tabs without quoting, so there a quote is a character like any other.
        if separator == "\t" and (
            not match[2] or (match[2].count("\t") >= width - 1 and _count_lines(match[2]))
        ):
            return text, False
        if not match[2]:
            place = line + _count_lines(text[: match.start()])
            raise ValueError(f"line {place} has a stray or unclosed quote; correct it")
        if match[1]:
            pieces.append(text[last : match.start()])
            last = match.end(1)
    return "".join([*pieces, text[last:]]), True


def _mended(odd: dict[int, str], separator: str, width: int, needed: int, notes: list[str]) -> Iterator[Row]:
    """Yields those rows of another width that differ only in empty cells, and refuses any other data."""
    if comments := [line for line, text in odd.items() if COMMENT.match(text)]:
        notes.append(f"skipped the comments in lines {listed(comments)}")
    for line, text in odd.items():
        for _, cells in [] if COMMENT.match(text) else rows_of(text, separator):
            cells = realigned(cells, separator, width)
            if len(cells) < needed or "".join(cells[width:]).strip():
                raise ValueError(
                    f"line {line} has {len(cells)} values where the other rows have {width}; correct or delete it"
                )
            yield line, ([*map(str, cells)] + [""] * width)[:width]
