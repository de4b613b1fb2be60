"""Named columns as CSV, optionally under `# name: value` lines that describe them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.io.atomic import PathLike, replacing
from jaxwgks.io.delimited import find_separator

_ROWS_AT_ONCE = 2**15


def write_columns(
    path: PathLike,
    columns: Mapping[str, NDArray[Any]],
    notes: Mapping[str, Any] | None = None,
    advance: Callable[[int], Any] = lambda rows: None,
) -> None:
    """Writes floats in their shortest form that reads back exactly, and tells `advance` of the rows written."""
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        text.writelines(f"# {name}: {value}\n" for name, value in (notes or {}).items())
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
            parts = [column[start : start + _ROWS_AT_ONCE].tolist() for column in columns.values()]
            writer.writerows(zip(*parts, strict=True))
            advance(len(parts[0]))


def read_columns(
    path: PathLike, names: Sequence[str]
) -> tuple[dict[str, str], dict[str, NDArray[np.float64]]]:
    """The notes, and those of the named numeric columns that are there, however a spreadsheet has saved them."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", newline="") as text:
            lines = list(itertools.islice((line for line in text if re.match(r'[\s",;]*\w', line)), 2))
            delimiter = find_separator(lines, among="\t;,") or ","
            text.seek(0)
            return _parse(csv.reader(text, delimiter=delimiter), names)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except csv.Error as error:
        raise ValueError(str(error)) from None


def _parse(reader: Any, names: Sequence[str]) -> tuple[dict[str, str], dict[str, NDArray[np.float64]]]:
    rows = (cells for cells in reader if "".join(cells).strip())
    notes = {}
    for cells in rows:
        if not cells[0].startswith("#"):
            break
        name, _, value = ",".join(cells)[1:].partition(":")
        notes[name.strip()] = value.strip(", ")
    else:
        raise ValueError("it has no line of column names")
    header = [cell.strip().lower() for cell in cells]
    places = {name: header.index(name) for name in names if name in header}
    if not places:
        raise ValueError(
            f"line {reader.line_num} should name the columns, such as {names[0]}; any line above those starts with #"
        )
    try:
        values = np.fromiter(
            (float(cells[i].replace(",", ".")) for cells in rows for i in places.values()), float
        )
    except (ValueError, IndexError) as error:
        cause = "it has too few values" if isinstance(error, IndexError) else error
        raise ValueError(f"line {reader.line_num}: {cause}") from None
    return notes, dict(zip(places, values.reshape(-1, len(places)).T.copy(), strict=True))
