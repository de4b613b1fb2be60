"""Asks a user's model for labels and probabilities, and checks what it gives."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.results import AccuracyWarning

Prepare = Callable[[Floats], Any]  # It turns rows into the form that the model takes.

_SUM_TOLERANCE = 1e-3  # Probabilities in half precision sum to 1 only this closely.


class ModelOutput(NamedTuple):
    """What a model returned for n rows, in its own labels.

    `probabilities` has a row for each label in `labels`, and `columns` holds the label of each of its columns.
    Either is None if the model does not give it.
    """

    labels: NDArray[Any]
    probabilities: NDArray[Any] | None
    columns: NDArray[Any] | None


class Prediction(NamedTuple):
    """What a model says of some rows, in terms of the problem's classes.

    A class of -1 marks a row in a cluster that has no class. `columns` holds the class of each column of the
    `probabilities`. A model of two classes without probabilities may give `margins`, which are larger for class
    1.
    """

    classes: Integers
    probabilities: NDArray[Any] | None
    columns: Integers | None
    margins: Floats | None = None


def check_model(model: Any) -> None:
    if isinstance(model, type):
        raise ValueError(f"model is the class {model.__name__}; pass a fitted instance of it")
    if not (hasattr(model, "predict") or callable(model)):
        remedy = "its fit_predict, with match_labels=True" if hasattr(model, "fit_predict") else "one"
        raise ValueError(
            f"model must have a predict method or be a function of X; pass {remedy}, not {model!r:.60}"
        )


def ask(model: Any, prepare: Prepare, X: Floats) -> ModelOutput:
    """Calls the model on the rows X, and checks the shapes of what it returns."""
    result = np.asarray(getattr(model, "predict", model)(prepare(X)))
    owner = getattr(model, "__self__", model)  # The model may be a method, such as classifier.predict_proba.
    named = getattr(owner, "classes_", None)
    columns = None if named is None else np.asarray(named)
    if result.shape in ((len(X),), (len(X), 1)):
        if not hasattr(model, "predict_proba"):
            return ModelOutput(result.ravel(), None, columns)
        q = _probabilities(model.predict_proba(prepare(X)), len(X), columns)
        return ModelOutput(result.ravel(), q, columns)
    if result.ndim != 2 or len(result) != len(X):
        raise ValueError(
            f"the model gave shape {result.shape} for {len(X):,} rows; it must give a label for each row, or "
            "a row of probabilities"
        )
    best = _probabilities(result, len(X), columns).argmax(1)
    return ModelOutput(best if columns is None else columns[best], result, columns)


class LabelReader:
    """Turns the class names of a fitted problem into their numbers. A model's first output shows which it uses."""

    def __init__(self, names: list[Any]) -> None:
        self.k, self._names = len(names), names
        self._uses_names = False if names == list(range(self.k)) else None
        self._numbers = {} if self._uses_names is False else {name: c for c, name in enumerate(names)}
        # A file holds names as text, which its reader may have taken for numbers, or the other way round.
        self._numbers |= {str(name): c for name, c in self._numbers.items() if str(name) not in self._numbers}

    def _number(self, label: Any) -> int | None:
        return self._numbers.get(label, self._numbers.get(str(label)))

    def _decide(self, labels: list[Any]) -> bool:
        """Tells whether these distinct labels are class names, and warns if they could be either."""
        if not all(label in range(self.k) for label in labels):
            return True
        found = [self._number(label) for label in labels]
        if None not in found and found != labels:
            warnings.warn(
                f"the model's labels are all among both the classes' numbers and their names, {self._names!r:.60}, "
                "and are taken for numbers; give the model a classes_ attribute that lists all of its labels",
                AccuracyWarning,
                stacklevel=6,
            )
        return False

    def _numbered(self, labels: NDArray[Any]) -> Integers:
        found = {label: self._number(label) for label in dict.fromkeys(labels.tolist())}
        if strays := [label for label, number in found.items() if number is None]:
            raise ValueError(
                f"the model gave the label {strays[0]!r:.40}, and the problem's are 0 to {self.k - 1} or "
                f"{self._names!r:.60}; train it on those, or for a clustering pass match_labels=True"
            )
        return np.array([found[label] for label in labels.tolist()])

    def read(self, output: ModelOutput) -> ModelOutput:
        labels, q, columns = output
        if self._uses_names is None:
            self._uses_names = self._decide(
                [*dict.fromkeys((labels if columns is None else columns).tolist())]
            )
        if not self._uses_names:
            return output
        return ModelOutput(self._numbered(labels), q, None if columns is None else self._numbered(columns))


def classify(model: Any, prepare: Prepare, X: Floats, reader: LabelReader) -> Prediction:
    """Returns the model's prediction for the rows X, with its labels read as the problem's classes."""
    output, k = reader.read(ask(model, prepare, X)), reader.k
    classes, q = as_classes(output.labels, k), output.probabilities
    if q is not None:
        return Prediction(classes, q, column_classes(output, q.shape[1], k))
    if k > 2 or not hasattr(model, "decision_function"):
        return Prediction(classes, None, None)
    margins = np.asarray(model.decision_function(prepare(X)))
    # Margins add only the AUC, so margins that break scikit-learn's convention are skipped, not refused.
    if margins.shape != classes.shape or margins.dtype.kind not in "iuf" or np.isnan(margins).any():
        return Prediction(classes, None, None)
    sign = -1.0 if output.columns is not None and output.columns[0] == 1 else 1.0
    return Prediction(classes, None, None, sign * margins)


def _probabilities(result: Any, n: int, columns: NDArray[Any] | None) -> NDArray[Any]:
    """Returns a model's result as an array, after checking that it holds a distribution for each of n rows."""
    q = np.asarray(result)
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
    """Returns the labels as integers, after checking that each is a class from 0 to k - 1."""
    known = np.isin(labels, np.arange(k)) if labels.dtype.kind in "biufO" else np.zeros(len(labels), bool)
    if not known.all():
        raise ValueError(
            f"the model gave the label {labels[~known].tolist()[0]!r:.40}, and the problem's are 0 to {k - 1}; "
            "train it on those, or for a clustering pass match_labels=True"
        )
    return labels.astype(np.int64)


def column_classes(output: ModelOutput, width: int, k: int) -> Integers:
    """Returns the class of each of the `width` columns of probabilities."""
    if output.columns is None:
        if width != k:
            raise ValueError(
                f"the model gave {width} probabilities a row for {k} classes; give {k}, or name their "
                "classes in classes_"
            )
        return np.arange(k)
    classes = as_classes(output.columns, k)
    if len(np.unique(classes)) < width:
        raise ValueError(f"the model's classes_ must name each class once; got {classes.tolist()!r:.60}")
    return classes


def as_clusters(output: ModelOutput) -> tuple[NDArray[Any], Integers, Integers]:
    """Returns the distinct labels, the index among them of each row's label, and that of each column's."""
    labels, n = output.labels, len(output.labels)
    if output.probabilities is not None:
        named = np.arange(output.probabilities.shape[1]) if output.columns is None else output.columns
        labels = np.concatenate([labels, named])
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise ValueError("the model gave fractions or NaN; a clustering must give whole numbers or names")
    try:
        clusters, places = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("the model's labels are of several types; give whole numbers or names") from None
    return clusters, places[:n], places[n:]
