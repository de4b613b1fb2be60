"""The formats whose arrays a library reads for us: Parquet, NPZ, MATLAB and LIBSVM."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from jaxwgks.base import checks
from jaxwgks.base.extras import import_extra
from jaxwgks.io.cells import LAST_IS_LABEL, Cells, check_size, refusing_damage, unused_name

_COPIES = 4  # An archive's arrays are held as loaded, and up to three more times while they are read.


def _cells(names: list[str], arrays: Iterable[Any]) -> Cells:
    """Returns the arrays as a table. Bytes that spell printable text count as text, as older writers store it so."""
    columns, types, aside = [], {}, {}
    for j, array in enumerate(arrays):
        if isinstance(array, np.ndarray):  # pandas needs this machine's order of bytes.
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
        column = pd.Series(array).set_axis(pd.RangeIndex(1, len(array) + 1))
        held = pd.api.types.infer_dtype(column)
        if held == "bytes":
            with suppress(UnicodeDecodeError):
                text = column.map(bytes.decode, na_action="ignore")
                column, held = (
                    (text, "string") if all(map(str.isprintable, text.dropna())) else (column, held)
                )
        if held in ("bytes", "mixed", "complex"):
            aside[j] = f"it holds {'lists or records' if held == 'mixed' else held} and cannot be used"
        elif held in ("string", "categorical"):
            types[j] = "text" if held == "string" else "nominal"
        columns.append(None if j in aside else column)
    return Cells(names, columns, "row", types=types, aside=aside)


def read_parquet(file: BinaryIO) -> Cells:
    pd.io.parquet.get_engine("pyarrow")  # This teaches Arrow the intervals and periods of pandas.
    damaged = "it is damaged, or not a Parquet file ({}); save it again"
    with refusing_damage(damaged):
        stored = pyarrow.parquet.ParquetFile(file)
    check_size(stored.metadata.num_rows, stored.metadata.num_columns)
    with refusing_damage(damaged):
        table = stored.read()
        noted = table.schema.pandas_metadata or {}
        # The index comes last, so that the other columns have the numbers that pandas shows.
        index = [each for each in noted.get("index_columns", []) if isinstance(each, str) or each["name"]]
        for each in (each for each in index if isinstance(each, dict)):
            rows = each["start"] + each["step"] * np.arange(len(table))
            table = table.append_column(str(each["name"]), pa.array(rows))
        names = ["index" if name.startswith("__index_level_") else name for name in table.column_names]
        cells = _cells(names, (c.to_pandas(integer_object_nulls=True, date_as_object=False) for c in table))
        # Parquet itself keeps only categories of text, and pandas notes the others.
        nominal = {each["name"] for each in noted.get("columns", []) if each["pandas_type"] == "categorical"}
    in_index = dict.fromkeys(range(len(names) - len(index), len(names)), "pandas stored it as the index")
    return cells._replace(
        types={**cells.types, **{j: "nominal" for j, name in enumerate(names) if name in nominal}},
        aside={**in_index, **cells.aside},
        last_is_label=LAST_IS_LABEL in (table.schema.metadata or {}),
    )


def read_libsvm(text: bytes) -> Cells:
    load = import_extra("sklearn.datasets", "data").load_svmlight_file
    with refusing_damage("each line of LIBSVM should be one label and then index:value pairs ({})"):
        X, y, queries = load(io.BytesIO(text.replace(b"\r", b"\n")), zero_based=True, query_id=True)
    # Columns count from 1, unless a row has a column 0 or scikit-learn's comment says that there is one.
    first = 0 if 0 in X.indices or b"# Column indices are zero-based" in text else 1
    check_size(len(y), X.shape[1] - first)
    labels = [repr(label).removesuffix(".0") for label in y.tolist()]
    cells = _cells([*map(str, range(first, X.shape[1])), "label"], [*X.toarray().T[first:], labels])
    notes = ["skipped each row's qid, as it names a query and is no feature"] if len(queries) else []
    return cells._replace(labels=[len(cells.names) - 1], notes=notes)


def read_npz(file: BinaryIO) -> Cells:
    damaged = "{}; save plain arrays with numpy.savez(path, X=X, y=y)"
    with refusing_damage(damaged), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
    checks.fits_memory("its arrays", _COPIES * size, "keep fewer rows")
    with refusing_damage(damaged), np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        contents = dict(arrays)
    return _from_arrays(contents)


def read_mat(file: BinaryIO) -> Cells:
    from scipy.io import loadmat, whosmat

    damaged = "{}; save it with save(path, 'X', 'y', '-v7')"
    with refusing_damage(damaged):
        stored = {name: (shape, kind) for name, shape, kind in whosmat(file)}
    if "X" in stored and len(stored["X"][0]) == 2:
        check_size(*stored["X"][0])
    with refusing_damage(damaged):
        arrays = {name: value for name, value in loadmat(file).items() if name in stored}
        for name in {"y", "y_clean", "class_names", "feature_names", "label_name"} & set(arrays):
            if stored[name][1] == "cell":  # Each of its cells is an array.
                arrays[name] = np.array(["".join(map(str, cell.flat)) for cell in arrays[name].flat])
            elif stored[name][1] == "char":  # Its rows are padded with spaces.
                arrays[name] = np.char.rstrip(arrays[name], " ")
            elif stored[name][1] == "logical":
                arrays[name] = arrays[name].astype(bool)
    return _from_arrays(arrays)


def _from_arrays(arrays: Mapping[str, Any]) -> Cells:
    """Returns the same columns as a table that `write_dataset` wrote."""
    if not {"X", "y"} <= set(arrays):
        raise ValueError(f"it holds {', '.join(arrays) or 'nothing'}; name the features X and the labels y")
    X = np.asarray(arrays["X"])
    if X.ndim != 2:
        raise ValueError(f"X must be a dense array of rows by features; its shape is {X.shape}")
    check_size(*X.shape)
    names = np.ravel(arrays.get("feature_names", [])).astype(str).tolist()
    if len(names) != X.shape[1]:
        names = [f"x{i}" for i in range(X.shape[1])]
    # The names are made unique in the same order as the writer's, so the label keeps its own.
    taken = set(names)
    label = unused_name(str(np.ravel(arrays.get("label_name", "y"))[0]), taken)
    posteriors = list(arrays["posterior"].T) if np.ndim(arrays.get("posterior", [])) == 2 else []
    others = {unused_name(f"posterior_{i}", taken): column for i, column in enumerate(posteriors)}
    classes = np.ravel(arrays.get("class_names", []))
    for key, name in (("y_clean", unused_name(f"{label}_clean", taken)), ("y", label)):
        if key in arrays:
            labels = np.ravel(arrays[key])
            # Some files hold each label's place among the class names.
            found = set(labels.tolist())
            are_places = labels.dtype.kind in "iu" and found <= set(range(len(classes)))
            others[name] = classes[labels] if are_places and not found <= set(classes.tolist()) else labels
    for name, column in others.items():
        if len(column) != len(X):
            raise ValueError(f"X has {len(X):,} rows and {name} {len(column):,} labels; give each row one")
    return _cells([*names, *others], [*X.T, *others.values()])._replace(last_is_label=True)
