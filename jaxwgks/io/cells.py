"""What every format's reader delivers, and the limits that they share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from jaxwgks.base import checks

Series = Any  # A pandas Series, whose index holds each row's line or row number in the file.

TEXT = "string[pyarrow]"  # The dtype of a column of text.
LAST_IS_LABEL = b"jaxwgks.last_is_label"  # A key in the metadata of the Parquet files that we write.
MAX_UNPACKED = 5 * 10**8  # Bytes. It takes about a second to find that a packed file holds more.
FEW_ROWS = 8  # With fewer rows than this, values that never repeat say nothing about a column.

_SHOWN = 8  # A message lists this many items, and counts the rest.
_BYTES_A_CELL = 32  # A float64 as stored, as typed, in the chosen rows and in X.
_BYTES_A_COLUMN = 4000  # Its name and its pandas objects.
_BYTES_A_ROW = 48  # Its line number and its label, each in a few copies.


class Cells(NamedTuple):
    """A file's table, and what the file says about it. Columns are given by their index.

    Attributes:
        names: the name of each column.
        columns: each has the type that the file stored, is `TEXT`, or holds objects of several types.
        unit: what the columns' index counts from 1, which is "line" or "row".
        notes: warnings about what was skipped.
        types: what the file declares a column to hold: "text", "nominal", "numeric", or "quoted" for numbers in
            quotes that others lack. Its recipe may also declare "category", "float64" or "float32".
        labels: the columns that the file declares as labels.
        aside: the columns that are no features, each with the reason.
        is_delimited: whether the file is delimited text, in which any column may spell gaps or hold marks.
        usual_decimal: the decimal mark of this kind of file, for numbers that allow both.
        header_in_doubt: whether the first row was taken for data only because it looks like data.
        last_is_label: whether the file shows that its last column holds labels, whatever the others are called.
    """

    names: list[str]
    columns: list[Series]
    unit: str
    notes: Sequence[str] = ()
    types: Mapping[int, str] = {}
    labels: Sequence[int] = ()
    aside: Mapping[int, str] = {}
    is_delimited: bool = False
    usual_decimal: str = "."
    header_in_doubt: bool = False
    last_is_label: bool = False

    def first(self, j: int, found: Series) -> str:
        """Describes the first cell of column j at which `found` is true."""
        place = found.idxmax()
        return f"{str(self.columns[j][place])!r:.40} in {self.unit} {place}, column {self.names[j]!r}"


def listed(items: Sequence[Any]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(map(str, items[:_SHOWN])) + more


def unused_name(name: str, taken: set[str]) -> str:
    """Returns the name with as many underscores as make it new, and adds it to those `taken`."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def check_size(rows: int, columns: int, *, more_a_cell: int = 0) -> None:
    """Refuses a table that cannot be read into memory, if its format holds `more_a_cell` bytes beside ours."""
    size = rows * (columns * (_BYTES_A_CELL + more_a_cell) + _BYTES_A_ROW) + columns * _BYTES_A_COLUMN
    checks.fits_memory(f"{rows:,} rows of {columns:,} columns", size, "save fewer rows or columns")


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED:
        raise ValueError(
            f"it unpacks to over {MAX_UNPACKED / 1e6:,.0f} MB, the limit for a packed file; if it is meant to, "
            "unpack it or save it as CSV first"
        )


@contextmanager
def refusing_damage(message: str) -> Iterator[None]:
    """Libraries report a damaged file in a dozen types of error. Each becomes `message`, with its text at {}."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(message.format(" ".join(str(error).split()) or type(error).__name__)) from None
