"""Reads a user's file as features and labels."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxwgks.base import checks
from jaxwgks.base.extras import import_extra
from jaxwgks.base.progress import progress_bar
from jaxwgks.base.results import warn
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.dataset import Dataset
from jaxwgks.io.own import own_file
from jaxwgks.io.roles import Column, find_roles


def read_dataset(
    path: PathLike,
    *,
    label: Column | None = None,
    drop: Column | Sequence[Column] = (),
    keep: Column | Sequence[Column] = (),
    categorical: Column | Sequence[Column] = (),
    missing: str | None = None,
    drop_missing: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    na_values: str | float | Sequence[str | float] | None = None,
    progress: bool | None = None,
) -> Dataset:
    """The features and the labels in a file, with an `AccuracyWarning` for all that it skips or doubts.

    Columns go by name, or by number from 1. Text with few values, and columns that the file declares nominal,
    are categories. `read_dataset(path, missing="keep").to_frame()` gives the features as a DataFrame with
    their gaps, and with a dtype that tells numbers, whole numbers, truth values, dates and categories apart.
    It needs the `data` extra.

    Args:
        path: delimited text, ARFF, KEEL, LIBSVM, .xlsx, .parquet, .npz or .mat; any of them may be packed
            with gzip, bzip2, xz or zip.
        label: the column of labels. By default it is the one that the file declares, or else the last. If
            another column is as likely, the error names the candidates.
        drop: the columns to leave out.
        keep: the columns that are features although they look like IDs or row names.
        categorical: the columns that hold categories although they hold numbers, such as postcodes.
        missing: what a gap in a feature does. It is an "error"; or "keep" leaves it as NaN, or None in a
            category; or "mean" fills in the column's mean, and in a category makes it one more value. By default
            it is an error, except in a file from `generate` beside its recipe, which keeps its gaps.
        drop_missing: leave out the rows that would be an error: those without a label, with an infinite value
            or, unless `missing` keeps them, with a gap.
        header: whether the first row of text or of a sheet names the columns; by default its cells tell.
        decimal: "." or ","; the other mark may then separate thousands. It applies only to text.
        sheet: the name of a workbook's sheet; by default the first visible one.
        encoding: that of a text file, if it is not UTF-8, UTF-16 or cp1252.
        na_values: the cells that are gaps, besides empty ones, in place of NA, ?, NULL and their like.
        progress: whether to show a bar for a long file; by default only on a terminal.

    Returns:
        A `Dataset`.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be the name of a file; got {path!r:.60}")
    missing = None if missing is None else checks.choice("missing", missing, ("error", "mean", "keep"))
    drop_missing = checks.flag("drop_missing", drop_missing)
    header = None if header is None else checks.flag("header", header)
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ","; got {decimal!r:.60}')
    several = na_values if isinstance(na_values, Iterable) and not isinstance(na_values, str) else [na_values]
    gaps = None if na_values is None else [str(gap).strip() for gap in several]
    for library in ("pandas", "pyarrow", "charset_normalizer"):
        import_extra(library, "data")
    from jaxwgks.io import formats, selection, values  # These import the libraries.

    file, cells = Path(path).expanduser(), None
    try:
        with progress_bar(None, "reading", progress, "columns") as bar:
            own = own_file(file)
            cells = formats.read_cells(file, header, sheet, encoding, own.features if own else ())
            if not cells.columns or any(column is not None and column.empty for column in cells.columns):
                raise ValueError("it has no rows of data; give a file with one row for each example")
            own = own if own and set(own.features) < set(cells.names) else None
            cells = own.declaring(cells) if own else cells
            roles = find_roles(cells, label, drop, keep, categorical, own.features if own else ())
            reader = values.Values(cells, gaps)
            features = reader.features(roles.features, roles.categorical, decimal, bar)
            missing = missing or ("keep" if own and not drop_missing else "error")
            data, notes = selection.select(
                cells, roles, features, reader.categories(roles.label), missing, drop_missing, own
            )
    except OSError as error:
        raise ValueError(
            f"cannot read {path}: {error.strerror or error}; check the path and the file"
        ) from None
    except ValueError as error:  # What was skipped may be the cause.
        raise ValueError(
            ". Also, ".join([f"cannot read {path}: {error}", *(cells.notes if cells else ())])
        ) from None
    for note in (*cells.notes, *roles.notes, *notes):
        warn(note)
    return data
