"""Opens a data file with the reader that suits it."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from jaxwgks.io import binary
from jaxwgks.io.arff import read_arff
from jaxwgks.io.cells import Cells, check_size
from jaxwgks.io.delimited import read_delimited
from jaxwgks.io.layout import SAMPLE_ROWS
from jaxwgks.io.workbooks import read_sheet, sheet_cells

_BINARY = {".parquet": binary.read_parquet, ".npz": binary.read_npz, ".mat": binary.read_mat}
_WORKBOOKS = (".xlsx", ".xlsm")
# These two formats are known by their contents, as KEEL's files end in .dat and LIBSVM's in anything.
_ARFF = re.compile(rb"(\xef\xbb\xbf)?(\s|%.*\n)*+@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    rb"(\s|#.*\n|[-+\d.]+[ \t\r]*\n)*+[-+\d.,e]+[ \t]+(qid|\d+):[-+\d.e]+(\s+\d+:|[ \t\r]*[\n#])", re.I
)
# These serve only to say why a file is not text.
_SIGNATURES = {
    b"PK\3\4": "a zip archive; unpack it, or end its name in .xlsx or .npz if it is one of those",
    b"PAR1": "a Parquet file; end its name in .parquet",
    b"MATLAB": "a MATLAB file; end its name in .mat",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file; save it as plain .xlsx or CSV",
    b"\x93NUMPY": "a single NumPy array; save it with numpy.savez(path, X=X, y=y)",
    b"\x89HDF": "an HDF5 file; export it as CSV or Parquet",
    b"\x1f\x8b": "packed twice; unpack it first",
    b"BZh": "packed with bzip2; unpack it first",
    b"\xfd7zXZ": "packed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard; unpack it first",
    b"\xff\xfe": "UTF-16, not UTF-8 text; save it as CSV in UTF-8",
    b"\xfe\xff": "UTF-16, not UTF-8 text; save it as CSV in UTF-8",
}
_LONGEST_LINE = 2**26  # Characters, which hold three million numbers in full precision.
_LONG_LINE = 2**16  # Even a whole sample of shorter lines takes little memory.
_SAMPLE_BYTES = 200  # For each cell, while the layout is sought and the sample is held in several forms.
_COUNTED_BYTES = 2**27  # The lines in this much of a file are counted, in a tenth of a second.


@contextmanager
def open_cells(path: Path, header: bool | None, sheet: str | None) -> Iterator[Cells]:
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        size = os.fstat(file.fileno()).st_size
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))
            try:
                binary.check_unpacked(size := file.seek(binary.MAX_UNPACKED + 1))
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise ValueError(f"its gzip packing is damaged ({error}); fetch or pack it again") from None
            file.seek(0)
        suffix, head = Path(path.name.lower().removesuffix(".gz")).suffix, file.peek(2**13)
        if sheet is not None and suffix not in _WORKBOOKS:
            raise ValueError("only an Excel workbook has sheets; leave out sheet=")
        if suffix in _BINARY:
            yield _BINARY[suffix](file)
        elif suffix in _WORKBOOKS:
            page = read_sheet(file, sheet)
            try:
                yield sheet_cells(page, header)
            except ValueError as error:  # The cause may be another sheet, or a formula.
                raise ValueError(". Also, ".join([str(error), *page.notes])) from None
        elif b"\0" in head:
            raise _not_text(head, "binary, not UTF-8 text; export it as CSV in UTF-8")
        elif suffix in (".libsvm", ".svmlight") or _LIBSVM.match(head):
            yield binary.read_libsvm(file)
        else:
            rows = _count_lines(file, size) if file.seekable() else 0
            lines = _lines(stack.enter_context(io.TextIOWrapper(file, "utf-8-sig", newline="")))
            try:
                is_arff = suffix == ".arff" or _ARFF.match(head)
                cells = read_arff(lines) if is_arff else read_delimited(lines, header)
                # ARFF spends a line on each column.
                yield cells._replace(expected_rows=max(0, rows - len(cells.names) * bool(is_arff)))
            except UnicodeDecodeError:
                raise _not_text(head, "not UTF-8 text; save it as CSV in UTF-8") from None


def _count_lines(file: BinaryIO, size: int) -> int:
    """Returns the number of lines in a file of `size` bytes; for a long file, an estimate from its start."""
    lines = seen = 0
    while seen < _COUNTED_BYTES and (chunk := file.read(2**20)):
        lines, seen = lines + (chunk.count(b"\n") or chunk.count(b"\r")), seen + len(chunk)
    file.seek(0)
    return lines * size // max(seen, 1)


def _lines(text: TextIO) -> Iterator[str]:
    """Yields the lines, and refuses any that are too long to split into cells."""
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
        if len(line) == _LONGEST_LINE:
            raise ValueError(
                f"line {number} is over {_LONGEST_LINE:,} characters long; give a file with one row for each example"
            )
        if len(line) > _LONG_LINE:
            columns = max(map(line.count, ",;\t| "))
            check_size(number if number <= SAMPLE_ROWS else 1, columns, more_a_cell=_SAMPLE_BYTES)
        yield line


def _not_text(head: bytes, otherwise: str) -> ValueError:
    return ValueError(
        "it is " + next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), otherwise)
    )
