"""Opens a data file with the reader that suits it."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from jaxwgks.io import binary
from jaxwgks.io.arff import read_arff
from jaxwgks.io.cells import Cells
from jaxwgks.io.delimited import read_delimited
from jaxwgks.io.layout import find_table

_BINARY = {".parquet": binary.read_parquet, ".npz": binary.read_npz, ".mat": binary.read_mat}
_WORKBOOKS = (".xlsx", ".xlsm")
# These two go by their contents, as KEEL's files end in .dat and LIBSVM's in anything.
_ARFF = re.compile(rb"(\xef\xbb\xbf)?(\s|%.*\n)*+@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    rb"(\s|#.*\n|[-+\d.]+[ \t\r]*\n)*+[-+\d.,e]+[ \t]+(qid|\d+):[-+\d.e]+(\s+\d+:|[ \t\r]*[\n#])", re.I
)
# Only to say why a file is not text.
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


@contextmanager
def open_cells(path: Path, header: bool | None, sheet: str | None) -> Iterator[Cells]:
    with ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))
            try:
                binary.check_unpacked(file.seek(binary.MAX_UNPACKED + 1))
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise ValueError(f"its gzip packing is damaged ({error}); fetch or pack it again") from None
            file.seek(0)
        suffix, head = Path(path.name.lower().removesuffix(".gz")).suffix, file.peek(2**13)
        if sheet is not None and suffix not in _WORKBOOKS:
            raise ValueError("only an Excel workbook has sheets; leave out sheet=")
        if suffix in _BINARY:
            yield _BINARY[suffix](file)
        elif suffix in _WORKBOOKS:
            rows, notes = binary.read_sheet(file, sheet)
            try:
                cells = find_table(iter(rows), header, "row")
                yield cells._replace(notes=[*notes, *cells.notes])
            except ValueError as error:  # the data may be on another sheet
                raise ValueError(". Also, ".join([str(error), *notes])) from None
        elif b"\0" in head:
            raise _not_text(head, "binary, not UTF-8 text; export it as CSV in UTF-8")
        elif suffix in (".libsvm", ".svmlight") or _LIBSVM.match(head):
            yield binary.read_libsvm(file)
        else:
            text = stack.enter_context(io.TextIOWrapper(file, "utf-8-sig", newline=""))
            try:
                yield (
                    read_arff(text)
                    if suffix == ".arff" or _ARFF.match(head)
                    else read_delimited(text, header)
                )
            except UnicodeDecodeError:
                raise _not_text(head, "not UTF-8 text; save it as CSV in UTF-8") from None


def _not_text(head: bytes, otherwise: str) -> ValueError:
    return ValueError(
        "it is " + next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), otherwise)
    )
