"""Named columns as CSV, optionally under `# name: value` lines that describe them."""

import csv
import io
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.io.atomic import PathLike, replacing

_ROWS_AT_ONCE = 2**15


def write_columns(
    path: PathLike, columns: Mapping[str, NDArray[Any]], notes: Mapping[str, Any] | None = None
) -> None:
    """Writes floats in their shortest form that reads back exactly."""
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        text.writelines(f"# {name}: {value}\n" for name, value in (notes or {}).items())
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
            parts = (column[start : start + _ROWS_AT_ONCE].tolist() for column in columns.values())
            writer.writerows(zip(*parts, strict=True))


def read_columns(path: PathLike) -> tuple[dict[str, str], dict[str, NDArray[np.float64]]]:
    """The notes and the numeric columns. The ValueError for a bad file names the line."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", newline="") as text:
            return _parse(enumerate(csv.reader(text), start=1))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None
    except csv.Error as error:
        raise ValueError(str(error)) from None


def _parse(lines: Iterator[tuple[int, list[str]]]) -> tuple[dict[str, str], dict[str, NDArray[np.float64]]]:
    rows = _without_padding(lines)
    notes = {}
    for _, cells in rows:
        if not cells[0].startswith("#"):
            break
        name, _, value = ",".join(cells)[1:].partition(":")
        notes[name.strip()] = value.strip()
    else:
        raise ValueError("it has no line of column names")
    names = [cell.strip() for cell in cells]
    if len(names) == 1:
        raise ValueError(f"expected column names separated by commas, but found {names[0]!r:.60}")
    values = itertools.chain.from_iterable(_numbers(line, cells, len(names)) for line, cells in rows)
    matrix = np.fromiter(values, float).reshape(-1, len(names))
    return notes, dict(zip(names, matrix.T.copy(), strict=True))


def _without_padding(lines: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Drops the empty rows and trailing cells that spreadsheets add."""
    for line, cells in lines:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def _numbers(line: int, cells: list[str], width: int) -> list[float]:
    if len(cells) != width:
        raise ValueError(f"line {line} has {len(cells)} values, not {width}")
    try:
        return list(map(float, cells))
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None
