"""However predictions are stored or labelled, `evaluate` gives the scores that plain NumPy gives, or refuses."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxwgks as jw

N = 150
NAMES = [
    [0, 1, 2],
    [1, 2, 3],
    ["ash", "elm", "not elm"],
    [0, 1],
    [1, 2],
    [-1, 1],
    ["bad", "good"],
    [False, True],
]
each_naming = pytest.mark.parametrize("case", NAMES, indirect=True, ids=str)
two_classes = pytest.mark.parametrize(
    "case", [names for names in NAMES if len(names) == 2], indirect=True, ids=str
)


class Case:
    """A fitted problem, rows with a shuffled index, and the probabilities of a timid, biased model."""

    def __init__(self, names):
        rng, k = np.random.default_rng(0), len(names)
        y = np.arange(N) % k
        self.names = np.array(names)
        self.X = pd.DataFrame(rng.normal(size=(N, 2)) + 2 * y[:, None], rng.permutation(N), ["wide", "tall"])
        self.problem = jw.Problem.fit(self.X, self.names[y], model="gaussian")
        self.q = self.probabilities(self.X)
        self.frame = pd.DataFrame(self.q, self.X.index, names)
        self.labels = pd.Series(self.names[self.q.argmax(1)], self.X.index)

    def probabilities(self, X):
        odds = np.sqrt(self.problem.posterior(X)) * np.arange(1, len(self.names) + 1) ** 3
        return odds / odds.sum(1, keepdims=True)

    def check(self, model, with_probabilities=True):
        report, p = jw.evaluate(model, self.problem, X=self.X), self.problem.posterior(self.X)
        assert report.error.value == pytest.approx(1 - p[np.arange(N), self.q.argmax(1)].mean())
        if with_probabilities:
            assert report.excess_brier.value == pytest.approx(((self.q - p) ** 2).sum(1).mean())
        else:
            assert report.brier is None

    def refuses(self, model, cause, X=None):
        with pytest.raises(ValueError, match=cause):
            jw.evaluate(model, self.problem, X=self.X if X is None else X)


@pytest.fixture(scope="module")
def case(request):
    return Case(request.param)


@pytest.fixture(params=[64, 2**20], ids=["in batches", "at once"], autouse=True)
def batches(request, monkeypatch):
    monkeypatch.setattr("jaxwgks.evaluation.rows._BATCH_VALUES", request.param)


@each_naming
def test_stored_predictions_go_by_name_and_index(case):
    turned = case.frame.iloc[::-1, ::-1]
    longer = pd.concat([turned.set_axis(turned.index + N).iloc[::2], turned])
    ours = case.frame.set_axis(range(len(case.names)), axis=1).add_prefix("posterior_").iloc[:, ::-1]
    for stored in (
        case.q,
        case.q.tolist(),
        turned,
        turned.sort_index(),
        longer,
        ours,
        turned.astype("Float64"),
    ):
        case.check(stored)
    for title in ("{}", "p_{}", "P({})", "{}_proba"):
        case.check(turned.rename(columns=title.format))
    case.check(pd.DataFrame(case.q, case.X.index))
    for labels in (
        case.labels.to_numpy(),
        case.labels.sort_index(),
        case.labels.astype(str).to_frame("predict"),
    ):
        case.check(labels, with_probabilities=False)


@each_naming
def test_a_functions_frames_go_by_name_and_index(case):
    def framed(X, index):
        return pd.DataFrame(case.probabilities(X), index, case.names).iloc[:, ::-1]

    case.check(lambda X: framed(X, None))
    case.check(lambda X: framed(X, X.index).sort_index())
    case.check(lambda X: case.frame.loc[X.index])
    case.check(lambda X: case.frame.sort_index())


@two_classes
def test_one_column_is_the_second_class_unless_it_names_the_first(case):
    first, second = case.frame.iloc[:, 0], case.frame.iloc[:, 1]
    for stored in (
        case.q[:, 1],
        case.q[:, 1:],
        second,
        second.rename("risk"),
        first.rename(f"p_{first.name}"),
    ):
        case.check(stored)
    case.check(lambda X: case.probabilities(X)[:, 1])
    if str(first.name) != "0":
        case.check(first)
    for title in (0, f"risk of {first.name}"):
        case.refuses(first.rename(title), "either class")
    case.refuses(first.round().rename(0), "either class")
    case.check(case.labels.rename("pred_0"), with_probabilities=False)


@pytest.mark.parametrize("case", [[1, 2, 3]], indirect=True, ids=str)
def test_labels_that_are_numbers_are_read_as_names(case):
    p = case.problem.posterior(case.X)
    for c, name in enumerate(case.names):
        report = jw.evaluate(lambda X, name=name: np.full(len(X), name), case.problem, X=case.X)
        assert report.error.value == pytest.approx(1 - p[:, c].mean())
    case.refuses(case.q.argmax(1), r"label 0, and the problem's labels are \[1, 2, 3\]")


@pytest.mark.parametrize("case", [["ash", "elm", "not elm"]], indirect=True, ids=str)
def test_what_cannot_be_matched_is_refused(case):
    case.refuses(case.frame.set_axis(["ash", "elm", "oak"], axis=1), "column 'oak'")
    case.refuses(case.frame.set_axis(["ash", "elm", "p_elm"], axis=1), "each class once")
    case.refuses(case.frame.iloc[1:], f"no row with the index {case.X.index[0]}")
    case.refuses(case.frame.set_axis(np.arange(N) // 2), "repeats")
    case.refuses(case.frame, "out of order", X=case.X.to_numpy())
    case.refuses(case.q[1:], "shape")
    with pytest.raises(ValueError, match="pass those as X"):
        jw.evaluate(case.q, case.problem)


@pytest.mark.parametrize("case", [["ash", "elm", "not elm"]], indirect=True, ids=str)
def test_stored_clusters_go_by_index(case):
    clusters = case.labels.map({"ash": 7, "elm": 3, "not elm": 5}).sort_index()
    report = jw.evaluate(clusters, case.problem, X=case.X, match_labels=True)
    assert report.error.value == pytest.approx(jw.evaluate(case.q, case.problem, X=case.X).error.value)


@pytest.mark.parametrize("case", [["bad", "good"]], indirect=True, ids=str)
def test_a_models_features_go_by_name_whatever_their_case(case):
    def fitted(X):
        return LinearDiscriminantAnalysis().fit(X, case.labels)

    turned = case.X.iloc[:, ::-1]
    plain, loud = (
        jw.evaluate(fitted(X), case.problem, X=case.X) for X in (case.X, turned.rename(columns=str.upper))
    )
    assert loud.excess_brier.value == pytest.approx(plain.excess_brier.value)
    case.refuses(fitted(turned.set_axis(["height", "width"], axis=1)), "column 'height'")
