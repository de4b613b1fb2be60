import math
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, RepeatedStratifiedKFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import ExtraTreeClassifier

import jaxwgks as jw
from jaxwgks.base.random.streams import named_stream
from jaxwgks.studies.estimators import describe, seeded_copy
from jaxwgks.studies.learning import over_repeats
from tests.truth import assert_agrees

TWO = jw.Problem(2, lam=2.0)


class Midpoint(ClassifierMixin, BaseEstimator):
    """Cuts halfway between the means of the two classes."""

    def fit(self, X, y):
        self.cut_ = X.mean()
        return self

    def predict(self, X):
        return (X[:, 0] - self.cut_) * TWO.centers[1, 0] > 0


def test_matches_the_closed_form():
    """The cut is normal with variance 1/n, which adds to that of the classes."""
    models, sizes = {"midpoint": Midpoint(), "constant": DummyClassifier()}, np.array([4, 40])
    curve = jw.learning_curve(models, TWO, [40, 4, 4], repeats=40, n_test=1000)
    np.testing.assert_array_equal(curve.sizes, sizes)
    truths = stats.norm.sf(1 / np.sqrt(1 + 1 / sizes)), 0.5
    for (name, found), error in zip(curve.excess_error.items(), truths, strict=True):
        assert_agrees(found.value, found.stderr, error - stats.norm.sf(1))
        assert (found.stderr < found.value / 2).all() and curve.runs[name].shape == (40, 2)


@pytest.mark.slow
def test_plot(tmp_path):
    class Best(Midpoint):
        predict = staticmethod(TWO.predict)

    curve = jw.learning_curve({"_best": Best(), "$mid": Midpoint()}, TWO, [4, 40], repeats=2, n_test=1000)
    figure = jw.plots.plot_learning_curve(curve, tmp_path / "curve.png")
    np.testing.assert_array_equal(figure.axes[0].lines[1].get_ydata(), curve.excess_error["$mid"].value)
    assert len(figure.legends[0].texts) == 2 and (tmp_path / "curve.png").stat().st_size


@pytest.mark.parametrize("df", [1, 3, 30])
def test_intervals_cover_skewed_errors(df):
    """A model with df free parameters has an excess that is about χ² over training sets."""
    trials = 20_000
    values = np.random.default_rng(0).chisquare(df, (5, trials)) / 1e4
    found = over_repeats(values, np.full(values.shape, 1e-9))
    assert ((found.low < df / 1e4) & (df / 1e4 < found.high)).mean() > 0.95 - 5 * math.sqrt(0.1 / trials)
    none = over_repeats(np.zeros((5, 1)), np.full((5, 1), 1e-3))
    assert none.low == 0 and 3 / 5000 < none.high < 0.03


def test_models_share_their_rows_and_repeat_with_the_seed():
    picking = make_pipeline(make_column_transformer(("passthrough", TWO.feature_names)), GaussianNB())
    models = {"plain": GaussianNB(), "picking": picking, "random": ExtraTreeClassifier()}
    run = partial(jw.learning_curve, models, TWO, 20, repeats=2, n_test=1000)
    first, again, other = (run(as_frame=True, seed=seed).runs for seed in (0, 0, 1))
    np.testing.assert_array_equal(first["plain"], first["picking"])
    np.testing.assert_array_equal(first["random"], again["random"])
    assert (first["plain"] != other["plain"]).all()
    with pytest.raises(ValueError, match=r"'picking' on 20 training rows.*as_frame"):
        run()


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(GaussianNB(), cv=KFold(2, shuffle=True)),
        make_pipeline(
            CalibratedClassifierCV(GaussianNB(), cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=1))
        ),
        GridSearchCV(
            Pipeline([("last", GaussianNB())]), [{"last": [ExtraTreeClassifier()]}], cv=ShuffleSplit(1)
        ),
        GridSearchCV(ExtraTreeClassifier(), {"random_state": [None]}, cv=2),
        make_pipeline(SelectKBest(mutual_info_classif, k=1), GaussianNB()),
        make_pipeline(SelectKBest(partial(mutual_info_classif, n_neighbors=2), k=1), GaussianNB()),
    ],
)
def test_nested_randomness_is_seeded(model):
    """An unset state draws from NumPy's global generator."""
    X, y = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    untouched, before = repr(model), np.random.get_state()
    copies = [clone(seeded_copy(model, seed, "test")) for seed in (0, 0, 1)]
    copies[0].fit(X, y)
    np.testing.assert_equal(np.random.get_state(), before)
    same, again, other = (describe(copy) for copy in copies)
    assert same == again != other and repr(model) == untouched


class MixinLast(BaseEstimator, ClassifierMixin):
    def fit(self, X, y):
        self.inner_ = GaussianNB().fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def test_takes_a_classifier_whose_mixin_comes_last():
    models = {"plain": GaussianNB(), "own": MixinLast(), "wrapped": make_pipeline(MixinLast())}
    runs = jw.learning_curve(models, TWO, [20], repeats=2, n_test=500).runs
    assert runs["plain"].tolist() == runs["own"].tolist() == runs["wrapped"].tolist()
    with pytest.raises(ValueError, match="not a classifier"):
        jw.learning_curve({"ridge": make_pipeline(Ridge())}, TWO, [20])


def test_a_fitted_problems_labels_do_not_change_the_curve():
    X, y = TWO.sample(200, seed=0)
    problems = [
        jw.Problem.fit(X, np.array(names)[y], model="gaussian") for names in ([0, 1], [1, 2], ["a", "b"])
    ]
    runs = [
        jw.learning_curve({"m": GaussianNB()}, each, [20], repeats=2, n_test=500).runs["m"]
        for each in problems
    ]
    assert runs[0].tolist() == runs[1].tolist() == runs[2].tolist()


def test_seeding_keeps_set_states_and_released_ones():
    model = CalibratedClassifierCV(
        make_pipeline(ExtraTreeClassifier()), cv=KFold(shuffle=True, random_state=7)
    )
    copy, name = seeded_copy(model, 3, "test"), "estimator__extratreeclassifier__random_state"
    assert (copy.cv.random_state, copy.get_params()[name]) == (7, named_stream(3, f"test {name}")[0])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"models": GaussianNB()}, "dict from names"),
        ({"models": {}}, "dict from names"),
        ({"models": {"ridge": Ridge()}}, "not a classifier"),
        ({"problem": 3}, "jaxwgks.Problem"),
        ({"sizes": [0.1, 0.5]}, "whole number from 2"),
        ({"sizes": []}, "list of some"),
        ({"sizes": 1e14}, "memory"),
        ({"repeats": 1}, "repeats"),
    ],
)
def test_refuses(change, cause):
    with pytest.raises(ValueError, match=cause):
        jw.learning_curve(**{"models": {"bayes": GaussianNB()}, "problem": TWO, "sizes": 10, **change})
