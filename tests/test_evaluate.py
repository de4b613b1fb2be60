import dataclasses
import math

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture

import jaxwgks as jw
from tests.truth import SIGMAS, assert_agrees, assert_covers

N = 4000  # one compiled shape serves every sample up to 8,192 rows
THREE = jw.Problem(3, bayes_error=0.2)
SKEWED = jw.Problem(2, lam=2.0, priors=[0.8, 0.2])
LOW, HIGH = SKEWED.centers[:, 0]


def threshold(X):
    """Class 1 beyond a point 0.7 from the centre of class 0, towards that of class 1."""
    return (X[:, 0] - LOW) * np.sign(HIGH - LOW) > 0.7


CLASS_ERRORS = np.array([stats.norm.sf(0.7), stats.norm.cdf(0.7 - 2)])


def fitted(rows=60):
    return LinearDiscriminantAnalysis().fit(*THREE.sample(rows))


def test_the_bayes_rule_has_no_excess():
    report = jw.evaluate(THREE.posterior, THREE, n_samples=N)
    assert (report.excess_error.value, report.excess_error.low, report.error.value) == (0, 0, 0.2)
    assert (
        max(report.excess_log_loss.value, report.excess_brier.value, report.posterior_distance.value) < 1e-14
    )
    np.testing.assert_allclose(report.reliability.confidence, report.reliability.accuracy.value)
    assert_agrees(report.class_errors.value, report.class_errors.stderr, 0.2)
    plain = jw.evaluate(THREE, THREE, n_samples=N)
    assert plain.excess_error.value == 0 and plain.log_loss is None


def test_errors_are_unbiased_and_their_uncertainty_is_true():
    error, trials = CLASS_ERRORS @ [0.8, 0.2], 100
    truths = {
        "error": error,
        "excess_error": error - SKEWED.bayes_error,
        "class_errors": CLASS_ERRORS,
        "balanced_error": CLASS_ERRORS.mean(),
    }
    reports = [jw.evaluate(threshold, SKEWED, n_samples=1000, seed=seed) for seed in range(trials)]
    for name, truth in truths.items():
        value, stderr, low, high = np.array(
            [dataclasses.astuple(getattr(r, name)) for r in reports]
        ).swapaxes(0, 1)
        spread = value.std(0, ddof=1)
        assert_agrees(value.mean(0), spread / math.sqrt(trials), truth)
        assert_agrees(np.log(spread / stderr.mean(0)), (2 * trials) ** -0.5, 0)
        assert_covers(((low <= truth) & (truth <= high)).sum(0), trials)


def test_probability_scores_match_quadrature(tmp_path):
    def timid(X):
        return special.softmax(SKEWED.log_posterior(X) / 2, axis=1)

    x = np.linspace(-10, 10, 4001)[:, None]
    joint = stats.norm.pdf(x, [LOW, HIGH]) * [0.8, 0.2]
    p = joint / joint.sum(1, keepdims=True)
    q = np.sqrt(p) / np.sqrt(p).sum(1, keepdims=True)
    losses = {
        "log_loss": -np.log(q),
        "bayes_log_loss": -np.log(p),
        "excess_log_loss": np.log(p / q),
        "brier": 2 * (1 - q) ** 2,
        "bayes_brier": 2 * (1 - p) ** 2,
        "excess_brier": 2 * (1 - q) ** 2 - 2 * (1 - p) ** 2,
        "posterior_distance": np.abs(p - q),
    }
    report = jw.evaluate(timid, SKEWED, n_samples=8000)
    for name, loss in losses.items():
        found = getattr(report, name)
        assert_agrees(found.value, found.stderr, integrate.trapezoid((joint * loss).sum(1), x[:, 0]))
        assert found.low < found.value < found.high
    assert (report.reliability.accuracy.value > report.reliability.confidence).all()
    jw.plots.plot_reliability(report, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").stat().st_size


def test_agrees_with_a_count_under_noise_and_another_density(monkeypatch):
    monkeypatch.setattr("jaxwgks.evaluation.evaluate._BATCH_VALUES", 3000)
    density = jw.densities.laplace()
    problem = jw.Problem(3, lam=3, priors=[0.6, 0.3, 0.1], label_noise=0.2, density=density)
    model = LinearDiscriminantAnalysis().fit(*problem.sample(60))
    report = jw.evaluate(model, problem, n_samples=8000)
    samples = [problem.sample(8000, seed=seed, stratify=False) for seed in range(5)]
    X, y = map(np.concatenate, zip(*samples, strict=True))
    wrong = model.predict(X) != y
    for value, stderr, counted in [
        (report.error.value, report.error.stderr, wrong),
        (report.bayes_error.value, report.bayes_error.stderr, problem.predict(X) != y),
        (
            report.log_loss.value,
            report.log_loss.stderr,
            -np.log(model.predict_proba(X)[np.arange(len(y)), y]),
        ),
        *((report.class_errors.value[c], report.class_errors.stderr[c], wrong[y == c]) for c in range(3)),
    ]:
        assert_agrees(value, math.hypot(stderr, stats.sem(counted)), counted.mean())
    assert report.error.value == pytest.approx(report.bayes_error.value + report.excess_error.value)
    assert (report.class_errors.high - report.class_errors.low < 0.2).all()


def test_the_excess_has_far_less_variance_than_a_count():
    excess = jw.evaluate(fitted(300), THREE, n_samples=N).excess_error
    assert 0 < excess.stderr < math.sqrt(0.2 * 0.8 / N) / 4


def test_follows_the_order_of_classes():
    class Rotated:
        classes_ = np.array([2, 0, 1])

        def predict(self, X):
            labels = THREE.predict(X)
            X[:] = 0  # as a scaler with copy=False may
            return labels

        def predict_proba(self, X):
            return THREE.posterior(X)[:, self.classes_]

    for model in (Rotated(), Rotated().predict_proba):
        report = jw.evaluate(model, THREE, n_samples=N)
        assert report.excess_error.value == 0 and report.posterior_distance.value < 1e-14


def test_a_class_missing_from_training():
    X, y = THREE.sample(300)
    report = jw.evaluate(LinearDiscriminantAnalysis().fit(X[y != 1], y[y != 1]), THREE, n_samples=N)
    assert report.log_loss.value == report.log_loss.low == report.excess_log_loss.value == math.inf
    assert report.class_errors.value[1] == 1 and report.class_errors.value[2] < 0.5
    assert report.bayes_log_loss.value < 1 and report.brier.value < 2


def test_a_zero_is_infinite_unless_it_is_rounding():
    easy = jw.Problem(2, lam=8.0, priors=[0.8, 0.2])

    def rounded(X):
        p = easy.posterior(X)[:, 1]
        assert (p == 1).any()
        return np.column_stack([1 - p, p])

    assert jw.evaluate(rounded, easy, n_samples=N).excess_log_loss.value < 1e-12
    assert jw.evaluate(lambda X: np.eye(3)[THREE.predict(X)], THREE, n_samples=N).log_loss.value == math.inf


@pytest.mark.parametrize("seed", [0, 1])
def test_never_scores_on_sampled_rows(seed):
    seen = []
    jw.evaluate(lambda X: seen.append(X) or np.zeros(len(X)), THREE, n_samples=N, seed=seed)
    for stratify in (True, False):
        assert not np.isin(seen, THREE.sample(N, seed=seed, stratify=stratify)[0]).any()


def test_match_labels():
    names = np.array(["c", "a", "b"])
    report = jw.evaluate(lambda X: names[THREE.predict(X)], THREE, n_samples=N, match_labels=True)
    assert report.matching == {"c": 0, "a": 1, "b": 2} and report.excess_error.value == 0
    report = jw.evaluate(lambda X: THREE.posterior(X)[:, [1, 2, 0]], THREE, n_samples=N, match_labels=True)
    assert report.matching == {0: 1, 1: 2, 2: 0} and report.posterior_distance.value < 1e-14

    one = jw.evaluate(lambda X: np.full(len(X), 7), THREE, n_samples=N, match_labels=True)
    assert_agrees(one.error.value, one.error.stderr, 2 / 3)
    surplus = GaussianMixture(5, random_state=0).fit(THREE.sample(300)[0])
    report = jw.evaluate(surplus, THREE, n_samples=N, match_labels=True)
    assert len(report.matching) == 3 and report.log_loss is None
    assert report.excess_error.value > SIGMAS * report.excess_error.stderr


def test_a_function_that_clusters_its_input_is_called_once(monkeypatch):
    monkeypatch.setattr("jaxwgks.evaluation.evaluate._BATCH_VALUES", 1000)
    assert (
        jw.evaluate(KMeans(3, n_init=3).fit_predict, THREE, n_samples=N, match_labels=True).excess_error.value
        < 0.03
    )


def test_warns_of_a_class_too_rare_to_score():
    problem = SKEWED.with_priors([1 - 1e-6, 1e-6])
    with pytest.warns(jw.AccuracyWarning, match="class 1"):
        report = jw.evaluate(threshold, problem, n_samples=N)
    assert report.class_errors.low[1] <= CLASS_ERRORS[1] <= report.class_errors.high[1]


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        (LinearDiscriminantAnalysis, {}, "fitted instance"),
        (LinearDiscriminantAnalysis(), {}, "not fitted"),
        (3, {}, "predict method"),
        (lambda X: THREE.predict(X) + 1, {}, "label 3"),
        (lambda X: THREE.predict(X).astype(str), {}, "match_labels=True"),
        (lambda X: X[:, 0], {}, "0 to 2"),
        (lambda X: X[:, 0], {"match_labels": True}, "fractions"),
        (lambda X: [0], {}, "shape"),
        (THREE.log_posterior, {}, "softmax"),
        (lambda X: np.full((len(X), 3), np.nan), {}, "sum to 1"),
        (lambda X: np.full((len(X), 2), 0.5), {}, "for 3 classes"),
        (THREE, {"n_samples": 1}, "n_samples"),
        (THREE, {"n_samples": 1e13, "match_labels": True}, "memory"),
    ],
)
def test_refuses(model, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        jw.evaluate(model, THREE, **{"n_samples": 100, **keywords})
