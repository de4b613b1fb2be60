"""Files that appear whole or not at all, and never in the place of an input."""

import errno
import io
import os
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

from jaxwgks.io import drafts

PathLike = str | os.PathLike[str]

_INPUTS: ContextVar[tuple[PathLike, ...]] = ContextVar("inputs", default=())


def checked_path(name: str, value: Any) -> Path:
    """Returns the argument called `name` as a path, with ~ expanded."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or "\0" in text:
        raise ValueError(f"{name} must be a path, as text or a pathlib.Path; got {value!r:.60}")
    return Path(os.path.expanduser(text))


def checked_suffix(path: PathLike, suffixes: Collection[str]) -> str:
    """Returns the path's suffix in lower case, if it names one of the formats that its writer has."""
    suffix = checked_path("path", path).suffix.lower()
    if suffix not in suffixes:
        raise ValueError(
            f"cannot write {path} in the format that its name asks for; end it in {', '.join(suffixes)}"
        )
    return suffix


def same_file(first: PathLike, second: PathLike) -> bool:
    """Tells whether two paths lead to one file, under any spelling or link. The file need not exist yet."""
    paths = [os.path.realpath(checked_path("path", path)) for path in (first, second)]
    try:
        return os.path.samefile(*paths)
    except OSError:
        return paths[0] == paths[1]


@contextmanager
def protecting(*inputs: PathLike) -> Iterator[None]:
    """Within the block, `check_writable` and `replacing` refuse these files, whoever derives a path to them."""
    token = _INPUTS.set((*_INPUTS.get(), *inputs))
    try:
        yield
    finally:
        _INPUTS.reset(token)


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Puts the path into the system's errors, which name no file or only the draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from None


class _NamedFile(io.FileIO):
    """A file whose failed writes name its path. Errors from other code that runs meanwhile are left alone."""

    path: PathLike

    def write(self, data: Any) -> int:
        with _naming(self.path):
            return super().write(data)

    def close(self) -> None:
        with _naming(self.path):
            super().close()


def _reserve(path: PathLike) -> tuple[Path, Path, int]:
    """Returns the real target, behind any link, and a new empty draft beside it with its descriptor."""
    target = checked_path("path", path).resolve()
    for source in _INPUTS.get():
        if same_file(source, target):
            raise ValueError(f"cannot write {path}: it would replace the input {source}; choose another path")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {target.parent} does not exist; create it first")
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise ValueError(f"cannot write {path}: it is a folder; give a file name")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ValueError(f"cannot write {path}: it is read-only or not a regular file; choose another path")
    drafts.clear_stale(target)
    try:
        return target, *drafts.create(target)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}; choose another path") from None


def check_writable(path: PathLike) -> None:
    """Raises now what `replacing` would raise after the work."""
    _, draft, descriptor = _reserve(path)
    os.close(descriptor)
    draft.unlink(missing_ok=True)


def _copy_permissions(target: Path, draft: Path) -> None:
    old = target.stat()
    mode = stat.S_IMODE(old.st_mode)
    if old.st_gid != draft.stat().st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:  # The draft has another group, which gets only the rights that everyone has.
            mode &= ~0o070 | (mode & 0o007) << 3
    draft.chmod(mode)


def _sync(folder: Path) -> None:
    """Makes a rename outlast a power cut, where the folder can be opened and synced."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of `path` if the block ends without an error."""
    target, draft, descriptor = _reserve(path)
    try:
        with ExitStack() as lock:
            lock.callback(os.close, descriptor)
            raw = _NamedFile(os.dup(descriptor), "wb")  # Some writers close the file that they are given.
            raw.path = path
            with io.BufferedWriter(raw) as file:
                yield file
            with _naming(path):
                os.fsync(descriptor)
                if target.exists():
                    _copy_permissions(target, draft)
                if sys.platform == "win32":  # Windows cannot rename an open file.
                    lock.close()
                draft.replace(target)
                _sync(target.parent)
    finally:
        draft.unlink(missing_ok=True)
