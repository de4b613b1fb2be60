"""Versioned JSON documents that carry a checksum of their own content."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from jaxwgks.base import checks
from jaxwgks.io.atomic import PathLike
from jaxwgks.io.upgrades import upgraded

# The kind and the newest version of a recipe, which the reader of data files opens too.
RECIPE = (
    "jaxwgks recipe",
    4,
)

_DEEPEST = 64  # Ours nest about a dozen deep, and Python's recursion gives out at some hundreds.
# Bytes. Parsing this many takes under a second, so only a larger file must name its format early.
_SMALL = 2**25
_BYTES_A_BYTE = 10  # The text, its values as Python objects, and their copies for the checksum.


def recipe_path(path: PathLike) -> Path:
    return Path(f"{os.fspath(path)}.recipe.json")


def _is_too_deep(fields: Any) -> bool:
    level = [fields]
    for _ in range(_DEEPEST):
        parts = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for part in parts for value in part if isinstance(value, dict | list)]
    return bool(level)


def _checksum(fields: dict[str, Any]) -> str:
    """Hashes the values rather than the text, so that spacing, key order and 1 against 1.0 do not matter."""
    values = json.loads(
        json.dumps(fields), parse_float=lambda text: int(x) if (x := float(text)) % 1 == 0 else x
    )
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def dumps(kind: str, version: int, fields: dict[str, Any]) -> str:
    fields = {"format": kind, "format_version": version, **fields}
    return (
        json.dumps({**fields, "checksum": _checksum(fields)}, indent=1, allow_nan=False, ensure_ascii=False)
        + "\n"
    )


def read_bytes(path: Path, kind: str) -> bytes:
    """Returns a document's file. One that is large and something else is refused from its start alone."""
    with path.open("rb") as file:
        content = file.read(_SMALL)
        if len(content) < _SMALL:
            return content
        if f'"{kind}"' not in content.decode(json.detect_encoding(content), "replace"):
            raise ValueError(f'this is not a {kind}: its first {_SMALL / 1e6:.0f} MB lack "format": "{kind}"')
        checks.fits_memory(f"this {kind}", _BYTES_A_BYTE * path.stat().st_size, "use a machine with more")
        return content + file.read()


def read(path: Path, kind: str, version: int) -> dict[str, Any]:
    return loads(read_bytes(path, kind), kind, version)


def loads(text: str | bytes, kind: str, version: int) -> dict[str, Any]:
    """Returns the fields of a document of this kind, as format `version` has them, even if it is older."""
    try:
        fields = json.loads(text)
        too_deep = isinstance(fields, dict | list) and _is_too_deep(fields)
    except RecursionError:
        too_deep = True
    except ValueError as error:
        raise ValueError(f"this is damaged or not a {kind}: it is not valid JSON ({error})") from None
    if too_deep:
        raise ValueError(f"this is damaged or not a {kind}: it is nested over {_DEEPEST} levels deep")
    if not isinstance(fields, dict) or fields.get("format") != kind:
        raise ValueError(f'this is damaged or not a {kind}: it lacks "format": "{kind}"')
    found = fields.get("format_version")
    if isinstance(found, int | float) and found > version:
        raise ValueError(
            f"this {kind} has the newer format version {found}; upgrade jaxwgks, which reads {version}"
        )
    if fields.pop("checksum", None) != _checksum(fields):
        raise ValueError(f"this {kind} is damaged or was edited: it fails its checksum; use the original")
    return upgraded(fields, version)
