"""One writer for each format of data file. `write_dataset` has checked the batches that they get."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from jaxwgks.base.extras import import_extra
from jaxwgks.io import frames
from jaxwgks.io.cells import LAST_IS_LABEL
from jaxwgks.io.marks import csv_text, marked, quoted
from jaxwgks.io.spellings import GAPS_AMONG_NUMBERS, are_plain_numbers, is_number

# "X" (rows, d) and "y" (rows,), and optionally "y_clean" (rows,) and "posterior" (rows, k). X may be a DataFrame.
Batch = Mapping[str, Any]
ClassNames = Sequence[Any] | int

LABELS = ("y_clean", "y")

_CELLS_AT_ONCE = 2**16  # A block of this many Python objects takes a few megabytes.
_ARFF_TYPES = {"number": "numeric", "whole": "integer", "boolean": "{False,True}", "text": "string"}
_ARFF_TYPES["time"] = "string"  # Its own type for dates holds neither durations nor every precision.
_ARFF_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


class Header(NamedTuple):
    """What a file says before its rows.

    Attributes:
        names: the names of all the columns.
        labels: the last one or two of those, which hold labels.
        features: the names of the features, or None if they are x0, x1 and so on.
        classes: the number of classes, or the label of each.
        frame: the first batch's X, if that is a DataFrame.
    """

    names: list[str]
    labels: list[str]
    features: Sequence[str] | None
    classes: ClassNames
    frame: Any

    def class_names(self) -> list[str]:
        return [*map(str, range(self.classes) if isinstance(self.classes, int) else self.classes)]

    def class_values(self, text: type) -> Any:
        """Returns the labels as an array of numbers or truth values if they allow that, and otherwise of `text`."""
        if isinstance(self.classes, int):
            return np.arange(self.classes)
        values = np.array(self.classes)
        is_plain = values.dtype.kind in "biuf" and len(set(map(type, self.classes))) == 1
        return values if is_plain else np.array(self.class_names(), text)


def _write_rows(
    file: BinaryIO, batches: Iterable[Batch], labels: list[str], cells_of: Callable[[Any], Any]
) -> None:
    """Writes lines of cells between commas. `cells_of` turns a column of a DataFrame into text."""
    label_cells = np.array(labels, object)
    for batch in batches:
        arrays, formats = dict(batch), []
        for key, array in batch.items():
            if key in LABELS:
                arrays[key] = label_cells[array][:, None]
            elif frames.is_frame(array):
                arrays[key] = np.column_stack([cells_of(column) for _, column in array.items()])
            # Nine digits identify a float32, and seventeen a float64.
            form = "%s" if arrays[key].dtype == object else "%.9g" if array.itemsize == 4 else "%.17g"
            formats += [form] * arrays[key].shape[1]
        line, step = ",".join(formats) + "\n", max(1, _CELLS_AT_ONCE // len(formats))
        for start in range(0, len(batch["y"]), step):
            cells = np.column_stack([array[start : start + step].astype(object) for array in arrays.values()])
            # One % operation formats the whole block, so no Python code runs for each row.
            file.write((line * len(cells) % tuple(cells.ravel().tolist())).encode())


def _csv_cells(column: Any) -> Any:
    def spell(texts: list[str]) -> list[str]:
        # Codes that are all numbers stay plain, for the sake of other programs. The recipe says what they are.
        unpadded = [re.sub(r"^0+(?=\d)", "", text) for text in texts]
        plain = frames.kind_of(column) == "category" and are_plain_numbers(unpadded)
        return [csv_text(text, even_numbers=not plain) for text in texts]

    # A date or a duration is never taken for a formula or a number, so it needs no mark.
    return frames.as_cells(column, list if frames.kind_of(column) == "time" else spell, "")


def _csv(file: BinaryIO, header: Header, batches: Iterable[Batch]) -> None:
    # Quotes around every name, over rows that have none, tell a header from data. Other readers ignore them.
    doubtful = header.frame is not None or any(
        is_number(name) or marked(name) != name or name.startswith("#") for name in header.names
    )
    names = [quoted(marked(name)) if doubtful else csv_text(name) for name in header.names]
    file.write(f"{','.join(names)}\n".encode())
    classes = header.class_names()
    wholes = [float(name.replace(",", ".")) for name in classes if re.fullmatch(r"[-+]?\d+([.,]0+)?", name)]
    # Numbers are marked as text if two would merge, as 1 and 1.0 would, or would make the class None a gap.
    numbers = set(classes) - GAPS_AMONG_NUMBERS
    merging = all(map(is_number, numbers)) and (len(set(wholes)) < len(wholes) or len(numbers) < len(classes))
    _write_rows(file, batches, [csv_text(name, merging) for name in classes], _csv_cells)


def _arff_texts(texts: list[str]) -> list[str]:
    return [
        text if re.fullmatch(r"[-+.\w]+", text) else f"'{text.translate(_ARFF_ESCAPES)}'" for text in texts
    ]


def _nominal(values: list[str]) -> str:
    return "{" + ",".join(_arff_texts(values)) + "}"


def _arff(file: BinaryIO, header: Header, batches: Iterable[Batch]) -> None:
    classes = header.class_names()
    types = [
        _ARFF_TYPES.get(frames.kind_of(column)) or _nominal(frames.category_names(column))
        for _, column in (() if header.frame is None else header.frame.items())
    ]
    types += ["numeric"] * (len(header.names) - len(types) - len(header.labels))
    types += [_nominal(classes)] * len(header.labels)
    attributes = "".join(
        f"@attribute {name} {kind}\n" for name, kind in zip(_arff_texts(header.names), types, strict=True)
    )
    file.write(f"@relation jaxwgks\n\n{attributes}\n@data\n".encode())
    _write_rows(file, batches, _arff_texts(classes), lambda column: frames.as_cells(column, _arff_texts, "?"))


def _arrow_tables(header: Header, batches: Iterable[Batch]) -> Iterator[Any]:
    arrow = import_extra("pyarrow", "data")
    classes = None if isinstance(header.classes, int) else arrow.array(header.class_values(object))
    for batch in batches:
        columns, metadata = [], {LAST_IS_LABEL: b""}
        for key, array in batch.items():
            if key in LABELS:
                columns.append(array if classes is None else classes.take(array))
            elif frames.is_frame(array):
                # A column of objects has no type of its own, and a batch may hold only its gaps.
                named = array.set_axis(header.features, axis=1)
                text = {name: "string" for name, dtype in named.dtypes.items() if dtype == np.dtype(object)}
                table = arrow.Table.from_pandas(named.astype(text), preserve_index=False)
                columns += table.columns
                metadata |= table.schema.metadata  # With these pandas restores its dtypes.
            else:
                columns += list(array.T.copy())
        yield arrow.table(columns, names=header.names, metadata=metadata)


def _parquet(file: BinaryIO, header: Header, batches: Iterable[Batch]) -> None:
    parquet, tables = import_extra("pyarrow.parquet", "data"), _arrow_tables(header, batches)
    first = next(tables)
    # Continuous values never repeat, so a dictionary of them is wasted work.
    repeating = header.labels if header.frame is None else True
    with parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        for part in itertools.chain([first], tables):
            writer.write_table(part)


def _joined(header: Header, batches: Iterable[Batch], suffix: str, text: type) -> dict[str, Any]:
    """Returns the arrays of a file that holds each whole, with any names as arrays of type `text`."""
    parts = [
        {**batch, "X": frames.as_floats(batch["X"], suffix)} if frames.is_frame(batch["X"]) else batch
        for batch in batches
    ]
    arrays = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if header.features is not None:
        arrays["feature_names"] = np.array(header.features, text)
    if not isinstance(header.classes, int):
        arrays["class_names"] = header.class_values(text)
        arrays |= {key: arrays["class_names"][arrays[key]] for key in LABELS if key in arrays}
    if header.labels[-1] != "y":
        arrays["label_name"] = np.array(header.labels[-1:], text)
    return arrays


def _npz(file: BinaryIO, header: Header, batches: Iterable[Batch]) -> None:
    np.savez(file, **_joined(header, batches, ".npz", str))


def _mat(file: BinaryIO, header: Header, batches: Iterable[Batch]) -> None:
    from scipy.io import savemat

    # Objects become a cell array; a character matrix would pad the names with spaces.
    savemat(file, _joined(header, batches, ".mat", object), oned_as="column")


WRITERS: dict[str, Callable[[BinaryIO, Header, Iterable[Batch]], None]] = {
    ".csv": _csv,
    ".npz": _npz,
    ".parquet": _parquet,
    ".arff": _arff,
    ".mat": _mat,
}
