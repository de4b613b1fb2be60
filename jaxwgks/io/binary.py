"""The formats whose arrays a library reads for us: Parquet, NPZ, MATLAB and LIBSVM."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, BinaryIO

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.extras import import_extra
from jaxwgks.io.cells import Block, Cells, check_size, unused_name

MAX_UNPACKED = 5 * 10**8  # Bytes. It takes about a second to find that a packed file holds more.
LAST_IS_LABEL = b"jaxwgks.last_is_label"  # A key in the metadata of the Parquet files that we write.

_LIBRARY_BYTES = 8  # For each cell, the library holds a float64 of its own while we make ours.
_COPIES = 4  # An archive's arrays are held as loaded, and up to three more times while they are read.


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED:
        raise ValueError(
            f"it unpacks to over {MAX_UNPACKED / 1e6:,.0f} MB, the limit for a packed file; if it is meant to, "
            "unpack it or save it as CSV first"
        )


@contextmanager
def refusing_damage(message: str) -> Iterator[None]:
    """Libraries report a damaged file in a dozen types of error. Each becomes `message`, with its text at {}."""
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:
        raise ValueError(message.format(" ".join(str(error).split()) or type(error).__name__)) from None


def read_parquet(file: BinaryIO) -> Cells:
    parquet, pandas = import_extra("pyarrow.parquet", "data"), import_extra("pandas", "data")
    damaged = "it is damaged, or not a Parquet file ({}); save it again"
    with refusing_damage(damaged):
        metadata = parquet.read_metadata(file)
    check_size(metadata.num_rows, metadata.num_columns, more_a_cell=_LIBRARY_BYTES)
    with refusing_damage(damaged):
        table = parquet.read_table(file)
        frame = table.to_pandas(integer_object_nulls=True)
        stored = (table.schema.pandas_metadata or {}).get("columns", [])
        # Parquet itself keeps only categories of text, and pandas notes the others.
        categorical = {column["name"] for column in stored if column["pandas_type"] == "categorical"}
        last_is_label = LAST_IS_LABEL in (table.schema.metadata or {})
        del table
        index = frame.index
        plain = isinstance(index, pandas.RangeIndex) and index.name is None
        levels = [] if plain else [index.get_level_values(i) for i in range(index.nlevels)]
        # The index comes last, so that the other columns have the numbers that pandas shows.
        series = [column for _, column in frame.items()] + levels
        names = ["index" if column.name is None else str(column.name) for column in series]
        columns = [
            column.to_numpy()
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
            else _column(np.where(column.isna(), None, column.astype(object)))
            for column in series
        ]
    return Cells(
        names,
        [Block(range(1, len(frame) + 1), columns)],
        "row",
        aside=dict.fromkeys(range(frame.shape[1], len(names)), "pandas stored it as the index"),
        verbatim=range(len(names)),
        nominal={j for j, c in enumerate(series) if c.dtype.name == "category" or names[j] in categorical},
        last_is_label=last_is_label,
    )


def read_libsvm(file: BinaryIO) -> Cells:
    load = import_extra("sklearn.datasets", "data").load_svmlight_file
    with refusing_damage("each line of LIBSVM should be one label and then index:value pairs ({})"):
        X, y = load(file)
    check_size(*X.shape)
    labels = [repr(label).removesuffix(".0") for label in y.tolist()]
    names = [*map(str, range(1, X.shape[1] + 1)), "label"]
    return Cells(names, [Block(range(1, len(y) + 1), [*X.toarray().T, labels])], "row", labels=["label"])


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
        shapes = {name: shape for name, shape, _ in whosmat(file)}
    if len(shapes.get("X", ())) == 2:
        check_size(*shapes["X"], more_a_cell=_LIBRARY_BYTES)
    with refusing_damage(damaged):
        arrays = {name: value for name, value in loadmat(file).items() if not name.startswith("__")}
        for name in {"y", "y_clean", "class_names", "feature_names", "label_name"} & set(arrays):
            if arrays[name].dtype == object:  # It is a cell array, each of whose cells is an array.
                arrays[name] = np.array(["".join(map(str, cell.flat)) for cell in arrays[name].flat])
            elif (
                arrays[name].dtype.kind == "U"
            ):  # It is a character matrix, whose rows are padded with spaces.
                arrays[name] = np.char.rstrip(arrays[name], " ")
    return _from_arrays(arrays)


def _column(values: Any) -> Any:
    """Returns an array of numbers as it is, and any other as cells."""
    return values if values.dtype.kind in "biuf" else [*map(_cell, values.tolist())]


def _cell(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.decode() if isinstance(value, bytes) else str(value)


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
            named = labels.dtype.kind in "iu" and ((labels >= 0) & (labels < len(classes))).all()
            others[name] = classes[labels] if named else labels
    for name, column in others.items():
        if len(column) != len(X):
            raise ValueError(f"X has {len(X):,} rows and {name} {len(column):,} labels; give each row one")
    names, columns = [*names, *others], [*X.T, *others.values()]
    block = Block(range(1, len(X) + 1), [*map(_column, columns)])
    return Cells(names, [block], "row", verbatim=range(len(names)), last_is_label=True)
