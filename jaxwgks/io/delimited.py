"""Splits text into cells, at commas, tabs, semicolons, bars or runs of spaces.

The csv module does the splitting, because pandas pads a short row in silence and loses the line numbers.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from jaxwgks.io.cells import MISSING, Cells, Row
from jaxwgks.io.layout import SAMPLE_ROWS, find_table, usual_width
from jaxwgks.io.marks import unmarked
from jaxwgks.io.numbers import is_number

# The comma comes late, as it may be a decimal mark among the others, and any of them may have spaces around it.
_SEPARATORS = "\t;|, "
_QUOTED = re.compile(r'''(?<![^\s,;|])"([^"]*(?:""[^"]*)*)"''')
_WITH_COMMA = re.compile(r"[-+]?\d[\d.]*,\d[\d.]*([eE][-+]?\d+)?")
# What stands in for a quoted cell: for a plain word, other text, a number, and a number with a comma. The last
# two are numbers themselves, spelled as no program would write them.
_QUOTED_WORD, _QUOTED_TEXT, _QUOTED_NUMBER, _QUOTED_FOR_COMMA = "<word>", "<text>", "+00e00", "-00e00"
_STAND_INS = frozenset({_QUOTED_WORD, _QUOTED_TEXT, _QUOTED_NUMBER, _QUOTED_FOR_COMMA})
_NO_BREAK_SPACES = re.compile("[\u00a0\u2007\u202f]")


def read_delimited(text: Iterator[str], header: bool | None) -> Cells:
    lines = list(itertools.islice(text, SAMPLE_ROWS))
    if not any(map(str.strip, lines)):
        raise ValueError("it is empty; give a file with one row for each example")
    # In these lines each quoted cell is one word, so that they can be split without regard to quotes.
    bare = [line for line in re.split(r"[\r\n]+", _QUOTED.sub(_stand_in, "".join(lines))) if line.strip()]
    separator = _find_separator(bare)
    if separator is None:
        raise ValueError("it has one column; separate the features and the label by commas, tabs or spaces")
    split = [_split(line, separator) for line in bare]
    rows = _rows(itertools.chain(lines, text), separator, usual_width(split))
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    quoted_header = header is not False and _has_quoted_header(split)
    if not quoted_header:
        _uncomment_header(sample, separator)
    cells = find_table(
        itertools.chain(sample, rows),
        quoted_header or header,
        padded=separator == "\t",
        titled=not quoted_header,
    )
    return cells._replace(
        names=[name if (plain := unmarked(name)) is None else plain for name in cells.names],
        usual_decimal="," if separator == ";" else ".",
        marked=True,
        last_is_label=_has_quoted_labels(split[1:]),
    )


def _stand_in(quoted: re.Match[str]) -> str:
    if not is_number(quoted[1]):
        return _QUOTED_WORD if quoted[1].isidentifier() else _QUOTED_TEXT
    return _QUOTED_FOR_COMMA if "," in quoted[1] else _QUOTED_NUMBER


def _split(line: str, separator: str) -> list[str]:
    return line.split(None if separator == " " else separator)


def _has_quoted_header(rows: list[list[str]]) -> bool:
    """Whether the first row is all in quotes that it did not need, above a row that is not."""
    if len(rows) < 2 or len(rows[0]) != len(rows[1]) or not _STAND_INS.issuperset(rows[0]):
        return False
    return any(
        name in (_QUOTED_WORD, _QUOTED_NUMBER) or (is_number(cell) and (name == _QUOTED_TEXT or "." in cell))
        for name, cell in zip(rows[0], rows[1], strict=True)
        if cell not in _STAND_INS and cell.strip() not in MISSING
    )


def _has_quoted_labels(rows: list[list[str]]) -> bool:
    """Whether the last column's numbers are quoted and other cells are not, as R and we write classes."""
    return all(cells[-1] == _QUOTED_NUMBER for cells in rows) and not all(map(_STAND_INS.issuperset, rows))


def _find_separator(lines: list[str]) -> str | None:
    """Returns the first that splits most lines, preferring one that sets numbers free. A space means any run."""
    splitting = []
    for separator in _SEPARATORS:
        rows = [_split(line, separator) for line in lines]
        if usual_width(rows) < 2 or (separator in ";|" and _lies_inside_cells(rows, lines)):
            continue
        if _is_lined_up(rows) if separator == "\t" else separator == "," and _are_decimal_commas(lines):
            return " "
        if 2 * sum(map(_frees_numbers, rows)) >= len(rows):
            return separator
        splitting.append(separator)
    return splitting[0] if splitting else None


def _lies_inside_cells(rows: list[list[str]], lines: list[str]) -> bool:
    """Whether commas, which are no decimal marks, make a better table of the lines than these `rows` do."""
    listing = sum(any("," in cell and not is_number(cell) for cell in cells) for cells in rows)
    if 2 * listing <= len(rows):
        return False

    def merit(table: list[list[str]]) -> tuple[int, int]:
        width = usual_width(table)
        fitting = [cells for cells in table if len(cells) == width]
        return len(fitting), sum(sum(map(is_number, cells)) for cells in fitting)

    return merit([line.split(",") for line in lines]) > merit(rows)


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
    """Removes the # from a header that is the last line of a comment, as `numpy.savetxt` writes it."""
    comments = list(itertools.takewhile(lambda row: row[1][0].split()[:1] == ["#"], sample))
    if not 0 < len(comments) < len(sample):
        return
    cells, following = comments[-1][1], sample[len(comments)][1]
    names = cells[1:] if separator == " " else [cells[0].strip()[1:].strip() or "#", *cells[1:]]
    if len(names) == len(following) and any(map(is_number, following)):
        cells[:] = names


def _with_plain_spaces(line: str, width: int) -> str:
    """No-break spaces separate cells only if the line then has as many as the others do."""
    if not line.isascii() and '"' not in line and len(line.split()) == width:
        line = _NO_BREAK_SPACES.sub(" ", line)
    return line.replace("\t", " ").strip() + "\n"


def _rows(lines: Iterable[str], separator: str, width: int) -> Iterator[Row]:
    if separator == " ":
        lines = (_with_plain_spaces(line, width) for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a stray or unclosed quote ({error}); correct it") from None
