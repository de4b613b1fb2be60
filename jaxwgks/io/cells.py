"""What every format's reader delivers: named columns of cells, in blocks of rows."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jaxwgks.base import checks

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})

# A row's line or row number in the file, and its cells.
Row = tuple[int, list[Any]]

_CELLS_AT_ONCE = 2**16  # A block of this many strings takes a few megabytes.
_LEAST_ROWS_AT_ONCE = 64  # With fewer, the fixed cost of each column would outweigh that of its cells.
_BYTES_A_CELL = 24  # A float64 in its block and in X, and room for the masks and one selection of rows.
_BYTES_A_COLUMN = 1500  # Its name, its reader and the array objects.
_BYTES_A_ROW = 48  # Its line number and its label, each in a few copies.


class Block(NamedTuple):
    """Consecutive rows, with their line or row numbers.

    A column is an array of numbers, or a sequence of cells. A cell is text, a number that the format stored
    as one, or None for a gap.
    """

    places: Sequence[int]
    columns: Sequence[Any]


class Cells(NamedTuple):
    """A file's table, and what the file says about it. Columns are given by their index.

    Attributes:
        names: the name of each column.
        blocks: the rows, which can be read once.
        unit: what the places of a block count from 1, which is "line" or "row".
        usual_decimal: the decimal mark of this kind of file, for numbers that allow both.
        header_in_doubt: whether the first row was taken for data only because it looks like data.
        notes: warnings, which are complete once the blocks have been read.
        labels: the names of the columns that the file declares as labels.
        aside: the columns that the file says are no features, each with the way it says so.
        verbatim: the columns whose text has a type, so that "NA" is no gap and "1" is not "1.0".
        nominal: the columns that the file declares as categories.
        marked: whether a leading apostrophe may mark a cell as text; see `jaxwgks.io.marks`.
        last_is_label: whether the file shows that its last column holds labels, whatever the others are called.
        expected_rows: about how many rows there are, or 0 if that is unknown.
    """

    names: list[str]
    blocks: Iterable[Block]
    unit: str
    usual_decimal: str = "."
    header_in_doubt: bool = False
    notes: Sequence[str] = ()
    labels: Sequence[str] = ()
    aside: Mapping[int, str] = {}
    verbatim: Collection[int] = ()
    nominal: Collection[int] = ()
    marked: bool = False
    last_is_label: bool = False
    expected_rows: int = 0


def in_blocks(rows: Iterator[Row], width: int) -> Iterator[Block]:
    while part := list(itertools.islice(rows, max(_LEAST_ROWS_AT_ONCE, _CELLS_AT_ONCE // width))):
        yield Block([place for place, _ in part], list(zip(*(cells for _, cells in part), strict=True)))


def unused_name(name: str, taken: set[str]) -> str:
    """Returns the name with as many underscores as make it new, and adds it to those `taken`."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def check_size(rows: int, columns: int, *, more_a_cell: int = 0, about: bool = False) -> None:
    """Refuses a table that cannot be read into memory, if its format holds `more_a_cell` bytes beside ours."""
    size = rows * (columns * (_BYTES_A_CELL + more_a_cell) + _BYTES_A_ROW) + columns * _BYTES_A_COLUMN
    checks.fits_memory(
        f"{'about ' * about}{rows:,} rows of {columns:,} columns", size, "save fewer rows or columns"
    )
