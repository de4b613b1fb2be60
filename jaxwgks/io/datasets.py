"""Writes labelled data in the format that a file's suffix names."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxwgks.base import checks
from jaxwgks.base.extras import import_extra
from jaxwgks.io.atomic import PathLike, check_writable, checked_suffix, replacing
from jaxwgks.io.cells import unused_name
from jaxwgks.io.frames import is_frame, kind_of
from jaxwgks.io.writers import LABELS, WRITERS, Header
from jaxwgks.io.writers import Batch as Batch
from jaxwgks.io.writers import ClassNames as ClassNames

_MAT_BYTES = 2**31  # MATLAB loads no more as one variable of a version 5 file.
_STREAM = "write .csv, .arff or .parquet, which stream"


def check_dataset_path(path: PathLike, n_rows: int, row_bytes: int) -> None:
    """Raises now what `write_dataset` would run into after the work."""
    suffix = checked_suffix(path, WRITERS)
    check_writable(path)
    size = n_rows * row_bytes
    if suffix == ".parquet":
        import_extra("pyarrow.parquet", "data")
    if suffix == ".mat" and size >= _MAT_BYTES:
        raise ValueError(
            f"{n_rows:,} rows take {size / 1e9:,.1f} GB, and a .mat file holds {_MAT_BYTES / 1e9:.1f} GB; "
            + _STREAM
        )
    if suffix in (".npz", ".mat"):  # The batches are held beside the arrays that join them.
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

    `class_names` is the number of classes, or the label of each, which the file then holds for y. CSV, ARFF and
    Parquet stream, with the columns x0…, posterior_0…, y_clean and y. NPZ and MAT hold the arrays under their
    keys, and any labels in order as `class_names`. Floats read back exactly at their own precision.
    `feature_names` and `label_name` take the place of x0… and y; NPZ and MAT hold them under those keys.

    X may be a DataFrame with the same dtypes in every batch, whose columns then name the features by default.
    CSV, ARFF and Parquet hold its numbers, whole numbers, truth values, categories, text, dates, durations and gaps.
    NPZ and MAT hold it as floats with NaN for a gap, and refuse categories, text, dates and durations.
    """
    writer = WRITERS[checked_suffix(path, WRITERS)]
    classes: ClassNames
    if isinstance(class_names, int | np.integer):
        classes = count = int(class_names)
    else:
        count, texts = len(class_names), [str(name) for name in class_names]
        _check_names("classes", texts)
        are_places = texts == [*map(str, range(count))] and not isinstance(class_names[0], str)
        classes = count if are_places else list(class_names)
    with replacing(path) as file:
        checked = _checked(batches, count)
        first = next(checked, None)
        if first is None:
            raise ValueError(f"cannot write {path}: there are no rows; ask for at least one")
        header = _header(first, feature_names, "y" if label_name is None else label_name, classes)
        writer(file, header, itertools.chain([first], checked))


def _check_names(what: str, names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"two {what} have the same name; give each its own")
    if any("\0" in name for name in names):
        raise ValueError(
            f"one of the {what} has a null character in its name, which files do not keep; remove it"
        )


def _checked(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    """Yields the batches with their keys in column order."""
    first = None
    for batch in batches:
        arrays = {key: batch[key] for key in ("X", "posterior", *LABELS) if key in batch}
        arrays = {key: a if key == "X" and is_frame(a) else np.asarray(a) for key, a in arrays.items()}
        layout = [
            (key, [(name, kind_of(column), column.dtype) for name, column in array.items()])
            if is_frame(array)
            else (key, array.shape[1:], array.dtype)
            for key, array in arrays.items()
        ]
        first = first or layout
        if layout != first or len({len(array) for array in arrays.values()}) > 1:
            raise ValueError(
                "every batch must hold the same columns of the same types, each with one value a row"
            )
        if any(((arrays[key] < 0) | (arrays[key] >= count)).any() for key in LABELS if key in arrays):
            raise ValueError(f"labels must run from 0 to {count - 1}, one for each class")
        yield arrays


def _header(batch: Batch, features: Sequence[str] | None, label: str, classes: ClassNames) -> Header:
    X = batch["X"]
    frame = X.iloc[:0].copy() if is_frame(X) else None
    if features is None and frame is not None:
        features = frame.columns
    features = None if features is None else [str(name) for name in features]
    names = list(features or (f"x{i}" for i in range(X.shape[1])))
    _check_names("features", names)
    taken, k = set(names), batch["posterior"].shape[1] if "posterior" in batch else 0
    # A user's feature may well be called y.
    labels = [unused_name(label, taken)]
    names += [unused_name(f"posterior_{i}", taken) for i in range(k)]
    if "y_clean" in batch:
        labels.insert(0, unused_name(f"{labels[0]}_clean", taken))
    return Header(names + labels, labels, features, classes, frame)
