"""A twin as plain values that JSON keeps, and in words."""

import base64
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base import checks
from jaxwgks.twins.trees.calibration import Calibration, Reference
from jaxwgks.twins.trees.features import PooledTree, Ranks, Tree
from jaxwgks.twins.trees.scores import Booster, Design, Scores
from jaxwgks.twins.trees.source import TreeSource
from jaxwgks.twins.trees.table import Column, TableSchema

_NUMBER_TYPES = ("<i4", "<i8", "<f8")


def _packed(array: NDArray[Any]) -> str:
    """Returns the array as one line, "type shape data". As a JSON list it would take a line for each value."""
    kept = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    data = base64.b64encode(zlib.compress(kept.tobytes())).decode()
    return f"{kept.dtype.str} {'x'.join(map(str, kept.shape))} {data}"


def _unpacked(text: str) -> NDArray[Any]:
    name, sides, data = text.split()
    dtype = np.dtype(checks.choice("a stored array's type", name, _NUMBER_TYPES))
    shape = tuple(map(int, sides.split("x")))
    checks.fits_memory("a stored array", 2 * (size := math.prod(shape) * dtype.itemsize))
    raw = zlib.decompressobj().decompress(base64.b64decode(data), size + 1)
    return np.frombuffer(raw, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def _plain(value: Any) -> Any:
    """Returns a category or a column's name as JSON can hold it. Anything else, such as an interval, becomes text."""
    value = value.item() if isinstance(value, np.generic) else value
    is_kept = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_kept else str(value)


def _encode_dtype(dtype: Any) -> Any:
    if isinstance(dtype, dict):
        return dtype
    if str(dtype) == "string[pyarrow]":  # pandas would read this name back as another of its text types.
        return "utf8[pyarrow]"
    if str(dtype) != "category":
        return str(dtype)
    given = dtype.categories.tolist()
    categories = [*map(_plain, given)]
    of_categories = str(dtype.categories.dtype) if categories == given else None
    return {"categories": categories, "dtype": of_categories, "ordered": bool(dtype.ordered)}


def _encode_column(column: Column) -> dict[str, Any]:
    return {
        "name": _plain(column.name),
        "dtype": _encode_dtype(column.dtype),
        "values": _packed(column.values) if column.is_number else [*map(_plain, column.values)],
        "has_gaps": column.has_gaps,
    }


def _decode_column(fields: dict[str, Any]) -> Column:
    stored = fields["values"]
    values = _unpacked(stored) if isinstance(stored, str) else np.fromiter(stored, object, len(stored))
    return Column(fields["name"], fields["dtype"], values, fields["has_gaps"])


def _encode_ranks(ranks: Ranks) -> dict[str, str]:
    return {str(column): _packed(own) for column, own in ranks.items()}


def _decode_ranks(fields: dict[str, str]) -> Ranks:
    return {int(column): _unpacked(own) for column, own in fields.items()}


def _encode_tree(model: PooledTree) -> dict[str, Any]:
    arrays = {**model.tree._asdict(), "pool": model.pool, "starts": model.starts}
    return {
        name: _encode_ranks(value) if name == "ranks" else _packed(value) for name, value in arrays.items()
    }


def _decode_tree(fields: dict[str, Any]) -> PooledTree:
    arrays: dict[str, Any] = {name: _unpacked(value) for name, value in fields.items() if name != "ranks"}
    pool, starts = arrays.pop("pool"), arrays.pop("starts")
    return PooledTree(Tree(**arrays, ranks=_decode_ranks(fields["ranks"])), pool, starts)


def _encode_scores(scores: Scores) -> dict[str, Any]:
    return {
        "standardised": [None if own is None else _packed(own) for own in scores.design.standardised],
        "widths": _packed(scores.design.widths),
        "coefficients": _packed(scores.coefficients),
        "ranks": _encode_ranks(scores.ranks),
        "boosters": [
            {"splits": _packed(booster.splits), "leaf_values": _packed(booster.leaf_values)}
            for booster in scores.boosters
        ],
    }


def _decode_scores(fields: dict[str, Any]) -> Scores:
    standardised = tuple(None if own is None else _unpacked(own) for own in fields["standardised"])
    return Scores(
        Design(standardised, _unpacked(fields["widths"])),
        _unpacked(fields["coefficients"]),
        _decode_ranks(fields["ranks"]),
        tuple(Booster(_unpacked(own["splits"]), _unpacked(own["leaf_values"])) for own in fields["boosters"]),
    )


def encode(source: TreeSource) -> dict[str, Any]:
    """Returns the fields that only a twin has; `problems.schema` adds those of every problem."""
    return {
        "model": "trees",
        "intercepts": source.calibration.intercepts.tolist(),
        "fitted_priors": source.calibration.priors.tolist(),
        "fitted_priors_stderr": source.calibration.priors_stderr.tolist(),
        "array_dtype": source.table.array_dtype,
        "columns": [*map(_encode_column, source.table.columns)],
        "column_models": [[*map(_encode_tree, model)] for model in source.features],
        "scores": _encode_scores(source.scores),
    }


def decode(fields: dict[str, Any]) -> TreeSource:
    table = TableSchema(tuple(map(_decode_column, fields["columns"])), fields["array_dtype"])
    features = tuple(tuple(map(_decode_tree, model)) for model in fields["column_models"])
    scores = _decode_scores(fields["scores"])

    arrays = (
        np.array(fields[name], float) for name in ("intercepts", "fitted_priors", "fitted_priors_stderr")
    )
    calibration = Calibration(float(fields["lam"]), *arrays)
    return TreeSource(table, features, scores, calibration, Reference(features, scores, None))
