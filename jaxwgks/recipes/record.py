"""Writes a data set and, beside it, the recipe that says how it was made and how to know it again."""

import hashlib
import io
import platform
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from jaxwgks import __version__
from jaxwgks.base import runtime
from jaxwgks.base.progress import progress_bar
from jaxwgks.io import documents
from jaxwgks.io.atomic import PathLike, check_writable, replacing
from jaxwgks.io.datasets import Batch, ClassNames, check_dataset_path, write_dataset
from jaxwgks.io.documents import recipe_path

FORMAT, VERSION = documents.RECIPE
# A recipe keeps this few of the values, so that it stays small. Stored recipes depend on both numbers.
_PROBE_ROWS, _PROBE_COLUMNS = 5, 32


@dataclass(frozen=True)
class Contents:
    """A data set that `kind` and the plain values in `parameters` fix.

    Its `batches` hold X as floats, and `for_file` turns one into what the file shows."""

    kind: str
    parameters: dict[str, Any]
    description: str
    n_rows: int
    row_bytes: int
    class_names: ClassNames
    batches: Iterable[Batch]
    feature_names: list[str] | None = None
    label_name: str | None = None

    for_file: Callable[[Batch], Batch] = dict


def _spaced(size: int, most: int) -> list[int]:
    """Returns up to `most` evenly spaced indices below `size`, with the first and the last."""
    return sorted({i * (size - 1) // (most - 1) for i in range(most)})


class Fingerprinter:
    """Hashes the rows as they pass. It also keeps some probe values, since features may differ in their last bits."""

    def __init__(self, n_rows: int) -> None:
        self._rows, self._seen = _spaced(n_rows, _PROBE_ROWS), 0
        self._columns: list[int] = []
        self._values: list[list[float]] = []
        self._features, self._labels = hashlib.sha256(), hashlib.sha256()

    def see(self, batch: Batch) -> None:
        x = batch["X"]
        self._features.update(np.ascontiguousarray(x, x.dtype.newbyteorder("<")).data)
        self._labels.update(np.ascontiguousarray(batch["y"], "<i8").data)
        self._columns = _spaced(x.shape[1], _PROBE_COLUMNS)
        probes = x[[i - self._seen for i in self._rows if 0 <= i - self._seen < len(x)]][:, self._columns]
        self._values += np.ma.masked_invalid(probes).tolist()  # A gap becomes None, since JSON has no NaN.
        self._seen += len(x)

    def fingerprint(self) -> dict[str, Any]:
        return {
            "features_sha256": self._features.hexdigest(),
            "labels_sha256": self._labels.hexdigest(),
            "probe_rows": self._rows,
            "probe_columns": self._columns,
            "probe_values": self._values,
        }


def check_paths(path: PathLike, n_rows: int, row_bytes: int) -> None:
    check_dataset_path(path, n_rows, row_bytes)
    check_writable(recipe_path(path))


def fingerprinted(
    contents: Contents, then: Callable[[dict[str, Any]], Any], progress: bool | None
) -> Iterator[Batch]:
    """Yields the contents's batches, and after the last one passes their fingerprint to `then`."""
    fingerprinter = Fingerprinter(contents.n_rows)
    with progress_bar(contents.n_rows, "data", progress, "rows") as bar:
        for batch in contents.batches:
            fingerprinter.see(batch)
            yield batch
            bar.update(len(batch["y"]))
    then(fingerprinter.fingerprint())


def record(
    contents: Contents,
    path: PathLike,
    progress: bool | None,
    approve: Callable[[dict[str, Any]], Any] = bool,
    has_recipe: bool = False,
) -> Path:
    """Writes both files, and returns the recipe's path. Neither changes unless `approve(fingerprint)` returns.

    With `has_recipe` the recipe is there already, and stays as it is.
    """
    check_dataset_path(path, contents.n_rows, contents.row_bytes)
    made = f"The data were made with jaxwgks {__version__}, whose replay command makes them again from the recipe."
    fields = {
        "description": f"{contents.description} {made}",
        "kind": contents.kind,
        "parameters": contents.parameters,
        "versions": {
            "jaxwgks": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("jax", "numpy", "scipy")},
        },
        "device": runtime.device_name(),
    }
    with io.BytesIO() if has_recipe else replacing(recipe_path(path)) as file:

        def finish(fingerprint: dict[str, Any]) -> None:
            approve(fingerprint)
            file.write(documents.dumps(FORMAT, VERSION, {**fields, "data": fingerprint}).encode())
            file.flush()

        write_dataset(
            path,
            map(contents.for_file, fingerprinted(contents, finish, progress)),
            class_names=contents.class_names,
            feature_names=contents.feature_names,
            label_name=contents.label_name,
        )
    return recipe_path(path)
