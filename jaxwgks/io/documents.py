"""Versioned JSON documents that carry a checksum of their own content."""

import hashlib
import json
from typing import Any

from jaxwgks.io.upgrades import upgraded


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


def loads(text: str | bytes, kind: str, version: int) -> dict[str, Any]:
    """Returns the fields of a document of this kind, as format `version` has them, even if it is older."""
    try:
        fields = json.loads(text)
    except ValueError as error:
        raise ValueError(f"this is damaged or not a {kind}: it is not valid JSON ({error})") from None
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
