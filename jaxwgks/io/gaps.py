"""What becomes of missing values: their rows are refused or dropped, or the gaps are kept or filled."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.io.cells import Cells
from jaxwgks.io.roles import listed
from jaxwgks.io.values import Categories, Feature

POLICIES = ("error", "mean", "keep")


def with_mean(column: Floats) -> Floats:
    """Returns the column with the mean of its other values in place of each NaN."""
    absent = np.isnan(column)
    if not absent.any():
        return column
    known = column[~absent]
    if not len(known):
        return np.zeros_like(column)
    # An exact sum does not depend on the order of the rows. The clip keeps a constant column constant.
    mean = np.clip(math.fsum((known / len(known)).tolist()), known.min(), known.max())
    return np.where(absent, mean, column)


def filled(feature: Feature) -> Feature:
    """Returns the feature with the mean in each gap. In a category a gap becomes one more value, named "?"."""
    if not _gaps(feature).any():
        return feature
    if feature.numbers is not None and not feature.categories:
        return Feature("number", with_mean(feature.numbers))
    assert feature.categories
    (names, codes), name = feature.categories, "?"
    while name in names:
        name += "?"
    return Feature("category", None, Categories([*names, name], np.where(codes < 0, len(names), codes)))


def _gaps(feature: Feature) -> NDArray[np.bool_]:
    if feature.categories:
        return feature.categories.codes < 0
    assert feature.numbers is not None
    return np.isnan(feature.numbers)


def usable_rows(
    features: dict[int, Feature],
    labels: Categories,
    cells: Cells,
    label: int,
    places: Integers,
    missing: str,
    drop_missing: bool,
    notes: list[str],
) -> Any:
    """Returns an index of the rows to keep, or raises if there are others and they may not be dropped.

    Where gaps are allowed it removes the features that hold nothing else. It adds its warnings to `notes`.
    """
    if missing != "error":
        for j in [j for j, feature in features.items() if _gaps(feature).all()]:
            del features[j]
            notes.append(f"left out column {cells.names[j]!r}, as it has no values")
        if not features:
            raise ValueError("none of its features has a value; give a file with at least one")
    bad, first, mendable = np.zeros(len(places), bool), (len(places), label), False
    for j, feature in [*features.items(), (label, Feature("category", None, labels))]:
        faulty = np.isinf(feature.numbers) if feature.numbers is not None else np.zeros(len(places), bool)
        if missing == "error" or j == label:
            absent = _gaps(feature)
            faulty |= absent
            mendable |= j != label and bool(absent.any())
        if faulty.any():
            bad |= faulty
            first = min(first, (int(faulty.argmax()), j))
    if not bad.any():
        return slice(None)
    if not drop_missing or bad.all():
        remedy = "name the label with label=" if first[1] == label else "leave the column out with drop="
        if not bad.all():
            remedy += f", or {'leave out ' * (first[1] == label)}the rows with drop_missing=True"
        raise ValueError(
            f"{cells.unit} {places[first[0]]}, column {cells.names[first[1]]!r} is missing or infinite, and "
            f"{bad.sum():,} of {bad.size:,} rows have such a value; {remedy}"
            + (', or fill the gaps in the features with missing="mean"' if mendable else "")
        )
    notes.append(
        f"dropped {bad.sum():,} rows with missing or infinite values: {cells.unit}s {listed(places[bad])}"
    )
    return ~bad
