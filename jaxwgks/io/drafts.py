"""Drafts are the hidden files that writes go to. A live run locks its draft, which tells it from a killed run's."""

import hashlib
import os
import platform
import re
import secrets
import sys
import warnings
from contextlib import suppress
from pathlib import Path

_HOST = hashlib.sha256(platform.node().encode()).hexdigest()[:8]
_DRAFT = re.compile(r"\.(.*)\.(?:([0-9a-f]{8})-)?[0-9a-f]{8}\.part", re.DOTALL)
_CROWDED = 1000  # A folder with more files is listed only once, or many writes would take quadratic time.

_crowded: dict[Path, list[str]] = {}


def _stem(target: Path) -> str:
    """Returns the start of the name, short enough for any file system whatever the alphabet."""
    return os.fsencode(target.name)[:100].decode(errors="ignore")


def _is_held(descriptor: int) -> bool | None:
    """Tries to take the lock. Returns whether another process holds it, or None if the file system has no locks."""
    if sys.platform == "win32":
        return False  # Windows needs no lock, as it cannot remove an open file.
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return True if isinstance(error, BlockingIOError) else None
    return False


def create(target: Path) -> tuple[Path, int]:
    """Returns a new draft beside the target, and the descriptor that holds its lock."""
    mode = 0o600 if target.exists() else 0o666  # The target may be private.
    while True:
        draft = target.with_name(f".{_stem(target)}.{_HOST}-{secrets.token_hex(4)}.part")
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), mode)
        if not _is_held(descriptor) and draft.exists():
            return draft, descriptor
        os.close(descriptor)  # Another run took it for stale in the instant before the lock.


def _drafts_in(folder: Path) -> list[str]:
    if folder in _crowded:
        return _crowded[folder]
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    found = [name for name in names if name.endswith(".part")]
    if len(names) > _CROWDED:
        _crowded[folder] = found
    return found


def clear_stale(target: Path) -> None:
    """Removes the drafts of this target that killed runs left, and reports those that may yet be alive."""
    for name in _drafts_in(target.parent):
        match, draft = _DRAFT.fullmatch(name), target.with_name(name)
        if not match or match[1] != _stem(target) or draft.is_symlink() or not draft.is_file():
            continue
        with suppress(OSError), draft.open("rb+") as file:  # It may be gone, or another user's.
            held = _is_held(file.fileno())
            if held is False and match[2] == _HOST:  # A cluster's locks may not reach other hosts.
                if sys.platform == "win32":
                    file.close()
                draft.unlink()
            elif not held:
                warnings.warn(
                    f"{draft} is left from an unfinished write; delete it, unless a run is still writing it",
                    stacklevel=1,
                )
