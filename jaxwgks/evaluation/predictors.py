"""Asks a user's model for labels and probabilities, and checks what it gives."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

_SUM_TOLERANCE = 1e-3


class Answer(NamedTuple):
    labels: NDArray[Any]  # (n,)
    probabilities: NDArray[Any] | None  # (n, columns)
    columns: NDArray[Any] | None  # the label of each column, where the model names them


def check_model(model: Any) -> None:
    if isinstance(model, type):
        raise ValueError(f"model is the class {model.__name__}; pass a fitted instance of it")
    if not (hasattr(model, "predict") or callable(model)):
        remedy = "its fit_predict, with match_labels=True" if hasattr(model, "fit_predict") else "one"
        raise ValueError(
            f"model must have a predict method or be a function of X; pass {remedy}, not {model!r:.60}"
        )


def ask(model: Any, X: Floats) -> Answer:
    """Each call gets a copy of X, which a model may scale in place."""
    output = np.asarray(getattr(model, "predict", model)(X.copy()))
    owner = getattr(model, "__self__", model)  # of a method, such as classifier.predict_proba
    named = getattr(owner, "classes_", None)
    columns = None if named is None else np.asarray(named)
    if output.shape in ((len(X),), (len(X), 1)):
        if not hasattr(model, "predict_proba"):
            return Answer(output.ravel(), None, columns)
        return Answer(output.ravel(), _probabilities(model.predict_proba(X.copy()), len(X), columns), columns)
    if output.ndim != 2 or len(output) != len(X):
        raise ValueError(
            f"the model gave shape {output.shape} for {len(X):,} rows; it must give a label for each row, or "
            "a row of probabilities"
        )
    best = _probabilities(output, len(X), columns).argmax(1)
    return Answer(best if columns is None else columns[best], output, columns)


def _probabilities(output: Any, n: int, columns: NDArray[Any] | None) -> NDArray[Any]:
    q = np.asarray(output)
    if q.ndim != 2 or len(q) != n or (columns is not None and columns.shape != q.shape[1:]):
        raise ValueError(
            f"the model's probabilities must have a row for each of the {n:,} rows and a column for each "
            f"class; got shape {q.shape}"
        )
    if q.dtype.kind not in "biuf" or not (q >= 0).all() or np.abs(q.sum(1, float) - 1).max() > _SUM_TOLERANCE:
        raise ValueError(
            "the model's probabilities must be numbers from 0 to 1 that sum to 1 in each row; apply a softmax "
            "to logits, or give labels"
        )
    return q


def as_classes(labels: NDArray[Any], k: int) -> Integers:
    known = np.isin(labels, np.arange(k)) if labels.dtype.kind in "biufO" else np.zeros(len(labels), bool)
    if not known.all():
        raise ValueError(
            f"the model gave the label {labels[~known].tolist()[0]!r:.40}, and the problem's are 0 to {k - 1}; "
            "train it on those, or for a clustering pass match_labels=True"
        )
    return labels.astype(np.int64)


def column_classes(answer: Answer, width: int, k: int) -> Integers:
    """The class of each of the `width` columns of probabilities."""
    if answer.columns is None:
        if width != k:
            raise ValueError(
                f"the model gave {width} probabilities a row for {k} classes; give {k}, or name their "
                "classes in classes_"
            )
        return np.arange(k)
    classes = as_classes(answer.columns, k)
    if len(np.unique(classes)) < width:
        raise ValueError(f"the model's classes_ must name each class once; got {classes.tolist()!r:.60}")
    return classes


def as_clusters(answer: Answer) -> tuple[NDArray[Any], Integers, Integers]:
    """The distinct labels, and the places among them of each row's label and of each column's."""
    labels, n = answer.labels, len(answer.labels)
    if answer.probabilities is not None:
        named = np.arange(answer.probabilities.shape[1]) if answer.columns is None else answer.columns
        labels = np.concatenate([labels, named])
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise ValueError("the model gave fractions or NaN; a clustering must give whole numbers or names")
    try:
        clusters, places = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("the model's labels are of several types; give whole numbers or names") from None
    return clusters, places[:n], places[n:]
