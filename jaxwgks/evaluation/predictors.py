"""Asks a user's model for labels and probabilities, and checks what it gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.evaluation.alignment import aligned, counts_rows, index_of, is_shuffled
from jaxwgks.evaluation.labels import Labels

Prepare = Callable[[Floats], Any]  # It turns rows into the form that the model takes.

_SUM_TOLERANCE = 1e-3  # Probabilities in half precision sum to 1 only this closely.


class ModelOutput(NamedTuple):
    """What a model returned for n rows, in its own labels.

    Attributes:
        labels: (n,), or None if the model gives a column of probabilities for each class and nothing else. For
            two classes these may prove to be the probabilities of one.
        probabilities: (n, columns), if the model gives them.
        declared: the model's `classes_`, if it has them.
        titles: the names of the columns of `probabilities`, or else the name of `labels`, if there are any.
    """

    labels: NDArray[Any] | None
    probabilities: NDArray[Any] | None
    declared: NDArray[Any] | None
    titles: list[Any] | None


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

    def of_rows(self, part: slice) -> "Prediction":
        q, margins = (None if whole is None else whole[part] for whole in (self.probabilities, self.margins))
        return Prediction(self.classes[part], q, self.columns, margins)


def is_stored(model: Any) -> bool:
    """Tells predictions from a model. A DataFrame has an attribute for each column, which may be called predict."""
    return isinstance(model, list | tuple) or (hasattr(model, "__array__") and not callable(model))


def check_model(model: Any) -> None:
    if isinstance(model, type):
        raise ValueError(f"model is the class {model.__name__}; pass a fitted instance of it")
    if not (hasattr(model, "predict") or callable(model) or is_stored(model)):
        remedy = "its fit_predict, with match_labels=True" if hasattr(model, "fit_predict") else "one"
        raise ValueError(
            "model must have a predict method, or be a function of X or stored predictions; "
            f"pass {remedy}, not {model!r:.60}"
        )


class Predictor:
    """A model, a function or stored predictions. `index` is that of the caller's X, if it has one."""

    def __init__(self, model: Any, prepare: Prepare, names: list[Any], index: Any = None) -> None:
        self.is_stored, self._prepare, self._labels, self._index = (
            is_stored(model),
            prepare,
            Labels(names),
            index,
        )
        self._model: Any = None if self.is_stored else model
        self._stored = aligned(model, index) if self.is_stored else None
        self.has_probabilities = hasattr(self._model, "predict_proba")
        self._one_column: bool | None = (
            None  # The first batch shows whether that is a label or a probability.
        )

    def _call(self, method: Any, X: Any, part: slice) -> Any:
        """Returns the method's result for the rows X, which are this part of all the rows, in their order."""
        if self.is_stored:
            return self._stored
        index = None if self._index is None else self._index[part]

        def rows() -> Any:
            given = self._prepare(X)
            return given if index is None or index_of(given) is None else given.set_axis(index, axis=0)

        given = rows()
        asked, result = index_of(given), method(given)
        if asked is None or (own := index_of(result)) is None:
            return aligned(result, None)
        if counts_rows(own) and len(own) == len(asked):
            # Such an index may be that of X, or a new one. For rows that are sorted by theirs, the two agree.
            return aligned(method(rows().sort_index()), asked) if is_shuffled(asked) else result
        return aligned(result, asked)

    def ask(self, X: Any, part: slice = slice(None)) -> ModelOutput:
        """Returns the output for the rows X, with its shapes checked. Stored predictions are for all the rows."""
        model, n = self._model, len(X)
        result = self._call(getattr(model, "predict", model), X, part)
        # The model may be a method, such as classifier.predict_proba.
        owner = getattr(model, "__self__", model)
        named = getattr(owner, "classes_", None)
        declared, values = None if named is None else np.asarray(named), _array(result)
        if values.shape in ((n,), (n, 1)):
            if not self.has_probabilities:
                return ModelOutput(values.ravel(), None, declared, _titles(result))
            labels, result = values.ravel(), self._call(model.predict_proba, X, part)
        elif values.ndim == 2 and len(values) == n:
            labels = None
        else:
            raise ValueError(
                f"the model gave shape {values.shape} for {n:,} rows; it must give a label for each row, or "
                "a row of probabilities"
            )
        q, titles = _array(result), _titles(result)
        if self._labels.k == 2 and q.shape in ((n,), (n, 1)) and (declared is None or declared.size == 2):
            return ModelOutput(labels, *self._both_columns(q.ravel(), declared, titles), None)
        # pandas numbers the columns of a DataFrame that was given no names for them.
        if titles and titles == list(range(len(titles))):
            if self._labels.are_shuffled and declared is None:
                raise ValueError(
                    "columns numbered from 0 could stand for the labels of those names, or for their places in "
                    "class_names; give an array in the order of class_names, or name the columns by text, as in p_0"
                )
            titles = None
        return ModelOutput(labels, _probabilities(q, n, None if titles else declared), declared, titles)

    def _both_columns(
        self, p: NDArray[Any], declared: NDArray[Any] | None, titles: list[Any] | None
    ) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Completes the probability of the class that its title names, or else of the second one."""
        title = titles[0] if titles else None
        q = _probabilities(
            np.column_stack([1 - p, p]) if p.dtype.kind in "biuf" else p[:, None], len(p), None
        )
        if (named := self._labels.of_lone_title(title)) is None:
            self._labels.check_means_second(title)
            return q, declared
        return q if named else q[:, ::-1], None

    def _is_probability(self, output: ModelOutput) -> bool:
        """Tells whether a model's only column is the probability of one of two classes, and not a label."""
        values = output.labels
        if self._labels.k > 2 or values is None or output.probabilities is not None:
            return False
        if self._one_column is None:
            title = output.titles[0] if output.titles else None
            # A column called 0 may well be the first of two, even if it holds only 0.0 and 1.0.
            self._one_column = bool(
                values.dtype.kind in "biuf"
                and ((values >= 0) & (values <= 1)).all()
                and (
                    self._labels.of_lone_title(title) is not None
                    or (values.dtype.kind == "f" and (str(title) == "0" or not self._labels.knows(values)))
                )
            )
        return self._one_column

    def _column_classes(self, output: ModelOutput, width: int) -> Integers:
        if output.titles is not None:
            columns = self._labels.of_titles(output.titles)
        elif output.declared is not None:
            columns = self._labels.classes(output.declared, output.declared)
        elif width == self._labels.k:
            columns = np.arange(width)
        else:
            raise ValueError(
                f"the model gave {width} probabilities a row for {self._labels.k} classes; give {self._labels.k}, "
                "or name their classes in classes_ or as the columns of a DataFrame"
            )
        if len(np.unique(columns)) < width:
            raise ValueError(
                f"the model's classes_ or columns must name each class once; got {columns.tolist()!r:.60}"
            )
        return columns

    def classify(self, X: Any, part: slice = slice(None)) -> Prediction:
        """Returns the prediction for the rows X, with the model's labels read as the problem's classes."""
        output = self.ask(X, part)
        if output.labels is not None and self._is_probability(output):
            output = ModelOutput(
                None, *self._both_columns(output.labels, output.declared, output.titles), None
            )
        labels, q, declared, _ = output
        classes = None if labels is None else self._labels.classes(labels, declared)
        if q is None:
            assert classes is not None
            return Prediction(classes, None, None, self._margins(X, part, declared))
        columns = self._column_classes(output, q.shape[1])
        if classes is None:
            order = np.argsort(columns)  # A tie goes to the first class, whatever the order of the columns.
            classes = columns[order][q[:, order].argmax(1)]
        return Prediction(classes, q, columns)

    def _margins(self, X: Any, part: slice, declared: NDArray[Any] | None) -> Floats | None:
        if self._labels.k > 2 or not hasattr(self._model, "decision_function"):
            return None
        margins = _array(self._call(self._model.decision_function, X, part))
        # Margins add only the AUC, so margins that break scikit-learn's convention are skipped, not refused.
        if margins.shape != (len(X),) or margins.dtype.kind not in "iuf" or np.isnan(margins).any():
            return None
        is_reversed = declared is not None and self._labels.classes(declared, declared)[0] == 1
        return (-1.0 if is_reversed else 1.0) * margins


def _array(result: Any) -> NDArray[Any]:
    """Returns a model's result as an array. The nullable floats of pandas would otherwise be objects."""
    values = np.asarray(result)
    is_float = values.dtype == object and all(isinstance(value, float) for value in values.flat)
    return values.astype(float) if is_float else values


def _titles(result: Any) -> list[Any] | None:
    """Returns the names of a DataFrame's columns, or a list of a Series' name."""
    if np.ndim(result) == 1:
        return [result.name] if getattr(result, "name", None) is not None else None
    return np.array(result.columns, object).tolist() if hasattr(result, "columns") else None


def _probabilities(q: NDArray[Any], n: int, columns: NDArray[Any] | None) -> NDArray[Any]:
    """Returns q, after checking that it holds a distribution for each of n rows."""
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


def as_clusters(output: ModelOutput) -> tuple[NDArray[Any], Integers, Integers]:
    """Returns the distinct labels, the index among them of each row's label, and that of each column's."""
    labels, q, declared, titles = output
    if q is not None:
        named = np.array(titles) if titles else np.arange(q.shape[1]) if declared is None else declared
        labels = np.concatenate([named[q.argmax(1)] if labels is None else labels, named])
    assert labels is not None
    n = len(labels if q is None else q)
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == np.round(labels))).all():
        raise ValueError("the model gave fractions or NaN; a clustering must give whole numbers or names")
    try:
        clusters, places = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("the model's labels are of several types; give whole numbers or names") from None
    return clusters, places[:n], places[n:]
