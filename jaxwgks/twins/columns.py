"""One column of a real table: what it holds, and the conversion between its entries and cells.

A *cell* is a float: a number, 0 or 1 for a truth value, the seconds of a duration or since 1970, or the place of a
category from 0. A gap is NaN. The models see only cells.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra
from jaxwgks.twins import times
from jaxwgks.twins.disclosure import common_categories

# The kind of a column, by the name that pandas' infer_dtype gives to its entries.
_KINDS = {
    **dict.fromkeys(("floating", "mixed-integer-float", "decimal", "empty"), "number"),
    **dict.fromkeys(("string", "categorical", "mixed", "mixed-integer"), "category"),
    **dict.fromkeys(("datetime64", "datetime"), "time"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
    "integer": "whole",
    "boolean": "boolean",
    "date": "date",
}
_LARGEST_WHOLE = 2**53  # float64 tells whole numbers apart up to here.
_FEW_ROWS = 20  # In fewer rows than this, honest categories may well be nearly unique.
_POOL = "(other)"
# It gives the digits and the decimals.
_ARROW_DECIMAL = re.compile(r"(decimal\d+)\((\d+), (-?\d+)\)\[pyarrow\]")


def _pandas() -> Any:
    return import_extra("pandas", "data")


@dataclass(frozen=True, eq=False)
class Column:
    """One column of the real table.

    Attributes:
        name: its label in the DataFrame, or its number in an array.
        kind: "number", "whole", "boolean", "category", or one of `times.KINDS`.
        dtype: a pandas dtype or its name, or a dict that describes one with categories.
        has_gaps: whether any real row lacks a value.
        categories: those that may be stored, and then the pool if any real row is in it.
        pool: the cell of every other category, or None if those are refused. It may lie just past `categories`.
    """

    name: Any
    kind: str
    dtype: Any
    has_gaps: bool
    categories: tuple[Any, ...] = ()
    pool: int | None = None

    @property
    def narrows(self) -> bool:
        """Whether a request for float32 applies to the column, in a DataFrame or in a file."""
        return self.kind == "number" and str(self.dtype) in ("float64", "object")

    @property
    def number_type(self) -> np.dtype[Any]:
        """The NumPy type that must be able to hold a made cell."""
        own = getattr(self.dtype, "numpy_dtype", self.dtype)
        return own if isinstance(own, np.dtype) and own.kind in "iuf" else np.dtype(float)

    @property
    def decimals(self) -> int | None:
        """The most decimals that the column's type can hold, or None for floats."""
        if self.kind in times.KINDS:
            return times.decimals(self.kind, self.dtype)
        if fixed := _ARROW_DECIMAL.fullmatch(str(self.dtype)):
            return max(0, int(fixed[3]))
        return None if self.kind == "number" else 0

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the largest cell that the column's type can hold."""
        if self.kind in times.KINDS:
            return times.limits(self.dtype)
        if fixed := _ARROW_DECIMAL.fullmatch(str(self.dtype)):
            most = (10.0 ** int(fixed[2]) - 1) / 10.0 ** int(fixed[3])
            return -most, most
        if self.number_type.kind == "f":
            return float(np.finfo(self.number_type).min), float(np.finfo(self.number_type).max)
        whole = np.iinfo(self.number_type)
        return float(max(whole.min, -_LARGEST_WHOLE)), float(min(whole.max, _LARGEST_WHOLE))

    def cells_of(self, entries: Any) -> Floats:
        """Returns the cell of each entry of a Series."""
        gaps = entries.isna().to_numpy(bool)
        if gaps.any() and not self.has_gaps:
            raise ValueError(
                f"column {self.name!r} has a gap in row {gaps.argmax()}, but had none in the fitted table, so "
                "that row has no posterior; fill the gap in, or leave the row out"
            )
        cells = np.full(len(entries), np.nan)
        if not gaps.all():
            present = entries[~gaps] if gaps.any() else entries
            cells[~gaps] = self._places(present) if self.kind == "category" else self._numbers(present)
        return cells

    def _numbers(self, entries: Any) -> Floats:
        try:
            if self.kind in times.KINDS:
                return times.seconds_of(entries, self.kind, self.dtype)
            if self.kind == "boolean" and entries.dtype.kind == "O":  # A file may hold them as text.
                entries = entries.astype(object).map(lambda entry: {"True": 1, "False": 0}.get(entry, entry))
            x = np.asarray(entries.to_numpy(float))
        except (TypeError, ValueError, OverflowError) as error:
            wanted = f"{self.kind}s" if self.kind in times.KINDS else "numbers"
            raise ValueError(f"column {self.name!r} must hold {wanted}: {error}") from None
        if not np.isfinite(x).all():
            raise ValueError(
                f"column {self.name!r} holds {x[~np.isfinite(x)][0]}; replace it by a number or a gap"
            )
        return x

    def _places(self, entries: Any) -> Floats:
        # A file holds categories as text, so the category 1 or True may come back as "1" or "True".
        # A CSV file also marks some text with an apostrophe, which other readers than ours leave in.
        place: dict[Any, int] = {f"'{value}": i for i, value in enumerate(self.categories)}
        place |= {str(value): i for i, value in enumerate(self.categories)}
        place |= {value: i for i, value in enumerate(self.categories)}
        codes, distinct = entries.astype(object).factorize()
        found = [place.get(value, place.get(str(value), self.pool)) for value in distinct.tolist()]
        if None in found:
            raise ValueError(
                f"column {self.name!r} holds the category {distinct.tolist()[found.index(None)]!r:.40}, which the "
                f"fitted table never had; its categories are {list(self.categories)!r:.120}"
            )
        return np.array(found, float)[codes]

    def series_at(self, cells: Floats, float_type: np.dtype[Any]) -> Any:
        """Returns the entries of these cells, in the column's own dtype. Only float64 gives way to `float_type`."""
        pandas, gaps = _pandas(), np.isnan(cells)
        dtype = float_type if str(self.dtype) == "float64" else _pandas_dtype(self.dtype)
        if self.kind in times.KINDS:
            return times.series_at(cells, self.kind, dtype)
        if self.kind == "category":
            values = np.fromiter(self.categories, object, len(self.categories))
            places = np.where(gaps, -1, cells).astype(np.int64)
            if isinstance(self.dtype, dict) and "indices" in self.dtype:
                return _arrow_dictionary(places, self.categories, dtype)
        else:
            values = cells[~gaps].astype({"number": float, "whole": np.int64, "boolean": bool}[self.kind])
            if not gaps.any():
                return pandas.Series(values, dtype=dtype)
            places = np.where(gaps, -1, np.cumsum(~gaps) - 1)
        distinct = pandas.Series(values, dtype=dtype)
        return pandas.Series(distinct.array.take(places, allow_fill=self.has_gaps), dtype=distinct.dtype)

    def for_file(self) -> "Column":
        """Returns the column with a dtype that says what it holds, since a file declares that before any row."""
        if _ARROW_DECIMAL.fullmatch(str(self.dtype)):
            return replace(self, dtype="float64")
        if sparse := re.fullmatch(r"Sparse\[(\w+),.*", str(self.dtype)):
            return replace(self, dtype=sparse[1]).for_file()
        if self.kind != "category":
            plain = {"number": "float64", "whole": "Int64", "boolean": "boolean"} | times.PLAIN_DTYPES
            return replace(self, dtype=plain[self.kind]) if str(self.dtype) == "object" else self
        texts = tuple(map(str, self.categories))
        if len(set(texts)) < len(texts):
            raise ValueError(
                f"column {self.name!r} has categories that a file cannot tell apart, such as 1 and '1', among "
                f"{list(self.categories)!r:.120}; merge or rename them, and fit again"
            )
        types = set(map(type, self.categories))
        if (
            isinstance(self.dtype, dict)
            and "categories" in self.dtype
            and types in ({str}, {int}, {float}, {bool})
        ):
            return self
        if types == {bool}:
            return replace(self, dtype="boolean" if self.has_gaps else "bool")
        return replace(self, dtype="category", categories=texts)


def _pandas_dtype(dtype: Any) -> Any:
    pandas = _pandas()
    if fixed := _ARROW_DECIMAL.fullmatch(str(dtype)):  # pandas cannot read this name back.
        return pandas.ArrowDtype(
            getattr(import_extra("pyarrow", "data"), fixed[1])(int(fixed[2]), int(fixed[3]))
        )
    if not isinstance(dtype, dict):
        return pandas.api.types.pandas_dtype(dtype)
    if "indices" not in dtype:
        return pandas.CategoricalDtype(pandas.Index(dtype["categories"], dtype["dtype"]), dtype["ordered"])
    arrow = import_extra("pyarrow", "data")
    types = (arrow.type_for_alias(dtype[part]) for part in ("indices", "dtype"))
    return pandas.ArrowDtype(arrow.dictionary(*types, dtype["ordered"]))


def _arrow_dictionary(places: Any, categories: tuple[Any, ...], dtype: Any) -> Any:
    arrow, kind = import_extra("pyarrow", "data"), dtype.pyarrow_dtype
    indices = arrow.array(places, mask=places < 0).cast(kind.index_type)
    values = arrow.array(categories).cast(kind.value_type)
    return _pandas().Series(
        arrow.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered), dtype=dtype
    )


def _is_arrow_dictionary(dtype: Any) -> bool:
    return hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")


def _declared_categories(entries: Any) -> list[Any] | None:
    """Returns the categories that the column's type lists, in their order, or None if it lists none."""
    if _is_arrow_dictionary(entries.dtype):
        whole = (
            import_extra("pyarrow", "data").chunked_array(entries.array.__arrow_array__()).combine_chunks()
        )
        return list(dict.fromkeys(whole.dictionary.to_pylist()))
    return entries.cat.categories.tolist() if str(entries.dtype) == "category" else None


def _pool_name(kept: list[Any], among_numbers: bool) -> Any:
    """Returns a name that no kept category has. Among numbers it is a number, so that the column keeps one type."""
    if among_numbers:
        return math.floor(min([0, *kept])) - 1
    name = _POOL
    while name in kept:
        name = f"({name})"
    return name


def _category_column(entries: Any, name: Any, rows: Any) -> Column:
    try:
        codes, found = entries.iloc[rows].dropna().astype(object).factorize()
    except TypeError:
        raise ValueError(f"column {name!r} holds lists or the like; give one value a cell") from None
    declared, dtype = _declared_categories(entries), entries.dtype
    if declared is None and len(entries) >= _FEW_ROWS and 2 * len(found) > len(entries):
        raise ValueError(
            f"the text in column {name!r} has too many different values to be categories; leave out an ID, or "
            "convert numbers and dates that are written as text"
        )
    common = set(found[common_categories(np.bincount(codes))])
    kept = sorted(common, key=repr) if declared is None else [each for each in declared if each in common]
    among_numbers = all(type(each) in (int, float) and math.isfinite(each) for each in declared or [None])
    categories = kept + [_pool_name(kept, among_numbers)] * (len(kept) < len(found))
    if declared is not None:  # The type must not list the rare categories either.
        dtype = _dtype_of_categories(dtype, categories, len(categories) > len(kept))
    return Column(name, "category", dtype, bool(entries.hasnans), tuple(categories), len(kept))


def _dtype_of_categories(dtype: Any, categories: list[Any], has_pool: bool) -> dict[str, Any]:
    """Describes a type like `dtype` that lists only these categories."""
    if not _is_arrow_dictionary(dtype):
        own = None if has_pool else dtype.categories.dtype
        return {"categories": categories, "dtype": own, "ordered": bool(dtype.ordered)}
    own = dtype.pyarrow_dtype
    values = str(own.value_type)
    if not all(isinstance(each, str | int | float) for each in categories):
        raise ValueError(f"an Arrow dictionary of {values} is not supported; convert it to plain {values}")
    if len(set(map(type, categories))) > 1:  # Arrow cannot hold the pool beside booleans.
        return {"categories": categories, "dtype": None, "ordered": own.ordered}
    values = "int64" if has_pool and values.startswith("uint") else values
    return {"indices": str(own.index_type), "dtype": values, "ordered": own.ordered}


def column_of(entries: Any, name: Any, rows: Any) -> Column:
    """Describes the column that a Series holds. Categories that are rare in the chosen rows are left out."""
    if _is_arrow_dictionary(entries.dtype):
        return _category_column(entries, name, rows)
    present = entries.dropna()
    is_arrow_time = entries.dtype.kind in "mM" and hasattr(entries.dtype, "pyarrow_dtype") and len(present)
    found = _pandas().api.types.infer_dtype(present[:1].astype(object) if is_arrow_time else present)
    if found not in _KINDS:
        raise ValueError(
            f"column {name!r} holds values of the kind {found}; convert them to numbers, dates or categories"
        )
    if _KINDS[found] == "category":
        return _category_column(entries, name, rows)
    column = Column(name, _KINDS[found], entries.dtype, len(present) < len(entries))
    if column.kind == "whole" and np.abs(column.cells_of(present)).max(initial=0) >= _LARGEST_WHOLE:
        raise ValueError(
            f"column {name!r} holds whole numbers past 2**53; leave it out if it is an ID, or else convert it to "
            "floats"
        )
    return column
