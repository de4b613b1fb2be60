"""Brings the fields of an older file up to date as it is read, so that all other code knows one version of each."""

from typing import Any

Fields = dict[str, Any]

_WHITE_GAUSSIAN = {"family": "gaussian", "cov": None, "loc": None, "scale": 1.0}
_NO_NAMES = {"features": None, "classes": None, "label": None}


def _density(fields: Any) -> Any:
    """Version 1 knew a custom density by a few samples alone, with no summary of many."""
    if isinstance(fields, list):
        return [*map(_density, fields)]
    if fields["family"] != "custom":
        return fields
    return {**fields, "fingerprint": {"summary": None, **fields["fingerprint"]}}


def _column(fields: Fields) -> Fields:
    """A column listed its categories, or packed its distinct numbers, and refused any other category."""
    values, kept = fields["values"], {name: fields[name] for name in ("name", "dtype", "has_gaps")}
    if isinstance(values, list):
        return {**kept, "kind": "category", "categories": values, "pool": None}
    return {**kept, "kind": "whole" if values.startswith("<i") else "number", "categories": [], "pool": None}


def _trees(fields: Fields) -> Fields:
    """The trees of version 3 held real values, and were another model than the one that has their name now."""
    fields, columns = dict(fields), fields["columns"]
    parts = {name: fields.pop(name) for name in ("column_models", "scores")}
    parts["values"] = [own["values"] if isinstance(own["values"], str) else None for own in columns]
    return {**fields, "model": "trees with real values", "columns": [*map(_column, columns)], "parts": parts}


def _problem(fields: Fields) -> Fields:
    """Versions 1 to 3 left out these fields where they had these values. A derived problem had no stream of its own."""
    fields = {"model": "classes", "names": _NO_NAMES, "fit_report": None, "stream": "", **fields}
    if fields["fit_report"]:
        fields["fit_report"] = {**fields["fit_report"], "closest_share": None, "closest_share_stderr": None}
    return (
        _trees(fields) if fields["model"] == "trees" else {**fields, "density": _density(fields["density"])}
    )


def _recipe(fields: Fields) -> Fields:
    """A recipe that does not say how its warps were computed was made with fused ones."""
    if fields["kind"] != "wgks":
        return fields
    parameters = {"fused_warps": True, **fields["parameters"]}
    return {**fields, "parameters": {**parameters, "problem": _problem(parameters["problem"])}}


def _checkpoint(fields: Fields) -> Fields:
    """Versions 1 and 2 held independent samples.

    Version 1 had one density, or none for the white Gaussian, and no checksum of its arrays.
    """
    if fields["format_version"] == 1:
        densities = [_density(fields["density"] or _WHITE_GAUSSIAN)]
        fields = {**fields, "densities": densities, "clusters": 1, "options": None, "arrays_checksum": None}
    return {**fields, "points": "random"}


_UPGRADES = {"jaxwgks problem": _problem, "jaxwgks recipe": _recipe, "jaxwgks checkpoint": _checkpoint}


def upgraded(fields: Fields, version: int) -> Fields:
    """Returns a document's fields as the newest `version` of its format has them."""
    return fields if fields["format_version"] == version else _UPGRADES[fields["format"]](fields)
