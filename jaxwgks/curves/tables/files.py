"""The file of a lookup table: CSV under `#` lines that give its format, its making and a checksum."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from jaxwgks.base.checks import Floats
from jaxwgks.io.atomic import PathLike, checked_path
from jaxwgks.io.columns import read_columns, write_columns

T = TypeVar("T")
Notes = dict[str, str]
Columns = dict[str, Floats]

_READERS = {"jaxwgks table": "load_table", "jaxwgks curves": "load_curves"}


@dataclass(frozen=True)
class TableFile:
    """One format of file, with the columns and the `#` lines, called notes, that such a file must have."""

    name: str
    version: int
    columns: tuple[str, ...]
    notes: tuple[str, ...]

    def write(self, path: PathLike, table: Any, notes: Mapping[str, Any]) -> None:
        """Writes the attributes of `table` that this format has as columns."""
        columns = {name: getattr(table, name) for name in self.columns}
        head = {"format": self.name, "format_version": self.version}
        write_columns(
            path, columns, {**head, **notes, "rows": table.k.size, "sha256": self._checksum(columns)}
        )

    def _checksum(self, columns: Columns) -> str:
        """Hashes the numbers rather than the text, so that other line ends or quotes do not matter."""
        digest = hashlib.sha256()
        for name in self.columns:
            digest.update((columns[name] + 0.0).astype("<f8").tobytes())
        return digest.hexdigest()

    def check(self, notes: Notes, columns: Columns) -> None:
        if notes.get("format_version") != str(self.version):
            raise ValueError(
                f"its format version is {notes.get('format_version')}, and this release reads {self.version} "
                "(upgrade jaxwgks for a newer one)"
            )
        lacking = [name for name in self.columns if name not in columns]
        lacking += [name for name in (*self.notes, "rows", "sha256") if name not in notes]
        if lacking:
            raise ValueError(f"it is damaged, and lacks {', '.join(lacking)}")
        if notes["rows"] != str(rows := columns["k"].size):
            raise ValueError(f"it is damaged, with {rows} rows where it should have {notes['rows']}")
        if notes["sha256"] != self._checksum(columns):
            raise ValueError(
                "its numbers fail their checksum, so they were damaged, edited, sorted or rounded"
            )


def read_table(path: PathLike, makers: Mapping[TableFile, Callable[[Notes, Columns], T]]) -> T:
    """Checks the file, and returns what the function in `makers` for its format makes of the notes and columns."""
    path, formats = checked_path("path", path), {each.name: each for each in makers}
    try:
        notes, columns = read_columns(path, list({name: 0 for each in makers for name in each.columns}))
        if (found := notes.get("format")) in formats:
            formats[found].check(notes, columns)
            return makers[formats[found]](notes, columns)
        if found not in _READERS:
            lines = " or ".join(f"'# format: {name}'" for name in formats)
            raise ValueError(f"it lacks the line {lines}")
    except ValueError as error:
        raise ValueError(f"cannot use the table {path}: {error}; jaxwgks table makes a new one") from None
    raise ValueError(f"{path} has the format '{found}'; read it with {_READERS[found]}")
