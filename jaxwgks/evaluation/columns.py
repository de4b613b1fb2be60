"""Matches named columns to a problem's features, for a model that was fitted on names."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from jaxwgks.base.checks import Floats
from jaxwgks.base.extras import import_extra
from jaxwgks.base.results import AccuracyWarning
from jaxwgks.data.columns import displaced, missing


def as_frame(X: Floats, names: Sequence[Any]) -> Any:
    return import_extra("pandas", "data").DataFrame(X, columns=list(names), copy=True)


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
        if not (lacking := missing(wanted, known)):
            place = {name: i for i, name in enumerate(known)}
            places = [place[name] for name in wanted]
            return lambda X: as_frame(X[:, places], wanted)
    if len(wanted) != len(names):
        raise ValueError(
            f"the model was fitted on a column {lacking[0]!r}, which the problem lacks; fit it on columns "
            f"from problem.feature_names, {list(names)!r:.80}"
        )
    if astray := displaced(wanted, names):
        warnings.warn(
            f"the problem has no column {lacking[0]!r}, so the model gets the features in order, and its "
            f"{astray[0]!r} is not the problem's; fit it on columns named as in problem.feature_names",
            AccuracyWarning,
            stacklevel=3,
        )
    return lambda X: as_frame(X, wanted)
