"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def _reserve(path: PathLike) -> tuple[Path, Path]:
    """The real target, behind any link, and a new empty file beside it."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {target.parent} does not exist; create it first")
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise ValueError(f"cannot write {path}: it is a folder; give a file name")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ValueError(f"cannot write {path}: it is read-only or not a regular file; choose another path")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}; choose another path") from None
    return target, draft


def check_writable(path: PathLike) -> None:
    """Raises now what `replacing` would raise after the work."""
    _reserve(path)[1].unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends without an error."""
    target, draft = _reserve(path)
    try:
        with draft.open("wb") as file:
            yield file
        with draft.open("rb+") as written:  # some writers close the file that they are given
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
