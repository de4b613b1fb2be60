"""A user's scikit-learn classifier: fresh seeded copies of it, and a description that identifies it."""

from typing import Any

from jaxwgks.base.extras import import_extra
from jaxwgks.frozen.streams import named_stream


def checked(classifier: Any) -> Any:
    """An unfitted instance, from an instance or a class."""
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
    """A clustering or a regression would be scored as if its outputs were classes."""
    base = import_extra("sklearn.base", "study")
    return not isinstance(model, base.BaseEstimator) or bool(base.is_classifier(model))


def seeded_copy(model: Any, seed: int, purpose: str) -> Any:
    """A copy whose unset random states come from the seed, so that a run can be repeated and continued."""
    copy = import_extra("sklearn.base", "study").clone(model)
    unset = [n for n, v in copy.get_params().items() if n.split("__")[-1] == "random_state" and v is None]
    states = {name: int(named_stream(seed, f"{purpose} {name}")[0]) for name in unset}
    return copy.set_params(**states) if states else copy


def describe(value: Any) -> Any:
    """Plain values that are equal for equal settings in any process. A repr is cut short or holds addresses."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return repr(float(value))  # JSON has no infinity
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(name): describe(item) for name, item in value.items()}
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', '')}:{value.__qualname__}"
    if hasattr(value, "get_params"):
        return {"class": describe(type(value)), **describe(value.get_params(deep=False))}
    return f"{describe(type(value))} {import_extra('joblib', 'study').hash(value)}"
