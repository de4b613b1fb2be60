"""Matches named columns to a problem's features, for the caller's rows and for a model that was fitted on names."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from jaxwgks.base import checks
from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra
from jaxwgks.base.results import AccuracyWarning


def as_frame(X: Floats, names: Sequence[Any]) -> Any:
    return import_extra("pandas", "data").DataFrame(X, columns=list(names), copy=True)


def _displaced(given: Sequence[Any], names: Sequence[Any]) -> list[Any]:
    """Those of the `given` names that are another feature's, if the columns are taken in order."""
    known = set(names)
    return [name for name, own in zip(given, names, strict=False) if name != own and name in known]


def _missing(names: Sequence[Any], among: Sequence[Any]) -> list[Any]:
    present = set(among)
    return [name for name in names if name not in present]


def read_rows(X: Any, names: Sequence[str]) -> tuple[Floats, list[Any] | None]:
    """The features in the problem's order, and if X is a DataFrame what it calls them."""
    if not hasattr(X, "columns"):
        return checks.points("X", X, len(names)), None
    given = list(X.columns)
    if len(set(given)) < len(given):
        raise ValueError(f"X has two columns of one name, in {given!r:.80}; give each its own")
    if not (missing := _missing(names, given)):
        return checks.points("X", X[list(names)], len(names)), list(names)
    if len(given) != len(names) or _displaced(given, names):
        raise ValueError(
            f"X has no column {missing[0]!r}; name its columns as in problem.feature_names, "
            f"{list(names)!r:.80}, or pass an array in that order"
        )
    return checks.points("X", X, len(names)), given


def model_input(model: Any, names: Sequence[str], frame: list[Any] | None) -> Callable[[Floats], Any]:
    """A function from rows to a copy of them, which the model may scale in place, in the form that it takes.

    `frame` holds the features' names in the caller's DataFrame, if the rows come from one.
    """
    owner = getattr(model, "__self__", model)
    if (fitted_on := getattr(owner, "feature_names_in_", None)) is None:
        if frame is None or hasattr(owner, "n_features_in_"):
            return lambda X: X.copy()
        return lambda X: as_frame(X, frame)
    wanted = list(fitted_on)
    for known in (frame or names, names):
        if not (missing := _missing(wanted, known)):
            place = {name: i for i, name in enumerate(known)}
            places = [place[name] for name in wanted]
            return lambda X: as_frame(X[:, places], wanted)
    if len(wanted) != len(names):
        raise ValueError(
            f"the model was fitted on a column {missing[0]!r}, which the problem lacks; fit it on columns "
            f"from problem.feature_names, {list(names)!r:.80}"
        )
    if displaced := _displaced(wanted, names):
        warnings.warn(
            f"the problem has no column {missing[0]!r}, so the model gets the features in order, and its "
            f"{displaced[0]!r} is not the problem's; fit it on columns named as in problem.feature_names",
            AccuracyWarning,
            stacklevel=3,
        )
    return lambda X: as_frame(X, wanted)
