"""Asks a user's model for labels and probabilities, and checks what it gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers

Prepare = Callable[[Floats], Any]  # from rows to what the model takes

_SUM_TOLERANCE = 1e-3


class Answer(NamedTuple):
    labels: NDArray[Any]  # (n,)
    probabilities: NDArray[Any] | None  # (n, columns)
    columns: NDArray[Any] | None  # the label of each column, where the model names them


class Prediction(NamedTuple):
    """What a model says of some rows, in terms of the problem's classes."""

    classes: Integers  # -1 for none
    probabilities: NDArray[Any] | None
    columns: Integers | None  # the class of each column of the probabilities
    margins: Floats | None = None  # for two classes without probabilities: larger for class 1


def check_model(model: Any) -> None:
    if isinstance(model, type):
        raise ValueError(f"model is the class {model.__name__}; pass a fitted instance of it")
    if not (hasattr(model, "predict") or callable(model)):
        remedy = "its fit_predict, with match_labels=True" if hasattr(model, "fit_predict") else "one"
        raise ValueError(
            f"model must have a predict method or be a function of X; pass {remedy}, not {model!r:.60}"
        )


def ask(model: Any, prepare: Prepare, X: Floats) -> Answer:
    output = np.asarray(getattr(model, "predict", model)(prepare(X)))
    owner = getattr(model, "__self__", model)  # of a method, such as classifier.predict_proba
    named = getattr(owner, "classes_", None)
    columns = None if named is None else np.asarray(named)
    if output.shape in ((len(X),), (len(X), 1)):
        if not hasattr(model, "predict_proba"):
            return Answer(output.ravel(), None, columns)
        q = _probabilities(model.predict_proba(prepare(X)), len(X), columns)
        return Answer(output.ravel(), q, columns)
    if output.ndim != 2 or len(output) != len(X):
        raise ValueError(
            f"the model gave shape {output.shape} for {len(X):,} rows; it must give a label for each row, or "
            "a row of probabilities"
        )
    best = _probabilities(output, len(X), columns).argmax(1)
    return Answer(best if columns is None else columns[best], output, columns)


def classify(model: Any, prepare: Prepare, X: Floats, k: int) -> Prediction:
    answer = ask(model, prepare, X)
    classes, q = as_classes(answer.labels, k), answer.probabilities
    if q is not None:
        return Prediction(classes, q, column_classes(answer, q.shape[1], k))
    if k > 2 or not hasattr(model, "decision_function"):
        return Prediction(classes, None, None)
    margins = np.asarray(model.decision_function(prepare(X)))
    # It only adds the AUC, so one of another convention than scikit-learn's must not cost the other scores.
    if margins.shape != classes.shape or margins.dtype.kind not in "iuf" or np.isnan(margins).any():
        return Prediction(classes, None, None)
    sign = -1.0 if answer.columns is not None and answer.columns[0] == 1 else 1.0
    return Prediction(classes, None, None, sign * margins)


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
