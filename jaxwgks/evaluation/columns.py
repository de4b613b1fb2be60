"""Matches named columns to a problem's features, for a model that was fitted on names."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from jaxwgks.base.extras import import_extra


def as_frame(X: Any, names: Sequence[Any], places: Any = slice(None)) -> Any:
    """Returns a new DataFrame with these names, from the columns at `places` of an array or a DataFrame."""
    if hasattr(X, "iloc"):
        return X.iloc[:, places].set_axis(list(names), axis=1).copy()
    return import_extra("pandas", "data").DataFrame(X[:, places], columns=list(names), copy=True)


def _without_names(X: Any) -> Any:
    """Copies the rows for a model that was fitted on an array, or on a DataFrame with numbered columns."""
    is_named = hasattr(X, "columns") and any(isinstance(name, str) for name in X.columns)
    return X.to_numpy(copy=True) if is_named else X.copy()


def _loosely(name: Any) -> str:
    """Spells a name without regard to case or spaces."""
    return re.sub(r"\s", "", str(name)).casefold()


def model_input(model: Any, names: Sequence[str], frame: list[Any] | None) -> Callable[[Any], Any]:
    """Returns a function that copies rows into the form that the model takes. The model may change the copy.

    `frame` holds the features' names in the DataFrame that the rows come from, if they come from one.
    """
    owner = getattr(model, "__self__", model)
    if (fitted_on := getattr(owner, "feature_names_in_", None)) is None:
        if frame is None or hasattr(owner, "n_features_in_"):
            return _without_names
        return lambda X: as_frame(X, frame)
    wanted = list(fitted_on)
    for spelled in (str, _loosely):
        for known in (frame or names, names):
            place = {spelled(name): i for i, name in enumerate(known)}
            lacking = [name for name in wanted if spelled(name) not in place]
            if not lacking and len(place) == len(known):
                places = [place[spelled(name)] for name in wanted]
                return lambda X: as_frame(X, wanted, places)
    # Features that have only numbers go in order to a model that calls them something else.
    is_numbered = list(names) == [f"x{i}" for i in range(len(wanted))]
    if is_numbered and all(place.get(_loosely(name), i) == i for i, name in enumerate(wanted)):
        return lambda X: as_frame(X, wanted)
    raise ValueError(
        f"the model was fitted on a column {(lacking or wanted)[0]!r}, which the problem lacks; fit it on columns "
        f"from problem.feature_names, {list(names)!r:.80}"
    )
