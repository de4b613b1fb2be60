"""Named columns as CSV, optionally under `# name: value` lines that describe them."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.io.atomic import PathLike, checked_suffix, replacing

_ROWS_AT_ONCE = 2**15  # As Python floats, a few columns of this many take a few megabytes.
_HEAD_LINES = 200  # Far more than the notes and any titles take.


def write_columns(
    path: PathLike,
    columns: Mapping[str, NDArray[Any]],
    notes: Mapping[str, Any] | None = None,
    advance: Callable[[int], Any] = lambda rows: None,
) -> None:
    """Writes floats in their shortest form that reads back exactly, and tells `advance` of the rows written."""
    checked_suffix(path, [".csv"])
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        text.writelines(f"# {name}: {value}\n" for name, value in (notes or {}).items())
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
            parts = [column[start : start + _ROWS_AT_ONCE].tolist() for column in columns.values()]
            writer.writerows(zip(*parts, strict=True))
            advance(len(parts[0]))


class NamedColumns(NamedTuple):
    notes: dict[str, str]
    columns: dict[str, NDArray[np.float64]]


def read_columns(path: PathLike, names: Sequence[str]) -> NamedColumns:
    """Reads the notes, and those of the named numeric columns that are there, however a spreadsheet saved them."""
    try:
        with Path(path).expanduser().open("rb") as file:
            # A byte that is not UTF-8 can only be in a title or a note, and no number depends on those.
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek()), "replace", newline="")
            head = list(itertools.islice(text, _HEAD_LINES))
            # The separator is the one that sets the most names free.
            separator = max(",;\t|", key=lambda mark: _most_names(head, mark, names))
            return _parse(
                csv.reader(itertools.chain(head, text), delimiter=separator, skipinitialspace=True), names
            )
    except csv.Error as error:
        raise ValueError(str(error)) from None


def _most_names(lines: list[str], separator: str, names: Sequence[str]) -> int:
    rows = ({cell.strip('" \r\n').lower() for cell in line.split(separator)} for line in lines)
    return max((len(cells.intersection(names)) for cells in rows), default=0)


def _parse(reader: Any, names: Sequence[str]) -> NamedColumns:
    """Lines above the column names are notes if they start with #, and otherwise titles."""
    rows = (cells for cells in reader if "".join(cells).strip())
    notes = {}
    for cells in rows:
        header, line = [cell.strip().lower().replace(" ", "_") for cell in cells], ",".join(cells).strip(", ")
        if line.startswith("#"):
            name, _, value = line[1:].partition(":")
            notes[name.strip()] = value.strip(", ")
        elif len(set(header).intersection(names)) >= (1 if notes else 2):  # another format shares only k
            break
    else:
        raise ValueError(f"it has no line of column names, such as {', '.join(names[:2])}")
    places = {name: header.index(name) for name in names if name in header}
    try:
        values = np.fromiter(
            (float(cells[i].replace(",", ".").replace("−", "-")) for cells in rows for i in places.values()),
            float,
        )
    except (ValueError, IndexError) as error:
        cause = "it has too few values" if isinstance(error, IndexError) else error
        raise ValueError(f"line {reader.line_num}: {cause}") from None
    return NamedColumns(notes, dict(zip(places, values.reshape(-1, len(places)).T.copy(), strict=True)))
