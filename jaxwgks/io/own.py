"""What the recipe beside a file that we wrote says about its columns, which CSV cannot say itself."""

from pathlib import Path
from typing import Any, NamedTuple

from jaxwgks.io import documents
from jaxwgks.io.cells import Cells, unused_name


class OwnFile(NamedTuple):
    """The names of the features and the label. By those names, the declared types and the categories' values."""

    features: list[str]
    label: str
    types: dict[str, str]
    values: dict[str, list[Any]]

    def declaring(self, cells: Cells) -> Cells:
        types = {j: self.types[name] for j, name in enumerate(cells.names) if name in self.types}
        labels = [j for j, name in enumerate(cells.names) if name == self.label]
        return cells._replace(types={**cells.types, **types}, labels=labels[-1:])

    def restored(self, name: str, texts: list[str]) -> list[Any] | None:
        """Returns the values that a column's categories were written for, or None if they are not all known."""
        value_of = {str(value): value for value in self.values.get(name, ())}
        return [value_of[text] for text in texts] if value_of.keys() >= set(texts) else None


def own_file(path: Path) -> OwnFile | None:
    """Returns None unless a problem's recipe lies beside the file. The file must be readable without it."""
    try:
        parameters = documents.read(documents.recipe_path(path), *documents.RECIPE)["parameters"]
        problem = parameters["problem"]
    except (OSError, ValueError, KeyError):
        return None
    names, narrow = problem["names"], parameters["dtype"] == "float32"
    features = names["features"] or [f"x{i}" for i in range(problem["n_features"])]
    label = unused_name("y" if names["label"] is None else names["label"], set(features))
    types, values = {label: "category"} if names["classes"] else {}, {label: names["classes"] or []}
    columns = problem.get("columns") or [{"kind": "number", "dtype": "float64", "categories": []}] * len(
        features
    )
    for name, column in zip(features, columns, strict=True):
        is_single = narrow and column["dtype"] in ("float64", "object")
        is_single |= str(column["dtype"]).lower() in ("float32", "float[pyarrow]")
        number = "float32" if is_single else "float64"
        types[name] = {"category": "category", "number": number}.get(column["kind"], "numeric")
        values[name] = column["categories"]
    return OwnFile(features, label, types, values)
