"""A user's scikit-learn classifier: fresh seeded copies of it, and a description that identifies it."""

import copy
import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from jaxwgks.base.extras import import_extra
from jaxwgks.base.random.streams import named_stream


def checked(classifier: Any) -> Any:
    """Returns an unfitted classifier, from an instance or a class."""
    base = import_extra("sklearn.base", "study")
    remedy = "pass a scikit-learn classifier, such as LinearDiscriminantAnalysis()"
    try:
        model = base.clone(classifier() if isinstance(classifier, type) else classifier)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"cannot make a classifier of {classifier!r:.60} ({error}); {remedy}") from None
    if not (hasattr(model, "fit") and hasattr(model, "predict") and _is_classifier(model)):
        raise ValueError(f"{classifier!r:.60} is not a classifier; {remedy}")
    return model


def _is_classifier(model: Any) -> bool:
    """Tells a classifier from a clustering or a regression, whose outputs must not be scored as classes."""
    base = import_extra("sklearn.base", "study")
    # The tags of `class C(BaseEstimator, ClassifierMixin)` do not show the mixin, nor do those of what wraps it.
    if not isinstance(model, base.BaseEstimator) or isinstance(model, base.ClassifierMixin):
        return True
    wrapped = model.steps[-1][1] if hasattr(model, "steps") else getattr(model, "estimator", None)
    return bool(base.is_classifier(model)) or (
        isinstance(wrapped, base.BaseEstimator) and _is_classifier(wrapped)
    )


def seeded_copy(model: Any, seed: int, purpose: str) -> Any:
    """Returns a copy whose unset random states come from the seed, so that a run can be repeated and continued."""

    def state(name: str) -> int:
        return int(named_stream(seed, f"{purpose} {name}")[0])

    # A clone shares its frozen parts with the original.
    fresh = copy.deepcopy(import_extra("sklearn.base", "study").clone(model))
    # The random states that scikit-learn lists are seeded by its names for them. Stored studies depend on that.
    if unset := [name for name, value in fresh.get_params().items() if _is_unset(name, value)]:
        fresh.set_params(**{name: state(name) for name in unset})
    return _seeded(fresh, "", state)


def _is_unset(name: str, value: Any) -> bool:
    return value is None and name.split("__")[-1] == "random_state"


def _seeded(value: Any, name: str, state: Callable[[str], int]) -> Any:
    """Returns the value with every unset `random_state` filled in, in place where possible.

    Such states hide in splitters, in a search's grid of candidates, and in functions such as `mutual_info_classif`.
    """

    def changes(parts: dict[Any, Any]) -> dict[Any, Any]:
        seeded = {key: _seeded(part, f"{name}__{key}", state) for key, part in parts.items()}
        return {key: part for key, part in seeded.items() if part is not parts[key]}

    if _is_unset(name, value):
        return state(name)
    if type(value) in (list, tuple):
        items = [_seeded(item, f"{i}__{name}", state) for i, item in enumerate(value)]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    if isinstance(value, dict):
        value.update(changes(value))
    elif inspect.isfunction(value) or (isinstance(value, partial) and inspect.isfunction(value.func)):
        parameter = inspect.signature(value).parameters.get("random_state")
        if parameter and parameter.default is None:
            return partial(value, random_state=state(name))
    elif isinstance(value, type):
        return value
    elif hasattr(value, "get_params"):
        if changed := changes(value.get_params(deep=False)):
            value.set_params(**changed)
    elif hasattr(value, "split") and hasattr(value, "__dict__"):
        vars(value).update(changes(vars(value)))
    return value


def _code_mark(value: Any) -> str:
    """Returns a hash of the source of a function, or of a class's methods, so that an edit counts as a change.

    scikit-learn's own code is known by its version.
    """
    parts = (
        [part for each in value.__mro__ for part in vars(each).values()]
        if isinstance(value, type)
        else [value]
    )
    sources = []
    for part in parts:
        function = getattr(part, "__func__", getattr(part, "fget", part))
        if inspect.isfunction(function) and str(function.__module__).partition(".")[0] != "sklearn":
            with suppress(OSError):  # Code that was typed at a prompt may have left no source.
                sources.append(inspect.getsource(function))
    return f" {hashlib.sha256(''.join(sources).encode()).hexdigest()[:16]}" if sources else ""


def describe(value: Any) -> Any:
    """Returns plain values that are equal for equal settings in any process.

    A repr would not do, since it may be cut short or hold addresses.
    """
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return repr(float(value))  # JSON has no infinity.
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(name): describe(item) for name, item in value.items()}
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', '')}:{value.__qualname__}{_code_mark(value)}"
    if hasattr(value, "get_params"):
        return {"class": describe(type(value)), **describe(value.get_params(deep=False))}
    return f"{describe(type(value))} {import_extra('joblib', 'study').hash(value)}"
