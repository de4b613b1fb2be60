"""What a study returns and writes: tidy rows, and their summary over repeats."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.results import frozen
from jaxwgks.io.columns import write_columns
from jaxwgks.io.marks import csv_text

Columns = dict[str, NDArray[Any]]
Figures = Mapping[str, Callable[["Study", Path], Any]]


@dataclass(frozen=True, eq=False)
class Study:
    """A finished study. `rows` and `summary` map column names to arrays, as `pandas.DataFrame` takes them.

    Attributes:
        name: "nn" or "boundary".
        parameters: all that the results depend on.
        rows: one row for each measurement.
        summary: one row for each setting, with the `count`, `mean`, `sd` and `stderr` over its repeats.
        files: the tables and figures that were written.
    """

    name: str
    parameters: dict[str, Any]
    rows: Columns
    summary: Columns
    files: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        rows, settings = (len(next(iter(table.values()))) for table in (self.rows, self.summary))
        return f"Study({self.name!r}, {rows:,} rows, {settings:,} settings)"


def as_table(records: Sequence[dict[str, Any]]) -> Columns:
    return {name: frozen(np.array([record[name] for record in records])) for name in records[0]}


def summarize(records: Sequence[dict[str, Any]], by: Sequence[str], value: str) -> Columns:
    """Returns the count, mean and spread of `value` for each setting of the columns `by`.

    Settings keep the order in which they first occur. One with a single value has NaN for its spread.
    """
    groups: dict[tuple[Any, ...], list[float]] = {}
    for record in records:
        groups.setdefault(tuple(record[name] for name in by), []).append(record[value])
    summary = []
    for setting, values in groups.items():
        sd = np.std(values, ddof=1) if len(values) > 1 else np.nan
        spread = {"count": len(values), "mean": np.mean(values), "sd": sd, "stderr": sd / len(values) ** 0.5}
        summary.append({**dict(zip(by, setting, strict=True)), **spread})
    return as_table(summary)


def table_files(name: str) -> list[str]:
    return [f"{name}.csv", f"{name}-summary.csv"]


def without_nan(column: NDArray[Any]) -> NDArray[Any]:
    """Returns the column with None in place of NaN, which is an empty cell in CSV and null in JSON."""
    return np.array([None if value != value else value for value in column.tolist()], object)


def _cells(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind != "U":
        return without_nan(column)
    # The data sets' guard against formulas also quotes, which write_columns would do a second time.
    return np.array([next(csv.reader([csv_text(text)]))[0] for text in column.tolist()])


def written(study: Study, folder: Path | None, figures: Figures) -> Study:
    """Saves the study's tables and figures in the folder, if there is one, and returns it with their paths."""
    if folder is None:
        return study
    tables = table_files(study.name)
    for file, table in zip(tables, (study.rows, study.summary), strict=True):
        write_columns(folder / file, {name: _cells(column) for name, column in table.items()})
    for file, draw in figures.items():
        draw(study, folder / file)
    return replace(study, files=tuple(folder / file for file in (*tables, *figures)))
