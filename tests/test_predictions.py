"""However predictions are stored or labelled, `evaluate` gives the scores that plain NumPy gives, or refuses."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxwgks as jw
from jaxwgks.data.columns import Names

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
    for stored in (case.q[:, 1], case.q[:, 1:], second, second.rename("risk")):
        case.check(stored)
    case.check(lambda X: case.probabilities(X)[:, 1])
    if str(first.name) != "1":  # With the labels 1 and 2, that is also the second class's number.
        case.check(first.rename(f"p_{first.name}"))
    if str(first.name) not in ("0", "1"):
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


def named_problem(labels):
    plain = jw.Problem(len(labels), lam=3)
    return jw.Problem(dataclasses.replace(plain.definition, names=Names(classes=labels))), plain.sample(
        200, seed=0
    )[0]


@pytest.mark.parametrize(
    ("labels", "title"),
    [
        ([1, 2], 1),
        ([1, 2], "p1"),
        ([0, 1], "proba_y0"),
        ([0, 1], "p_not_1"),
        (["ham", "spam"], "probHam"),
        (["ham", "spam"], "p_not_spam"),
    ],
)
def test_a_lone_column_that_could_mean_either_class_is_refused(labels, title):
    problem, X = named_problem(labels)
    with pytest.raises(ValueError, match="either class"):
        jw.evaluate(pd.Series(problem.posterior(X)[:, 1], name=title), problem, X=X)


def test_numbered_columns_are_refused_where_the_labels_are_those_numbers_in_another_order():
    problem, X = named_problem(sorted(map(str, range(11))))
    with pytest.raises(ValueError, match="numbered from 0"):
        jw.evaluate(pd.DataFrame(problem.posterior(X)), problem, X=X)
    named = pd.DataFrame(problem.posterior(X), columns=problem.class_names)
    assert jw.evaluate(named, problem, X=X).excess_error.value == 0


def test_predictions_in_the_order_of_a_shuffled_frame_are_not_matched_by_their_numbers():
    problem = jw.Problem(2, lam=2)
    frame = pd.DataFrame(problem.sample(300, seed=0)[0], columns=["x0"])
    shuffled = frame.sample(frac=1, random_state=0)
    assert jw.evaluate(pd.Series(problem.predict(frame)), problem, X=shuffled).excess_error.value == 0
    with pytest.raises(ValueError, match="in its order but not by its index"):
        jw.evaluate(pd.Series(problem.predict(shuffled)), problem, X=shuffled)
