"""Unpacks a data file, turns it into text if it is text, and hands it to the reader of its format."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import charset_normalizer

from jaxwgks.base import checks
from jaxwgks.io import binary, cells
from jaxwgks.io.arff import read_arff
from jaxwgks.io.delimited import read_delimited
from jaxwgks.io.workbooks import read_workbook

_BINARY = {".parquet": binary.read_parquet, ".npz": binary.read_npz, ".mat": binary.read_mat}
_WORKBOOKS = (".xlsx", ".xlsm")
_ZIP = b"PK\3\4"
# A packed file is known by its first bytes, since a download may gain or lose its packing and keep its name.
_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# Bytes that are valid in one of these are never meant as a later one, which would also decode them.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# These two formats are known by their contents, as KEEL's files end in .dat and LIBSVM's in anything.
_ARFF = re.compile(rb"(\s|%.*\n)*+@relation\s", re.IGNORECASE)
_LIBSVM = re.compile(
    rb"(\s|#.*\n|[-+\d.]+[ \t\r]*\n)*+[-+\d.,e]+[ \t]+(qid|\d+):[-+\d.e]+(\s+\d+:|[ \t\r]*[\n#])",
    re.IGNORECASE,
)
# These serve only to say why a file is not text.
_SIGNATURES = {
    b"PAR1": "a Parquet file; end its name in .parquet",
    b"MATLAB": "a MATLAB file; end its name in .mat",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file; save it as plain .xlsx or CSV",
    b"\x93NUMPY": "a single NumPy array; save it with numpy.savez(path, X=X, y=y)",
    b"\x89HDF": "an HDF5 file; export it as CSV or Parquet",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard; unpack it first",
    **dict.fromkeys([_ZIP, *_PACKINGS], "packed twice; unpack it first"),
}
_NOT_TEXT = (
    "binary, has null characters, or is not in UTF-8, UTF-16 or cp1252; export it as CSV, or name its encoding with "
    "encoding="
)
_COPIES = 4  # Text is held as bytes, as a string, and twice as cells.


def read_cells(
    path: Path, header: bool | None, sheet: str | None, encoding: str | None, own_names: Sequence[str]
) -> cells.Cells:
    """Returns the file's table. `own_names` are those of its features if we wrote it."""
    with path.open("rb") as packed:
        file, suffix = _unpacked(packed, path.name.lower())
        if suffix in _WORKBOOKS:
            return read_workbook(file, sheet, header)
        if sheet is not None:
            raise ValueError("only an Excel workbook has sheets; leave out sheet=")
        if suffix in _BINARY:
            return _BINARY[suffix](file)
        head = file.peek()
        if b"\0" in head and not encoding and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
            cause = next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), _NOT_TEXT)
            raise ValueError(f"it is {cause}")
        checks.fits_memory("its text", _COPIES * (size := path.stat().st_size), "save fewer rows or columns")
        # Reading a known size saves a copy. A pipe or a packed file holds more.
        text = _as_utf8(file.read(size) + file.read(), encoding).removeprefix(codecs.BOM_UTF8)
    if b"\0" in text:
        raise ValueError(f"it is {_NOT_TEXT}")
    if suffix in (".libsvm", ".svmlight") or _LIBSVM.match(text):
        return binary.read_libsvm(text)
    if suffix == ".arff" or _ARFF.match(text):
        return read_arff(text.decode())
    return read_delimited(text, header, own_names)


def _unpacked(file: Any, name: str) -> tuple[Any, str]:
    """Returns the file without its packing, and the suffix of what it holds."""
    head, suffix = file.peek(), Path(re.sub(r"\.(gz|bz2|xz)$", "", name)).suffix
    unpack = next((each for start, each in _PACKINGS.items() if head.startswith(start)), None)
    if not unpack and not (head.startswith(_ZIP) and suffix not in (".npz", *_WORKBOOKS)):
        return file, suffix
    with cells.refusing_damage("it cannot be unpacked ({}); fetch or pack it again"):
        if not unpack:
            archive = zipfile.ZipFile(file)
            # macOS adds hidden files to an archive.
            held = [each for each in archive.namelist() if not re.search(r"(^|/)\.[^/]*$|/$", each)]
            if len(held) != 1:
                raise ValueError(
                    f"a zip archive must hold one file, and this holds {cells.listed(held) or 0}"
                )
            suffix = Path(held[0].lower()).suffix
        with unpack(file) if unpack else archive.open(held[0]) as inner:
            content = inner.read(cells.MAX_UNPACKED + 1)
    cells.check_unpacked(len(content))
    return io.BufferedReader(io.BytesIO(content)), suffix


def _as_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding:
        with cells.refusing_damage(f"it cannot be read as {encoding!r} ({{}}); correct encoding="):
            return content.decode(encoding).encode()
    if (
        content.isascii()
    ):  # It is the same in UTF-8, and decoding it would take a fifth of the time of reading.
        return content
    # The library takes much punctuation for a sign of the wrong encoding, and a table is full of it.
    found = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=float("inf"))
    if not found:
        raise ValueError(f"it is {_NOT_TEXT}")
    best = min(found, key=lambda match: _ENCODINGS.index(match.encoding))
    return content if best.encoding == "utf_8" else str(best).encode()
