"""Parquet, NPZ and MATLAB files as columns."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from jaxwgks.base.extras import import_extra
from jaxwgks.io.cells import Block, Cells


def read_parquet(file: BinaryIO) -> Cells:
    import_extra("pyarrow", "data")
    frame = import_extra("pandas", "data").read_parquet(file)
    columns = []
    for _, series in frame.items():
        values = series.to_numpy()
        columns.append(_column(values if values.dtype.kind in "biuf" else series.astype(object).fillna("")))
    return Cells([*map(str, frame.columns)], [Block(range(1, len(frame) + 1), columns)], "row")


def read_npz(file: BinaryIO) -> Cells:
    try:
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
    for name in {"y", "y_clean", "class_names"} & set(arrays):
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
    columns = {f"x{i}": column for i, column in enumerate(X.T)}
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
