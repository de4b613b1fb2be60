"""A twin with trees as plain values that JSON keeps."""

import dataclasses
import math
from typing import Any

import numpy as np

from jaxwgks.base import checks
from jaxwgks.twins import times
from jaxwgks.twins.calibration import Calibration, Reference
from jaxwgks.twins.columns import Column
from jaxwgks.twins.legacy.model import LegacyModel
from jaxwgks.twins.packing import packed, unpacked
from jaxwgks.twins.source import TableSource
from jaxwgks.twins.table import TableSchema
from jaxwgks.twins.trees import features, grid, marginal, model, terms, tree

MODEL, LEGACY_MODEL = "trees", "trees with real values"

# The only types that a file may name. Their names and those of their fields are part of the format.
_PARTS = {
    kind.__name__: kind
    for kind in (
        *(model.TreeModel, model.Scores, model.Booster, tree.Tree, grid.Grid, marginal.Marginal),
        *(terms.NumberTerms, terms.CategoryTerms, terms.Relation),
        *(
            features.Features,
            features.Step,
            features.States,
            features.Amounts,
            features.Predictor,
            features.Bound,
        ),
    )
}


def _encode_part(part: Any) -> Any:
    if dataclasses.is_dataclass(part):
        fields = {field.name: _encode_part(getattr(part, field.name)) for field in dataclasses.fields(part)}
        return {"part": type(part).__name__, **fields}
    if isinstance(part, tuple):
        return [*map(_encode_part, part)]
    return packed(part) if isinstance(part, np.ndarray) else part


def _decode_part(stored: Any) -> Any:
    if isinstance(stored, dict):
        kind = _PARTS[checks.choice("a stored part", stored["part"], tuple(_PARTS))]
        return kind(**{name: _decode_part(value) for name, value in stored.items() if name != "part"})
    if isinstance(stored, list):
        return tuple(map(_decode_part, stored))
    return unpacked(stored) if isinstance(stored, str) else stored


def _plain(value: Any) -> Any:
    """Returns a category or a column's name as JSON can hold it. Anything else, such as an interval, becomes text."""
    value = value.item() if isinstance(value, np.generic) else value
    is_kept = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_kept else str(value)


def _encode_dtype(dtype: Any) -> Any:
    if not isinstance(dtype, dict):
        # pandas would read the name "string[pyarrow]" back as another of its text types.
        return "utf8[pyarrow]" if str(dtype) == "string[pyarrow]" else str(times.readable(dtype))
    if "categories" not in dtype:
        return dtype
    categories = [*map(_plain, dtype["categories"])]
    is_kept = dtype["dtype"] is not None and categories == dtype["categories"]
    return {**dtype, "categories": categories, "dtype": str(dtype["dtype"]) if is_kept else None}


def _encode_column(column: Column) -> dict[str, Any]:
    plain = {"name": _plain(column.name), "categories": [*map(_plain, column.categories)]}
    return {**vars(column), **plain, "dtype": _encode_dtype(column.dtype)}


def encode(source: TableSource) -> dict[str, Any]:
    """Returns the fields that only a twin has; `problems.schema` adds those of every problem."""
    own = source.model
    return {
        "model": LEGACY_MODEL if isinstance(own, LegacyModel) else MODEL,
        "intercepts": source.calibration.intercepts.tolist(),
        "fitted_priors": source.calibration.priors.tolist(),
        "fitted_priors_stderr": source.calibration.priors_stderr.tolist(),
        "array_dtype": source.table.array_dtype,
        "columns": [*map(_encode_column, source.table.columns)],
        "parts": own.fields if isinstance(own, LegacyModel) else _encode_part(own),
    }


def decode(fields: dict[str, Any]) -> TableSource:
    columns = tuple(Column(**{**own, "categories": tuple(own["categories"])}) for own in fields["columns"])
    own = _decode_part(fields["parts"]) if fields["model"] == MODEL else LegacyModel(fields["parts"], columns)
    arrays = (
        np.array(fields[name], float) for name in ("intercepts", "fitted_priors", "fitted_priors_stderr")
    )
    calibration = Calibration(float(fields["lam"]), *arrays)
    return TableSource(TableSchema(columns, fields["array_dtype"]), own, calibration, Reference(own, None))
