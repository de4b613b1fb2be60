"""Writes labelled data in the format that a file's suffix names."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.extras import import_extra
from jaxwgks.io.atomic import PathLike, check_writable, checked_path, replacing
from jaxwgks.io.marks import csv_text

# "X" (rows, d) and "y" (rows,), and optionally "y_clean" (rows,) and "posterior" (rows, k).
Batch = Mapping[str, np.ndarray]
ClassNames = Sequence[str] | int

_PREFIXES = {"X": "x", "posterior": "posterior_"}
_LABELS = ("y_clean", "y")
_CELLS_AT_ONCE = 2**16
_MAT_BYTES = 2**31  # the most that MATLAB loads as one variable of a version 5 file
_STREAM = "write .csv, .arff or .parquet, which stream"


def check_dataset_path(path: PathLike, n_rows: int, row_bytes: int) -> None:
    """Raises now what `write_dataset` would run into after the work."""
    suffix = _suffix(path)
    check_writable(path)
    size = n_rows * row_bytes
    if suffix == ".parquet":
        import_extra("pyarrow.parquet", "data")
    if suffix == ".mat" and size >= _MAT_BYTES:
        raise ValueError(
            f"{n_rows:,} rows take {size / 1e9:,.1f} GB, and a .mat file holds {_MAT_BYTES / 1e9:.1f} GB; "
            + _STREAM
        )
    if suffix in (".npz", ".mat"):  # the batches, and the arrays that they are joined into
        checks.fits_memory(f"{n_rows:,} rows as {suffix}", 2 * size, _STREAM)


def write_dataset(
    path: PathLike,
    batches: Iterable[Batch],
    *,
    class_names: ClassNames,
    feature_names: Sequence[str] | None = None,
    label_name: str | None = None,
) -> None:
    """Writes the batches as one file, which appears whole or not at all.

    `class_names` is the number of classes, or a name for each. CSV, ARFF and Parquet stream, with the columns
    x0…, posterior_0…, y_clean and y, and show the names as labels. NPZ and MAT hold the arrays under their
    keys, and any names as `class_names`. Floats read back exactly at their own precision.
    `feature_names` and `label_name` take the place of x0… and y; NPZ and MAT hold the first under that key.
    """
    writer = _WRITERS[_suffix(path)]
    classes: ClassNames
    if isinstance(class_names, int | np.integer):
        classes = count = int(class_names)
    else:
        classes, count = [str(name) for name in class_names], len(class_names)
        if len(set(classes)) < count:
            raise ValueError("two classes have the same name; give each its own")
    with replacing(path) as file:
        checked = _checked(batches, count)
        first = next(checked, None)
        if first is None:
            raise ValueError(f"cannot write {path}: there are no rows; ask for at least one")
        header = _header(first, feature_names, label_name or "y")
        writer(file, header, itertools.chain([first], checked), classes)


def _suffix(path: PathLike) -> str:
    suffix = checked_path("path", path).suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(f"cannot tell the format of {path}; end it in {', '.join(_WRITERS)}")
    return suffix


def _checked(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    """The batches with their keys in column order."""
    layouts = set()
    for batch in batches:
        arrays = {key: np.asarray(batch[key]) for key in (*_PREFIXES, *_LABELS) if key in batch}
        layouts.add(tuple((key, array.shape[1:], array.dtype) for key, array in arrays.items()))
        if len(layouts) > 1 or len({len(array) for array in arrays.values()}) > 1:
            raise ValueError("every batch must hold the same columns, each with one value a row")
        if any(((arrays[key] < 0) | (arrays[key] >= count)).any() for key in _LABELS if key in arrays):
            raise ValueError(f"labels must run from 0 to {count - 1}, one for each class")
        yield arrays


class Header(NamedTuple):
    names: list[str]  # of all the columns
    labels: list[str]  # the last one or two of them
    features: Sequence[str] | None  # if they have names of their own


def _header(batch: Batch, features: Sequence[str] | None, label: str) -> Header:
    numbered = {k: [f"{_PREFIXES[k]}{i}" for i in range(batch[k].shape[1])] for k in _PREFIXES if k in batch}
    names, labels = list(features or numbered["X"]), [f"{label}_clean"] * ("y_clean" in batch) + [label]
    taken = set(names)
    for name in numbered.get("posterior", []) + labels:
        while name in taken:  # a user's feature may well be called y
            name += "_"
        names.append(name)
        taken.add(name)
    return Header(names, names[-len(labels) :], features)


def _write_rows(file: BinaryIO, batches: Iterable[Batch], width: int, names: list[str] | None) -> None:
    """One % operation formats a whole block, so no Python code runs for each row."""
    labels = np.array(names, object)
    step = max(1, _CELLS_AT_ONCE // width)
    for batch in batches:
        line = ",".join(
            "%s" if key in _LABELS else ",".join(["%.9g" if a.itemsize == 4 else "%.17g"] * a.shape[1])
            for key, a in batch.items()
        )
        for start in range(0, len(batch["y"]), step):
            parts = {key: array[start : start + step] for key, array in batch.items()}
            cells = np.column_stack(
                [labels[a] if names and key in _LABELS else a.astype(object) for key, a in parts.items()]
            )
            file.write((f"{line}\n" * len(cells) % tuple(cells.ravel().tolist())).encode())


def _arff_text(name: str) -> str:
    if re.fullmatch(r"[-+.\w]+", name):
        return name
    escapes = {"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
    return f"'{name.translate(str.maketrans(escapes))}'"


def _csv(file: BinaryIO, header: Header, batches: Iterable[Batch], classes: ClassNames) -> None:
    file.write(f"{','.join(map(csv_text, header.names))}\n".encode())
    _write_rows(
        file, batches, len(header.names), None if isinstance(classes, int) else [*map(csv_text, classes)]
    )


def _arff(file: BinaryIO, header: Header, batches: Iterable[Batch], classes: ClassNames) -> None:
    names = [*map(str, range(classes))] if isinstance(classes, int) else [*map(_arff_text, classes)]
    nominal = "{" + ",".join(names) + "}"
    attributes = "".join(
        f"@attribute {_arff_text(name)} {nominal if name in header.labels else 'numeric'}\n"
        for name in header.names
    )
    file.write(f"@relation jaxwgks\n\n{attributes}\n@data\n".encode())
    _write_rows(file, batches, len(header.names), names)


def _parquet(file: BinaryIO, header: Header, batches: Iterable[Batch], classes: ClassNames) -> None:
    arrow, parquet = import_extra("pyarrow", "data"), import_extra("pyarrow.parquet", "data")
    names = None if isinstance(classes, int) else arrow.array(classes)

    def table(batch: Batch) -> Any:
        numbers = [column for key in _PREFIXES if key in batch for column in batch[key].T.copy()]
        labels = [batch[key] if names is None else names.take(batch[key]) for key in _LABELS if key in batch]
        return arrow.table(numbers + labels, names=header.names)

    tables = map(table, batches)
    first = next(tables)
    # Continuous values never repeat, so a dictionary of them is wasted work.
    with parquet.ParquetWriter(file, first.schema, use_dictionary=header.labels) as writer:
        for part in itertools.chain([first], tables):
            writer.write_table(part)


def _joined(header: Header, batches: Iterable[Batch], classes: ClassNames, text: type) -> dict[str, Any]:
    parts = list(batches)
    arrays = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if header.features is not None:
        arrays["feature_names"] = np.array(header.features, text)
    return arrays if isinstance(classes, int) else {**arrays, "class_names": np.array(classes, text)}


def _npz(file: BinaryIO, header: Header, batches: Iterable[Batch], classes: ClassNames) -> None:
    np.savez(file, **_joined(header, batches, classes, str))


def _mat(file: BinaryIO, header: Header, batches: Iterable[Batch], classes: ClassNames) -> None:
    from scipy.io import savemat

    # Objects become a cell array; a character matrix would pad the names with spaces.
    savemat(file, _joined(header, batches, classes, object), oned_as="column")


_WRITERS: dict[str, Callable[[BinaryIO, Header, Iterable[Batch], ClassNames], None]] = {
    ".csv": _csv,
    ".npz": _npz,
    ".parquet": _parquet,
    ".arff": _arff,
    ".mat": _mat,
}
