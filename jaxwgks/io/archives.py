"""A versioned document and some arrays in one NPZ file."""

import io
import zipfile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.io import documents
from jaxwgks.io.atomic import PathLike, replacing

Arrays = dict[str, NDArray[Any]]


class Archive(NamedTuple):
    fields: dict[str, Any]
    arrays: Arrays


def write_archive(path: PathLike, kind: str, version: int, fields: dict[str, Any], arrays: Arrays) -> None:
    document = documents.dumps(kind, version, {**fields, "arrays": sorted(arrays)})
    contents: dict[str, Any] = {"document": np.frombuffer(document.encode(), np.uint8), **arrays}
    with replacing(path) as file:
        np.savez(file, **contents)


def read_archive(content: bytes, kind: str, version: int) -> Archive:
    """Reads what `write_archive` wrote. The zip format's own checksums guard the arrays."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = archive.namelist()
            arrays = {name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name))) for name in names}
        document = arrays.pop("document").tobytes()
    except Exception as error:  # zipfile and NumPy report damage in a dozen types of error.
        raise ValueError(f"it is damaged, or not a {kind} ({error})") from None
    fields = documents.loads(document, kind, version)
    if fields["arrays"] != sorted(arrays):
        raise ValueError("it is damaged, and lacks some of its arrays")
    return Archive(fields, arrays)
