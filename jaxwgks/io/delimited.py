"""Splits text into cells, at commas, tabs, semicolons, bars or runs of spaces.

The csv module does the splitting, because pandas pads a short row in silence and loses the line numbers.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from jaxwgks.io.cells import Cells, Row
from jaxwgks.io.layout import SAMPLE_ROWS, find_table, usual_width
from jaxwgks.io.numbers import is_number

# The comma comes late, as it may be a decimal mark among the others, and any of them may have spaces around it.
_SEPARATORS = "\t;|, "
_QUOTED = re.compile(r'''(?<![^\s,;|])"([^"]*(?:""[^"]*)*)"''')
_WITH_COMMA = re.compile(r"[-+]?\d[\d.]*,\d[\d.]*([eE][-+]?\d+)?")


def read_delimited(text: Iterator[str], header: bool | None) -> Cells:
    lines = list(itertools.islice(text, SAMPLE_ROWS))
    if not any(map(str.strip, lines)):
        raise ValueError("it is empty; give a file with one row for each example")
    separator = find_separator(lines)
    if separator is None:
        raise ValueError("it has one column; separate the features and the label by commas, tabs or spaces")
    rows = _rows(itertools.chain(lines, text), separator)
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    _uncomment_header(sample, separator)
    cells = find_table(itertools.chain(sample, rows), header, padded=separator == "\t")
    return cells._replace(usual_decimal="," if separator == ";" else ".")


def find_separator(lines: list[str], among: str = _SEPARATORS) -> str | None:
    """The first that splits most lines, preferring one that sets numbers free. A space stands for any run."""
    bare = _QUOTED.sub(lambda match: "0" if is_number(match[1]) else "text", "".join(lines))
    lines = [line for line in re.split(r"[\r\n]+", bare) if line.strip()]
    splitting = []
    for separator in among:
        rows = [line.split(None if separator == " " else separator) for line in lines]
        if usual_width(rows) < 2:
            continue
        if " " in among and (
            _is_lined_up(rows) if separator == "\t" else separator == "," and _are_decimal_commas(lines)
        ):
            return " "
        if 2 * sum(map(_frees_numbers, rows)) >= len(rows):
            return separator
        splitting.append(separator)
    return splitting[0] if splitting else None


def _frees_numbers(cells: list[str]) -> bool:
    """Whether some cell is a number, and none is still a list of them."""
    lists = (cell.split(",") for cell in cells if "," in cell and not is_number(cell))
    return any(map(is_number, cells)) and not any(all(map(is_number, parts)) for parts in lists)


def _is_lined_up(rows: list[list[str]]) -> bool:
    """Whether rows with different numbers of tabs all hold as many words, so that no empty cell is meant."""
    rows = [cells for cells in rows if any(map(is_number, cells))]
    words = {sum(len(cell.split()) for cell in cells) for cells in rows}
    return len(words) == 1 and len(set(map(len, rows))) > 1


def _are_decimal_commas(lines: list[str]) -> bool:
    """Whether every comma lies inside a number that spaces set off from the rest of its line."""
    rows = (line.split() for line in lines if "," in line)
    return all(
        len(words) > 1 and all(_WITH_COMMA.fullmatch(word) for word in words if "," in word) for words in rows
    )


def _uncomment_header(sample: list[Row], separator: str) -> None:
    """`numpy.savetxt` writes the header as the last line of a comment."""
    comments = list(itertools.takewhile(lambda row: row[1][0].split()[:1] == ["#"], sample))
    if not 0 < len(comments) < len(sample):
        return
    cells, following = comments[-1][1], sample[len(comments)][1]
    names = cells[1:] if separator == " " else [cells[0].strip()[1:].strip() or "#", *cells[1:]]
    if len(names) == len(following) and any(map(is_number, following)):
        cells[:] = names


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a stray or unclosed quote ({error}); correct it") from None
