"""A study's finished units of work, kept in its folder so that a run can continue."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from jaxwgks import __version__
from jaxwgks.base.progress import progress_bar
from jaxwgks.io import documents
from jaxwgks.io.atomic import PathLike, check_writable, checked_path, replacing

Unit = TypeVar("Unit")

_FORMAT, _VERSION = "jaxwgks study", 1
_SECONDS_BETWEEN_SAVES = 2.0  # An interruption loses no more work than this, and saving costs little.


class Journal:
    """Keeps finished results in `name`.json in the folder `out`, or only in memory if `out` is None.

    A unit's result depends on the parameters and the unit alone, so a run that is continued gives the rows of
    an unbroken one. `files` names what else the study will write there.
    """

    def __init__(
        self, out: PathLike | None, name: str, parameters: dict[str, Any], files: Sequence[str]
    ) -> None:
        self._name = name
        # Monte Carlo values may change between releases, and rows of two releases must not mix.
        self.parameters = json.loads(json.dumps({**parameters, "jaxwgks": __version__}))
        self._done: dict[str, Any] = {}
        self.folder = None if out is None else checked_path("out", out)
        if self.folder is None:
            return
        self._path = self.folder / f"{name}.json"
        if self._path.exists():
            self._done = self._read()
        elif taken := [file for file in files if (self.folder / file).exists()]:
            raise ValueError(
                f"{self.folder} holds {taken[0]} but no {name}.json to say what made it; choose another folder"
            )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(f"cannot make the folder {out}: {error.strerror}; choose another") from None
        for file in (self._path.name, *files):
            check_writable(self.folder / file)

    def _read(self) -> dict[str, Any]:
        try:
            fields = documents.loads(self._path.read_bytes(), _FORMAT, _VERSION)
        except (ValueError, OSError) as error:
            raise ValueError(
                f"cannot continue from {self._path}: {error}, or choose another folder"
            ) from None
        stored = fields["parameters"]
        for name in {**self.parameters, **stored}:
            old, new = stored.get(name), self.parameters.get(name)
            if old != new:
                raise ValueError(
                    f"{self.folder} holds a run with other parameters: {name} is {old!r:.80} there and "
                    f"{new!r:.80} here; repeat that run's parameters, or choose another folder"
                )
        return fields["done"]

    def _save(self) -> None:
        if self.folder is not None:
            fields = {"study": self._name, "parameters": self.parameters, "done": self._done}
            with replacing(self._path) as file:
                file.write(documents.dumps(_FORMAT, _VERSION, fields).encode())

    def complete(
        self, units: Sequence[Unit], work: Callable[[list[Unit]], Iterable[Any]], progress: bool | None
    ) -> list[Any]:
        """Returns the result of every unit. A unit is a tuple of plain values, and `work` yields the missing
        results.
        """
        keys = [json.dumps(unit) for unit in units]
        missing = [i for i, key in enumerate(keys) if key not in self._done]
        saved, unsaved = time.monotonic(), False
        try:
            with progress_bar(len(missing), f"study {self._name}", progress, "runs") as bar:
                for i, result in zip(missing, work([units[i] for i in missing]), strict=True):
                    self._done[keys[i]], unsaved = result, True
                    bar.update()
                    if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                        self._save()
                        saved, unsaved = time.monotonic(), False
        finally:
            if unsaved:
                self._save()
        return [self._done[key] for key in keys]
