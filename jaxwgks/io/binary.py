"""The formats that a library reads for us: Parquet, NPZ, MATLAB, Excel and LIBSVM."""

import warnings
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.extras import import_extra
from jaxwgks.io.cells import Block, Cells, Row

MAX_UNPACKED = 5 * 10**8
_COPIES = 4  # of the numbers, while they are read


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED:
        raise ValueError(
            f"it unpacks to over {MAX_UNPACKED / 1e6:,.0f} MB, the limit for a packed file; if it is meant to, "
            "unpack it or save it as CSV first"
        )


def _check_cells(rows: int, columns: int) -> None:
    checks.fits_memory(f"{rows:,} rows of {columns:,} columns", _COPIES * 8 * rows * columns, "keep fewer")


def read_parquet(file: BinaryIO) -> Cells:
    metadata = import_extra("pyarrow.parquet", "data").read_metadata(file)
    _check_cells(metadata.num_rows, metadata.num_columns)
    pandas = import_extra("pandas", "data")
    frame = pandas.read_parquet(file)
    index = frame.index
    plain = isinstance(index, pandas.RangeIndex) and index.name is None
    levels = [] if plain else [index.get_level_values(i) for i in range(index.nlevels)]
    # The index comes last, so that the other columns have the numbers that pandas shows.
    series = [column for _, column in frame.items()] + levels
    names = ["index" if column.name is None else str(column.name) for column in series]
    columns = []
    for column in series:
        values = column.to_numpy()
        columns.append(_column(values if values.dtype.kind in "biuf" else column.astype(object).fillna("")))
    aside = dict.fromkeys(range(frame.shape[1], len(names)), "pandas stored it as the index")
    return Cells(names, [Block(range(1, len(frame) + 1), columns)], "row", aside=aside)


def read_sheet(file: BinaryIO, sheet: str | None) -> tuple[list[Row], list[str]]:
    """The filled rows of one sheet, all of one length, and any warning."""
    openpyxl = import_extra("openpyxl", "data")
    try:
        with zipfile.ZipFile(file) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no data
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {page.title: page for page in book.worksheets}
            if sheet is not None and sheet not in sheets:
                raise ValueError(f"it has no sheet {sheet!r}; give sheet= one of {', '.join(sheets)}")
            title = sheet or next(iter(sheets))
            sheets[title].reset_dimensions()  # some writers state them wrongly
            rows = [
                (number, ["" if value is None else str(value) for value in values])
                for number, values in enumerate(sheets[title].iter_rows(values_only=True), start=1)
                if any(value is not None and str(value).strip() for value in values)
            ]
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise ValueError(
            f"it is damaged, or not an Excel workbook ({error}); save it again as .xlsx"
        ) from None
    others = f"; sheet= chooses among {', '.join(sheets)}" if sheet is None and len(sheets) > 1 else ""
    if not rows:
        raise ValueError(f"the sheet {title!r} is empty{others}")
    width = max(len(cells) for _, cells in rows)
    _check_cells(len(rows), width)
    rows = [(number, cells + [""] * (width - len(cells))) for number, cells in rows]
    return rows, [f"read only the sheet {title!r}{others}"] if others else []


def read_libsvm(file: BinaryIO) -> Cells:
    try:
        X, y = import_extra("sklearn.datasets", "data").load_svmlight_file(file)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"each line of LIBSVM should be one label and then index:value pairs ({error})"
        ) from None
    _check_cells(*X.shape)
    labels = [repr(label).removesuffix(".0") for label in y.tolist()]
    names = [*map(str, range(1, X.shape[1] + 1)), "label"]
    return Cells(names, [Block(range(1, len(y) + 1), [*X.toarray().T, labels])], "row", labels=["label"])


def read_npz(file: BinaryIO) -> Cells:
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        checks.fits_memory("its arrays", _COPIES * size, "keep fewer rows")
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            contents = dict(arrays)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise ValueError(f"{error}; save plain arrays with numpy.savez(path, X=X, y=y)") from None
    return _from_arrays(contents)


def read_mat(file: BinaryIO) -> Cells:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        contents = loadmat(file)
    except (
        MatReadError,
        NotImplementedError,
        zlib.error,
        OSError,
        IndexError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"{error}; save it with save(path, 'X', 'y', '-v7')") from None
    arrays = {name: value for name, value in contents.items() if not name.startswith("__")}
    for name in {"y", "y_clean", "class_names", "feature_names"} & set(arrays):
        if arrays[name].dtype == object:  # a cell array, each of whose cells is an array
            arrays[name] = np.array(["".join(map(str, cell.flat)) for cell in arrays[name].flat])
    return _from_arrays(arrays)


def _column(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    return [v.decode() if isinstance(v, bytes) else str(v) for v in values]


def _from_arrays(arrays: Mapping[str, Any]) -> Cells:
    """The same columns as a table that `write_dataset` wrote."""
    if not {"X", "y"} <= set(arrays):
        raise ValueError(f"it holds {', '.join(arrays) or 'nothing'}; name the features X and the labels y")
    X = np.asarray(arrays["X"])
    if X.ndim != 2:
        raise ValueError(f"X must be a dense array of rows by features; its shape is {X.shape}")
    features = np.ravel(arrays.get("feature_names", [])).astype(str).tolist()
    if len(set(features) - {"y", "y_clean"}) != X.shape[1] or len(features) != X.shape[1]:
        features = [f"x{i}" for i in range(X.shape[1])]
    columns = dict(zip(features, X.T, strict=True))
    if np.ndim(arrays.get("posterior", [])) == 2:
        columns |= {f"posterior_{i}": column for i, column in enumerate(arrays["posterior"].T)}
    for key in ("y_clean", "y"):
        if key in arrays:
            labels = np.ravel(arrays[key])
            if len(labels) != len(X):
                raise ValueError(f"X has {len(X):,} rows and {key} {len(labels):,} labels; give each row one")
            names = np.ravel(arrays.get("class_names", []))
            named = labels.dtype.kind in "iu" and ((labels >= 0) & (labels < len(names))).all()
            columns[key] = names[labels] if named else labels
    return Cells(list(columns), [Block(range(1, len(X) + 1), [*map(_column, columns.values())])], "row")
